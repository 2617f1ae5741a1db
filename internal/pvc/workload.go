package pvc

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// A Workload is the pods of the claims whose volumes a restore or a move replaces. It implements [provision.Workload].
//
// To stop them, it holds each PersistentVolume, evicts the pods, and sees the volume detached.
// To start them, it makes the PersistentVolume again for the successor, and ends the hold.
type Workload struct {
	Service
	claims []claimed
}

// claimed is a claim as it was found, with the volume that now stands for its data.
type claimed struct {
	Bound
	latest volume.ID
}

func (c claimed) isStopped() bool {
	return c.IsSaved || c.Volume.Hold != nil && c.Volume.Hold.For == kube.ForReplace
}

// Workload finds the claims. It also returns their volumes, for the request.
func (s Service) Workload(ctx context.Context, names []kube.Claim) (*Workload, []volume.Ref, error) {
	w := &Workload{Service: s}
	var refs []volume.Ref
	for _, name := range names {
		b, err := Find(ctx, s.Cluster, name)
		if err != nil {
			return nil, nil, err
		}
		latest, err := s.Cloud.Latest(ctx, b.Volume.Volume)
		if problem.NotFound.Ignore(err) != nil {
			return nil, nil, err
		}
		c := claimed{Bound: b, latest: latest.ID}
		if c.latest != b.Volume.Volume && !c.isStopped() {
			return nil, nil, problem.Refused.Errorf("the claim %s has %s, which a command that was given its ID has replaced by %s, and its pods may have written to it since", name, b.Volume.Volume, c.latest).
				Remedyf("to go on with the claim's own data, run berth modify %s --untag %s, and delete %s", b.Volume.Volume, volume.TagReplacedBy, c.latest)
		}
		w.claims, refs = append(w.claims, c), append(refs, volume.Ref{ID: c.latest})
	}
	return w, refs, nil
}

// ResolveSnapshots turns each volumesnapshot/NAME, in the namespace of the claims, into its snapshot's ID.
func (w *Workload) ResolveSnapshots(ctx context.Context, texts []string) (resolved []string, err error) {
	for _, text := range texts {
		if name, isObject := strings.CutPrefix(strings.ToLower(text), "volumesnapshot/"); isObject {
			if text, err = w.Cluster.SnapshotHandle(ctx, w.claims[0].Claim.Namespace, path.Base(name)); err != nil {
				return nil, err
			}
		}
		resolved = append(resolved, text)
	}
	return resolved, nil
}

// claimOf fails for a volume that an earlier attempt has replaced together with the claims'.
func (w *Workload) claimOf(m provision.Replacement) (*claimed, error) {
	i := slices.IndexFunc(w.claims, func(c claimed) bool {
		return slices.Contains([]volume.ID{m.Old.ID, m.New.ID}, c.latest) || m.Old.ID == c.Volume.Volume
	})
	if i < 0 {
		return nil, problem.Conflict.Errorf("an unfinished restore or move also has %s, whose claim is not named", m.Old.ID).Remedyf("name all of its claims")
	}
	return &w.claims[i], nil
}

// IsStoppedFor implements [provision.Workload].
func (w *Workload) IsStoppedFor(old volume.ID) bool {
	return slices.ContainsFunc(w.claims, func(c claimed) bool { return c.Volume.Volume == old && c.isStopped() })
}

// Flush does nothing: no node can be reached from here, and the last snapshot comes after the unmount.
func (*Workload) Flush(context.Context, []provision.Replacement) error { return nil }

// Try does nothing, since only the driver attaches volumes to nodes.
func (*Workload) Try(_ context.Context, _, _ volume.Volume) error { return nil }

// Release has nothing to do, for the same reason.
func (*Workload) Release(context.Context, volume.Volume) error { return nil }

// Stop implements [provision.Workload].
func (w *Workload) Stop(ctx context.Context, members []provision.Replacement) error {
	var held []kube.Claim
	for _, m := range members {
		c, err := w.claimOf(m)
		if err != nil {
			return err
		}
		held = append(held, c.Claim.Named())
		if err := w.changeVolume(ctx, *c, "to hold new pods of", func(v kube.VolumeState) error {
			return w.Cluster.HoldVolume(ctx, v, kube.Hold{For: kube.ForReplace})
		}); err != nil {
			return err
		}
	}
	budget := w.withinBudget(time.Now())
	return await(ctx, patience+w.Wait, "for the pods to end, and their volumes to be detached", func() (waitingFor string, _ error) {
		for _, m := range members {
			c, err := w.claimOf(m)
			if err != nil {
				return "", err
			}
			pod, err := budget(w.evictAll(ctx, c.Claim.Claim, held))
			if waitingFor = cmp.Or(waitingFor, pod); err == nil && waitingFor == "" {
				waitingFor, err = w.attachmentOf(ctx, *c, m)
			}
			if err != nil {
				return "", err
			}
		}
		return waitingFor, nil
	})
}

// attachmentOf says where Kubernetes or EC2 still has the old volume attached, if either does.
func (w *Workload) attachmentOf(ctx context.Context, c claimed, m provision.Replacement) (string, error) {
	if node, err := w.nodeOf(ctx, c); node != "" || err != nil {
		return "Kubernetes still has " + string(m.Old.ID) + " on " + node, err
	} else if m.Deleted {
		return "", nil
	}
	v, err := w.Cloud.Volume(ctx, m.Old.ID)
	if len(v.Attachments) > 0 {
		return volume.HeldError{Attachment: v.Attachments[0]}.Error(), err
	}
	return "", err
}

func (w *Workload) nodeOf(ctx context.Context, c claimed) (string, error) {
	attachments, err := w.Cluster.Attachments(ctx)
	if i := slices.IndexFunc(attachments, func(a kube.Attachment) bool { return a.PersistentVolume == c.Volume.Name }); i >= 0 {
		return attachments[i].Node, err
	}
	return "", err
}

// changeVolume reads a claim's PersistentVolume anew until a change to it is taken. One that is only saved needs none.
func (w *Workload) changeVolume(ctx context.Context, c claimed, what string, change func(kube.VolumeState) error) error {
	return await(ctx, time.Minute, what+" "+c.Claim.String(), func() (string, error) {
		b, err := Find(ctx, w.Cluster, c.Claim.Named())
		if err != nil || b.IsSaved {
			return "", err
		} else if b.Claim.UID != c.Claim.UID {
			return "", problem.Refused.Errorf("the claim %s has been deleted, and made anew", c.Claim).Remedyf("to get its volume back, run berth undelete pvc/%s", c.Claim)
		}
		return "", change(b.Volume)
	})
}
