package machine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/pause"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// A Workload is this host's use of the volumes that a restore or a move replaces. It stops and
// starts what is here, and waits for other instances. On a computer with no such disk, it only waits.
type Workload struct {
	// Wait is how long another instance, or a process here, may go on using a volume.
	Wait time.Duration
	// LeaveAttached has a restore go on while another instance still has the old volume, as when its zone is lost.
	LeaveAttached bool

	m      *Machine
	claims Claims
	// wereHere are the volumes that the plan found on this host. An agent detaches one that it cannot mount as soon as it sees the fence.
	wereHere []volume.ID
}

// Claims is the claims of this host's agents, as a [Workload] needs them.
type Claims interface {
	// Of returns the claims that have one of the volumes as their own, mounted or not.
	Of(...volume.ID) []Claim
	// Pause stops a claim's units, and keeps its agent from mounting the volume again without asking EC2.
	// The agent leaves the claim alone until unlock is called.
	Pause(_ context.Context, key string) (unlock func(), _ error)
	// Wake has agents look at once at the claims that have had one of the volumes, or wait for it.
	Wake(context.Context, ...volume.ID) error
	// AwaitMount waits until a claim has the volume mounted. It reports false if the claim is left to the caller, since no agent is running.
	AwaitMount(_ context.Context, key string, _ volume.ID) (hasAgent bool, _ error)
	// Adopt is for a claim with no agent, once the volume is on its directory. It starts its units.
	Adopt(_ context.Context, key string, _ volume.Volume) error
}

// A Claim is what a [Workload] knows of one.
type Claim struct {
	Key, Name, Dir string
	Partition      int
	Options        []string
	Units          []host.Unit
	// ByID is set if the claim names its volume by ID, and so does not follow a successor.
	ByID bool
	// NeedsCheck is set if the claim would not mount its volume again without a check in EC2.
	NeedsCheck bool
}

// claimOn returns the claim that keeps one of the volumes on a directory. Its key is empty if there is none.
func (w *Workload) claimOn(dir string, ids ...volume.ID) Claim {
	return append(slices.DeleteFunc(w.claims.Of(ids...), func(c Claim) bool { return c.Dir != dir }), Claim{})[0]
}

// Workload returns what uses volumes on this host.
func (m *Machine) Workload(claims Claims) *Workload { return &Workload{m: m, claims: claims} }

// isHere reports whether this host has the volume's disk, or a mount of it.
func (w *Workload) isHere(v volume.Volume) (bool, error) {
	inventory, err := w.m.inventory()
	_, hasDisk := inventory.DiskOf(w.m.Evidence(v))
	_, attached := w.m.attachmentHere(v)
	return v.ID != "" && (hasDisk || attached || len(inventory.MountsOf(w.m.Evidence(v))) > 0), err
}

// identify is for work on this host's disks, which needs root and the instance's identity.
func (w *Workload) identify(ctx context.Context) (err error) {
	if err := w.m.RequireRoot(); err != nil || w.m.Self.Instance != "" {
		return err
	}
	w.m, err = w.m.Here(ctx)
	return err
}

func (w *Workload) heldElsewhere(v volume.Volume) []volume.Attachment {
	return slices.DeleteFunc(slices.Clone(v.Attachments), func(a volume.Attachment) bool { return a.Instance == w.m.Self.Instance && a.Instance != "" })
}

