package preflight

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-ebs/berth/internal/controllers/startuptaint"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/testenv/kubetest"
	"github.com/berth-ebs/berth/internal/volume"
)

type pairs = map[string]string

func storageClass(parameters string) func(*cluster) {
	return func(c *cluster) { c.class("StorageClass", "parameters: {"+parameters+"}") }
}

func attributesClass(parameters string) func(*cluster) {
	return func(c *cluster) { c.class("VolumeAttributesClass", "parameters: {"+parameters+"}") }
}

func snapshotClass(parameters string) func(*cluster) {
	return func(c *cluster) { c.class("VolumeSnapshotClass", "parameters: {"+parameters+"}") }
}

func values(text string) func(*cluster) { return func(c *cluster) { c.values(text) } }

func flags(args string) func(*cluster) {
	return func(c *cluster) { c.controller("{name: ebs-plugin, args: [controller, " + args + "]}") }
}

func sidecar(name string) func(*cluster) {
	return func(c *cluster) { c.controller("{name: ebs-plugin}, {name: " + name + "}") }
}

func pv(change func(*corev1.PersistentVolumeSpec)) func(*cluster) {
	return func(c *cluster) { c.provisioned("x", nil, func(pv *corev1.PersistentVolume) { change(&pv.Spec) }) }
}

func attributes(attributes pairs) func(*cluster) {
	return pv(func(s *corev1.PersistentVolumeSpec) { s.CSI.VolumeAttributes = attributes })
}

func all(steps ...func(*cluster)) func(*cluster) {
	return func(c *cluster) {
		for _, step := range steps {
			step(c)
		}
	}
}

func clusterOnly(c *cluster) { c.args = append(c.args, "--cluster-only") }

func windowsNode(attached ...corev1.AttachedVolume) func(*cluster) {
	return func(c *cluster) {
		node := kubetest.Node("win", "")
		node.Labels[corev1.LabelOSStable], node.Status.VolumesAttached = "windows", attached
		c.api.Put(node)
	}
}

const controller = "deployment/kube-system/ebs-csi-controller"

var unsupportedRows = map[string]row{
	"Windows nodes": shown(
		when(windowsNode(), "breaks windows node/win: keep the AWS driver"),
		when(all(windowsNode(), values("{}")), "breaks windows node/win: set node.enableWindows to false"),
		when(all(windowsNode(), values("additionalDaemonSets: {big: {enableWindows: true}}")), "breaks windows node/win: additionalDaemonSets.big.enableWindows"),
		when(all(windowsNode(corev1.AttachedVolume{Name: "kubernetes.io/csi/ebs.csi.aws.com^vol-00000001"}), values("node: {enableWindows: false}")), "breaks windows node/win: attached"),
		when(storageClass("csi.storage.k8s.io/fstype: ntfs"), "breaks refused-class storageclass/x: Windows"),
		when(pv(func(s *corev1.PersistentVolumeSpec) { s.CSI.FSType = "NTFS" }), "breaks refused-volume pv/x: Windows"),
	),
	"SageMaker HyperPod": shown(when(func(c *cluster) { c.api.Put(kubetest.Node("hyperpod-i-00000001", "")) }, "breaks hyperpod node/hyperpod-i-00000001: HyperPod")),
	"the metadata labeler": shown(
		when(sidecar("metadata-labeler"), "breaks metadata-labeler "+controller+": turn it off"),
		when(all(sidecar("metadata-labeler"), values("{}")), "differs metadata-labeler "+controller+": the upgrade removes"),
		when(flags("--metadata-sources=metadata-labeler"), "breaks refused-flag "+controller+": the metadata labeler"),
	),
}

func cloneOf(source, class, spec string, key volume.Key) func(*cluster) {
	return func(c *cluster) {
		c.provisioned(source, func(s *volume.Spec) { s.Key = key }, nil)
		c.claim("copy", "", fmt.Sprintf("storageClassName: %s, dataSource: {kind: PersistentVolumeClaim, name: %s}, %s", class, source, spec))
	}
}

