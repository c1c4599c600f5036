# One run on four GPUs in two pods, for Kubeflow's MPI operator. A new launcher carries on from the checkpoint.
# The claim lazygnn-data holds the data. Every rank reads the checkpoint, so lazygnn-shared-runs must be ReadWriteMany.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: lazygnn-ranks
spec:
  slotsPerWorker: 2
  sshAuthMountPath: /ssh
  launcherCreationPolicy: WaitForWorkersReady
  runPolicy:
    backoffLimit: 3
    cleanPodPolicy: Running
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: launcher
              image: lazygnn:0.1.0
              # Unbound, the ranks of a pod divide its cores between them.
              command: [tini, --, mpirun, -n, "4", --bind-to, none]
              args: [train-or-resume, /state/products-1, /data/products, --device, cuda, --epochs, "20"]
              resources:
                requests: {cpu: 100m, memory: 256Mi}
                limits: {memory: 256Mi}
              securityContext:
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
    Worker:
      replicas: 2
      template:
        spec:
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            fsGroup: 10001
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: worker
              image: lazygnn:0.1.0
              command: [tini, --, /usr/sbin/sshd, -D, -e, -f, /etc/ssh/lazygnn_sshd_config]
              readinessProbe:
                tcpSocket: {port: 2222}
              resources:
                requests: {cpu: "16", memory: 64Gi}
                limits: {cpu: "16", memory: 64Gi, nvidia.com/gpu: "2"}
              securityContext:
                allowPrivilegeEscalation: false
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: state, mountPath: /state}
                - {name: data, mountPath: /data, readOnly: true}
                - {name: tmp, mountPath: /tmp}
                - {name: shm, mountPath: /dev/shm}
          volumes:
            - name: state
              persistentVolumeClaim: {claimName: lazygnn-shared-runs}
            - name: data
              persistentVolumeClaim: {claimName: lazygnn-data, readOnly: true}
            - name: tmp
              emptyDir: {}
            # Open MPI and NCCL talk through it within a pod.
            - name: shm
              emptyDir: {medium: Memory, sizeLimit: 1Gi}
