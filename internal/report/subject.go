package report

import (
	"cmp"
	"maps"
	"slices"

	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/volume"
)

// A subject is a volume, with whose it is and what it costs.
type subject struct {
	volume.Volume
	// pv is zero unless a PersistentVolume names the volume.
	pv kube.VolumeState
	// owner and class are whom to charge. For a retired volume they are its successor's.
	owner   kube.Claim
	class   string
	monthly *Cents
}

func (j judge) subjects() (subjects []subject) {
	for _, id := range slices.Sorted(maps.Keys(j.Volumes)) {
		v := j.Volumes[id]
		s := subject{Volume: v, pv: j.pvOf(id), monthly: j.Prices.monthly(j.Region, v.Shape())}
		charged := j.pvOf(cmp.Or(j.Heirs[id], id))
		tagged := kube.Claim{Namespace: v.Tags[volume.TagPVCNamespace], Name: v.Tags[volume.TagPVCName]}
		s.owner, s.class = cmp.Or(charged.Claim, cmp.Or(charged.Release, &kube.Release{}).Claim, tagged), charged.Class
		subjects = append(subjects, s)
	}
	return subjects
}

// pvOf picks, of the PersistentVolumes that name a volume, the one with the best reason to keep it.
func (f *facts) pvOf(id volume.ID) kube.VolumeState {
	if len(f.PVs[id]) == 0 {
		return kube.VolumeState{}
	}
	reason := func(pv kube.VolumeState) int {
		return slices.Index([]bool{pv.HeldFor() != "", pv.Claim.Name != "", pv.RetainedByBerth, true}, true)
	}
	return slices.MinFunc(f.PVs[id], func(a, b kube.VolumeState) int { return reason(a) - reason(b) })
}

func (s subject) isBound() bool { return s.pv.Claim.Name != "" }

// isBeingReplaced reports whether a restore or a move has yet to finish with the volume.
func (s subject) isBeingReplaced() bool {
	return s.IsFenced() || s.IsPending() || s.pv.HeldFor() == kube.ForReplace
}

func (s subject) claimName() string {
	if s.owner.Name == "" {
		return ""
	}
	return s.owner.Namespace + "/" + s.owner.Name
}

// isOfUnseenCluster reports whether Kubernetes made the volume, and no cluster was read.
func (f *facts) isOfUnseenCluster(s subject) bool { return f.PVs == nil && s.IsProvisioned() }

func (f *facts) isRoot(s subject) bool {
	return slices.ContainsFunc(s.Attachments, func(a volume.Attachment) bool { return a.IsRoot(f.Instances[a.Instance]) })
}