// Check implements [provision.Workload].
func (w *Workload) Check(ctx context.Context, members []provision.Replacement) (words provision.Interruption, _ error) {
	for _, member := range members {
		if member.Old.IsProvisioned() {
			words.Warnings = append(words.Warnings, fmt.Sprintf("Kubernetes knows %s by its ID, so no pod can use the new volume until a PersistentVolume names that. Given pvc/NAMESPACE/NAME, Berth sees to it.", member.Old.ID))
		}
		if member.Deleted {
			continue
		}
		if here, err := w.isHere(member.Old); err != nil {
			return words, err
		} else if here {
			w.wereHere = append(w.wereHere, member.Old.ID)
			if err := w.checkHere(ctx, member, w.areNested(members), &words); err != nil {
				return words, err
			}
		}
		if err := w.checkElsewhere(ctx, member.Old, &words); err != nil {
			return words, err
		}
		if isNewKey := member.Spec.Key != "" && member.Spec.Key != member.Old.Key; isNewKey && len(w.heldElsewhere(member.Old)) > 0 {
			words.Warnings = append(words.Warnings, fmt.Sprintf("The role of %s must be allowed to use %s, or it cannot attach the new volume. Only a run on that instance can try that beforehand.", member.Old.Holders(), member.Spec.Key))
		}
	}
	return words, nil
}

func (w *Workload) checkHere(ctx context.Context, member provision.Replacement, areNested bool, words *provision.Interruption) error {
	old := member.Old
	if err := w.identify(ctx); err != nil {
		return fmt.Errorf("%s is attached to this host: %w", old.ID, err)
	}
	mounts, err := w.mountsOf(old)
	if err != nil {
		return err
	} else if others := w.heldElsewhere(old); old.MultiAttach && len(others) > 0 {
		return volume.HeldError{Attachment: others[0]}.Problem()
	}
	// A claim's units are expected to be all that uses it, and an inner mount always holds its outer one.
	if hasUnits := slices.ContainsFunc(mounts, func(mount stoppedMount) bool { return len(w.claimOn(mount.Dir, old.ID).Units) > 0 }); hasUnits || areNested || w.Wait > 0 {
		err = w.m.host.CheckUnmount(w.m.Evidence(old), "")
	} else if len(mounts) == 0 {
		err = w.m.host.Released(ctx, w.m.Evidence(old))
	} else {
		err = cmp.Or(w.m.checkRelease(w.m.Evidence(old), UnmountRequest{}), w.m.host.CheckNotBusy(w.m.Evidence(old)))
	}
	if problem.KindOf(err) == problem.InUse {
		return problem.WithRemedy(err, "stop that first, name it in the claim's units, or add %s to stop it when you are told to", problem.Setting("wait"))
	} else if err != nil {
		return err
	}
	if a, attached := w.m.attachmentHere(old); attached {
		_, unread := w.m.Cloud.Instance(ctx, a.Instance) // an attach reads it too
		if err := cmp.Or(w.m.ebs.CheckMayDetachAndAttach(ctx, a), unread); err != nil {
			return err
		}
	}
	if s := member.Snapshot; len(mounts) > 0 && s.Written != nil && *s.Written == 0 {
		return problem.Refused.Errorf("%s is from before anything was written to its volume, so a restore of it could not be mounted", s.ID).
			Remedyf("choose another from berth snapshots %s", old.ID)
	}
	for _, mount := range mounts {
		describeMount(words, mount, w.claimOn(mount.Dir, old.ID), member, member.Spec.Zone == w.m.Self.Zone)
		if w.m.host.IsInFstab(mount.Dir) {
			words.Warnings = append(words.Warnings, fmt.Sprintf("/etc/fstab mounts %s. Unless that line has nofail and names the file system's UUID, the next boot may hang.", mount.Dir))
		}
	}
	words.Stop = append(words.Stop, fmt.Sprintf("detach: %s from this host", old.ID))
	if len(mounts) == 0 && len(w.stoppedOn(old)) == 0 && member.Spec.Zone == w.m.Self.Zone {
		words.Start = append(words.Start, "attach: the new volume to this host")
	}
	return nil
}

