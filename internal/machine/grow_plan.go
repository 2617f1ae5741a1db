package machine

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// mostGrowthUnasked is the largest factor by which a volume grows with no confirmation. A wrong unit is 1,024.
const mostGrowthUnasked = 10

// checkGrow fills in the request's default, and finds what is wrong with it. It also returns what needs confirming, if anything does.
func (m *Machine) checkGrow(v volume.Volume, r *GrowRequest) (doubt string, _ error) {
	if r.Offline {
		r.Size = cmp.Or(r.Size, v.Size)
	}
	if r.Size < v.Size {
		return "", problem.Invalid.Errorf("%s is %s, and a volume cannot shrink to %s", v.ID, v.Size, r.Size).
			Remedyf("give the new total size, not the amount to add")
	}
	if r.Offline {
		if err := m.checkZone(v); err != nil {
			return "", err
		} else if m.Evidence(v).MultiAttach {
			return "", problem.Refused.Errorf("%s is a Multi-Attach volume, which another instance may be using", v.ID).Remedyf("turn Multi-Attach off first")
		}
	}
	if int64(r.Size) <= mostGrowthUnasked*int64(v.Size) {
		return "", nil
	}
	return fmt.Sprintf("%s is over %d times the %s that %s has, and a volume can never shrink again", r.Size, mostGrowthUnasked, v.Size, v.ID), r.validateFor(v)
}

func (r GrowRequest) validateFor(v volume.Volume) error {
	shape := r.Shape
	shape.Type = cmp.Or(shape.Type, v.Type)
	return shape.Validate()
}

// DescribeGrow is the dry run of [Machine.GrowAsAsked]. It returns the steps, and what would need confirming.
func (m *Machine) DescribeGrow(ctx context.Context, v volume.Volume, r GrowRequest) (steps []string, doubt string, err error) {
	if doubt, err = m.checkGrow(v, &r); err != nil {
		return nil, "", err
	}
	if v, err = m.withTrueSlot(ctx, v); err != nil {
		return nil, "", err
	}
	mounts, err := m.writableMounts(v)
	if err := cmp.Or(err, r.validateFor(v)); err != nil {
		return nil, "", err
	}
	if change := v.Shape().Lacks(r.Change().ShapeFor(v)); change != (volume.Shape{}) {
		steps = append(steps, fmt.Sprintf("modify: %s from %s to %s", v.ID, v.Shape(), change))
	}
	if !r.Offline {
		for _, mount := range mounts {
			steps = append(steps, fmt.Sprintf("grow: the file system on %s, to fill the volume", mount.Path))
		}
		return steps, doubt, nil
	}
	if len(mounts) > 0 {
		return nil, "", problem.Refused.Errorf("%s is mounted on %s", v.ID, mounts[0].Path).Remedyf("run berth unmount %s first, or leave out %s", v.ID, problem.Setting("offline"))
	}
	steps = append(steps, "snapshot: it, if its file system has room to grow, and wait for that", "grow: the file system, to fill the volume")
	steps, err = m.whileAttached(v, steps)
	return steps, doubt, err
}

// whileAttached adds the attach and the detach to steps that need the disk, unless the volume is already here.
func (m *Machine) whileAttached(v volume.Volume, steps []string) ([]string, error) {
	if _, isHere := m.attachmentHere(v); isHere {
		return steps, nil
	} else if len(v.Attachments) > 0 && !v.MultiAttach {
		return nil, volume.HeldError{Attachment: v.Attachments[0]}.Problem()
	}
	attach := fmt.Sprintf("attach: to %s, and prove which disk it is", m.Self.Instance)
	return slices.Concat([]string{attach}, steps, []string{"detach: it again"}), nil
}
