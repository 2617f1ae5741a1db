package preflight

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/host/filesystem"
	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/parameter"
	"github.com/berth-ebs/berth/internal/volume"
)

const vouch = `annotate the PersistentVolume with ` + kube.AssumeNewAnnotation + `: "true"`

func (r *run) checkVolumes(ctx context.Context) {
	inUse, readOnly, first := r.attachedVolumes(), r.readOnlyClaims(ctx), map[volume.ID]kube.VolumeSpec{}
	for _, pv := range r.volumes {
		subject := "pv/" + pv.Name
		attributes, err := checkSpec(pv)
		if err != nil {
			r.refuses(RefusedVolume, subject, err, "mountOptions can be edited, but for any other field, set the reclaim policy to Retain and make the PersistentVolume again")
			continue
		}
		if controllerKnown := r.flags.Values != nil; controllerKnown && !r.flags.NodeLocalVolumes && volume.IsNodeLocal(pv.Handle) && !pv.Released {
			r.breaks(NodeLocal, subject, "set controller.enableNodeLocalVolumes, or give the controller --enable-node-local-volumes",
				"it is node-local, and the controller would have such volumes turned off, so no new pod could use it")
		}
		r.compareAttributes(subject, pv.Attributes)
		v := r.inEC2[pv.Volume]
		r.checkSize(subject, pv, attributes, v)
		if pv.Block {
			if pv.ReadOnly || readOnly[kube.Claim{Namespace: pv.Claim.Namespace, Name: pv.Claim.Name}] {
				r.differs(ReadOnly, subject, "if a pod writes to it, remove readOnly", "it is a read-only raw block volume, which takes writes under the AWS driver and not under Berth")
			}
			continue
		}
		if pv.Declared.ManyNodes || v.MultiAttach {
			r.breaks(MultiAttach, subject, "use volumeMode: Block, or ReadWriteOnce on a volume with Multi-Attach turned off", "Berth mounts no file system on a Multi-Attach volume")
			continue
		}
		r.checkFormatting(subject, pv, attributes, v, inUse[pv.Volume])
		if other, seen := first[pv.Volume]; !seen && pv.Volume != "" && !pv.Released {
			first[pv.Volume] = pv
		} else if seen && !pv.Released && !slices.Equal(other.MountOptions, pv.MountOptions) {
			r.differs(MountOptions, subject, "give both the same mountOptions", "%s names its volume too, with other mount options; if both are used on one node, Berth may refuse the second", other.Name)
		}
	}
}

// attachedVolumes has two sources, since either list may have been denied.
func (r *run) attachedVolumes() map[volume.ID]bool {
	attached := map[volume.ID]bool{}
	for _, a := range r.attachments {
		if a.Attached {
			attached[r.volumeNamed[a.PersistentVolume].Volume] = true
		}
	}
	for _, node := range r.nodes {
		for _, id := range node.Attached {
			attached[id] = true
		}
	}
	return attached
}

// checkSpec finds what the driver would refuse in every request for a PersistentVolume.
func checkSpec(pv kube.VolumeSpec) (parameter.Attributes, error) {
	var badHandle error
	if volume.IsNodeLocal(pv.Handle) {
		_, badHandle = volume.ParseNodeLocal(pv.Handle)
	} else if pv.Volume == "" {
		_, badHandle = volume.ParseID(pv.Handle)
	}
	attributes, err := parameter.ParseAttributes(pv.Attributes)
	if pv.Block {
		return attributes, cmp.Or(badHandle, err, attributes.ValidateFor(true, ""))
	}
	return attributes, cmp.Or(badHandle, err, checkStage(pv.FSType, pv.MountOptions, attributes))
}

// awsAttributes are all that the AWS driver reads, and only as they are spelled here.
var awsAttributes = []string{
	"partition", "blocksize", "inodesize", "bytesperinode", "numberofinodes", "ext4bigalloc", "ext4clustersize", "ext4encryptionsupport", "blockattachuntilinitialized",
}

