apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources: [../base]

patches:
  - path: deployment.yaml
  - path: autoscaler.yaml

# Set `newName` to where you pushed the image.
images:
  - {name: reelrank-serve-gpu, newTag: 0.3.0}
