package wire

import (
	"slices"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/berth-ebs/berth/internal/host/filesystem"
	"github.com/berth-ebs/berth/internal/parameter"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// Capability is a volume capability that Berth can serve.
type Capability struct {
	Block        bool
	FSType       filesystem.Type // empty if none was named
	MountFlags   []string
	MultiNode    bool // needs Multi-Attach
	SingleWriter bool // ReadWriteOncePod: published at one path only
}

// ParseCapability checks a capability and says what it asks for.
func ParseCapability(c *csi.VolumeCapability) (Capability, error) { return ParseCapabilityOf("", c) }

// ParseCapabilityOf also allows ReadWriteMany for a node-local handle, since no two nodes then share a disk.
func ParseCapabilityOf(handle string, c *csi.VolumeCapability) (Capability, error) {
	if c == nil {
		return Capability{}, Missing("volume capability")
	}
	if c.GetBlock() == nil && c.GetMount() == nil {
		return Capability{}, Missing("access type (block or mount)")
	}
	use := Capability{Block: c.GetBlock() != nil, MountFlags: c.GetMount().GetMountFlags()}
	switch mode := c.GetAccessMode().GetMode(); mode {
	case csi.VolumeCapability_AccessMode_SINGLE_NODE_WRITER, csi.VolumeCapability_AccessMode_SINGLE_NODE_MULTI_WRITER:
	case csi.VolumeCapability_AccessMode_SINGLE_NODE_SINGLE_WRITER:
		use.SingleWriter = true
	case csi.VolumeCapability_AccessMode_MULTI_NODE_MULTI_WRITER:
		if use.MultiNode = !volume.IsNodeLocal(handle); use.MultiNode && !use.Block {
			return Capability{}, problem.Invalid.Errorf("a file system on EBS cannot be shared between nodes (ReadWriteMany)").
				Remedyf("use ReadWriteOnce, or volumeMode: Block on an io2 volume")
		}
	default:
		return Capability{}, problem.Invalid.Errorf("the access mode %s is not supported", mode).
			Remedyf("use ReadWriteOnce or ReadWriteOncePod, with readOnly: true in the pod if need be")
	}
	var err error
	use.FSType, err = parameter.ParseFSType(c.GetMount().GetFsType())
	return use, err
}

// ParseCapabilities checks a list that must not be empty.
func ParseCapabilities(capabilities []*csi.VolumeCapability) ([]Capability, error) {
	if len(capabilities) == 0 {
		return nil, Missing("volume capabilities")
	}
	uses := make([]Capability, len(capabilities))
	for i, c := range capabilities {
		var err error
		if uses[i], err = ParseCapability(c); err != nil {
			return nil, err
		}
	}
	return uses, nil
}

// Purpose says what a volume with these capabilities is for. One that may be used raw is not for a file system.
func Purpose(uses []Capability) volume.Purpose {
	if slices.ContainsFunc(uses, func(use Capability) bool { return use.Block }) {
		return volume.PurposeBlock
	}
	return volume.PurposeFilesystem
}
