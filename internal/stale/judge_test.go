package stale

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

const (
	first, second, third volume.ID = "vol-00000001", "vol-00000002", "vol-00000003"
	dir                            = "/data"
)

func day(n int) time.Time { return time.Date(2026, 1, n, 0, 0, 0, 0, time.UTC) }

func mountOf(name string) volume.LastMount { return volume.MountBy(volume.Named(name), dir) }

// made describes a volume, which each method returns with more of a history.
type made struct{ volume.Volume }

func blank(id volume.ID, name string, on int) made {
	return made{volume.Volume{ID: id, Created: day(on), Tags: volume.Tags{volume.TagName: name}}}
}

func restored(id volume.ID, name string, from volume.Snapshot, on int) made {
	return blank(id, name, on).from(from)
}

func (m made) from(s volume.Snapshot) made {
	m.Source.Snapshot = s.ID
	return m.tagged(volume.Tags{volume.TagRestoredFrom: string(s.ID) + " " + string(s.Volume)})
}

func (m made) tagged(tags volume.Tags) made {
	m.Tags = m.Tags.Changed(tags, nil)
	return m
}

func (m made) named(name string) made { return m.tagged(volume.Tags{volume.TagName: name}) }

func (m made) used(on int) made { return m.usedAs(mountOf(m.Name()), on) }

func (m made) usedAs(mount volume.LastMount, on int) made {
	return m.tagged(mount.TagsFor(m.ID, day(on)))
}

func (m made) switchedFrom(name string, on int) made {
	return m.tagged(volume.SwitchoverOn(dir, day(on), mountOf(name).Key()).Tags())
}

func (m made) on(instance volume.InstanceID) made {
	m.Attachments = []volume.Attachment{{Instance: instance, State: volume.Attached}}
	return m
}

func (m made) snapshot(on int) volume.Snapshot {
	s := m.untaggedSnapshot(on)
	s.Tags, _ = m.SnapshotTags(nil)
	return s
}

func (m made) untaggedSnapshot(on int) volume.Snapshot {
	return volume.Snapshot{ID: volume.SnapshotID(fmt.Sprintf("snap-%06d%s", on, m.ID[len(m.ID)-2:])), Volume: m.ID, State: volume.SnapshotCompleted, Started: day(on)}
}

func volumes(all ...made) (plain []volume.Volume) {
	for _, m := range all {
		plain = append(plain, m.Volume)
	}
	return plain
}

