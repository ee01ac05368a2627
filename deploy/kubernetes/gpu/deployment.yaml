apiVersion: apps/v1
kind: Deployment
metadata:
  name: reelrank
spec:
  # A surge would need a spare GPU.
  strategy:
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
  template:
    spec:
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: api
          image: reelrank-serve-gpu
          resources:
            requests: {memory: 2Gi}
            limits: {memory: 6Gi, nvidia.com/gpu: "1"}
