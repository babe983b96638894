# For KubeRay 1.6 or later: a CPU head, and up to eight GPU workers on demand.
# Fill in YOUR_REGISTRY, and make a secret named sdc-aws with the two AWS variables.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: sdc-workspace
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 200Gi}
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: sdc
spec:
  rayVersion: "2.61.0"
  authOptions: {mode: token}
  enableInTreeAutoscaling: true
  autoscalerOptions: {version: v2, idleTimeoutSeconds: 300}
  headGroupSpec:
    serviceType: ClusterIP  # reach it with kubectl port-forward
    rayStartParams: {num-cpus: "0"}
    template:
      spec:
        restartPolicy: Never
        containers:
          - name: ray-head
            image: YOUR_REGISTRY/sdc-bench:cuda
            envFrom:
              - secretRef: {name: sdc-aws}
            resources:
              limits: {cpu: "4", memory: 16Gi}
            volumeMounts:
              - {name: workspace, mountPath: /workspace}
        volumes:
          - name: workspace
            persistentVolumeClaim: {claimName: sdc-workspace}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 8
      rayStartParams: {}
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: ray-worker
              image: YOUR_REGISTRY/sdc-bench:cuda
              envFrom:
                - secretRef: {name: sdc-aws}
              resources:
                limits: {cpu: "4", memory: 24Gi, nvidia.com/gpu: "1"}
