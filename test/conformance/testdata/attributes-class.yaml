apiVersion: storage.k8s.io/v1
kind: VolumeAttributesClass
metadata:
  name: ebs
driverName: ebs.csi.aws.com
parameters:
  type: gp2
