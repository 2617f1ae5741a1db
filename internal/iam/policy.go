package iam

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// MaxManagedSize is the most characters that IAM takes in a managed policy.
const MaxManagedSize = 6144

// Policy is an IAM policy document.
type Policy struct {
	Version   string
	Statement []Statement
}

// Size counts characters as IAM does, without indentation.
func (p Policy) Size() int {
	text, _ := json.Marshal(p) // it holds only strings
	return len(text)
}

// Statement allows actions on resources.
type Statement struct {
	Sid       string
	Effect    string
	Action    []string
	Resource  []string
	Condition Condition `json:",omitempty"`
}

// Condition gives, by operator and then by key, the values that pass.
type Condition map[string]map[string][]string

// and returns a copy with one more test.
func (c Condition) and(operator, key string, values ...string) Condition {
	all, tests := Condition{}, map[string][]string{key: values}
	maps.Copy(all, c)
	maps.Copy(tests, c[operator])
	all[operator] = tests
	return all
}

// Request says what a policy is for.
type Request struct {
	Role     Role
	Features []Feature
	// Keys are the customer managed keys that volumes use.
	Keys []KeyARN
	// Tags limit every change to the volumes and snapshots that have them all.
	Tags volume.Tags
	// ClusterID limits the controller to what it made for that cluster.
	ClusterID string
	// Queue is the URL of the SQS queue that explains failures.
	Queue string
	// Region limits the policy to one region, and gives the partition.
	Region volume.Region
}

// For returns the least policy that serves a request.
func For(r Request) (Policy, error) {
	queue, queueErr := parseQueue(r.Queue)
	regions := map[string]volume.Region{"the queue": queue.region}
	for _, key := range r.Keys {
		regions["the key "+key.Text] = key.Region
	}
	partition, regionErr := findPartition(r.Region, regions)
	if err := cmp.Or(r.validate(), queueErr, regionErr); err != nil {
		return Policy{}, err
	}
	w := writer{Request: r, partition: partition}
	if r.Role == Controller {
		w.Tags = w.Tags.With(volume.TagCSIManaged, "true")
	}
	if r.ClusterID != "" {
		w.Tags = w.Tags.With(volume.TagCSICluster, r.ClusterID)
	}
	w.allowReads()
	if r.Role == Companion {
		w.allowTagging()
	} else if r.Role != Doctor {
		w.allowVolumes()
		w.allowSnapshots()
		w.allowBackups()
		w.allowReplacing()
		w.allowProofs()
		w.allowTagging()
		w.allowMountTags()
		w.allowQueue(queue)
	}
	w.allowKeys()
	return Policy{Version: "2012-10-17", Statement: w.statements}, nil
}

func (r Request) validate() error {
	switch {
	case r.ClusterID != "" && r.Role != Controller:
		return problem.Invalid.Errorf("only the controller has a cluster ID").Remedyf("limit the %s with --tag", r.Role)
	case len(r.Tags) > 0 && r.Role == Doctor:
		return problem.Invalid.Errorf("the doctor only reads, and IAM cannot limit EC2's reads by tag").Remedyf("leave --tag out")
	}
	tags := r.Tags.With(volume.TagCSICluster, r.ClusterID)
	for key, value := range tags {
		if strings.Contains(key+value, "${") {
			return problem.Invalid.Errorf("IAM would read ${ in the tag %q as a policy variable", key).Remedyf("use another tag, or edit the policy by hand")
		}
	}
	return tags.Validate()
}

type writer struct {
	Request
	partition  string
	statements []Statement
}

func (w *writer) has(feature Feature) bool {
	return slices.Contains(profiles[w.Role].always, feature) ||
		slices.ContainsFunc(w.Features, func(chosen Feature) bool { return chosen == feature || slices.Contains(needs[chosen], feature) })
}

// allow adds a statement, unless it has no action. Empty actions and resources are left out.
func (w *writer) allow(sid string, actions, resources []string, condition Condition) {
	if actions = present(actions...); len(actions) > 0 {
		w.statements = append(w.statements, Statement{sid, "Allow", actions, present(resources...), condition})
	}
}

func present(words ...string) []string {
	return slices.DeleteFunc(words, func(word string) bool { return word == "" })
}

// when returns the word if the condition holds, and "" otherwise.
func when(condition bool, word string) string {
	if condition {
		return word
	}
	return ""
}

func (w *writer) arn(resource string) string {
	return "arn:" + w.partition + ":ec2:" + string(cmp.Or(w.Region, "*")) + ":*:" + resource
}

func (w *writer) volumes() []string   { return []string{w.arn("volume/*")} }
func (w *writer) snapshots() []string { return []string{w.arn("snapshot/*")} }

// tagged passes what has the tags, and tagging a request that gives them.
func (w *writer) tagged() Condition  { return w.testTags("aws:ResourceTag/") }
func (w *writer) tagging() Condition { return w.testTags("aws:RequestTag/") }

func (w *writer) testTags(prefix string) (condition Condition) {
	for key, value := range w.Tags {
		condition = condition.and("StringEquals", prefix+key, value)
	}
	return condition
}

// onlyChecks reports whether the role neither makes nor attaches volumes.
func (w *writer) onlyChecks() bool { return w.Role == Doctor || w.Role == Companion }

