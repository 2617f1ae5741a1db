apiVersion: storage.k8s.io/v1
kind: VolumeAttributesClass
metadata:
  name: NAME
driverName: ebs.csi.aws.com
parameters:
  throughput: "THROUGHPUT"
  tagSpecification_1: "team={{ .PVCNamespace }}"
