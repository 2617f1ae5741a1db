package health

import (
	"cmp"
	"context"
	"fmt"

	"github.com/berth-ebs/berth/internal/volume"
)

// A Replacement is a restore or a move that has not finished.
type Replacement struct {
	// Operation is empty if the tags no longer tell.
	Operation volume.Operation
	// Volume is the name or the ID to give the command again.
	Volume string
	// MayAbort is unset once the old volume is retired.
	MayAbort bool
	// LeftOver is the successor, if nothing else is left of the attempt.
	LeftOver volume.ID
}

// readCopiesAhead finds the working snapshots of moves, which a move deletes when it ends.
func (e *Examiner) readCopiesAhead(ctx context.Context, f *Facts) {
	var failure error
	for s, err := range e.cloud.Snapshots(ctx, volume.SnapshotSelector{TagKeys: []string{volume.TagCopyAhead}}) {
		if _, examined := f.Volumes[s.Volume]; err != nil {
			failure = err
		} else if examined {
			f.copiesAhead = append(f.copiesAhead, s)
		}
	}
	f.recordAnswer(snapshotSource, failure)
}

// checkReplacements makes one finding for each attempt: on the old volume, or else on whatever else it has left.
func (c *checker) checkReplacements() {
	told := map[volume.ID]bool{}
	for _, v := range c.Volumes {
		if v.IsRetired() && !v.IsFree() && c.Concerns(v.ID) {
			c.add(Finding{
				Kind: RetiredInUse, Volume: v.ID, Stage: StageVolume, Subject: string(v.ID), gracePeriod: c.lag,
				Summary:  fmt.Sprintf("%s is retired, and %s still has it", v.ID, v.Holders()),
				Evidence: []string{fmt.Sprintf("EC2: %s has taken its place, and gets nothing that is written to it", v.Successor())},
			})
		}
		if fence := v.Fence(); v.IsFenced() && c.Concerns(v.ID) {
			told[v.ID] = true
			c.add(c.unfinished(v.ID, StageVolume, string(v.ID), Replacement{fence.Operation, c.nameOf(v), !v.IsRetired(), ""},
				fmt.Sprintf("EC2: %s has the tag %s=%s, so nothing will mount it", v.ID, volume.TagFence, fence)))
		}
	}
	for _, v := range c.Volumes {
		if old := v.Replaces(); v.IsPending() && !told[old] && c.Concerns(v.ID) && v.State != volume.StateDeleting && v.State != volume.StateDeleted {
			told[old] = old != ""
			r := Replacement{c.Volumes[old].Fence().Operation, cmp.Or(v.Name(), string(old), string(v.ID)), !c.Volumes[old].IsRetired(), v.ID}
			c.add(c.unfinished(v.ID, StageVolume, string(v.ID), r,
				fmt.Sprintf("EC2: %s has the tag %s=%s, so nothing will mount it", v.ID, volume.TagPending, v.Tags[volume.TagPending])))
		}
	}
	for _, s := range c.copiesAhead {
		// Once its volume is deleted, it is a backup like any other.
		if old, exists := c.Volumes[s.Volume]; exists && !old.State.Gone() && !told[s.Volume] {
			r := Replacement{volume.Move, string(s.Volume), !old.IsRetired(), ""}
			c.add(c.unfinished(s.Volume, StageSnapshot, string(s.ID), r,
				fmt.Sprintf("EC2: %s is %s, and has the tag %s; it is billed, and is no backup", s.ID, s.State, volume.TagCopyAhead)))
		}
	}
}

// nameOf returns what a person knows a volume as. A retired one has given its name to its successor.
func (c *checker) nameOf(v volume.Volume) string {
	if v.IsRetired() {
		return cmp.Or(c.Volumes[v.Successor()].Name(), string(v.ID))
	}
	return cmp.Or(v.Name(), string(v.ID))
}

func (c *checker) unfinished(id volume.ID, stage Stage, subject string, r Replacement, evidence string) Finding {
	what := "a restore or a move"
	if r.Operation == volume.Restore || r.Operation == volume.Move {
		what = "a " + string(r.Operation)
	}
	return Finding{
		Kind: UnfinishedReplacement, Volume: id, Stage: stage, Subject: subject, About: About{Replacement: r}, gracePeriod: c.lag,
		Summary: fmt.Sprintf("%s of %s has not finished", what, r.Volume), Evidence: []string{evidence},
	}
}
