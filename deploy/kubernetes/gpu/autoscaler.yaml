apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: reelrank
spec:
  maxReplicas: 4
