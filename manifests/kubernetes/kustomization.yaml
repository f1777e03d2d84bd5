# Two replicas of mastbot and a durable Redis. docs/deploy.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: mastbot
resources:
  - namespace.yaml
  - mastbot.yaml
  - redis.yaml
  - network-policy.yaml
configMapGenerator:
  - name: mastbot
    files: [mastbot.yaml=config.yaml]
images:
  - name: mastbot
    newName: registry.example.com/mastbot # where you pushed the image
    newTag: v1
