apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: ebs
provisioner: ebs.csi.aws.com
volumeBindingMode: WaitForFirstConsumer
parameters:
  encrypted: "true"
  # For the specs that name no file system. Growing a mounted ext4 needs CAP_SYS_RESOURCE, which not every test machine grants.
  csi.storage.k8s.io/fstype: xfs
