# Pods that only wait, each with a volume of its own.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: timed
provisioner: ebs.csi.aws.com
volumeBindingMode: WaitForFirstConsumer
parameters:
  encrypted: "true"
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: NAME
spec:
  serviceName: NAME
  replicas: REPLICAS
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: NAME}
  template:
    metadata:
      labels: {app: NAME}
    spec:
      containers:
        - name: app
          image: busybox:1.37
          command: [sh, -ec, "trap exit TERM; sleep 9999999 & wait"]
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        storageClassName: timed
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
