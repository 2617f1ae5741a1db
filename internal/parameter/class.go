// Package parameter reads what users write in classes and in a PersistentVolume's attributes,
// and turns it into requests. The CSI driver and preflight both use it, so they cannot disagree.
package parameter

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/spelling"
	"github.com/berth-ebs/berth/internal/volume"
)

// Limits on a class, far past any real one's needs.
const (
	maxParameters      = 200
	maxParameterLength = 4096
)

// performanceFields are what both a StorageClass and a VolumeAttributesClass can set.
func performanceFields(p *volume.Performance) Fields {
	return Fields{
		"type":                          typeField(&p.Type),
		"iops":                          Number(&p.IOPS),
		"iopsPerGB":                     Number(&p.IOPSPerGiB),
		"throughput":                    Number(&p.Throughput),
		"allowAutoIOPSIncreaseOnModify": Toggle(&p.KeepRatio),
	}
}

func typeField(into *volume.Type) Field {
	return func(text string) (err error) {
		if text != "" {
			*into, err = volume.ParseType(text)
		}
		return err
	}
}

func checkPerformance(p volume.Performance) error {
	if p.IOPS != 0 && p.IOPSPerGiB != 0 {
		return problem.Invalid.Errorf(`the parameters "iops" and "iopsPerGB" are both set`).Remedyf("keep one")
	}
	return nil
}

// claimFields are the names that the sidecars add to a volume's parameters.
func claimFields(c *provision.ClaimNames) Fields {
	return Fields{
		"csi.storage.k8s.io/pvc/name":      Text(&c.Name),
		"csi.storage.k8s.io/pvc/namespace": Text(&c.Namespace),
		"csi.storage.k8s.io/pv/name":       Text(&c.PersistentVolume),
	}
}

func claimInput(c provision.ClaimNames) templateInput {
	return templateInput{"PVCName": c.Name, "PVCNamespace": c.Namespace, "PVName": c.PersistentVolume}
}

// StorageClass is a StorageClass's parameters.
type StorageClass struct {
	volume.Performance

	Attributes         Attributes
	claim              provision.ClaimNames
	encrypted          volume.Toggle
	key                volume.Key
	liftIOPS           bool
	initializationRate volume.MiBps
	tags               []tagTemplate
}

// ParseStorageClass refuses a parameter that it does not know.
func ParseStorageClass(parameters map[string]string) (StorageClass, error) {
	var c StorageClass
	err := readParameters(parameters, performanceFields(&c.Performance), c.Attributes.ClassFields(), claimFields(&c.claim),
		numbered("tagSpecification", parameters, tagField(&c.tags)),
		Fields{
			"encrypted":                  Toggle(&c.encrypted),
			"kmsKeyId":                   Text(&c.key),
			"allowAutoIOPSPerGBIncrease": Bool(&c.liftIOPS),
			"volumeInitializationRate":   Number(&c.initializationRate),
			"csi.storage.k8s.io/fstype":  Ignored, // it comes in the capability
			"fsType":                     Ignored,
			"blockExpress":               Ignored,
		})
	for key := range parameters {
		// The provisioner reads this key, not Berth, and under any other spelling the volume would get ext4.
		if spelling.Fold(key) == "fstype" && !strings.EqualFold(key, "fstype") {
			return c, problem.Invalid.Errorf("Kubernetes does not read the parameter %.80q", key).Remedyf("write it as csi.storage.k8s.io/fstype")
		}
	}
	return c, cmp.Or(err, checkPerformance(c.Performance))
}

// Request describes a volume of this class, with a VolumeAttributesClass on top. The claim supplies the rest.
func (c StorageClass) Request(ctx context.Context, attributes AttributesClass, tagging Tagging) (provision.ClusterVolumeRequest, error) {
	c.claim = cmp.Or(c.claim, attributes.claim)
	tags, err := tagging.forVolume(ctx, c, attributes)
	return provision.ClusterVolumeRequest{
		Performance:        attributes.Over(c.Over(volume.Performance{Type: volume.DefaultType})),
		LiftIOPS:           c.liftIOPS,
		Encrypted:          c.encrypted,
		Key:                c.key,
		InitializationRate: c.initializationRate,
		Claim:              c.claim,
		Tags:               tags,
	}, err
}

// AttributesClass is a VolumeAttributesClass's parameters.
type AttributesClass struct {
	volume.Performance

	claim    provision.ClaimNames
	tags     []tagTemplate
	untagged []string
}

// ParseAttributesClass also reads the same parameters from a claim's annotations.
func ParseAttributesClass(parameters map[string]string) (AttributesClass, error) {
	var (
		c       AttributesClass
		oldType volume.Type
	)
	err := readParameters(parameters, performanceFields(&c.Performance), claimFields(&c.claim),
		Fields{"volumeType": typeField(&oldType)},
		numbered("tagSpecification", parameters, tagField(&c.tags)),
		numbered("tagDeletion", parameters, func(key string) error {
			c.untagged = append(c.untagged, key)
			return volume.ValidateClassTag(key, "")
		}))
	c.Type = cmp.Or(c.Type, oldType)
	return c, cmp.Or(err, checkPerformance(c.Performance))
}

// TagChange says what the class does to an existing volume's tags. The claim's names are for templates, unless the parameters have them.
func (c AttributesClass) TagChange(ctx context.Context, claim provision.ClaimNames) (provision.TagChange, error) {
	tags := c.RatioTags()
	err := Tagging{}.add(ctx, tags, c.tags, claimInput(cmp.Or(c.claim, claim)))
	return provision.TagChange{Add: tags, Remove: c.untagged}, err
}

func readParameters(parameters map[string]string, groups ...Fields) error {
	if len(parameters) > maxParameters {
		return problem.Invalid.Errorf("%d parameters are too many", len(parameters)).Remedyf("use at most %d", maxParameters)
	}
	for _, key := range slices.Sorted(maps.Keys(parameters)) {
		if len(parameters[key]) > maxParameterLength {
			return problem.Invalid.Errorf("the value of the parameter %.80q is too long", key).Remedyf("use at most %d bytes", maxParameterLength)
		}
	}
	all := Fields{}
	for _, group := range groups {
		maps.Copy(all, group)
	}
	return all.Read(parameters)
}

// numbered makes a field of every parameter that starts with the prefix, and of
// one example, which is offered when the prefix is misspelt.
func numbered(prefix string, parameters map[string]string, field Field) Fields {
	fields := Fields{fmt.Sprintf("%s_1", prefix): field}
	for key := range parameters {
		if strings.HasPrefix(spelling.Fold(key), spelling.Fold(prefix)) {
			fields[key] = field
		}
	}
	return fields
}