func TestJudge(t *testing.T) {
	db := blank(first, "db", 1).used(1)
	early, late := db.snapshot(2), db.snapshot(9)
	drill, fromEarly := restored(second, "db", early, 5), Origin{first, early}
	next := blank(second, "db2", 3).used(4).switchedFrom("db", 4)
	recovery := restored(second, "db2", early, 3).used(4).switchedFrom("db", 4)
	cache := blank(second, "cache", 1).usedAs(volume.MountBy(volume.Named("cache"), "/cache"), 1)
	type snapshots = []volume.Snapshot

	for name, c := range map[string]struct {
		match  made
		dirUse DirUse
		record Record
		evidence
		refusal string
	}{
		"its own volume":                 {match: db, dirUse: Dedicated, evidence: evidence{volumes: volumes(db), snapshots: snapshots{early, late}}},
		"a volume with no history":       {match: blank(first, "db", 1), dirUse: Dedicated},
		"a restore of the last snapshot": {match: drill, evidence: evidence{origin: fromEarly, snapshots: snapshots{early}}},

		"the name has meant another volume since": {match: db, evidence: evidence{volumes: volumes(blank(second, "db", 3).used(4).named("spare"))}, refusal: "has since used " + string(second)},
		"and a person has chosen this one since":  {match: db, record: Record{IsOwn: true, ToldAt: day(5)}, evidence: evidence{volumes: volumes(blank(second, "db", 3).used(4).named("spare"))}},
		"and this one has been retired since":     {match: blank(first, "db", 1), evidence: evidence{volumes: volumes(blank(second, "db", 3).used(4).named("spare"))}, refusal: "has since used " + string(second)},
		"and that one is deleted":                 {match: db, evidence: evidence{snapshots: snapshots{drill.used(6).snapshot(7)}}, refusal: "has used " + string(second)},

		"a copy from before the last snapshot":    {match: drill, evidence: evidence{origin: fromEarly, snapshots: snapshots{early, late}}, refusal: string(late.ID)},
		"of which another tool took the last":     {match: drill, evidence: evidence{origin: fromEarly, snapshots: snapshots{early, db.untaggedSnapshot(9)}}, refusal: string(late.ID)},
		"that a backup job has taken since":       {match: drill, evidence: evidence{origin: fromEarly, snapshots: snapshots{early, late, drill.snapshot(10)}}, refusal: string(late.ID)},
		"that the name has used since":            {match: drill.used(10), evidence: evidence{origin: fromEarly, snapshots: snapshots{early, late}}},
		"a drill that an edit has named":          {match: drill, evidence: evidence{origin: fromEarly, unusedOriginal: volume.Volume{ID: first}, snapshots: snapshots{db.untaggedSnapshot(9)}}, refusal: "is unused, and has a later snapshot"},
		"a copy from while this host wrote":       {match: drill, record: Record{Volume: first, MountedAt: day(6)}, evidence: evidence{origin: fromEarly}, refusal: "this host has had"},
		"a copy from after that":                  {match: drill, record: Record{Volume: first, MountedAt: day(4)}, evidence: evidence{origin: fromEarly}},
		"a copy of unknown age":                   {match: drill, record: Record{Volume: first}, evidence: evidence{origin: fromEarly}, refusal: "this host has had"},
		"a copy that was created under the name":  {match: drill.tagged(volume.Tags{volume.TagCreatedAs: "db"}), record: Record{Volume: first}, evidence: evidence{origin: fromEarly}},
		"a blank volume in a deleted one's place": {match: blank(second, "db", 5), record: Record{Volume: first}, refusal: "is no restore of it"},
		"one that was created to follow it":       {match: blank(second, "db", 5).tagged(volume.Tags{volume.TagCreatedAs: "db"}), record: Record{Volume: first}},
		"but not while that has a snapshot":       {match: blank(second, "db", 5).tagged(volume.Tags{volume.TagCreatedAs: "db"}), record: Record{Volume: first}, evidence: evidence{snapshots: snapshots{early}}, refusal: "is no restore of it"},
		"and on a new host":                       {match: blank(second, "db", 5), evidence: evidence{snapshots: snapshots{early}}, refusal: string(early.ID)},

		"another service's, while its own is unused": {match: cache.named("db"), evidence: evidence{volumes: volumes(db.named("old")), unused: []volume.ID{first}}, refusal: "would take the place of " + string(first)},
		"another service's, while its own is in use": {match: cache.named("db"), evidence: evidence{volumes: volumes(db.named("old"))}},
		"beside an unmounted volume from fstab":      {match: blank(second, "db", 1), dirUse: Dedicated, record: Record{Unmounted: string(first)}, refusal: string(first) + " is attached"},
		"an unrelated one, for a plain mount":        {match: blank(second, "db", 1), dirUse: Unsure, record: Record{Unmounted: string(first)}},
		"its copy, for a plain mount":                {match: drill, dirUse: Unsure, record: Record{Unmounted: string(first)}, evidence: evidence{origin: fromEarly}, refusal: string(first) + " is attached"},

		"after a switchover":                   {match: db, dirUse: Dedicated, evidence: evidence{volumes: volumes(next.on("i-other"))}, refusal: "gone on with " + string(second)},
		"to a volume that is now deleted":      {match: db, dirUse: Dedicated, evidence: evidence{snapshots: snapshots{next.snapshot(6)}}, refusal: string(next.snapshot(6).ID)},
		"from another name":                    {match: db, dirUse: Dedicated, evidence: evidence{volumes: volumes(next.switchedFrom("other", 4))}},
		"and a switchover back":                {match: db.switchedFrom("db2", 5), dirUse: Dedicated, evidence: evidence{volumes: volumes(next)}},
		"and one on another directory":         {match: db.tagged(volume.SwitchoverOn("/mnt", day(5)).Tags()), dirUse: Dedicated, evidence: evidence{volumes: volumes(next)}, refusal: "gone on with"},
		"back to the original of this restore": {match: drill.used(5), dirUse: Dedicated, evidence: evidence{volumes: volumes(blank(first, "db0", 1).switchedFrom("db", 6))}, refusal: "gone on with " + string(first)},
		"that a person has overruled":          {match: db, dirUse: Dedicated, record: Record{ToldAt: day(5)}, evidence: evidence{volumes: volumes(next)}},
		"to a volume that now has the name":    {match: next.named("db"), dirUse: Dedicated, evidence: evidence{volumes: volumes(next.named("db")), snapshots: snapshots{next.snapshot(6)}}},
		"for a mount that may be a script":     {match: db, dirUse: Unsure, evidence: evidence{volumes: volumes(recovery)}, refusal: "gone on with " + string(second)},
		"from its last mount, by another name": {match: db.usedAs(mountOf("was"), 1), dirUse: Dedicated, evidence: evidence{volumes: volumes(next.switchedFrom("was", 4))}, refusal: "gone on with " + string(second)},
		"while this host went on using it":     {match: db, dirUse: Dedicated, record: Record{IsOwn: true, IsUnchanged: true, MountedAt: day(5)}, evidence: evidence{volumes: volumes(recovery)}},
		"while this host ran on for a moment":  {match: db, dirUse: Dedicated, record: Record{IsOwn: true, IsUnchanged: true, MountedAt: day(4).Add(time.Minute)}, evidence: evidence{volumes: volumes(recovery)}, refusal: "gone on with"},
		"while this host was off":              {match: db, dirUse: Dedicated, record: Record{IsOwn: true, IsUnchanged: true, MountedAt: day(2)}, evidence: evidence{volumes: volumes(recovery)}, refusal: "gone on with"},
		"for the person who is coming back":    {match: db, dirUse: Shared, evidence: evidence{volumes: volumes(recovery)}},
	} {
		t.Run(name, func(t *testing.T) {
			m := Match{Volume: c.match.Volume, Query: volume.Ref{Name: "db"}.Query(), Mount: mountOf("db"), DirUse: c.dirUse, Record: c.record, Words: Words{ToConfirm: "confirm it"}}
			switch err := (facts{Match: m, evidence: c.evidence}).judge(); {
			case c.refusal == "" && err != nil:
				t.Fatalf("it is refused: %v", err)
			case c.refusal != "" && (problem.KindOf(err) != problem.Refused || !strings.Contains(err.Error(), c.refusal) || !strings.Contains(problem.Remedy(err), "confirm it")):
				t.Fatalf("got %q, want a refusal with %q and a way on", problem.Explain(err), c.refusal)
			}
		})
	}
}

