apiVersion: v1
kind: PersistentVolume
metadata:
  name: cache
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteMany]
  persistentVolumeReclaimPolicy: Retain
  csi:
    driver: ebs.csi.aws.com
    volumeHandle: local-ebs://dev/xvdca
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data
spec:
  storageClassName: ""
  volumeName: cache
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 1Gi}
