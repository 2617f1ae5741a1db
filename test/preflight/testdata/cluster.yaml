# A plain cluster that runs the AWS driver. The tests add its node and its volumes.
apiVersion: apps/v1
kind: Deployment
metadata: {name: ebs-csi-controller, namespace: kube-system, labels: {app.kubernetes.io/managed-by: Helm}}
spec:
  template:
    spec:
      containers:
        - name: ebs-plugin
          args: [controller, --endpoint=$(CSI_ENDPOINT), --batching=true, --logtostderr, --k8s-tag-cluster-id, $(CLUSTER), --v=2]
          env:
            - {name: CSI_ENDPOINT, value: "unix:///csi/csi.sock"}
            - {name: CLUSTER, valueFrom: {configMapKeyRef: {name: about, key: name}}}
        - name: csi-provisioner
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: ebs-csi-node, namespace: kube-system}
spec: {template: {spec: {containers: [{name: ebs-plugin, args: [node, --logging-format=text]}]}}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: ebs-csi-node-windows, namespace: kube-system}
spec: {template: {spec: {nodeSelector: {kubernetes.io/os: windows}, containers: [{name: ebs-plugin, args: [node, --windows-host-process=true]}]}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec: {template: {spec: {containers: [{name: web, args: [--port=80]}]}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: ebs-csi-attacher-binding}
roleRef: {kind: ClusterRole, name: ebs-external-attacher-role}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: readers, namespace: shop}
roleRef: {kind: ClusterRole, name: view}
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: ebs.csi.aws.com}
spec: {fsGroupPolicy: File}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: gp3}
provisioner: ebs.csi.aws.com
mountOptions: [noatime, X-mount.mkdir]
parameters:
  csi.storage.k8s.io/fstype: xfs
  csi.storage.k8s.io/provisioner-secret-name: unused
  iopsPerGB: "50"
  Throughput: "250"
  encrypted: "true"
  kmsKeyId: alias/aws/ebs
  tagSpecification_1: 'shard={{ .PVCName | field "-" 3 }}'
  tagSpecification_2: empty=
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: tuned-by-attributes}
provisioner: ebs.csi.aws.com
parameters: {type: io2, encrypted: "", allowAutoIOPSPerGBIncrease: "False"}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: in-tree}
provisioner: kubernetes.io/aws-ebs
parameters: {type: io1, iopsPerGB: "1", fsType: ext4, zones: "us-east-1a,us-east-1b"}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: efs}
provisioner: efs.csi.aws.com
parameters: {provisioningMode: efs-ap}
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttributesClass
metadata: {name: fast}
driverName: ebs.csi.aws.com
parameters: {iops: "100000", tagSpecification_1: "tier=fast"}
---
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotClass
metadata: {name: nightly}
driver: ebs.csi.aws.com
parameters: {tagSpecification_1: "of={{ .VolumeSnapshotName }}"}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: shared-files}
spec: {accessModes: [ReadWriteMany], csi: {driver: efs.csi.aws.com, volumeHandle: fs-1}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: shared-files, namespace: shop, annotations: {ebs.csi.aws.com/iops: many}}
spec: {volumeName: shared-files}
