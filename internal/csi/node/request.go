package node

import (
	"cmp"
	"context"
	"path/filepath"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/berth-ebs/berth/internal/csi/wire"
	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/parameter"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// useRequest is what stage and publish requests have in common.
type useRequest interface {
	GetVolumeId() string
	GetStagingTargetPath() string
	GetVolumeCapability() *csi.VolumeCapability
	GetPublishContext() map[string]string
	GetVolumeContext() map[string]string
}

// translate says how the volume is to be used, and how it is staged for that.
func (s *Service) translate(r useRequest) (wire.Capability, host.StageRequest, error) {
	use, badUse := wire.ParseCapabilityOf(r.GetVolumeId(), r.GetVolumeCapability())
	attributes, badAttributes := parameter.ParseAttributes(r.GetVolumeContext())
	badPath := checkPath(r.GetStagingTargetPath(), "staging target path")
	id, badID := wire.PublishedVolumeID(r.GetVolumeId(), r.GetPublishContext())
	evidence, badEvidence := wire.Evidence(id, r.GetPublishContext(), r.GetVolumeContext())
	if err := cmp.Or(badUse, badAttributes, attributes.ValidateFor(use.Block, use.FSType), badPath, badID, badEvidence); err != nil {
		return use, host.StageRequest{}, err
	}
	evidence.Handle = r.GetVolumeId()
	tuning := attributes.Tuning()
	tuning.LegacyXFS = s.LegacyXFS
	return use, host.StageRequest{
		Evidence:  evidence,
		Dir:       r.GetStagingTargetPath(),
		Partition: int(attributes.Partition),
		FS:        use.FSType,
		Options:   use.MountFlags,
		Format:    attributes.Policy(),
		Tuning:    tuning,
	}, nil
}

// volumeAt reads a volume ID and checks the path that comes with it. A wrong
// request is reported before a volume that cannot exist.
func volumeAt(id, path, field string) (volume.ID, error) {
	if err := checkPath(path, field); err != nil {
		return "", err
	}
	return wire.VolumeID(id)
}

func checkPath(path, field string) error {
	switch {
	case path == "":
		return wire.Missing(field)
	case !filepath.IsAbs(path), strings.ContainsRune(path, 0):
		return problem.Invalid.Errorf("the %s %.200q is not an absolute path", field, path)
	}
	return nil
}

// volumeOn is [volumeAt] for a call about a volume that is in use. To CSI, a path
// that cannot be a mount is one where the volume is not found.
func (s *Service) volumeOn(text, path string) (volume.ID, error) {
	if path == "" {
		return "", wire.Missing("volume path")
	}
	if bad := checkPath(path, "volume path"); text != "" && bad != nil {
		return "", problem.NotFound.Wrap(bad)
	}
	return s.volumeInUse(text, path)
}

// volumeInUse reads a handle, with the paths that come with it. Only they can say which volume a node-local one is.
func (s *Service) volumeInUse(handle string, paths ...string) (volume.ID, error) {
	if volume.IsNodeLocal(handle) {
		return s.Node.NodeLocalVolume(handle, paths...)
	}
	return wire.VolumeID(handle)
}

// unmountNodeLocal serves both an unstage and an unpublish.
func (s *Service) unmountNodeLocal(ctx context.Context, path, field string) error {
	if err := checkPath(path, field); err != nil {
		return err
	}
	return s.Node.UnmountNodeLocal(ctx, path)
}
