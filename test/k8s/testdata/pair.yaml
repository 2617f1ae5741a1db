# A pod that writes each row to its log, and then to its data, unless WRITE is replaced with false.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: plain
provisioner: ebs.csi.aws.com
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: db-data
  labels: {app: db}
spec:
  storageClassName: plain
  accessModes: [ReadWriteOnce]
  # source of db-data
  resources:
    requests: {storage: 1Gi}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: db-wal
  labels: {app: db}
spec:
  storageClassName: plain
  accessModes: [ReadWriteOnce]
  # source of db-wal
  resources:
    requests: {storage: 1Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: pair
spec:
  containers:
    - name: app
      image: busybox:1.37
      command:
        - sh
        - -ec
        - |
          trap exit TERM
          while [ WRITE != false ]; do
            for file in /wal/rows /data/rows; do echo row >> $file; sync $file; done
            sleep 0.02
          done
          sleep 9999999 & wait
      volumeMounts:
        - {name: data, mountPath: /data}
        - {name: wal, mountPath: /wal}
  volumes:
    - name: data
      persistentVolumeClaim: {claimName: db-data}
    - name: wal
      persistentVolumeClaim: {claimName: db-wal}
