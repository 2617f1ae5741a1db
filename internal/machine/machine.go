// Package machine holds the use cases that need both the cloud and this host:
// attach then mount, unmount then detach, resize then grow, flush then snapshot.
package machine

import (
	"context"
	"errors"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/host/disk"
	"github.com/berth-ebs/berth/internal/lazy"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// Machine is this host as an instance in EC2.
type Machine struct {
	// Cloud has the use cases that need no host.
	Cloud *provision.Service
	Local
	// Self is empty until [Machine.Here] or [Machine.Anywhere] sets it.
	Self volume.Identity

	ebs      *ebs.Client
	host     Host
	identify Identify
	// describeSelf reads this instance once, for what does not change in the course of a command.
	describeSelf func(context.Context) (volume.Instance, error)
}

// Identify says which instance this is.
type Identify func(context.Context) (volume.Identity, error)

// New touches nothing, and asks nothing of AWS.
func New(client *ebs.Client, h Host, identify Identify) *Machine {
	describeSelf := lazy.New(func(ctx context.Context) (volume.Instance, error) {
		self, err := identify(ctx)
		if err != nil {
			return volume.Instance{}, err
		}
		instance, err := client.Instance(ctx, self.Instance)
		return instance, ebs.IgnoreIAMDenial(err)
	})
	return &Machine{Cloud: provision.New(client), Local: h, ebs: client, host: h, identify: identify, describeSelf: describeSelf}
}

// Here returns the machine for work that attaches volumes to this instance.
func (m Machine) Here(ctx context.Context) (_ *Machine, err error) {
	m.Self, err = m.identify(ctx)
	return &m, err
}

// Anywhere returns the machine for work that can be done from any computer, but takes account
// of a disk that is here. It asks which instance this is only if some disk has no serial.
func (m *Machine) Anywhere(ctx context.Context) *Machine {
	if inventory, _ := m.Inventory(); !inventory.HasXenDisks() && inventory.AllIdentified() {
		return m
	}
	here, err := m.Here(ctx)
	if err != nil {
		progress.Notef(ctx, "only disks that Berth has mounted are recognised here, because %v", err)
	}
	return here
}

// ZoneFor returns the zone of a new volume, which by default is this instance's.
func (m *Machine) ZoneFor(ctx context.Context, spec volume.Spec) (volume.Zone, error) {
	if spec.Zone != "" {
		return spec.Zone, nil
	}
	self, err := m.identify(ctx)
	return self.Zone, err
}

// Evidence describes a volume to the host side, with its device name if it is attached here.
func (m *Machine) Evidence(v volume.Volume) volume.Evidence {
	here, _ := m.attachmentHere(v)
	return v.Evidence(here.Device)
}

func (m *Machine) attachmentHere(v volume.Volume) (volume.Attachment, bool) {
	if m.Self.Instance == "" {
		return volume.Attachment{}, false
	}
	return v.AttachmentTo(m.Self.Instance)
}

// inventory is empty on a host that cannot have disks, such as a laptop or a
// container with no sysfs. Any other failure may be hiding a mount.
func (m *Machine) inventory() (host.Inventory, error) {
	inventory, err := m.Inventory()
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, disk.ErrNoSysfs) {
		err = nil
	}
	return inventory, err
}

// writableMounts returns one mount for each of the volume's file systems that takes writes here.
func (m *Machine) writableMounts(v volume.Volume) ([]host.MountPoint, error) {
	inventory, err := m.inventory()
	return inventory.WritableMountsOf(m.Evidence(v)), err
}

func (m *Machine) checkZone(v volume.Volume) error {
	if !v.IsIn(m.Self.Zone) {
		return volume.WrongZone(v, m.Self.Instance, m.Self.Zone)
	}
	return nil
}

// Local is the calls of [host.Host] that a front end may make as they are, since they only read.
type Local interface {
	Config() host.Config
	RequireRoot() error
	ParseOwner(text string) (*host.Owner, error)
	Inventory() (host.Inventory, error)
	At(path string) (host.MountPoint, error)
	Usage(id volume.ID, path string) (host.Usage, error)
}

// Host is all that a [Machine] asks of [host.Host].
type Host interface {
	Local
	stager
	IsDir(path string) bool
	IsInFstab(dir string) bool
	IsEmpty(dir string) bool
	Lock(context.Context, volume.ID) (_ context.Context, unlock func(), _ error)
	Grow(_ context.Context, _ volume.Evidence, path string, want volume.Bytes) (host.Grown, error)
	GrowOverData(_ context.Context, _ volume.Evidence, path string) (host.Grown, error)
	PrepareGrowth(context.Context, host.UnmountedGrowth) (bool, error)
	GrowUnmounted(context.Context, host.UnmountedGrowth) (host.Grown, error)
	Flush(context.Context, host.MountPoint) error
	FlushAll(context.Context) error
	IsFrozen(host.MountPoint) bool
	RecordedMount(path string) (_ volume.ID, readOnly bool)
	ClearDead(_ context.Context, path string) (bool, error)
	RecordOf(dir string) host.DirRecord
	LastUnder(name string) host.LastVolume
	DeclareMount(context.Context, host.MountIntent) (end func(), _ error)
	MountIntents() []host.MountIntent
	Written() []host.LastVolume
	SealUnder(context.Context, host.LastVolume)
	NoteDeleted(context.Context, volume.ID)
	NoteOccupant(_ context.Context, dir string)
	UnmountedLastOn(dir string, except volume.Evidence) string
	Unseal(_ context.Context, _ volume.ID, dir string)
	CheckUnmount(_ volume.Evidence, dir string) error
	CheckNotOpen(volume.Evidence) error
	CheckNotBusy(volume.Evidence) error
	Unmount(_ context.Context, _ volume.ID, dir string) error
	UnmountAll(context.Context, volume.Evidence) ([]string, error)
	Released(context.Context, volume.Evidence) error
	Forget(volume.ID)
}
