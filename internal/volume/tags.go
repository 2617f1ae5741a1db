package volume

import (
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"path"

	"github.com/berth-ebs/berth/internal/problem"
)

// Tags are a resource's EC2 tags.
type Tags map[string]string

// Tag keys that Berth reads or writes.
const (
	// TagName names a volume for people, the CLI and the agent.
	TagName = "Name"
	// TagCreatedBy, set to "berth", marks what the CLI or the agent created.
	TagCreatedBy = "berth:created-by"
	// TagClaim names a volume that the agent created for a claim on tags. Hosts
	// with the same claim arrive at the same name, and one name yields one volume.
	TagClaim = "berth:claim"
	// TagCreatedAs holds the name under which the CLI or the agent created a volume. It outlasts a rename.
	TagCreatedAs = "berth:created-as"
	// These hold a volume's [LastMount]. Its snapshots get them too.
	TagMountedBy        = "berth:mounted-by"
	TagMountedOn        = "berth:mounted-on"
	TagMountedAs        = "berth:mounted-as"
	TagMountedPartition = "berth:mounted-partition"
	// TagMountedSince holds the volume's own ID, and the time that [Volume.MountedSince] returns.
	TagMountedSince = "berth:mounted-since"
	// TagMountedWith holds what [Tags.MountedWith] returns.
	TagMountedWith = "berth:mounted-with"
	// TagSwitchover holds a volume's [Switchover]. Its snapshots and its successors get it too.
	TagSwitchover = "berth:switchover"
	// TagRestoredFrom holds the snapshot that the CLI or the agent restored, and then the volume's [Volume.Ancestors].
	TagRestoredFrom = "berth:restored-from"
	// TagSnapshotOf holds the claim or the name of a snapshot's volume, by which the agent finds it.
	TagSnapshotOf = "berth:snapshot-of"
	// TagSnapshotOfName holds the name of a snapshot's volume, where [TagSnapshotOf] has its claim.
	TagSnapshotOfName = "berth:snapshot-of-name"
	// TagCreatedFor holds a blank volume's [Purpose]. It is set at creation, since some IAM policies allow no later tag.
	TagCreatedFor = "berth:created-for"
	// TagFilesystem holds the type of file system that a volume was created for, if one was named.
	TagFilesystem = "berth:filesystem"
	// TagKeyAlias holds the alias by which a volume's KMS key was asked for, which EC2 does not keep.
	TagKeyAlias = "berth:kms-alias"
	// TagFromLabels lists the keys of the tags that Berth has copied from Kubernetes labels, with spaces between.
	TagFromLabels = "berth:from-labels"
	// TagProof marks a snapshot that only measures how much of its volume has been written. It is no backup.
	TagProof = "berth:proof"
)

// Tag keys that Kubernetes' drivers and kops write.
const (
	// TagCSIVolumeName holds the name of the CSI request that created a volume.
	TagCSIVolumeName = "CSIVolumeName"
	// TagCSISnapshotName holds the name of the CSI request that created a snapshot.
	TagCSISnapshotName = "CSIVolumeSnapshotName"
	// TagCSIManaged, set to "true", marks all that a CSI controller created. IAM policies test it.
	TagCSIManaged = CSIDriver + "/cluster"
	// TagCSICluster holds that controller's cluster ID, if it has one. IAM policies test it too.
	TagCSICluster = CSIDriver + "/cluster-name"
	// TagIOPSPerGiB and TagKeepRatio record the parts of a [Performance] that a later resize must know.
	TagIOPSPerGiB = CSIDriver + "/IOPSPerGb"
	TagKeepRatio  = CSIDriver + "/AllowAutoIOPSIncreaseOnModify"

	// These name the PersistentVolumeClaim that a volume was made for, and its PersistentVolume.
	TagPVCName          = tagCreatedForPrefix + "pvc/name"
	TagPVCNamespace     = tagCreatedForPrefix + "pvc/namespace"
	TagPVName           = tagCreatedForPrefix + "pv/name"
	tagCreatedForPrefix = "kubernetes.io/created-for/"

	// TagClusterPrefix and a cluster's name make a key that is set to "owned" on all that the cluster owns.
	TagClusterPrefix = "kubernetes.io/cluster/"
	// TagLegacyCluster and TagEKSCluster hold the cluster's name.
	TagLegacyCluster = "KubernetesCluster"
	TagEKSCluster    = "eks:cluster-name"
	// TagEKSAutoMode marks a volume of EKS Auto Mode, which has a driver of its own.
	TagEKSAutoMode = "ebs.csi.eks.amazonaws.com/cluster"

	// TagKopsEtcdPrefix starts the key that marks a kops etcd volume.
	TagKopsEtcdPrefix = "k8s.io/etcd/"
	// TagKopsRolePrefix starts the key that gives a kops instance's role.
	TagKopsRolePrefix = "k8s.io/role/"
)

// Tag keys that AWS writes.
const (
	// TagAutoScalingGroup holds the name of an instance's auto-scaling group.
	TagAutoScalingGroup = "aws:autoscaling:groupName"
	// TagCloudFormationStack holds the name of the stack that manages a resource.
	TagCloudFormationStack = "aws:cloudformation:stack-name"
)

// CSIDriver is the AWS driver's name, which Berth shares so that existing PersistentVolumes are its own too.
const CSIDriver = "ebs.csi.aws.com"

