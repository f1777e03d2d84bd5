# An on-call agent for a Kubernetes cluster. README.md, beside this file, explains it.
agent:
  model: gemini-3.8-flash
  instruction: >
    You look after the shop's Kubernetes cluster. Look before you act, always name
    the namespace, and change one object at a time.

mcp_servers:
  k8s:
    command: kubernetes-mcp-server
    args: [--disable-multi-cluster, --toolsets, core] # the config toolset would hand out the kubeconfig's token
    env: {KUBECONFIG: "${KUBECONFIG}"}
    tools: ["*_get", "*_list", pods_log, resources_scale, resources_create_or_update, pods_delete]

approvers:
  ana: U0ANA00001
  ben: U0BEN00002
groups:
  sre: [ana, ben]

policy:
  channel: C0APPROVE01
  read_only:
    - "*_get"
    - "*_list"
    - pods_log
    - {tools: [resources_scale], when: "!has(args.scale)"} # without scale, it only reports the count

  deny:
    - when: "has(args.kind) && args.kind.lowerAscii() == 'secret'"
      reason: The agent may not touch Secrets.
    # With no namespace the server would use the kubeconfig's, which the card could not show.
    - tools: [resources_scale, pods_delete]
      when: "!has(args.namespace) || args.namespace in ['', 'kube-system']"
      reason: Name a namespace, and not kube-system.
    - tools: [resources_create_or_update]
      when: >
        yaml(args.resource).size() != 1 || yaml(args.resource).exists(object,
          object.kind.lowerAscii() == 'secret' || !has(object.metadata.namespace) || object.metadata.namespace in ['', 'kube-system'])
      reason: Apply one object that is not a Secret, in a named namespace that is not kube-system.

  require: {sre: 2} # for whatever no rule relaxes
  rules:
    - name: scale
      tools: [resources_scale]
      when: args.scale >= 1 && args.scale <= 20
      require: {sre: 1}
      preview:
        tool: resources_get
        args: "{'apiVersion': args.apiVersion, 'kind': args.kind, 'namespace': args.namespace, 'name': args.name}"
        diff: {from: result.spec.replicas, to: args.scale}
        pin: "{'uid': result.metadata.uid, 'replicas': result.spec.replicas}"
    - name: apply
      tools: [resources_create_or_update]
      preview:
        tool: resources_get
        args: >
          yaml(args.resource).map(object, {'apiVersion': object.apiVersion, 'kind': object.kind,
            'namespace': object.metadata.namespace, 'name': object.metadata.name})[0]
        absent: not found$
        diff: {from: result, to: "yaml(args.resource)[0]"}
        pin: "has(result.metadata.generation) ? result.metadata.generation : result.metadata.resourceVersion"
