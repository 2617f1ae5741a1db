# Appends lines to its volume, and notes each on the node once it is synced.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: database
  annotations: {CLASS_ANNOTATIONS}
provisioner: ebs.csi.aws.com
volumeBindingMode: WaitForFirstConsumer
allowVolumeExpansion: true
parameters:
  csi.storage.k8s.io/fstype: xfs
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: db
spec:
  serviceName: db
  selector:
    matchLabels: {app: db}
  template:
    metadata:
      labels: {app: db}
    spec:
      containers:
        - name: db
          image: busybox:1.37
          env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
          command:
            - sh
            - -c
            - |
              trap exit TERM
              while :; do
                n=$((n+1))
                echo $POD-$n >> /data/rows && sync /data/rows && echo $POD-$n >> /node/NAMESPACE
                sleep 0.2
              done
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: node, mountPath: /node}
      volumes:
        - name: node
          hostPath: {path: /run/acknowledged, type: DirectoryOrCreate}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        storageClassName: database
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
