apiVersion: apps/v1
kind: Deployment
metadata:
  name: teletensor
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: teletensor}
  strategy:
    # An extra pod would need a spare GPU.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: teletensor}
    spec:
      # The Service `teletensor` would set TELETENSOR_PORT to tcp://ADDRESS:8000.
      enableServiceLinks: false
      automountServiceAccountToken: false
      # More than DRAIN_SECONDS and TELETENSOR_SHUTDOWN_SECONDS together.
      terminationGracePeriodSeconds: 180
      securityContext:
        runAsNonRoot: true
        # Many drivers ignore this on a shared volume: see docs/operate/deploy.md.
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: teletensor}
      containers:
        - name: teletensor
          image: teletensor
          env:
            - {name: TELETENSOR_PORT, value: "8000"}
            - {name: TELETENSOR_API_KEY_FILE, value: /keys/keys}
            - name: TELETENSOR_ADMIN
              valueFrom:
                secretKeyRef: {name: teletensor-keys, key: admins, optional: true}
            - {name: TELETENSOR_REQUIRE_SESSION, value: "true"}
            - {name: TELETENSOR_LOG_REQUESTS, value: json}
            # On the shared volume, so that only the first pod compiles.
            - {name: TELETENSOR_CACHE_DIR, value: /data/kernels}
            - {name: DRAIN_SECONDS, value: "60"}
            - {name: TELETENSOR_SHUTDOWN_SECONDS, value: "110"}
          ports:
            - {name: http, containerPort: 8000}
            - {name: agent, containerPort: 8001}
          resources:
            # The server takes its number of threads and its memory limit from these.
            limits: {nvidia.com/gpu: 1, cpu: 4, memory: 16Gi}
            # For the volume `tmp`.
            requests: {ephemeral-storage: 10Gi}
          startupProbe:
            httpGet: {path: /health/live, port: http}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 150
          # A large listed body pauses the server for seconds, and a restart ends its sessions.
          livenessProbe:
            httpGet: {path: /health/live, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /health/ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 10
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: weights, mountPath: /data}
            # With a subPath, the server would not see the Secret change.
            - {name: keys, mountPath: /keys, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: weights
          persistentVolumeClaim: {claimName: teletensor-weights}
        - name: keys
          secret: {secretName: teletensor-keys}
        # With NFS, the copies of loaded weight sets and models lie here. Keep it on a disk.
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: teletensor-replicas
spec:
  clusterIP: None
  # A pod that is stopping must stay in DNS for its sessions. HAProxy checks readiness itself.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: teletensor}
  ports:
    - {name: http, port: 8000}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  # It holds the models too. Under another name, an upgrade would start with an empty volume.
  name: teletensor-weights
spec:
  # Set storageClassName if the cluster's default class cannot be shared between nodes.
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 100Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: teletensor
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: teletensor}
