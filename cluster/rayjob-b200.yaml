# One run on Kubernetes, with KubeRay 1.6 or later. Never deployed; see docs/checks.md.
# Fill in the image, then:
#   kubectl create secret generic pain-cluster --from-env-file=credentials.env     HF_TOKEN=..., AWS_...=...
#   kubectl apply -f cluster/rayjob-b200.yaml
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: pain-cluster  # results, vectors and adapters, which outlive the cluster so that a retry resumes
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 50Gi
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: pain-cluster
spec:
  entrypoint: >-
    python -m jobs.launch model=llama70b cluster=existing cluster.device=cuda
    out=/data/llama70b cache=/data/cache
  backoffLimit: 2
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 60
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams:
        num-gpus: "0"
        disable-usage-stats: "true"
        # Training a 70B model passes three checkpoints of 5 GB through it at once. KubeRay sizes /dev/shm by the limit.
        object-store-memory: "20000000000"
      template:
        spec:
          containers:
            - name: ray-head
              image: pain-cluster:0.1.0  # built from cluster/Dockerfile; put your registry's name before it
              env:
                - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
              envFrom:
                - secretRef: {name: pain-cluster}
              resources:
                limits: {cpu: "8", memory: 48Gi}
              volumeMounts:
                - {name: data, mountPath: /data}
          volumes:
            - name: data
              persistentVolumeClaim: {claimName: pain-cluster}
    workerGroupSpecs:
      - groupName: b200
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams:
          num-gpus: "8"
        template:
          spec:
            nodeSelector:
              nvidia.com/gpu.product: NVIDIA-B200  # set by NVIDIA's GPU operator; your provider may use another label
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: ray-worker
                image: pain-cluster:0.1.0
                env:
                  - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
                envFrom:
                  - secretRef: {name: pain-cluster}
                resources:
                  # The disk is for the weights: 141 GB for a 70B model.
                  limits: {cpu: "96", memory: 1024Gi, ephemeral-storage: 500Gi, nvidia.com/gpu: "8"}
