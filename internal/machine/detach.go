package machine

import (
	"context"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// Detach takes a volume from an instance, as a person has asked. Not even
// force pulls a disk that is in use on this host.
func (m *Machine) Detach(ctx context.Context, v volume.Volume, from volume.InstanceID, force bool) error {
	m.NoteExposed(v)
	request := ebs.DetachRequest{Volume: v.ID, Instance: from, Force: force}
	if here, err := m.hasDiskAt(v, from); err != nil {
		return err
	} else if !here {
		return m.ebs.Detach(ctx, request)
	}
	ctx, unlock, err := m.host.Lock(ctx, v.ID)
	if err != nil {
		return err
	}
	defer unlock()
	if v, err = m.withTrueSlot(ctx, v); err != nil {
		return err
	}
	if err := m.CheckDetach(ctx, v, from); err != nil {
		return err
	}
	return m.detachIdle(ctx, m.Evidence(v), request)
}

// CheckDetach returns the refusal that [Machine.Detach] would meet on this host.
func (m *Machine) CheckDetach(ctx context.Context, v volume.Volume, from volume.InstanceID) error {
	if here, err := m.hasDiskAt(v, from); !here {
		return err
	}
	err := m.host.Released(ctx, m.Evidence(v))
	if problem.KindOf(err) != problem.InUse {
		return err
	}
	if refusal := m.checkRelease(m.Evidence(v), UnmountRequest{}); refusal != nil {
		return refusal // berth unmount would be refused too, so it is no remedy
	}
	return problem.Refused.Wrap(err).Remedyf("use berth unmount %s, which unmounts it and then detaches it", v.ID)
}

// hasDiskAt reports whether the attachment to an instance may be this host's.
func (m *Machine) hasDiskAt(v volume.Volume, instance volume.InstanceID) (bool, error) {
	if m.Self.Instance != "" {
		return instance == m.Self.Instance, nil
	}
	inventory, err := m.inventory()
	_, found := inventory.DiskOf(m.Evidence(v))
	return err == nil && (found || !inventory.AllIdentified()), err
}

// NoteDeleted is told of a volume that a person has deleted, so that a mount may use its name afresh.
func (m *Machine) NoteDeleted(ctx context.Context, id volume.ID) { m.host.NoteDeleted(ctx, id) }
