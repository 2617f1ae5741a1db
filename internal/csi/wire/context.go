package wire

import (
	"cmp"
	"maps"
	"strconv"

	"github.com/berth-ebs/berth/internal/parameter"
	"github.com/berth-ebs/berth/internal/volume"
)

// Keys of the publish context. The AWS driver writes and reads only the first two.
const (
	KeyDevicePath  = "devicePath"
	KeyVolumeID    = "volumeID" // of a node-local volume only
	KeySize        = "berth/size-gib"
	KeyOrigin      = volume.AttributeOrigin // also in the volume context of a restore or a clone
	KeyPurpose     = "berth/created-for"    // also in the volume context of a Block claim
	KeyEncrypted   = "berth/encrypted"
	KeyMultiAttach = "berth/multi-attach"
)

// keyProvisioner is added to the volume context by the provisioner sidecar, so
// it marks a volume that was made for a claim, by either driver.
const keyProvisioner = "storage.kubernetes.io/csiProvisionerIdentity"

// PublishContext carries the controller's evidence to the node.
func PublishContext(e volume.Evidence) map[string]string {
	context := map[string]string{
		KeyDevicePath:  string(e.Device),
		KeySize:        strconv.FormatInt(int64(e.Size), 10),
		KeyOrigin:      string(e.Origin),
		KeyPurpose:     string(e.Purpose),
		KeyEncrypted:   string(e.Encrypted),
		KeyMultiAttach: strconv.FormatBool(e.MultiAttach),
	}
	maps.DeleteFunc(context, func(_, value string) bool { return value == "" })
	return context
}

// Evidence reads what a request's contexts say of its volume. What they lack,
// as the AWS controller's do, stays unknown; that includes the device name.
func Evidence(id volume.ID, publishContext, volumeContext map[string]string) (volume.Evidence, error) {
	e := volume.Evidence{Volume: id, Device: volume.DeviceName(publishContext[KeyDevicePath])}
	var size int32
	origin := parameter.Choice(&e.Origin, volume.OriginBlank, volume.OriginCopy)
	var published volume.Purpose
	purpose := func(into *volume.Purpose) parameter.Field {
		return parameter.Choice(into, volume.PurposeFilesystem, volume.PurposeBlock)
	}
	err := cmp.Or(
		parameter.Fields{KeyOrigin: origin, KeyPurpose: purpose(&e.Purpose)}.ReadKnown(volumeContext),
		parameter.Fields{
			KeySize:        parameter.Number(&size),
			KeyOrigin:      origin,
			KeyPurpose:     purpose(&published),
			KeyEncrypted:   parameter.Toggle(&e.Encrypted),
			KeyMultiAttach: parameter.Bool(&e.MultiAttach),
		}.ReadKnown(publishContext))
	if err != nil {
		return volume.Evidence{}, err
	}
	e.Size, e.Purpose, e.Provisioned = volume.GiB(size), cmp.Or(e.Purpose, published), volumeContext[keyProvisioner] != ""
	return e, nil
}