func TestWhatASwitchoverHasLeft(t *testing.T) {
	inGroup := func(name, template string) volume.LastMount {
		mount := mountOf(name)
		mount.Template, mount.Group = template, "group"
		return mount
	}
	db, next := blank(first, "db", 1).used(1), blank(second, "db2", 3)
	recovery, fromDB := next.from(db.snapshot(2)), Change{Left: first, LeftMount: mountOf("db").Key()}
	staged := next.usedAs(volume.MountBy(volume.Named("copy"), "/mnt"), 3)
	member := blank(first, "db1", 1).usedAs(inGroup("db1", "old"), 1)

	for name, c := range map[string]struct {
		mounted        made
		mount          volume.LastMount
		change         Change
		left, original made
		onDir          []made
		onOtherDir     bool
		wasFormatted   bool
		want           []string
	}{
		"the host's last volume":                 {mounted: next, change: fromDB, left: db, want: []string{"db"}},
		"and what that had left":                 {mounted: next, change: fromDB, left: db.switchedFrom("db0", 1), want: []string{"db", "db0"}},
		"but never itself":                       {mounted: next, change: fromDB, left: db.switchedFrom("db2", 1), want: []string{"db"}},
		"not one that another instance uses":     {mounted: next, change: fromDB, left: db.on("i-other")},
		"unless a person has chosen its restore": {mounted: recovery, change: Change{Left: first, Confirmed: true}, left: db.on("i-other"), want: []string{"db"}},
		"not one that had the same name":         {mounted: next.named("db"), change: fromDB, left: db},
		"not what a person only looked at":       {mounted: next, change: Change{Left: first}, left: blank(first, "db", 1)},
		"unless this is its restore":             {mounted: recovery, change: Change{Left: first}, left: blank(first, "db", 1), want: []string{"db"}},

		"the unused original of a recovery": {mounted: recovery, original: db, want: []string{"db"}},
		"not the original of a drill":       {mounted: recovery, original: db.on("i-other")},
		"nor one from another directory":    {mounted: recovery, original: db.usedAs(volume.MountBy(volume.Named("db"), "/other"), 1)},

		"the one that a person passed over": {mounted: staged, change: Change{Confirmed: true}, onDir: []made{db}, want: []string{"db"}},
		"not one that nothing has named":    {mounted: next, change: Change{Confirmed: true}, onDir: []made{db}},
		"not one of several services":       {mounted: staged, change: Change{Confirmed: true}, onDir: []made{db, blank(third, "search", 1).used(1)}},

		"the group's unused one, after an edit":  {mounted: next, mount: inGroup("db2", "new"), onDir: []made{member}, want: []string{"db1"}},
		"not a running member's":                 {mounted: next, mount: inGroup("db2", "new"), onDir: []made{db.usedAs(inGroup("db", "old"), 1).on("i-other")}},
		"not a shard's with the same claim":      {mounted: next.named("db2"), mount: inGroup("db2", "old"), onDir: []made{member.named("db1")}},
		"its free one, for a filled copy":        {mounted: next.named("copy"), mount: inGroup("copy", "old"), onDir: []made{member}, want: []string{"db1"}},
		"but not for a new volume":               {mounted: next.named("copy"), mount: inGroup("copy", "old"), onDir: []made{member}, wasFormatted: true},
		"the original, in a rolling replacement": {mounted: recovery, mount: inGroup("db2", "new"), original: db.usedAs(inGroup("db", "old"), 1).on("i-other"), want: []string{"db"}},
		"not the shard that has seeded it":       {mounted: recovery, mount: inGroup("db2", "old"), original: member.on("i-other")},

		"its group's, from another directory": {mounted: recovery, mount: inGroup("db2", "new"), original: db.usedAs(inGroup("db", "old"), 1), onOtherDir: true, want: []string{"db"}},

		"its own earlier name": {mounted: db.named("orders"), want: []string{"db"}},
	} {
		t.Run(name, func(t *testing.T) {
			m := Mounted{Volume: c.mounted.Volume, Query: volume.Ref{Name: c.mounted.Name()}.Query(), Mount: cmp.Or(c.mount, mountOf(c.mounted.Name())), Instance: "i-self", Change: c.change, IsService: true, WasFormatted: c.wasFormatted}
			if c.onOtherDir {
				m.Mount.On = "/other"
			}
			f := changeFacts{Mounted: m, left: c.left.Volume, original: c.original.Volume, onDir: volumes(c.onDir...)}
			var want []volume.MountKey
			for _, name := range c.want {
				want = append(want, mountOf(name).Key())
			}
			if got := f.switchover().Tags().Switchover(); !slices.Equal(got.From, want) || got.At.IsZero() != (want == nil) {
				t.Fatalf("got %+v, want %v, which is %v", got, want, c.want)
			}
		})
	}
}

