# For examples/kubernetes. It is not part of the base: apply it by itself.
# All that the agent can do in the namespace "prod", whatever anyone approves. It cannot read Secrets.
# But a Deployment that it patches could mount one, so the example's policy asks two people for that.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: mastbot, namespace: prod}
rules:
  - apiGroups: [""]
    resources: [pods, pods/log, events, services, configmaps]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create, patch]
  - apiGroups: [apps]
    resources: [deployments, replicasets]
    verbs: [get, list]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [patch]
  - apiGroups: [apps]
    resources: [deployments/scale]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: mastbot, namespace: prod}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: mastbot}
subjects:
  - {kind: ServiceAccount, name: mastbot, namespace: mastbot}
