# What the suite may expect of Berth: all that the AWS driver claims on Linux, and the last two capabilities.
ShortName: ebs
StorageClass: {FromFile: storage-class.yaml}
VolumeAttributesClass: {FromFile: attributes-class.yaml}
SnapshotClass: {FromName: true}
DriverInfo:
  Name: ebs.csi.aws.com
  SupportedSizeRange: {Min: 1Gi, Max: 16Ti}
  SupportedFsType: {"": {}, ext3: {}, ext4: {}, xfs: {}}
  SupportedMountOption: {dirsync: {}}
  TopologyKeys: [topology.ebs.csi.aws.com/zone]
  Capabilities:
    block: true
    controllerExpansion: true
    exec: true
    fsGroup: true
    multipods: true
    nodeExpansion: true
    persistence: true
    pvcDataSource: true
    snapshotDataSource: true
    topology: true
    volumeLimits: true
    multiplePVsSameID: true
    readWriteOncePod: true
