apiVersion: v1
kind: Service
metadata:
  name: reelrank
spec:
  selector: {app.kubernetes.io/component: api}
  ports:
    - {name: http, port: 80, targetPort: http}