func withRatio(iops volume.IOPS) func(*cluster) {
	return func(c *cluster) {
		c.provisioned("x", func(s *volume.Spec) {
			s.IOPS, s.Tags = iops, volume.Tags{volume.TagIOPSPerGiB: "50", volume.TagKeepRatio: "true"}
		}, nil)
	}
}

var classRows = map[string]row{
	"Booleans": shown(
		when(storageClass(`encrypted: "True", ext4BigAlloc: "true ", kmsKeyId: "TRUE"`), `differs boolean storageclass/x: encrypted: "True"`, "differs boolean storageclass/x: ext4BigAlloc"),
		when(storageClass(`encrypted: "yes"`), `breaks refused-class storageclass/x: write "true"`),
		when(values(`storageClasses: [{name: new, parameters: {encrypted: "yes"}}, {name: efs, provisioner: efs, parameters: {a: b}}]`), "breaks refused-class value/storageClasses[new]: encrypted"),
		when(all(storageClass(`encrypted: "yes"`), values(`storageClasses: [{name: x, parameters: {encrypted: "yes"}}]`)), "breaks refused-class storageclass/x: encrypted"),
	),
	"Keys": shown(
		when(attributesClass(`IOPS: "4000"`), `differs accepted-key volumeattributesclass/x: "IOPS"`),
		when(storageClass(`iops-per-gb: "5", tagspecification_1: a=b`), `differs accepted-key storageclass/x: "iops-per-gb"`, `differs accepted-key storageclass/x: "tagspecification_1"`),
		when(storageClass("type: gp3, Type: gp2"), "breaks refused-class storageclass/x: two values"),
		when(attributes(pairs{"blockSize": "4096", "inodesize": "256", "other": "a"}), `differs accepted-key pv/x: "blockSize"`),
	),
	"Type, size, IOPS": shown(
		when(storageClass("type: gp4"), "breaks refused-class storageclass/x: not a volume type"),
		when(storageClass(`type: gp2, iopsPerGB: "10"`), "breaks refused-class storageclass/x: IOPS cannot be set"),
		when(attributesClass(`throughput: "9000"`), "breaks refused-class volumeattributesclass/x: out of range"),
		when(storageClass(`blockSize: "3000"`), "breaks refused-class storageclass/x: block size"),
		when(attributes(pairs{"inodesize": "100"}), "breaks refused-volume pv/x: inode size"),
		when(storageClass("tagSpecification_1: 'aws:owner=a'"), "breaks refused-class storageclass/x: reserved"),
		when(snapshotClass("lockMode: compliance"), "breaks refused-class volumesnapshotclass/x: lockDuration"),
		when(pv(func(s *corev1.PersistentVolumeSpec) { s.CSI.VolumeHandle = "data" }), "breaks refused-volume pv/x: not a valid volume ID"),
	),
	"`iopsPerGB`": shown(
		when(attributesClass(`iopspergb: "5", tagDeletion_1: old`), "differs accepted-key volumeattributesclass/x: iopspergb", "differs accepted-key volumeattributesclass/x: tagDeletion_1"),
		when(withRatio(5000), "differs iops-ratio pv/x: has 5000 IOPS, and the ratio in its tags gives 3000"),
		when(withRatio(3000)),
	),
	"Spaces around": shown(when(snapshotClass("tagSpecification_1: team = shop"), `differs tag volumesnapshotclass/x: "team = shop"`)),
	"Capping":       {hidden: "the volume is the same"},
	"`volumeInitializationRate`": shown(when(storageClass(`volumeInitializationRate: "200", blockAttachUntilInitialized: "true"`),
		"differs initialization storageclass/x: volumeInitializationRate", "differs initialization storageclass/x: blockAttachUntilInitialized")),
	"Tag templates": shown(
		when(storageClass(`tagSpecification_1: 'a={{ field "-" 9 .PVName }}', tagSpecification_2: 'b={{ range 2 }}x{{ end }}'`), "breaks refused-class storageclass/x: range"),
		when(all(flags("--warn-on-invalid-tag"), snapshotClass("tagSpecification_1: 'a={{ range 2 }}x{{ end }}'")), "differs tag volumesnapshotclass/x: leaves a tag out"),
		when(values("controller: {extraVolumeTags: {a: '{{ range 2 }}x{{ end }}'}}"), "breaks refused-flag value/controller: range"),
	),
	"A clone's key": shown(
		when(cloneOf("source", "gp3", "", ""), "breaks clone pvc/shop/copy: asks for an encrypted volume"),
		when(cloneOf("source", "gp3", "volumeName: made", ""), "differs clone pvc/shop/copy: another such clone"),
		when(cloneOf("source", "gp3", "", "alias/aws/ebs"), "differs clone pvc/shop/copy: Berth will make it"),
		when(cloneOf("source", "in-tree", "", "")),
	),
	"`format`, `assumeNew`": shown(
		when(storageClass("format: never"), `differs accepted-key storageclass/x: "format"`),
		when(attributes(pairs{"assumenew": "true"}), `differs accepted-key pv/x: "assumenew"`),
	),
}

