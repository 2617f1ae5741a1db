# A pod that writes 1.5 GiB to a claim of 1 GiB, which grows before it is full.
#
#   kubectl apply -f auto-grow.yaml
#   kubectl get pvc filling --watch
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: ebs-growing
provisioner: ebs.csi.aws.com
volumeBindingMode: WaitForFirstConsumer
allowVolumeExpansion: true
parameters:
  csi.storage.k8s.io/fstype: xfs
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: filling
  annotations:
    berth/grow-max: 3Gi
spec:
  storageClassName: ebs-growing
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: filling
spec:
  restartPolicy: Never
  containers:
    - name: app
      image: busybox:1.37
      command:
        - sh
        - -ec
        - |
          trap exit TERM
          for n in $(seq 125); do fallocate -l 12M /data/$n; sleep 10; done
          sleep 9999999 & wait
      volumeMounts:
        - {name: data, mountPath: /data}
  volumes:
    - name: data
      persistentVolumeClaim: {claimName: filling}
