package config

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/berth-ebs/berth/internal/claim"
	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/host/filesystem"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/spelling"
	"github.com/berth-ebs/berth/internal/volume"
)

// These structs list the keys of agent.yaml. Each value stays a node, which has its place
// and its text as typed. A key that is left out leaves the zero node.
type (
	topKeys   struct{ Claims yaml.Node }
	claimKeys struct {
		Volume, Tags, TagKeys, Dir, MemberTag, PairWith, Units, Create, Grow yaml.Node
		FS, Options, ReadOnly, Owner, Mode, Format, AssumeNew, AllowNonEmpty yaml.Node
		LegacyXFS, Partition                                                 yaml.Node
	}
	createKeys struct{ Size, Type, IOPS, Throughput, Encrypted, KmsKey, Tags, From, SnapshotTags yaml.Node }
	growKeys   struct{ At, By, Max yaml.Node }
)

// maxClaims is the most volumes that any instance type can attach.
const maxClaims = 128

func (d *decoder) claims(n yaml.Node) (claims []claim.Claim) {
	if isNull(n) {
		return nil
	}
	entries := d.decodeMap(n)
	if len(entries) > maxClaims {
		d.fail(n, problem.Invalid.Errorf("%d claims are too many", len(entries)).Remedyf("use at most %d", maxClaims))
		return nil
	}
	for _, e := range entries {
		if slices.ContainsFunc(claims, func(c claim.Claim) bool { return strings.EqualFold(c.Name, e.key) }) {
			d.fail(e.value, errKeyTwice)
		}
		claims = append(claims, d.claim(e.key, e.value))
	}
	return claims
}

func (d *decoder) claim(name string, n yaml.Node) claim.Claim {
	name, err := parseClaimName(name)
	d.fail(n, err)
	keys := decodeStruct[claimKeys](d, n)
	c := claim.Claim{
		Name: name, Where: d.place(keys.Dir), PairedAt: d.place(keys.PairWith),
		Selector: claim.Selector{
			Volume:  value(d, keys.Volume, claim.ParseVolume),
			Tags:    d.tags(keys.Tags),
			TagKeys: list(d, keys.TagKeys, claim.ParseTagKey),
		},
		Dir: value(d, keys.Dir, claim.ParseDir),
		MountOptions: claim.MountOptions{
			FS:            value(d, keys.FS, filesystem.ParseType),
			Partition:     value(d, keys.Partition, ParsePartition),
			Options:       list(d, keys.Options, ParseOptions),
			ReadOnly:      value(d, keys.ReadOnly, spelling.Bool),
			Owner:         value(d, keys.Owner, ParseOwner),
			Mode:          value(d, keys.Mode, host.ParseMode),
			Format:        value(d, keys.Format, ParseFormat),
			AssumeNew:     value(d, keys.AssumeNew, spelling.Bool),
			AllowNonEmpty: value(d, keys.AllowNonEmpty, spelling.Bool),
			LegacyXFS:     value(d, keys.LegacyXFS, spelling.Bool),
		},
		MemberTag: value(d, keys.MemberTag, claim.ParseTagKey),
		PairWith:  value(d, keys.PairWith, parseClaimName),
		Units:     list(d, keys.Units, parseUnit),
		Create:    d.create(keys.Create),
		Grow:      d.grow(keys.Grow),
	}
	for _, item := range items(keys.TagKeys) {
		d.fail(item, checkTagKeyTypos(item))
	}
	d.fail(keys.Volume, checkSlips(keys.Volume))
	d.fail(keys.Dir, checkSlips(keys.Dir))
	d.checkTagSlips(keys.Tags, n, claimSetting)
	d.check(n, c.Check)
	return c
}

func (d *decoder) create(n yaml.Node) *claim.Create {
	if n.IsZero() {
		return nil
	}
	keys := decodeStruct[createKeys](d, n)
	c := &claim.Create{
		Shape: volume.Shape{
			Size:       value(d, keys.Size, volume.ParseSize),
			Type:       value(d, keys.Type, volume.ParseType),
			IOPS:       value(d, keys.IOPS, spelling.Count[volume.IOPS]),
			Throughput: value(d, keys.Throughput, spelling.Throughput),
		},
		Encrypted:    value(d, keys.Encrypted, spelling.Bool),
		Key:          value(d, keys.KmsKey, parseKey),
		Tags:         d.tags(keys.Tags),
		From:         value(d, keys.From, spelling.OneOf(claim.FromBlank, claim.FromSnapshot, claim.FromSnapshotOrBlank)),
		SnapshotTags: d.tags(keys.SnapshotTags),
	}
	d.checkTagSlips(keys.Tags, n, createSetting)
	d.checkTagSlips(keys.SnapshotTags, n, createSetting)
	d.check(n, c.Check)
	return c
}

func (d *decoder) grow(n yaml.Node) *volume.GrowPolicy {
	if n.IsZero() {
		return nil
	}
	keys := decodeStruct[growKeys](d, n)
	g := &volume.GrowPolicy{At: value(d, keys.At, volume.ParsePercent), Max: value(d, keys.Max, volume.ParseSize)}
	if strings.Contains(keys.By.Value, "%") {
		g.By = value(d, keys.By, volume.ParsePercent)
	} else {
		g.BySize = value(d, keys.By, volume.ParseStep)
	}
	d.check(n, g.Check)
	return g
}

func (d *decoder) tags(n yaml.Node) map[string]claim.Template {
	if n.IsZero() {
		return nil
	}
	tags := map[string]claim.Template{}
	for _, e := range d.decodeMap(n) {
		_, err := claim.ParseTagKey(e.key)
		if err == nil && isNull(e.value) {
			err = invalid("the tag has no value", `write KEY: VALUE with a space after the colon, write "" for an empty one, or list the key under tagKeys to accept any`)
		}
		d.fail(e.value, err)
		tags[e.key] = value(d, e.value, claim.ParseTagValue)
	}
	return tags
}