func (w *writer) allowReads() {
	var inRegion Condition
	if w.Region != "" {
		inRegion = inRegion.and("StringEquals", "aws:RequestedRegion", string(w.Region))
	}
	controller := w.Role == Controller
	w.allow("Read", []string{
		when(controller, "ec2:DescribeAvailabilityZones"),
		when(!w.onlyChecks(), "ec2:DescribeInstanceTypes"),
		when(w.Role != Companion || w.has(Failover), "ec2:DescribeInstances"),
		when((w.takesGroups() || w.deletesSnapshots()) && !controller, "ec2:DescribeLockedSnapshots"),
		when(w.has(Snapshot) || w.has(Restore) || w.has(Proof) || w.deletesSnapshots() || w.has(Create) && !controller || w.Role == Doctor, "ec2:DescribeSnapshots"),
		when(controller || w.Role == Companion, "ec2:DescribeVolumeStatus"),
		"ec2:DescribeVolumes",
		when(w.has(Resize), "ec2:DescribeVolumesModifications"),
		when(w.has(Create), "ec2:GetEbsDefaultKmsKeyId"),
	}, []string{"*"}, inRegion)
}

func (w *writer) allowVolumes() {
	w.allow("MakeVolumes", []string{when(w.has(Create), "ec2:CreateVolume"), when(w.has(Clone), "ec2:CopyVolumes")}, w.volumes(), w.tagging())
	w.allow("UseVolumes", []string{
		"ec2:AttachVolume",
		when(w.has(Clone), "ec2:CopyVolumes"),
		when(w.takesSnapshots(), "ec2:CreateSnapshot"),
		when(w.takesGroups(), "ec2:CreateSnapshots"),
		when(w.has(Delete), "ec2:DeleteVolume"),
		"ec2:DetachVolume",
		when(w.has(Resize), "ec2:ModifyVolume"),
	}, w.volumes(), w.tagged())
	w.allow("AttachToInstances", []string{"ec2:AttachVolume", "ec2:DetachVolume"}, []string{w.arn("instance/*")}, nil)
}

func (w *writer) allowSnapshots() {
	w.allow("MakeSnapshots", []string{when(w.has(Snapshot), "ec2:CreateSnapshot")}, w.snapshots(), w.tagging())
	w.allow("UseSnapshots", []string{
		when(w.has(Restore), "ec2:CreateVolume"),
		when(w.deletesSnapshots(), "ec2:DeleteSnapshot"),
		when(w.has(FastRestore), "ec2:EnableFastSnapshotRestores"),
		when(w.has(SnapshotLock), "ec2:LockSnapshot"),
	}, w.snapshots(), w.tagged())
}

func (w *writer) takesSnapshots() bool { return w.has(Snapshot) || w.has(Proof) }

// allowProofs allows only snapshots that are marked as no backup. They lack the tags that limit the role.
func (w *writer) allowProofs() {
	if w.has(Proof) {
		w.allow("MakeProofs", []string{"ec2:CreateSnapshot"}, w.snapshots(), Condition{}.and("Null", "aws:RequestTag/"+volume.TagProof, "false"))
		w.allow("DeleteProofs", []string{"ec2:DeleteSnapshot"}, w.snapshots(), Condition{}.and("Null", "aws:ResourceTag/"+volume.TagProof, "false"))
	}
}

// allowMountTags comes with create, which could otherwise make an empty volume in place of one that it cannot recognise.
func (w *writer) allowMountTags() {
	if w.has(MountTags) || w.has(Create) && w.Role != Controller {
		onlyThose := w.tagged().and("ForAllValues:StringEquals", "aws:TagKeys", volume.TagMountedBy, volume.TagMountedOn, volume.TagMountedAs, volume.TagMountedPartition, volume.TagMountedSince, volume.TagMountedWith, volume.TagSwitchover).and("Null", "aws:TagKeys", "false")
		w.allow("RecordMounts", []string{"ec2:CreateTags"}, append(w.volumes(), w.snapshots()...), onlyThose)
	}
}

// allowTagging never lets a role change the tags that limit it.
func (w *writer) allowTagging() {
	makers := present(when(w.has(Clone), "CopyVolumes"), when(w.takesSnapshots(), "CreateSnapshot"), when(w.takesGroups(), "CreateSnapshots"), when(w.has(Create), "CreateVolume"))
	made := []string{when(w.has(Create), w.arn("volume/*")), when(w.takesSnapshots(), w.arn("snapshot/*"))}
	w.allow("TagAtCreation", []string{when(len(makers) > 0, "ec2:CreateTags")}, made, Condition{}.and("StringEquals", "ec2:CreateAction", makers...))
	w.allow("ChangeTags", []string{when(w.has(Retag), "ec2:CreateTags"), when(w.has(Retag) || w.has(Replace), "ec2:DeleteTags")}, w.volumes(), w.sparingLimits())
}

// sparingLimits passes a change to any tags of a volume but those that limit the role.
func (w *writer) sparingLimits() Condition {
	if len(w.Tags) == 0 {
		return nil
	}
	// A DeleteTags that names no key removes every tag.
	return w.tagged().and("ForAllValues:StringNotEquals", "aws:TagKeys", w.Tags.Keys()...).and("Null", "aws:TagKeys", "false")
}
