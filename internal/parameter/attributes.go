package parameter

import (
	"strconv"
	"strings"

	"github.com/berth-ebs/berth/internal/host/filesystem"
	"github.com/berth-ebs/berth/internal/spelling"
)

// Attributes are the settings in a volume context: a PersistentVolume's volumeAttributes.
type Attributes struct {
	FormatOptions

	Partition             int32 // 0 is the whole disk
	Format                filesystem.Policy
	AssumeNew             bool // the volume is vouched for as never written
	BlockUntilInitialized bool
}

// ParseAttributes reads a volume context. It ignores keys that are not its own, since Kubernetes adds some.
func ParseAttributes(volumeContext map[string]string) (Attributes, error) {
	var a Attributes
	fields := a.ClassFields()
	fields["partition"] = Parsed(&a.Partition, spelling.Count[int32])
	err := fields.ReadKnown(volumeContext)
	return a, err
}

// ClassFields are the attributes that a StorageClass can set.
func (a *Attributes) ClassFields() Fields {
	return Fields{
		"blockSize":                   a.BlockSize.read,
		"inodeSize":                   a.InodeSize.read,
		"bytesPerInode":               a.BytesPerInode.read,
		"numberOfInodes":              a.NumberOfInodes.read,
		"ext4ClusterSize":             a.Ext4ClusterSize.read,
		"ext4BigAlloc":                Bool(&a.Ext4BigAlloc),
		"ext4EncryptionSupport":       Bool(&a.Ext4Encryption),
		"blockAttachUntilInitialized": Bool(&a.BlockUntilInitialized),
		"assumeNew":                   Bool(&a.AssumeNew),
		"format":                      Parsed(&a.Format, filesystem.ParsePolicy),
	}
}

// Policy says when the volume may be formatted.
func (a Attributes) Policy() filesystem.Policy {
	policy, _ := a.Format.OrAssumeNew(a.AssumeNew) // attributes cannot be edited, so a contradiction must not keep a volume from its pod
	return policy
}

// Context writes what is set under the AWS driver's keys, which are lower case.
func (a Attributes) Context() map[string]string {
	context := map[string]string{}
	for _, s := range append(a.settings(),
		setting{key: "blockAttachUntilInitialized", value: when(a.BlockUntilInitialized, "true")},
		setting{key: "assumeNew", value: when(a.AssumeNew, "true")},
		setting{key: "format", value: string(a.Format)},
		setting{key: "partition", value: when(a.Partition != 0, strconv.Itoa(int(a.Partition)))},
	) {
		if s.value != "" {
			context[strings.ToLower(s.key)] = s.value
		}
	}
	return context
}