func (r *run) compareAttributes(subject string, attributes map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(attributes)) {
		alone, _ := parameter.ParseAttributes(map[string]string{key: attributes[key]}) // all of them have been accepted
		if alone != (parameter.Attributes{}) && !slices.Contains(awsAttributes, key) {
			r.differs(AcceptedKey, subject, "check that it is meant", "the AWS driver ignores the attribute %.80q, and Berth acts on it", key)
		}
	}
}

// checkSize takes the zero volume if EC2 was not read.
func (r *run) checkSize(subject string, pv kube.VolumeSpec, attributes parameter.Attributes, v volume.Volume) {
	if attributes.Partition != 0 && !pv.Block {
		r.differs(Expansion, subject, "when it grows, run growpart on its node", "its file system is in a partition, so under Berth an expansion fails until that has grown too")
	}
	if v.ID == "" {
		return
	}
	if pv.Overstates(v) {
		r.differs(Expansion, subject, "set the capacity to the volume's size, or grow the volume",
			"its capacity is %s, and %s has %s; Berth starts its pod, but reports that as a failure to expand", volume.SizeFor(pv.Capacity), v.ID, v.Size)
	}
	byRatio := volume.Shape{Type: v.Type, Size: v.Size, IOPS: volume.Change{}.ShapeFor(v).IOPS}
	if iops := byRatio.ClampIOPS(math.MaxInt32, true); byRatio.IOPS != 0 && iops < v.IOPS {
		r.differs(IOPSRatio, subject, "to have fewer IOPS, ask for them in a VolumeAttributesClass",
			"%s has %d IOPS, and the ratio in its tags gives %d; on a resize the AWS driver lowers them, and Berth does not", v.ID, v.IOPS, iops)
	}
}

// checkFormatting lists a static volume that may still be empty. One that is attached has had the AWS node format it.
func (r *run) checkFormatting(subject string, pv kube.VolumeSpec, attributes parameter.Attributes, v volume.Volume, inUse bool) {
	stage := host.StageRequest{Options: pv.MountOptions, Format: attributes.Policy(), Evidence: v.Evidence("")}
	vouched := pv.Declared.AssumeNew || stage.Format == filesystem.AssumeNew || stage.Evidence.Purpose == volume.PurposeFilesystem
	switch {
	case !pv.Static || pv.Released || vouched || !stage.MayFormat():
	case volume.IsNodeLocal(pv.Handle):
		r.differs(Formatting, subject, fmt.Sprintf("if they are encrypted, give each node's volume the tag %s=true, or %s", volume.TagCSIManaged, vouch),
			"on a new node its volume may be empty, and Berth formats that only once it is proven never written")
	case !inUse:
		remedy := "if it is empty, " + vouch
		if v.Encrypted && v.Tags[volume.TagCSIManaged] != "true" {
			remedy += fmt.Sprintf(", or give the volume the tag %s=true, without which IAM may forbid the proof", volume.TagCSIManaged)
		}
		r.differs(Formatting, subject, remedy, "it is static and not in use; if its volume is empty, Berth formats that only once it is proven never written")
	}
}

// readOnlyClaims reads the pods only of namespaces that have a raw block volume.
func (r *run) readOnlyClaims(ctx context.Context) map[kube.Claim]bool {
	var namespaces, unread []string
	for _, pv := range r.volumes {
		if pv.Block {
			namespaces = append(namespaces, pv.Claim.Namespace)
		}
	}
	var failure error
	claims := map[kube.Claim]bool{}
	for _, namespace := range distinct(namespaces) {
		names, err := r.Cluster.ReadOnlyClaims(ctx, namespace)
		if err != nil {
			unread, failure = append(unread, namespace), err
		}
		for _, name := range names {
			claims[kube.Claim{Namespace: namespace, Name: name}] = true
		}
	}
	if failure != nil {
		r.skip("the pods in "+strings.Join(unread, ", ")+" that use raw block volumes", failure.Error())
	}
	return claims
}
