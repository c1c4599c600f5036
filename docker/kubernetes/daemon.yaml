# The daemon. The claim lazygnn-data holds the data, and the secret lazygnn holds the token:
#   kubectl create secret generic lazygnn --from-literal=token="$(openssl rand -hex 16)"
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: lazygnn-state
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 50Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lazygnn
spec:
  # A state folder serves one daemon at a time.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: lazygnn}
  template:
    metadata:
      labels: {app.kubernetes.io/name: lazygnn}
    spec:
      automountServiceAccountToken: false
      # Time to write a checkpoint.
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: daemon
          image: lazygnn:0.1.0
          env:
            - name: LAZYGNN_TOKEN
              valueFrom:
                secretKeyRef: {name: lazygnn, key: token}
          ports:
            - {name: http, containerPort: 7420}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: "8", memory: 32Gi}
            limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /state}
            - {name: data, mountPath: /data, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: state
          persistentVolumeClaim: {claimName: lazygnn-state}
        - name: data
          persistentVolumeClaim: {claimName: lazygnn-data, readOnly: true}
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: lazygnn
spec:
  selector: {app.kubernetes.io/name: lazygnn}
  ports:
    - {name: http, port: 7420, targetPort: http}
