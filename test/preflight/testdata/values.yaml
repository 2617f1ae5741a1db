# Values as users give them to the AWS chart, of which Berth's treats none differently.
controller:
  k8sTagClusterId: prod
  replicaCount: 3
  extraVolumeTags:
    team: shop
    cost-center: 1200
  serviceAccount:
    annotations:
      eks.amazonaws.com/role-arn: arn:aws:iam::123456789012:role/ebs
node:
  enableWindows: true
  tolerateAllTaints: false
  volumeAttachLimit: null
storageClasses:
  - name: encrypted
    parameters:
      encrypted: "true"