// AttributeOrigin is the key under which a PersistentVolume's attributes have its volume's [Origin].
const AttributeOrigin = "berth/origin"

// EC2's limits on tags.
const (
	maxTags           = 50
	MaxTagKeyLength   = 128
	MaxTagValueLength = 256
)

// Keys returns the keys in order.
func (t Tags) Keys() []string { return slices.Sorted(maps.Keys(t)) }

// With returns a copy of t that also has the given tag.
func (t Tags) With(key, value string) Tags {
	tags := make(Tags, len(t)+1)
	maps.Copy(tags, t)
	tags[key] = value
	return tags
}

// WithIfRoom returns t with all of the further tags or, if one resource cannot have so many, with none.
func (t Tags) WithIfRoom(further Tags) Tags {
	if all := t.Changed(further, nil); len(all) <= maxTags {
		return all
	}
	return t
}

// Changed returns a copy of t without some keys, and then with the added tags.
func (t Tags) Changed(add Tags, remove []string) Tags {
	tags := Tags(maps.Collect(maps.All(t)))
	maps.DeleteFunc(tags, func(key, _ string) bool { return slices.Contains(remove, key) })
	maps.Copy(tags, add)
	return tags
}

// CheckCount fails if one resource cannot have so many tags.
func (t Tags) CheckCount() error {
	if len(t) > maxTags {
		return problem.Invalid.Errorf("%d tags are too many", len(t)).Remedyf("use at most %d, Berth's own included", maxTags)
	}
	return nil
}

// Validate checks the tags against EC2's limits.
func (t Tags) Validate() error {
	if err := t.CheckCount(); err != nil {
		return err
	}
	for _, key := range t.Keys() {
		switch value := t[key]; {
		case strings.TrimSpace(key) == "":
			return problem.Invalid.Errorf("a tag has no key").Remedyf("write it as KEY=VALUE")
		case utf8.RuneCountInString(key) > MaxTagKeyLength:
			return problem.Invalid.Errorf("the tag key %.40q… is too long", key).Remedyf("use at most %d characters", MaxTagKeyLength)
		case utf8.RuneCountInString(value) > MaxTagValueLength:
			return problem.Invalid.Errorf("the value of tag %q is too long", key).Remedyf("use at most %d characters", MaxTagValueLength)
		case !IsText(key) || !IsText(value):
			return problem.Invalid.Errorf("the tag %q has a control character or is not UTF-8", key).Remedyf("use printable text")
		case strings.HasPrefix(strings.ToLower(key), "aws:"):
			return problem.Invalid.Errorf("the tag key %q is reserved for AWS", key).Remedyf("use a key that does not start with aws:")
		}
	}
	return nil
}

// UserTags returns the volume's tags without those that name it, or that a tool keeps for itself.
func (v Volume) UserTags() Tags {
	reserved := []string{"aws:", "berth:", CSIDriver + "/", tagCreatedForPrefix}
	names := []string{TagName, TagCSIVolumeName, TagCSISnapshotName}
	if v.Tags[TagCSIVolumeName] != "" { // on other volumes, as on those of kops, claims select by the cluster
		reserved, names = append(reserved, TagClusterPrefix), append(names, TagLegacyCluster)
	}
	tags := maps.Clone(v.Tags)
	maps.DeleteFunc(tags, func(key, _ string) bool {
		return slices.Contains(names, key) || slices.ContainsFunc(reserved, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
	})
	return tags
}

// CutTag reads KEY=VALUE, cut at the first =, without outer spaces.
func CutTag(text string) (key, value string, hasValue bool) {
	key, value, hasValue = strings.Cut(text, "=")
	return strings.TrimSpace(key), strings.TrimSpace(value), hasValue
}

// ParseHandle reads a CSI volume handle, or the in-tree plugin's aws://zone/vol-… form.
func ParseHandle(handle string) (ID, bool) {
	id, err := ParseID(path.Base(handle))
	return id, err == nil
}

// IsProvisioned tells a volume that Kubernetes made for a claim from the root and
// etcd volumes of nodes, which carry the cluster's name too.
func (v Volume) IsProvisioned() bool {
	return slices.ContainsFunc([]string{TagCSIManaged, TagCSIVolumeName, TagPVName, TagPVCName}, func(key string) bool { return v.Tags[key] != "" })
}

// Clusters returns the clusters that the tags name as the owner.
func (t Tags) Clusters() (names []string) {
	for _, key := range t.Keys() {
		if name, ok := strings.CutPrefix(key, TagClusterPrefix); ok && t[key] == "owned" {
			names = append(names, name)
		} else if t[key] != "" && (key == TagCSICluster || key == TagEKSCluster || key == TagLegacyCluster) {
			names = append(names, t[key])
		}
	}
	return names
}

// ValidateClassTag checks a tag that a user wants the CSI driver to write.
func ValidateClassTag(key, value string) error {
	if key == TagCSIVolumeName || key == TagCSISnapshotName || strings.HasPrefix(key, "kubernetes.io") || strings.HasPrefix(key, CSIDriver+"/") {
		return problem.Invalid.Errorf("the tag key %.80q is reserved for the driver", key).Remedyf("choose another key")
	}
	return Tags{key: value}.Validate()
}

// Member returns the name that a tag gives to a member of a cluster: its value, up to any slash.
func (t Tags) Member(key string) string {
	member, _, _ := strings.Cut(t[key], "/")
	return strings.TrimSpace(member)
}
