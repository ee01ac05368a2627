apiVersion: apps/v1
kind: Deployment
metadata:
  name: reelrank
spec:
  # No `replicas`: the autoscaler owns that number.
  selector:
    matchLabels: {app.kubernetes.io/component: api}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/component: api}
    spec:
      # A Service named reelrank would otherwise set REELRANK_PORT to a URL.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      # The drain, plus up to 20 s for requests in flight.
      terminationGracePeriodSeconds: 40
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: reelrank, app.kubernetes.io/component: api}
      containers:
        - name: api
          image: reelrank-serve
          command: [reelrank, serve]
          env:
            # Requests keep arriving until every node has dropped the stopping pod from its endpoints.
            - {name: REELRANK_DRAIN_SECONDS, value: "10"}
          envFrom:
            - secretRef: {name: reelrank}
            - secretRef: {name: reelrank-api-keys}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          # One worker, one core. A CPU limit would only add throttling to the tail latency.
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        # Holds the private copy of each bundle that serves.
        - {name: tmp, emptyDir: {}}
