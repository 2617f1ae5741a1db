package parameter

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// SnapshotClass is a VolumeSnapshotClass's parameters.
type SnapshotClass struct {
	options    volume.SnapshotOptions
	outpostARN string
	names      templateInput
	tags       []tagTemplate
}

// ParseSnapshotClass refuses a parameter that it does not know.
func ParseSnapshotClass(parameters map[string]string) (SnapshotClass, error) {
	var (
		c                        SnapshotClass
		name, namespace, content string
	)
	lock := &c.options.Lock
	err := readParameters(parameters, numbered("tagSpecification", parameters, tagField(&c.tags)), Fields{
		"fastSnapshotRestoreAvailabilityZones": zonesField(&c.options.FastRestoreZones),
		"outpostArn":                           outpostField(&c.outpostARN),
		"lockMode":                             Choice(&lock.Mode, volume.Governance, volume.Compliance),
		"lockDuration":                         Number(&lock.Days),
		"lockExpirationDate":                   timeField(&lock.Expires),
		"lockCoolOffPeriod":                    Number(&lock.CoolOffHours),

		"csi.storage.k8s.io/volumesnapshot/name":        Text(&name),
		"csi.storage.k8s.io/volumesnapshot/namespace":   Text(&namespace),
		"csi.storage.k8s.io/volumesnapshotcontent/name": Text(&content),
	})
	c.names = templateInput{"VolumeSnapshotName": name, "VolumeSnapshotNamespace": namespace, "VolumeSnapshotContentName": content}
	return c, cmp.Or(err, lock.Validate())
}

// Request describes a snapshot of this class, but for its name and its volume.
func (c SnapshotClass) Request(ctx context.Context, tagging Tagging) (provision.ClusterSnapshotRequest, error) {
	tags, err := tagging.forSnapshot(ctx, c)
	return provision.ClusterSnapshotRequest{OutpostARN: c.outpostARN, Tags: tags, Options: c.options}, err
}

// GroupSnapshotTags reads a VolumeGroupSnapshotClass's parameters, which can only give tags.
func GroupSnapshotTags(ctx context.Context, parameters map[string]string, tagging Tagging) (volume.Tags, error) {
	var (
		c                        SnapshotClass
		name, namespace, content string
	)
	if err := readParameters(parameters, numbered("tagSpecification", parameters, tagField(&c.tags)), Fields{
		"csi.storage.k8s.io/volumegroupsnapshot/name":        Text(&name),
		"csi.storage.k8s.io/volumegroupsnapshot/namespace":   Text(&namespace),
		"csi.storage.k8s.io/volumegroupsnapshotcontent/name": Text(&content),
	}); err != nil {
		return nil, err
	}
	c.names = templateInput{"VolumeGroupSnapshotName": name, "VolumeGroupSnapshotNamespace": namespace, "VolumeGroupSnapshotContentName": content}
	return tagging.forSnapshot(ctx, c)
}

func zonesField(into *[]volume.Zone) Field {
	return func(text string) error {
		for name := range strings.FieldsSeq(strings.ReplaceAll(strings.ToLower(text), ",", " ")) {
			if zone := volume.Zone(name); !slices.Contains(*into, zone) {
				*into = append(*into, zone)
			}
		}
		return nil
	}
}

func outpostField(into *string) Field {
	return func(text string) error {
		if *into = text; !volume.IsOutpostARN(text) {
			return problem.Invalid.Errorf("%.80q is not an Outpost's ARN", text).Remedyf("write it as arn:aws:outposts:REGION:ACCOUNT:outpost/ID")
		}
		return nil
	}
}

func timeField(into *time.Time) Field {
	return func(text string) (err error) {
		if *into, err = time.Parse(time.RFC3339, strings.ToUpper(text)); err != nil {
			return problem.Invalid.Errorf("%.40q is not a time", text).Remedyf("write it as in 2030-01-31T00:00:00Z")
		}
		return nil
	}
}
