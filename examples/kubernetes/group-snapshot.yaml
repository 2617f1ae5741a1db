# Snapshots of all the claims labelled app: db, at one instant. One node must have them all.
apiVersion: groupsnapshot.storage.k8s.io/v1
kind: VolumeGroupSnapshotClass
metadata:
  name: ebs-groups
driver: ebs.csi.aws.com
deletionPolicy: Delete
---
apiVersion: groupsnapshot.storage.k8s.io/v1
kind: VolumeGroupSnapshot
metadata:
  name: nightly
spec:
  volumeGroupSnapshotClassName: ebs-groups
  source:
    selector:
      matchLabels: {app: db}
