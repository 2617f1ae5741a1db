package parameter

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/berth-ebs/berth/internal/host/filesystem"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/spelling"
	"github.com/berth-ebs/berth/internal/volume"
)

// ParseFSType reads the file system that a class or a PersistentVolume names.
func ParseFSType(text string) (filesystem.Type, error) {
	if spelling.Fold(text) == "ntfs" {
		return "", Unsupported("Windows (ntfs)")
	}
	t, err := filesystem.ParseType(text)
	if err != nil {
		return "", fmt.Errorf("csi.storage.k8s.io/fstype: %w", err)
	}
	return t, nil
}

// FormatOptions shape a new file system.
type FormatOptions struct {
	BlockSize       Quantity
	InodeSize       Quantity
	BytesPerInode   Quantity
	NumberOfInodes  Quantity
	Ext4ClusterSize Quantity
	Ext4BigAlloc    bool
	Ext4Encryption  bool
}

// Quantity is a number as mkfs takes it, where 16k is 16384. It keeps its spelling for the volume context.
type Quantity string

var (
	quantitySyntax = regexp.MustCompile(`^(\d{1,10})(?:([kmg])(?:i?b?))?$`)
	unitShift      = map[string]uint{"k": 10, "m": 20, "g": 30}
)

func (q *Quantity) read(text string) error {
	*q = Quantity(text)
	if _, ok := q.parse(); !ok && text != "" {
		return problem.Invalid.Errorf("%.40q is not a number in range", text).Remedyf("write it as in 4096 or 16k")
	}
	return nil
}

func (q Quantity) parse() (int64, bool) {
	parts := quantitySyntax.FindStringSubmatch(strings.ToLower(string(q)))
	if parts == nil {
		return 0, false
	}
	n, err := strconv.ParseUint(parts[1], 10, 32)
	return int64(n << unitShift[parts[2]]), err == nil
}

// bytes is zero for a quantity that is not set.
func (q Quantity) bytes() volume.Bytes {
	n, _ := q.parse()
	return volume.Bytes(n)
}

// Tuning gives the options as the host takes them.
func (o FormatOptions) Tuning() filesystem.Tuning {
	inodes, _ := o.NumberOfInodes.parse()
	return filesystem.Tuning{
		BlockSize: o.BlockSize.bytes(), InodeSize: o.InodeSize.bytes(), BytesPerInode: o.BytesPerInode.bytes(), Inodes: inodes,
		ClusterSize: o.Ext4ClusterSize.bytes(), BigAlloc: o.Ext4BigAlloc, Encryption: o.Ext4Encryption,
	}
}

// ValidateFor checks that the options that are set apply to a raw block volume, or else to this file system.
func (o FormatOptions) ValidateFor(block bool, fs filesystem.Type) error {
	var given []string
	for _, s := range o.settings() {
		if s.value != "" {
			given = append(given, s.key)
		}
	}
	if block && len(given) > 0 {
		return problem.Invalid.Errorf("%s does not apply to a raw block volume", given[0]).Remedyf("use a class without it")
	}
	if err := o.Tuning().Validate(cmp.Or(fs, filesystem.Default)); err != nil {
		return fmt.Errorf("%s: %w", strings.Join(given, ", "), err)
	}
	return nil
}

type setting struct{ key, value string }

func (o FormatOptions) settings() []setting {
	return []setting{
		{"blockSize", string(o.BlockSize)},
		{"inodeSize", string(o.InodeSize)},
		{"bytesPerInode", string(o.BytesPerInode)},
		{"numberOfInodes", string(o.NumberOfInodes)},
		{"ext4ClusterSize", string(o.Ext4ClusterSize)},
		{"ext4BigAlloc", when(o.Ext4BigAlloc, "true")},
		{"ext4EncryptionSupport", when(o.Ext4Encryption, "true")},
	}
}

func when(set bool, value string) string {
	if set {
		return value
	}
	return ""
}
