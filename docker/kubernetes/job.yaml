# One run, which carries on from its checkpoint whenever its pod is replaced. The claim lazygnn-data holds the data.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: lazygnn-runs
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: lazygnn-train
spec:
  backoffLimit: 3
  # The next pod starts only once the last has ended, and so has written its checkpoint.
  podReplacementPolicy: Failed
  podFailurePolicy:
    rules:
      # Pre-emption and eviction do not count as failures.
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
      # Bad options or data would fail again.
      - action: FailJob
        onExitCodes: {containerName: train, operator: In, values: [2]}
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      # Time to write a checkpoint.
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: train
          image: lazygnn:0.1.0
          args: [train-or-resume, /state/reddit-1, /data/reddit, --device, cuda, --epochs, "20"]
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
          persistentVolumeClaim: {claimName: lazygnn-runs}
        - name: data
          persistentVolumeClaim: {claimName: lazygnn-data, readOnly: true}
        - name: tmp
          emptyDir: {}