func describeMount(words *provision.Interruption, mount stoppedMount, claim Claim, member provision.Replacement, staysHere bool) {
	dir, again := mount.Dir, "mount: the new volume on "+mount.Dir
	if mount.isReadOnly() {
		again += ", read-only"
	}
	units := strings.Trim(fmt.Sprint(claim.Units), "[]")
	if units != "" {
		words.Stop = append(words.Stop, fmt.Sprintf("stop: %s, of the claim %s", units, claim.Name))
	}
	words.Stop = append(words.Stop, "unmount: "+dir)
	switch {
	case !staysHere:
		words.Warnings = append(words.Warnings, fmt.Sprintf("%s stays unmounted on this host. Only an instance in %s can use the new volume.", dir, member.Spec.Zone))
	case claim.ByID:
		words.Warnings = append(words.Warnings, fmt.Sprintf("The claim %s names %s by its ID, so it fails until you give it the new one.", claim.Name, member.Old.ID))
	case units != "":
		words.Start = append(words.Start, again, "start: "+units)
	default:
		words.Start = append(words.Start, again)
	}
}

func (w *Workload) checkElsewhere(ctx context.Context, old volume.Volume, words *provision.Interruption) error {
	if w.Wait == 0 && !w.LeaveAttached {
		return w.checkNotHeld(ctx, old)
	}
	for _, a := range w.heldElsewhere(old) {
		if w.LeaveAttached {
			words.Warnings = append(words.Warnings, fmt.Sprintf("%s stays attached to %s. If that is running, it goes on writing to the retired volume.", old.ID, old.Holders()))
		} else {
			words.Stop = append(words.Stop, fmt.Sprintf("wait: up to %s for you to release %s on %s, or for that to be proven down", w.Wait, old.ID, a.Instance))
		}
	}
	return nil
}

// checkNotHeld makes sure of another instance's attachment, which a read may show after its detach.
func (w *Workload) checkNotHeld(ctx context.Context, old volume.Volume) (err error) {
	isFree := func(v volume.Volume) bool { return len(w.heldElsewhere(v)) == 0 }
	if isFree(old) {
		return nil
	} else if old, err = w.m.ebs.AwaitVolume(ctx, old.ID, isFree); err != nil || isFree(old) {
		return err
	}
	return problem.InUse.Wrap(volume.HeldError{Attachment: w.heldElsewhere(old)[0]}).
		Remedyf("run this command on that instance, where it stops and starts the volume's claim by itself; or add %s 30m, and release the volume there when you are told to", problem.Setting("wait"))
}

// Try implements [provision.Workload].
func (w *Workload) Try(ctx context.Context, old, successor volume.Volume) error {
	if _, here := w.m.attachmentHere(old); !here || !successor.IsIn(w.m.Self.Zone) {
		return nil
	}
	attached, err := w.m.ebs.Attach(ctx, ebs.AttachRequest{Volume: successor.ID, Instance: w.m.Self.Instance})
	if err != nil {
		return problem.Exhausted.Ignore(err) // the old volume's slot will be free by then
	}
	for deadline := time.Now().Add(probeLasts); ; {
		err := w.m.detachIdle(ctx, attached.Evidence(), ebs.DetachRequest{Volume: successor.ID, Instance: w.m.Self.Instance})
		if problem.KindOf(err) != problem.InUse || time.Now().After(deadline) || pause.For(ctx, probeLasts/20) != nil {
			return err
		}
	}
}

// probeLasts is how long udev may keep a new disk open.
const probeLasts = 10 * time.Second

// Release implements [provision.Workload].
func (w *Workload) Release(ctx context.Context, v volume.Volume) error {
	if here, err := w.isHere(v); err != nil {
		return err
	} else if here {
		if err := w.identify(ctx); err != nil {
			return err
		}
		return w.m.Detach(ctx, v, w.m.Self.Instance, false)
	}
	for _, a := range v.Attachments {
		if _, err := w.m.TakeIfDown(ctx, a); err != nil { // EC2 refuses to delete one that stays attached
			return err
		}
	}
	return nil
}

// Flush implements [provision.Workload].
func (w *Workload) Flush(ctx context.Context, members []provision.Replacement) error {
	for _, member := range members {
		if _, err := w.m.flush(ctx, member.Old); err != nil {
			return err
		}
	}
	return nil
}
