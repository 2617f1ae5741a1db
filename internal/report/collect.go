package report

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/berth-ebs/berth/internal/health"
	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// facts are all that a report is made from. A map is nil if its source could not be read.
type facts struct {
	health.Inventory
	now time.Time
	// backedUp is when each volume's newest complete snapshot began.
	backedUp map[volume.ID]time.Time
	// used has the claims that some pod names, with no UID.
	used map[kube.Claim]bool
	// fullClaims has the controller's message on each claim that is nearly full, by UID.
	fullClaims map[string]string
}

func (r Reporter) collect(ctx context.Context) (*facts, error) {
	inventory, err := r.Sources.Inventory(ctx)
	if err != nil {
		return nil, err
	}
	f := &facts{Inventory: inventory, now: time.Now()}
	f.noteFailure("whether volumes have recent snapshots", f.readSnapshots(ctx))
	if cluster := r.Sources.Cluster; cluster != nil {
		f.noteFailure("whether claims are unused", f.readPods(ctx, cluster))
		f.noteFailure("whether claims are nearly full", f.readFullClaims(ctx, cluster))
		f.noteMissing()
	} else {
		f.noteUnmeasured()
	}
	return f, ctx.Err()
}

func (f *facts) skip(what, why string) {
	f.Unchecked = append(f.Unchecked, health.Unchecked{What: what, Why: why})
}

func (f *facts) noteFailure(what string, err error) {
	if err != nil {
		f.skip(what, problem.Explain(err))
	}
}

func (f *facts) readSnapshots(ctx context.Context) error {
	// A successor begins with the data of a snapshot of the volume that it replaced.
	successors := map[volume.SnapshotID]volume.ID{}
	for id, v := range f.Volumes {
		if v.Replaces() != "" && !v.IsRetired() {
			successors[v.Source.Snapshot] = id
		}
	}
	backedUp := map[volume.ID]time.Time{}
	for s, err := range f.Cloud.Snapshots(ctx, volume.SnapshotSelector{}) {
		if err != nil {
			return err
		}
		for _, id := range []volume.ID{s.Volume, successors[s.ID]} {
			if s.State == volume.SnapshotCompleted && s.Started.After(backedUp[id]) {
				backedUp[id] = s.Started
			}
		}
	}
	f.backedUp = backedUp
	return nil
}

func (f *facts) readPods(ctx context.Context, cluster *kube.AdminClient) error {
	pods, err := cluster.PodsWithClaims(ctx)
	if err != nil {
		return err
	}
	f.used = map[kube.Claim]bool{}
	for _, pod := range pods {
		for _, name := range pod.Claims {
			f.used[kube.Claim{Namespace: pod.Namespace, Name: name}] = true
		}
	}
	return nil
}

func (f *facts) readFullClaims(ctx context.Context, cluster *kube.AdminClient) error {
	const (
		reason = "NearlyFull"
		lapse  = time.Hour // twice as long as the controller takes to repeat a warning
	)
	warnings, err := cluster.ClaimEventsWithReason(ctx, reason)
	if err != nil {
		return err
	}
	endings, err := cluster.ClaimEventsWithReason(ctx, "ProblemCleared")
	if err != nil {
		return err
	}
	ended := map[string]time.Time{}
	for _, event := range endings {
		if strings.HasSuffix(event.Message, "no longer shows "+reason) {
			ended[event.UID] = event.Last
		}
	}
	f.fullClaims = map[string]string{}
	for _, event := range warnings {
		if event.Warning && event.Last.After(ended[event.UID]) && f.now.Sub(event.Last) < lapse {
			f.fullClaims[event.UID] = event.Message
		}
	}
	f.skip("the fullness of claims that Berth's controller does not watch", "the report knows it from that controller's NearlyFull events")
	return nil
}

func (f *facts) noteMissing() {
	missing := 0
	for id := range f.PVs {
		if _, exists := f.Volumes[id]; !exists {
			missing++
		}
	}
	if missing > 0 {
		f.skip(fmt.Sprintf("%d of the %d volumes that PersistentVolumes name", missing, len(f.PVs)), fmt.Sprintf("EC2 has no such volume in %s; see berth doctor", f.Region))
	}
}

func (f *facts) noteUnmeasured() {
	unmeasured := 0
	for id := range f.Volumes {
		if _, measured := f.Fullness[id]; !measured {
			unmeasured++
		}
	}
	if unmeasured > 0 {
		f.skip(fmt.Sprintf("the fullness of %d of %d volumes", unmeasured, len(f.Volumes)), "they have no writable mount on this host; run the report where they have, or on their cluster")
	}
}