func annotated(annotations string) func(*cluster) {
	return func(c *cluster) { c.claim("plain", "annotations: {"+annotations+"}", "volumeName: plain") }
}

// nodeLocal adds a node-local PersistentVolume that is in use, and leads to a claim's volume or to the node's own.
func nodeLocal(toAClaim bool, annotations pairs) func(*cluster) {
	return func(c *cluster) {
		var (
			id     volume.ID
			device volume.DeviceName
		)
		if toAClaim {
			theirs := c.provisioned("theirs", func(s *volume.Spec) { s.NameTag = volume.TagCSIVolumeName }, nil)
			id, device = volume.ID(theirs.Spec.CSI.VolumeHandle), c.use(theirs)
		} else {
			id = c.create("own", nil)
			device = c.attach(id)
			c.values("node: {reservedVolumeAttachments: 2}")
		}
		c.values("controller: {enableNodeLocalVolumes: true}")
		local := kubetest.PersistentVolume(volume.ID(volume.NodeLocalHandle(device)), "shop", "local")
		local.Name, local.Annotations, local.Spec.AccessModes = "local", annotations, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
		c.api.Put(local)
		c.record(local, pairs{"volumeID": string(id)})
	}
}

var vouched = pairs{"berth/assume-new": "true"}

var controllerRows = map[string]row{
	"Create":            onlyInUse,
	"A second call":     onlyInUse,
	"Resize and modify": onlyInUse,
	"Claim annotations": shown(
		when(all(sidecar("volumemodifier"), annotated(`ebs.csi.aws.com/iops: "4000", ebs.csi.aws.com/iops-status: done`)), "differs annotations "+controller+": --modify-by-annotation"),
		when(all(sidecar("volumemodifier"), annotated("ebs.csi.aws.com/volumeType: gp4")), "differs annotations "+controller+": ", "breaks annotations pvc/shop/plain: not a volume type"),
		when(annotated("ebs.csi.aws.com/volumeType: gp4")),
	),
	"A [node-local]": shown(
		when(nodeLocal(true, vouched), "breaks node-local pv/local: made for the PersistentVolume theirs"),
		when(all(nodeLocal(true, vouched), clusterOnly), "breaks node-local pv/local: made for the PersistentVolume theirs"),
		when(nodeLocal(false, vouched)),
		when(all(nodeLocal(false, vouched), values("controller: {enableNodeLocalVolumes: false}")), "breaks node-local pv/local: controller.enableNodeLocalVolumes"),
		when(all(nodeLocal(false, vouched), values("controller: {enableNodeLocalVolumes: false, additionalArgs: ['\"--enable-node-local-volumes\"']}"))),
	),
	"Fast restore or a lock": shown(
		when(snapshotClass("fastSnapshotRestoreAvailabilityZones: us-east-1a"), "differs snapshot-options volumesnapshotclass/x: keeps the snapshot"),
		when(snapshotClass(`lockMode: governance, lockDuration: "1"`), "differs snapshot-options volumesnapshotclass/x: keeps the snapshot"),
	),
	"ListSnapshots": inEveryCluster,
	"ListVolumes":   shown(when(func(c *cluster) { c.record(c.provisioned("x", nil, nil), nil) }, "differs reattach pv/x: attached to node-a, and EC2 does not")),
	"Device names":  inEveryCluster,
	"Contexts":      inEveryCluster,
	"Error codes":   inEveryCluster,
	"Probe":         inEveryCluster,
	"IAM":           inEveryCluster,
}

