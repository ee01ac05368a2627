apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

labels:
  - pairs: {app.kubernetes.io/name: reelrank}
    includeSelectors: true

resources:
  - deployment.yaml
  - service.yaml
  - autoscaler.yaml
  - disruption-budget.yaml
  - data.yaml
  - first-fit.yaml
  - retrain.yaml

# Set `newName` to where you pushed each image.
images:
  - {name: reelrank-serve, newTag: 0.3.0}
  - {name: reelrank-train, newTag: 0.3.0}
