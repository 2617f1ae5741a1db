package iam

import (
	"github.com/berth-ebs/berth/internal/volume"
)

func (w *writer) takesGroups() bool { return w.has(Snapshot) && w.Role == CLI || w.has(GroupSnapshot) }

// deletesSnapshots reports whether the role may delete any snapshot within its limits.
func (w *writer) deletesSnapshots() bool {
	return w.has(Snapshot) && w.Role == Controller || w.has(Delete) && w.Role == CLI
}

// marked passes what has the tags that limit the role, and also this key.
func (w *writer) marked(key string) Condition {
	return w.tagged().and("Null", "aws:ResourceTag/"+key, "false")
}

// allowBackups allows groups and pruning. A member gets the tags that limit the role
// from its volume, which must have them, so the request is not asked for them.
func (w *writer) allowBackups() {
	if !w.takesGroups() {
		return
	}
	w.allow("MakeGroups", []string{"ec2:CreateSnapshots"}, w.snapshots(), Condition{}.and("Null", "aws:RequestTag/"+volume.TagGroup, "false"))
	w.allow("MakeGroupsOnInstances", []string{"ec2:CreateSnapshots"}, []string{w.arn("instance/*")}, nil)
	if !w.deletesSnapshots() {
		w.allow("Prune", []string{"ec2:DeleteSnapshot"}, w.snapshots(), w.marked(volume.TagKeep))
	}
}

// allowReplacing adds what a restore or a move needs and no other chosen feature gives. It lets the role delete only what that work has made.
func (w *writer) allowReplacing() {
	if !w.has(Replace) {
		return
	}
	if !w.has(Retag) {
		onlyThose := w.sparingLimits().and("ForAllValues:StringEquals", "aws:TagKeys", volume.TagName, volume.TagFence, volume.TagReplacedBy).and("Null", "aws:TagKeys", "false")
		w.allow("FenceVolumes", []string{"ec2:CreateTags"}, w.volumes(), onlyThose)
	}
	if !w.has(Delete) {
		w.allow("DeletePendingVolumes", []string{"ec2:DeleteVolume"}, w.volumes(), w.marked(volume.TagPending))
		w.allow("DeleteCopiesAhead", []string{"ec2:DeleteSnapshot"}, w.snapshots(), w.marked(volume.TagCopyAhead))
		w.allow("DeleteSnapshotsOfMoves", []string{"ec2:DeleteSnapshot"}, w.snapshots(), w.marked(volume.TagAttempt))
	}
}
