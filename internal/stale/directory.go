package stale

import (
	"slices"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// A pasted or swapped line gives a directory another service's volume, while its own is left unused.

// mayDisplace reports whether the match has been mounted, or began blank and so may be empty, and this host has not had it as it is asked for now.
func (m Match) mayDisplace() bool {
	mayBeEmpty := m.Volume.Source.IsBlank() && (!m.Others.IsPool || m.Query.ID != "") && !m.Record.IsOwn
	return m.Mount.By != "" && !m.Record.IsUnchanged && (m.wasEverMounted() || mayBeEmpty)
}

func (m Match) wasEverMounted() bool {
	return m.Volume.Tags.LastMount().By != "" || m.Volume.IsRetiredByHand()
}

// isOutOfPlace reports whether a service's directory would get a volume from another directory, or from outside its auto-scaling group.
func (m Match) isOutOfPlace() bool {
	last := m.Volume.Tags.LastMount()
	return m.DirUse == Dedicated && (last.On != m.Mount.On || last.IsOutsideGroupOf(m.Mount))
}

// displaced returns the volumes that have a better right than the match: the query or the directory had them last.
func (f facts) displaced() []volume.Volume {
	last := f.Volume.Tags.LastMount()
	return slices.DeleteFunc(slices.Clone(f.volumes), func(own volume.Volume) bool {
		was := own.Tags.LastMount()
		isQuerys := f.hasHistory() && was.By == f.Mount.By && last.By != f.Mount.By
		isDirectorys := f.isOutOfPlace() && was.On == f.Mount.On && (f.wasEverMounted() || own.ID == f.Record.Volume) && (last.On != f.Mount.On || f.isGroupsOwn(own))
		return !f.mayDisplace() || !isQuerys && !isDirectorys || own.ID == f.Volume.ID || own.IsRetired() || own.IsPending()
	})
}

// isGroupsOwn reports whether this auto-scaling group has had a volume, other than for another of its members.
func (m Match) isGroupsOwn(own volume.Volume) bool {
	was, last := own.Tags.LastMount(), m.Volume.Tags.LastMount()
	mayBeAnotherMembers := isAnotherShard(own, m.Volume) || was.Template != "" && was.Template == m.Mount.Template
	return was.IsOfSameGroup(m.Mount) && (last.IsOfOtherGroup(m.Mount) || !mayBeAnotherMembers)
}

// mayDisplaceLost reports whether a deleted volume of this auto-scaling group could count against the match, as an unused one would.
func (m Match) mayDisplaceLost() bool {
	return m.mayDisplace() && m.isOutOfPlace() && m.Volume.Tags.LastMount().IsOutsideGroupOf(m.Mount)
}

func (f facts) checkDisplacesNoLost() error {
	v := f.Volume
	lost := newest(f.snapshots, func(s volume.Snapshot) bool {
		was := s.Tags.LastMount()
		goesOn := slices.ContainsFunc(f.volumes, func(other volume.Volume) bool { return other.Tags.LastMount().Is(was) })
		return was.On == f.Mount.On && was.By != f.Mount.By && f.isGroupsOwn(s.Original()) && !f.isMatch(s.Volume) && !slices.Contains(v.Predecessors(), s.Volume) && !goesOn && s.Started.After(f.Record.ToldAt)
	})
	if lost.ID == "" || !f.mayDisplaceLost() {
		return nil
	}
	return problem.Refused.Errorf("%s has been used by something else, on %q, and would take the place of %s, which has the snapshot %s", v.ID, v.Tags.LastMount().On, lost.Volume, lost.Describe()).
		Remedyf("correct %s, and restore that snapshot; if %s is meant, %s", f.Words.Subject, v.ID, f.Words.ToConfirm)
}

func (f facts) checkDisplacesNone() error {
	for _, own := range f.displaced() {
		switch v := f.Volume; {
		case !slices.Contains(f.unused, own.ID):
		case v.IsRetiredByHand():
			return problem.Refused.Errorf("%s has been retired, and would take the place of %s, which was last on %q", v.ID, own.ID, own.Tags.LastMount().On).
				Remedyf("correct %s, also in the launch template; if %s is meant, %s", f.Words.Subject, v.ID, f.Words.ToConfirm)
		case v.Tags.LastMount().By == "":
			return problem.Refused.Errorf("%s may be empty, and would take the place of %s, which was last on %q", v.ID, own.ID, own.Tags.LastMount().On).
				Remedyf("correct %s, or the volumes' tags; if %s has the data, %s; to start empty, %s; if %s is retired, run %s",
					f.Words.Subject, v.ID, f.Words.ToConfirm, f.Words.ToStartEmpty, own.ID, own.HowToRetire())
		default:
			return problem.Refused.Errorf("%s has been used by something else, on %q, and would take the place of %s, which was last on %q", v.ID, v.Tags.LastMount().On, own.ID, own.Tags.LastMount().On).
				Remedyf("correct %s, or the volumes' tags; if %s is meant, %s", f.Words.Subject, v.ID, f.Words.ToConfirm)
		}
	}
	return nil
}

// checkNoneUnmounted is for a host with no record, whose directory had its data from a volume that Berth did not mount, as by fstab.
func (f facts) checkNoneUnmounted() error {
	other := volume.ID(f.Record.Unmounted)
	isRelated := f.DirUse == Dedicated || f.DirUse == Unsure && f.origin.Volume == other
	_, isAttached := f.Volume.AttachmentTo(f.Instance)
	isKnownHere := isAttached && f.Volume.HasBeenMounted() && f.Volume.Tags.LastMount().Is(f.Mount) // Terraform may attach its predecessor too
	if other == "" || !isRelated || isKnownHere || f.isMatch(other) || slices.Contains(f.Volume.Predecessors(), other) {
		return nil
	}
	return problem.Refused.Errorf("%s may lack the current data, because %s is attached, and its file system was last on %q", f.Volume.ID, other, f.Mount.On).
		Remedyf("if that has the current data, use it; if it is an old copy, detach it; or, to go on with %s, %s", f.Volume.ID, f.Words.ToConfirm)
}

// checkSamePartition goes by a restore's snapshot until the restore has been mounted itself.
func (f facts) checkSamePartition() error {
	had := f.Volume
	if had.Tags.LastMount().By == "" {
		had = f.origin.Snapshot.Original()
	}
	if err := provision.CheckSamePartition(had, f.Mount); err != nil && f.DirUse != Shared {
		return problem.WithRemedy(err, "correct %s; if that is meant, %s", problem.Setting("partition"), f.Words.ToConfirm)
	}
	return nil
}
