# Whoever can write to Redis can approve, so only mastbot reaches it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: redis
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: redis}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: mastbot}
      ports:
        - {port: 6379}
---
# Label the namespaces of Prometheus, Alertmanager and, for Slack over HTTP, your
# ingress controller with mastbot/client=true. Add egress for your MCP servers' ports.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: mastbot
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: mastbot}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {mastbot/client: "true"}
      ports:
        - {port: 8080}
  egress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: redis}
      ports:
        - {port: 6379}
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
        - {port: 443} # Slack and the model
        - {port: 6443} # the Kubernetes API