func TestASeedDoesNotTakeThePlaceOfWhatGrewFromIt(t *testing.T) {
	seed := blank(third, "", 1).untaggedSnapshot(1)
	lost := restored(first, "db", seed, 2)
	backup, fromSeed := lost.snapshot(3), Origin{third, seed}
	again, recovery := restored(second, "db", seed, 5), restored(second, "db", backup, 5)
	backups, newer, byTimer := []volume.Snapshot{backup}, blank(third, "", 1).untaggedSnapshot(4), again.snapshot(6)
	byTimer.Tags[volume.TagKeep] = "last=7"
	writtenOn := func(m made, path string, on int) volume.Snapshot {
		m.WrittenOn = volume.KeyOfDir(path)
		return m.snapshot(on)
	}
	for name, c := range map[string]struct {
		match  made
		byID   bool
		record Record
		evidence
		isRefused bool
	}{
		"by name, with no tags of a mount":                      {match: again, evidence: evidence{origin: fromSeed, snapshots: backups}, isRefused: true},
		"by name, once the seed is gone":                        {match: again, evidence: evidence{origin: Origin{Volume: Unknown}, snapshots: backups}, isRefused: true},
		"by name, a blank one":                                  {match: blank(second, "db", 5), evidence: evidence{snapshots: backups}, isRefused: true},
		"by name, from a newer seed":                            {match: restored(second, "db", newer, 5), evidence: evidence{origin: Origin{third, newer}, snapshots: backups}, isRefused: true},
		"by name, on the same host":                             {match: again, record: Record{Volume: first, Ancestors: []volume.ID{third}, Created: day(2), MountedAt: day(3)}, evidence: evidence{origin: fromSeed}, isRefused: true},
		"by name, after the timer has run":                      {match: again, evidence: evidence{origin: fromSeed, snapshots: append(backups, byTimer)}, isRefused: true},
		"by name, after any snapshot, if mounts are tagged":     {match: again, evidence: evidence{origin: fromSeed, snapshots: []volume.Snapshot{lost.used(2).snapshot(3), again.snapshot(6)}}, isRefused: true},
		"by name, once a newer seed is gone":                    {match: blank(second, "db", 5).from(volume.Snapshot{ID: newer.ID}), evidence: evidence{origin: Origin{Volume: Unknown}, snapshots: backups}, isRefused: true},
		"by name, beside the renamed volume":                    {match: again, evidence: evidence{origin: fromSeed, volumes: volumes(lost.used(2).named("old")), unused: []volume.ID{first}}, isRefused: true},
		"by name, after a person's snapshot":                    {match: again, evidence: evidence{origin: fromSeed, snapshots: append(backups, again.snapshot(6))}, isRefused: true},
		"by name, after one that is taken in service":           {match: again, evidence: evidence{origin: fromSeed, snapshots: append(backups, writtenOn(again, dir, 6))}},
		"by name, after one that is taken on another directory": {match: again, evidence: evidence{origin: fromSeed, snapshots: append(backups, writtenOn(again, "/mnt", 6))}, isRefused: true},
		"from a newer seed":                                     {match: restored(second, "db", newer, 5), byID: true, evidence: evidence{origin: Origin{third, newer}, snapshots: backups}, isRefused: true},
		"formatted by another tool":                             {match: blank(second, "db", 5), byID: true, evidence: evidence{snapshots: backups}, isRefused: true},
		"by name, a restore":                                    {match: recovery, evidence: evidence{origin: Origin{first, backup}, snapshots: backups}},
		"the first volume":                                      {match: again, byID: true, evidence: evidence{origin: fromSeed}},
		"after a delete":                                        {match: again, byID: true, evidence: evidence{origin: fromSeed, snapshots: backups}, isRefused: true},
		"on the same host":                                      {match: again, byID: true, record: Record{Volume: first, IsEdited: true, Created: day(2)}, evidence: evidence{origin: fromSeed}, isRefused: true},
		"beside the unused volume":                              {match: again, byID: true, evidence: evidence{origin: fromSeed, volumes: volumes(lost.used(2))}, isRefused: true},
		"beside another service's":                              {match: again, byID: true, evidence: evidence{origin: fromSeed, volumes: volumes(lost.used(2).named("search"))}},
		"beside a running namesake":                             {match: again, byID: true, evidence: evidence{origin: fromSeed, volumes: volumes(lost.used(2).on("i-other")), snapshots: backups}, isRefused: true},
		"beside another running shard":                          {match: again.named("db-2"), byID: true, evidence: evidence{origin: fromSeed, volumes: volumes(lost.named("db-1").used(2).on("i-other"))}},
		"by name, a blank one after an edit":                    {match: blank(second, "db", 5), record: Record{Volume: first, IsEdited: true, Created: day(2)}, isRefused: true},
		"a restore":                                             {match: recovery, byID: true, record: Record{Volume: first, IsEdited: true, Created: day(2)}, evidence: evidence{origin: Origin{first, backup}, snapshots: backups}},
	} {
		ref := volume.Ref{Name: "db"}
		if c.byID {
			ref = volume.Ref{ID: c.match.ID}
		}
		m := Match{Volume: c.match.Volume, Query: ref.Query(), Mount: volume.MountBy(ref.Query(), dir), DirUse: Unsure, Record: c.record}
		if err := (facts{Match: m, evidence: c.evidence}).judge(); (err != nil) != c.isRefused || err != nil && !strings.Contains(err.Error(), string(first)) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