func static(inEC2 func(*volume.Spec), annotations pairs) func(*cluster) {
	return func(c *cluster) {
		c.static("x", inEC2, func(pv *corev1.PersistentVolume) { pv.Annotations = annotations })
	}
}

func multiAttach(mode corev1.PersistentVolumeMode) func(*cluster) {
	return func(c *cluster) {
		c.provisioned("x", func(s *volume.Spec) { s.Type, s.IOPS, s.MultiAttach = volume.IO2, 100, true }, func(pv *corev1.PersistentVolume) { pv.Spec.VolumeMode = &mode })
	}
}

func block(readOnly bool) func(*cluster) {
	return pv(func(s *corev1.PersistentVolumeSpec) {
		s.VolumeMode, s.CSI.ReadOnly = new(corev1.PersistentVolumeBlock), readOnly
	})
}

func readOnlyPod(c *cluster) {
	c.api.Apply("{apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: a}, spec: {volumes: [{name: a, persistentVolumeClaim: {claimName: x, readOnly: true}}]}}")
}

// byHand attaches a volume outside Kubernetes, too long after the node's launch to have come with it.
func byHand(c *cluster) {
	time.Sleep(time.Until(testenv.Value(c.Instance(c.Self)).Launched.Add(3 * time.Second)))
	c.attach(c.create("late", nil))
}

