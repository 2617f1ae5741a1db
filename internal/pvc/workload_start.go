package pvc

import (
	"context"
	"slices"

	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// Start implements [provision.Workload]. No pod starts until every claim has its volume.
func (w *Workload) Start(ctx context.Context, members []provision.Replacement) error {
	var started []claimed
	for _, m := range members {
		c, err := w.claimOf(m)
		if err == nil {
			err = w.rebind(ctx, *c, m.InUse())
		}
		if err != nil {
			return err
		}
		started = append(started, *c)
	}
	if err := w.endHolds(ctx, started); err != nil {
		return err
	}
	for i, c := range started {
		if members[i].New.ID != "" {
			if err := w.awaitPod(ctx, c); err != nil {
				return err
			}
		}
	}
	return nil
}

// rebind takes one step at a time from what it reads, so that it can go on from any point.
func (w *Workload) rebind(ctx context.Context, c claimed, v volume.Volume) error {
	return await(ctx, patience, "for the claim "+c.Claim.String()+" to have "+string(v.ID), func() (string, error) {
		b, err := Find(ctx, w.Cluster, c.Claim.Named())
		switch pv := b.Volume; {
		case err != nil:
			return "", err
		case b.Claim.UID != c.Claim.UID:
			return "", problem.Refused.Errorf("the claim %s has been deleted, and made anew", c.Claim).Remedyf("its data is on %s; give that a PersistentVolume", v.ID)
		case b.IsSaved:
			return "its PersistentVolume is new", w.Cluster.RecreateVolume(ctx, c.Claim.Claim, v)
		case pv.Volume == v.ID && b.Claim.Bound && pv.Claim == b.Claim.Claim:
			return "", nil
		case pv.Volume == v.ID:
			return "Kubernetes has yet to bind it", nil
		case pv.Hold == nil || pv.Hold.For != kube.ForReplace:
			return "", problem.Refused.Errorf("something has ended the hold on %s, so pods may have written to %s since", pv.Name, pv.Volume).Remedyf("go back to that volume")
		case !pv.Deleting:
			if err := w.save(ctx, c, v); err != nil {
				return "", err
			}
		}
		return "its old PersistentVolume is still being deleted", problem.NotFound.Ignore(w.Cluster.DeleteBoundVolume(ctx, b.Volume))
	})
}

// save is the last step before the PersistentVolume is deleted. The attacher would take an attachment that is left for the successor's.
func (w *Workload) save(ctx context.Context, c claimed, successor volume.Volume) error {
	if node, err := w.nodeOf(ctx, c); err != nil {
		return err
	} else if node != "" {
		return problem.Refused.Errorf("a pod on %s has got past the hold, and may be writing to the retired volume", node).
			Remedyf("stop it; what it has written stays on that volume")
	}
	return w.Cluster.SaveVolume(ctx, c.Claim.Claim, c.Volume.Name, successor.Attempt())
}

// EndHolds comes after a replacement or an abort has succeeded. A killed run may have left nothing else to do.
func (w *Workload) EndHolds(ctx context.Context) error { return w.endHolds(ctx, w.claims) }

func (w *Workload) endHolds(ctx context.Context, claims []claimed) error {
	for _, c := range claims {
		if err := w.changeVolume(ctx, c, "to let pods start on", func(v kube.VolumeState) error {
			if v.Hold != nil {
				if err := w.Cluster.EndHold(ctx, v); err != nil {
					return err
				}
			}
			return w.Cluster.ForgetSavedVolume(ctx, c.Claim.Claim)
		}); err != nil {
			return err
		}
	}
	return nil
}

// awaitPod shows that the driver can attach and mount the successor, if the claim's workload wants it.
func (w *Workload) awaitPod(ctx context.Context, c claimed) error {
	err := await(ctx, patience, "for a pod of "+c.Claim.String()+" to run", func() (string, error) {
		users, err := w.Cluster.UsersOf(ctx, c.Claim.Claim)
		if err != nil || len(users) == 0 || slices.ContainsFunc(users, func(user kube.ClaimUser) bool { return user.HasStarted }) {
			return "", err
		}
		return "the pod " + users[0].String() + " has not started", nil
	})
	if err != nil {
		return problem.WithRemedy(err, "see why with berth doctor pvc/%s", c.Claim)
	}
	return nil
}
