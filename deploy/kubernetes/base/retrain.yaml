apiVersion: batch/v1
kind: CronJob
metadata:
  name: reelrank-retrain
spec:
  schedule: "0 3 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600
  jobTemplate:
    spec:
      backoffLimit: 1
      activeDeadlineSeconds: 21600
      # 3 is the gate's rejection, and 4 another run's precedence. Trying again would change neither.
      podFailurePolicy:
        rules:
          - action: FailJob
            onExitCodes: {containerName: retrain, operator: In, values: [3, 4]}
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
            - name: retrain
              image: reelrank-train
              command: [reelrank-train, retrain]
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
