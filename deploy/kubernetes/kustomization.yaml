# See docs/operate/deploy.md. The Secret teletensor-keys is yours to create.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: teletensor
resources:
  - servers.yaml
  - haproxy.yaml
  - ../haproxy
images:
  # No image is published: build the target `cuda` or `cuda13`, and name your copy here.
  - name: teletensor
    newName: registry.example.com/teletensor
    newTag: 0.2.0
replicas:
  - name: teletensor
    count: 2
