# An on-call agent for a Kubernetes cluster. README.md, beside this file, explains it.
agent:
  model: gemini-3.8-flash
  instruction: >
    You look after the shop's Kubernetes cluster. Look before you act, always name
    the namespace, and change one object at a time. To change an image, apply a
    Deployment that holds only that container's name and image.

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
        args: &scaled "{'apiVersion': args.apiVersion, 'kind': args.kind, 'namespace': args.namespace, 'name': args.name}"
        diff: {from: result.spec.replicas, to: args.scale}
        pin: "{'uid': result.metadata.uid, 'replicas': result.spec.replicas}"
      postcheck:
        tool: resources_get
        args: *scaled
        until: >
          result.status.?observedGeneration.orValue(0) == result.metadata.generation &&
          result.status.?readyReplicas.orValue(0) == args.scale
        show: "{'wanted': result.spec.replicas, 'ready': result.status.?readyReplicas.orValue(0)}"
        within: 5m
      undo:
        tool: resources_scale
        args: "{'apiVersion': args.apiVersion, 'kind': args.kind, 'namespace': args.namespace, 'name': args.name, 'scale': before.spec.replicas}"

    # A Deployment's manifest that holds nothing but one container's name and image. Its Undo puts back only the image.
    - name: image
      tools: [resources_create_or_update]
      when: >
        yaml(args.resource).all(object, object.kind == 'Deployment' && object.metadata.size() == 2 && object.spec.size() == 1 &&
          object.spec.?template.orValue({}).size() == 1 && object.spec.template.?spec.orValue({}).size() == 1 &&
          object.spec.template.spec.?containers.orValue([]).map(container, container.size() == 2 && has(container.image)) == [true])
      preview: &change
        tool: resources_get
        args: &applied >
          yaml(args.resource).map(object, {'apiVersion': object.apiVersion, 'kind': object.kind,
            'namespace': object.metadata.namespace, 'name': object.metadata.name})[0]
        absent: not found$
        diff: {from: result, to: "yaml(args.resource)[0]"}
        pin: "has(result.metadata.generation) ? result.metadata.generation : result.metadata.resourceVersion"
      postcheck:
        tool: resources_get
        args: *applied
        until: >
          result.spec.template.spec.containers.exists(live, live.image == yaml(args.resource)[0].spec.template.spec.containers[0].image) &&
          result.status.?observedGeneration.orValue(0) == result.metadata.generation &&
          ['replicas', 'updatedReplicas', 'availableReplicas'].all(count, result.status[?count].orValue(0) == result.spec.replicas)
        show: "{'wanted': result.spec.replicas, 'updated': result.status.?updatedReplicas.orValue(0), 'available': result.status.?availableReplicas.orValue(0)}"
        within: 10m
      undo:
        tool: resources_create_or_update
        args: >
          before.spec.template.spec.containers
            .filter(old, old.name == yaml(args.resource)[0].spec.template.spec.containers[0].name)
            .map(old, {'resource': 'apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: "%s", namespace: "%s"}\nspec: {template: {spec: {containers: [{name: "%s", image: "%s"}]}}}\n'
              .format([before.metadata.name, before.metadata.namespace, old.name, old.image])})[0]

    - name: apply
      tools: [resources_create_or_update]
      preview: *change
