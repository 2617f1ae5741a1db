// Package claim keeps one volume on one directory for each claim. It decides which
// volume a claim takes, remembers that, and puts right whatever goes wrong with the mount.
//
// A [Reconciler] observes its claim, lets the pure function next choose one step, takes
// that step, and repeats. A dry run follows the same steps, and only assumes their effects.
package claim

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"reflect"
	"slices"

	"strconv"

	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/host/filesystem"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/spelling"
	"github.com/berth-ebs/berth/internal/volume"
)

// Claim asks for exactly one volume on a directory.
type Claim struct {
	Name string
	// Where and PairedAt are the places of the claim's dir and pairWith in its file, for messages.
	Where, PairedAt Position

	Selector
	Dir Dir
	MountOptions

	// MemberTag is the tag whose value, up to any slash, names a volume's member.
	MemberTag string
	// PairWith names the claim whose member this one follows.
	PairWith string
	Create   *Create
	Grow     *volume.GrowPolicy
	// Units are stopped before a lost disk is mounted again, and started after.
	Units []host.Unit

	// Kops marks a claim on a kops etcd volume. One such volume may serve several
	// claims, and hosts that etcd-manager set up may hold crossed pairs.
	Kops bool
}

// MountOptions says how a volume is mounted.
type MountOptions struct {
	FS            filesystem.Type
	Partition     int // zero for the whole disk
	Options       []string
	ReadOnly      bool
	Owner         string
	Mode          *host.Mode
	Format        filesystem.Policy
	AssumeNew     bool // a second way to say Format, which Check folds into it
	AllowNonEmpty bool
	LegacyXFS     bool
}

// Create describes the volume to make when none matches.
type Create struct {
	volume.Shape

	Encrypted bool
	Key       volume.Key
	Tags      map[string]Template
	From      Source
	// SnapshotTags pick the snapshots to restore from. Without them the claim's own tags do.
	SnapshotTags map[string]Template
}

// Source is what a new volume starts with.
type Source string

// The sources of a new volume.
const (
	// FromDefault is blank, unless a snapshot shows that the claim has had data.
	FromDefault Source = ""
	// FromBlank declares a scratch volume, which may always start empty.
	FromBlank           Source = "blank"
	FromSnapshot        Source = "snapshot"
	FromSnapshotOrBlank Source = "snapshot-or-blank"
)

func (s Source) restores() bool { return s == FromSnapshot || s == FromSnapshotOrBlank }

func (c Claim) isScratch() bool { return c.Create != nil && c.Create.From == FromBlank }

// Key names what the claim picks and where it mounts it. The claim's files are named by it.
func (c Claim) Key() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q", c.Volume, c.Tags, slices.Sorted(slices.Values(c.TagKeys)), c.Dir))
	return hex.EncodeToString(sum[:8])
}

// Member returns the member that a volume belongs to, or its ID if no tag says.
func (c Claim) Member(v volume.Volume) string {
	return cmp.Or(v.Tags.Member(c.MemberTag), string(v.ID))
}

// checkMember fails if the claim names a tag for the member, and these tags have no value for it.
func (c Claim) checkMember(of string, tags volume.Tags) error {
	// etcd-manager's flag names one etcd cluster's tag for all, and its directories go by the volume's ID.
	if c.MemberTag == "" || c.Kops && !Template(c.Dir).uses(member) || c.Member(volume.Volume{Tags: tags}) != "" {
		return nil
	}
	return problem.Invalid.Errorf("%s has no value for the tag %q, which should name its member", of, c.MemberTag).
		Remedyf("correct the claim, or tag the volume; letter case counts in a tag's key")
}

// resumeCommand names a claim by its directory if it has no name of its own.
func (c Claim) resumeCommand() string {
	if c.Where.File == "" && !c.Kops {
		return "berth resume " + spelling.ForShell(string(c.Dir))
	}
	return "berth resume " + spelling.ForShell(c.Name)
}

func (c Claim) howToForget() string { return "run " + c.resumeCommand() + " --forget" }

func (c Claim) howToTake(id volume.ID) string {
	return "run " + c.resumeCommand() + " --volume " + string(id)
}

// MayFormat reports whether a blank volume would get a file system.
func (m MountOptions) MayFormat() bool { return m.Format != filesystem.Never && !m.ReadOnly }

// Equal reports whether two claims are the same, wherever they stand in a file.
func (c Claim) Equal(other Claim) bool {
	other.Where, other.PairedAt = c.Where, c.PairedAt
	return reflect.DeepEqual(c, other)
}

// Position is a spot in a configuration file. The zero value stands for the command line.
type Position struct {
	File string
	Line int
	Key  string // the path of keys, as in claims.data.dir
}

// Wrap puts the place in front of a problem found there.
func (p Position) Wrap(err error) error {
	if err == nil || p.File == "" {
		return err
	}
	where := p.File
	if p.Line != 0 {
		where += ":" + strconv.Itoa(p.Line)
	}
	if p.Key != "" {
		where += ": " + p.Key
	}
	return fmt.Errorf("%s: %w", where, err)
}

// Spell names the settings in a problem's remedy as they are written at this place.
func (p Position) Spell(err error) error {
	return problem.Spell(err, func(s problem.Setting) string {
		if p.File == "" {
			return "--" + string(s)
		}
		return spelling.CamelCase(string(s))
	})
}
