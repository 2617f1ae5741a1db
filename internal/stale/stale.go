// Package stale decides whether the volume that a name or tags have picked has the current data.
// The agent's claims and berth mount both ask it before they attach one.
//
// A host's own record is one evidence. A new host has none, so the tags of volumes and snapshots count too.
// [Check] reads all that bears on the match, and the pure function judge then decides.
package stale

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// A Match is a volume that is about to be mounted, and all that is known without asking EC2 again.
type Match struct {
	Volume   volume.Volume
	Query    volume.Query
	Instance volume.InstanceID
	// Mount is what the volume's tags would say of it. It is zero for a claim that keeps no such history.
	Mount volume.LastMount
	// OtherPath is another way to write its directory, as by a symbolic link, if there is one.
	OtherPath  string
	DirUse     DirUse
	IsReadOnly bool
	// IsMounted says that something else has already put it on the directory.
	IsMounted bool
	// IsConfirmed says that a person has vouched for its own data. That does not say that it fits any other volume's.
	IsConfirmed bool
	Record      Record
	// Others is zero if nothing else matches.
	Others Others
	// IsUnused, if set, takes the place of [Site.IsUnused] for a volume that the match would displace.
	IsUnused func(volume.Volume) (bool, error)
	Words    Words
	// IsUrgent has only the evidence count that comes quickly. An outage must not keep a host from its own volume, if that is still attached.
	IsUrgent bool
}

// DirUse says how much it tells that a directory has had another volume.
type DirUse int

// The uses of a directory.
const (
	// Shared is one on which a person is putting volumes in turn. It tells nothing.
	Shared DirUse = iota
	// Unsure may be either, so only a switchover or a restore of the same data counts there.
	Unsure
	// Dedicated is one service's.
	Dedicated
)

// A Record is what this host remembers of the data that it has had on the directory.
type Record struct {
	// Volume is the one that it had. IsEdited says that another query picked that, and IsUnmatched that it exists and no longer matches.
	Volume                volume.ID
	IsEdited, IsUnmatched bool
	Ancestors             []volume.ID
	Created               time.Time
	Source                volume.Source
	// Awaited is the query's volume as the host has seen it in use elsewhere.
	Awaited volume.ID
	// MountedAt is when the host last saw it mounted, if that is known, and Twins are the other matches that it passed over then.
	MountedAt time.Time
	Twins     []volume.ID

	// IsOwn says that the host has chosen the match before, and IsUnchanged that it has had it mounted just as it is asked for now.
	IsOwn, IsUnchanged bool
	// HadPredecessor says that the host has had a volume that the match has replaced.
	HadPredecessor bool
	// WasOnlySeen says that Berth has never put the match on the directory for writing.
	WasOnlySeen bool
	// ToldAt is when a person last chose a volume. That overrules any earlier evidence.
	ToldAt time.Time
	// Unmounted names an attached volume, or a Xen disk, whose file system says that it was last on the directory.
	Unmounted string
}

// Others describes a query's further matches.
type Others struct {
	// Matches has them all, Rivals counts those that could be taken, and Twins are those with the same data or member.
	Matches []volume.Volume
	Rivals  int
	Twins   []volume.Volume
	// Origins are the volumes that they were copied from, where their tags may not tell.
	Origins []volume.ID
	// IsPool says that any match will do, and MemberTag is the tag that names each one's member.
	IsPool    bool
	MemberTag string
}

// Words are the parts of a refusal that differ between a claim and a command.
type Words struct {
	// Subject is what asks for the volume, such as "the claim".
	Subject string
	// ToConfirm says how to take the match all the same, and ToStartEmpty how to do without the data.
	ToConfirm, ToStartEmpty string
}

// urgentTimeout is how long EC2 then has to show that the match is out of date.
const urgentTimeout = 2 * time.Second

// ErrUnchecked says that an urgent check has found no fault, but could not read all the evidence.
var ErrUnchecked = errors.New("EC2 did not answer in time")

// Check fails if there is evidence that the match has older data than the query has had, or another service's.
func Check(ctx context.Context, cloud *provision.Service, m Match) error {
	switch {
	case m.IsConfirmed:
		return checkConfirmedFitsGroup(ctx, cloud, m)
	case m.IsMounted && !m.mayBeSeed():
		return nil
	case m.IsUrgent:
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, urgentTimeout)
		defer cancel()
	}
	if err := (facts{Match: m}).check(ctx, cloud); err != nil {
		return err
	}
	return checkFirstOfLine(ctx, cloud, m)
}

func (f facts) check(ctx context.Context, cloud *provision.Service) error {
	if err := f.gather(ctx, cloud); err != nil && f.IsUrgent {
		return cmp.Or(f.judge(), ErrUnchecked)
	} else if err != nil {
		return err
	}
	if err := f.judge(); err != nil {
		return err
	}
	return f.checkFitsGroup(ctx, cloud)
}

// facts are a match and its evidence. All their methods but those that gather the evidence are pure.
type facts struct {
	Match
	evidence
	// successors are set if the match stands for the volumes that have replaced it. They are no evidence against it.
	successors []volume.ID
}

func (m Match) site() Site { return Site{Instance: m.Instance, Name: m.Volume.Name()} }

// hasHistory reports whether the query's mounts are written into tags. An ID means one volume whatever those say.
func (m Match) hasHistory() bool { return m.Mount.By != "" && m.Query.ID == "" }

// hasUsed reports whether the tags are of a volume that the query last had mounted, or of its snapshot.
func (m Match) hasUsed(tags volume.Tags) bool { return tags.WereMountedBy(m.Query) }

// isNew reports whether nothing shows that the query has had the match, or that this host has had its data.
func (m Match) isNew() bool {
	return !m.hasUsed(m.Volume.Tags) && !m.Record.IsOwn && m.Record.Volume == ""
}

func (m Match) matches() []volume.Volume {
	return append([]volume.Volume{m.Volume}, m.Others.Matches...)
}

func (m Match) isMatch(id volume.ID) bool { return slices.ContainsFunc(m.matches(), volume.HasID(id)) }

// isLost reports whether no match is the volume, or carries on its data.
func (m Match) isLost(id volume.ID) bool {
	return !slices.Contains(m.Others.Origins, id) && !slices.ContainsFunc(m.matches(), func(v volume.Volume) bool { return v.ID == id || descends(v, id) })
}

// isOnlyMatch is false in a pool that has other volumes, or names its members.
func (m Match) isOnlyMatch() bool {
	return !m.Others.IsPool || m.Others.Rivals == 0 && m.Others.MemberTag == ""
}

// isSameMember is also true if the snapshot does not tell its member.
func (m Match) isSameMember(s volume.Snapshot) bool {
	member := s.Tags.Member(m.Others.MemberTag)
	return member == "" || member == m.Volume.Tags.Member(m.Others.MemberTag)
}

func descends(v volume.Volume, from volume.ID) bool {
	return slices.Contains(v.Ancestors(), from) || slices.Contains(v.Predecessors(), from)
}

// newest returns the best of the snapshots that pass a test. Its ID is empty if none does.
func newest(all []volume.Snapshot, test func(volume.Snapshot) bool) volume.Snapshot {
	return volume.Newest(slices.DeleteFunc(slices.Clone(all), func(s volume.Snapshot) bool { return !test(s) }))
}