var nodeRows = map[string]row{
	"Formatting": shown(
		when(static(nil, nil), "differs formatting pv/x: berth/assume-new"),
		when(static(func(s *volume.Spec) { s.Encrypted = true }, nil), "differs formatting pv/x: ebs.csi.aws.com/cluster=true"),
		when(nodeLocal(false, nil), "differs formatting pv/local: ebs.csi.aws.com/cluster=true"),
		when(all(static(nil, nil), clusterOnly), "differs formatting pv/x: berth/assume-new"),
		when(static(nil, vouched)),
		when(func(c *cluster) { c.use(c.static("x", nil, nil)) }),
		when(func(c *cluster) {
			c.node.Status.VolumesAttached = []corev1.AttachedVolume{{Name: corev1.UniqueVolumeName("kubernetes.io/csi/ebs.csi.aws.com^" + c.static("x", nil, nil).Spec.CSI.VolumeHandle)}}
			c.api.Put(c.node)
		}),
	),
	"A restore with no file system":  onlyOnDisk,
	"A volume that this node has mo": onlyOnDisk,
	"A file system on a Multi-Attach": shown(
		when(multiAttach(corev1.PersistentVolumeFilesystem), "breaks multi-attach pv/x: volumeMode: Block"),
		when(all(clusterOnly, pv(func(s *corev1.PersistentVolumeSpec) {
			s.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
		})), "breaks multi-attach pv/x: "),
		when(multiAttach(corev1.PersistentVolumeBlock)),
	),
	"A new writable publish":      onlyOnDisk,
	"Publish with nothing staged": onlyOnDisk,
	"Unstage":                     onlyOnDisk,
	"A repeated stage": shown(when(func(c *cluster) {
		second := c.provisioned("x", nil, nil)
		second.Name, second.Spec.MountOptions = "y", []string{"nosuid"}
		c.api.Put(second)
	}, "differs mount-options pv/y: x names its volume too")),
	"Expand": shown(
		when(pv(func(s *corev1.PersistentVolumeSpec) { s.Capacity[corev1.ResourceStorage] = resource.MustParse("11Gi") }), "differs expansion pv/x: its capacity is 11 GiB"),
		when(attributes(pairs{"partition": "1"}), "differs expansion pv/x: growpart"),
		when(pv(func(s *corev1.PersistentVolumeSpec) {
			s.CSI, s.AWSElasticBlockStore = nil, &corev1.AWSElasticBlockStoreVolumeSource{VolumeID: "aws://us-east-1a/" + s.CSI.VolumeHandle, Partition: 1}
		}), "differs expansion pv/x: growpart"),
	),
	"ReadWriteOncePod, read-only raw block": shown(
		when(block(true), "differs read-only pv/x: takes writes"),
		when(all(block(false), readOnlyPod), "differs read-only pv/x: takes writes"),
		when(all(attributes(nil), readOnlyPod)),
	),
	"Mount options": shown(
		when(pv(func(s *corev1.PersistentVolumeSpec) { s.MountOptions = []string{"noatime,logdev=/dev/sdb"} }), `breaks refused-volume pv/x: "logdev"`),
		when(func(c *cluster) { c.class("StorageClass", "mountOptions: [bind]") }, `breaks refused-class storageclass/x: "bind"`),
	),
	"`X-mount.owner`":  shown(when(func(c *cluster) { c.class("StorageClass", "mountOptions: [X-mount.owner=0]") }, "breaks refused-class storageclass/x: fsGroup")),
	"`X-mount.idmap`":  shown(when(func(c *cluster) { c.class("StorageClass", "mountOptions: [X-mount.idmap=b:0:1:1]") }, "breaks refused-class storageclass/x: user namespace")),
	"Propagation":      shown(when(func(c *cluster) { c.class("StorageClass", "mountOptions: [rshared]") }, "breaks refused-class storageclass/x: propagation")),
	"New file systems": inEveryCluster,
	"Attachment limit": shown(
		when(byHand, "differs attachment-limit node/node-a: may fall by 1"),
		when(all(byHand, values("node: {volumeAttachLimit: 20}"))),
	),
	"Metadata outage": onlyInUse,
	"Start-up taint": shown(when(func(c *cluster) {
		c.node.Spec.Taints = []corev1.Taint{{Key: startuptaint.Key}}
		c.api.Put(c.node)
		c.api.Put(kubetest.Node("joining", "", c.node.Spec.Taints...))
	}, "differs startup-taint node/node-a: agent-not-ready")),
	"Pre-stop hook": onlyInUse,
	"State":         inEveryCluster,
	"EC2 calls":     inEveryCluster,
}

var operationRows = map[string]row{
	"Logs":            inEveryCluster,
	"Metrics":         inEveryCluster,
	"[Health events]": inEveryCluster,
	"The user agent":  inEveryCluster,
	"Accepted and ignored": shown(
		when(flags("--batching=false, --vmodule=a=4, --extra-volume-tags=a=b"), "differs ignored-flag "+controller+": --batching=false --extra-volume-tags=a=b --vmodule=a=4"),
		when(values("{controller: {batching: false}, node: {additionalArgs: [--log-flush-frequency=1s]}}"),
			"differs ignored-flag value/controller.batching: always", "differs ignored-flag value/node: --log-flush-frequency=1s"),
		when(values("node: {additionalArgs: [--extra-tags=a=b]}"), "breaks refused-flag value/node: unknown flag: --extra-tags"),
		when(all(flags("--unknown"), values("{}"))),
	),
}
