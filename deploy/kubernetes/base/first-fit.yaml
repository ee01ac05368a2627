# Ends at once if a version is active. Without REELRANK_DATA in the secret, it fits the demo data.
apiVersion: batch/v1
kind: Job
metadata:
  name: reelrank-first-fit
spec:
  backoffLimit: 2
  # A Job cannot be changed, so it has to be gone before the next release is applied.
  ttlSecondsAfterFinished: 600
  template:
    metadata:
      labels: {app.kubernetes.io/component: training}
    spec:
      restartPolicy: Never
      # A Service named reelrank would otherwise set REELRANK_PORT to a URL.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: fit
          image: reelrank-train
          command: [python, /opt/scripts/first_fit.py, /data/demo]
          envFrom:
            - secretRef: {name: reelrank}
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {memory: 8Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: home, mountPath: /var/lib/reelrank}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: reelrank-data}
        - {name: home, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
