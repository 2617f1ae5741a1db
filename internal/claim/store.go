package claim

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/host/filesystem"
	"github.com/berth-ebs/berth/internal/host/state"
	"github.com/berth-ebs/berth/internal/problem"
)

// A store has the files of a host's claims. Each claim has a record and a description, both named by its key.
type store struct{ dir string }

// A description says which claim a record is of, and how that stands. Agents write it
// from their claims, so it is still there to be read when the record is damaged.
type description struct {
	Name string `json:"name"`
	// Origin is the claim's file, or "kops". It is empty for flags, whose claims all have one name.
	Origin string `json:"origin,omitempty"`
	Dir    Dir    `json:"dir"`
	// Selects is the claim's selector as it was written.
	Selects string `json:"selects,omitempty"`

	FS        filesystem.Type `json:"fs,omitempty"`
	Options   []string        `json:"options,omitempty"`
	ReadOnly  bool            `json:"readOnly,omitempty"`
	Partition int             `json:"partition,omitempty"`
	Units     []host.Unit     `json:"units,omitempty"`
	PairWith  string          `json:"pairWith,omitempty"`

	Status Status `json:"status"`
}

func describeClaim(c Claim, status Status) description {
	d := description{Name: c.Name, Dir: c.Dir, Selects: c.asWritten().String(), FS: c.FS, Options: c.Options, ReadOnly: c.ReadOnly, Partition: c.Partition, Units: c.Units, PairWith: c.PairWith, Status: status}
	if c.Kops {
		d.Origin = "kops"
	} else if c.Where.File != "" {
		d.Origin, _ = filepath.Abs(c.Where.File) // the file has been read, so this works
	}
	return d
}

func (s store) recordFile(key string) string { return filepath.Join(s.dir, "claims", key+".json") }
func (s store) descriptionFile(key string) string {
	return filepath.Join(s.dir, "descriptions", key+".json")
}

// lock keeps other processes off a claim. A second agent with it, such as cloud-init's, must not take a second volume.
func (s store) lock(ctx context.Context, key string) (io.Closer, error) {
	return state.Lock(ctx, filepath.Join(s.dir, "lock"), "the claim "+key)
}

// storedClaim is what the store has under one key.
type storedClaim struct {
	key         string
	description description
	record      record
	hasRecord   bool
	changed     time.Time
	err         error // of reading the record
}

func (s store) get(key string) storedClaim {
	c := storedClaim{key: key}
	c.description, _ = state.Load[description](s.descriptionFile(key))
	c.record, c.hasRecord, c.err = readRecord(s.recordFile(key))
	if info, err := os.Stat(s.recordFile(key)); err == nil {
		c.changed = info.ModTime()
	}
	return c
}

// list returns the claims that have a file in the given directory, the latest record first.
func (s store) list(subdirectory string) (all []storedClaim, _ error) {
	files, err := os.ReadDir(filepath.Join(s.dir, subdirectory))
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
		return nil, problem.Refused.Wrap(err)
	}
	for _, file := range files {
		if key, ok := strings.CutSuffix(file.Name(), ".json"); ok {
			all = append(all, s.get(key))
		}
	}
	slices.SortStableFunc(all, func(a, b storedClaim) int { return b.changed.Compare(a.changed) })
	return all, nil
}

// find returns a claim's record, also one from before an edit. Its key is empty if the claim has none.
func (s store) find(c Claim, claims func() []Claim) storedClaim {
	if own := s.get(c.Key()); own.hasRecord && own.isCurrent(c) && !own.record.Edited {
		return own
	}
	all, err := s.list("claims")
	if err != nil {
		return storedClaim{err: err}
	}
	together := claims()
	assigned, spare := assign(together, all)
	if err := checkUndisputed(c, together, assigned); err != nil {
		return storedClaim{err: err}
	}
	if found, ok := assigned[c.Key()]; ok {
		return found
	}
	if i := slices.IndexFunc(spare, storedClaim.isUnidentified); i >= 0 {
		return spare[i]
	}
	return storedClaim{record: record{Version: recordVersion}}
}

// assign gives each claim, by its key, at most one record, and returns the rest. Better evidence counts first.
func assign(claims []Claim, records []storedClaim) (assigned map[string]storedClaim, spare []storedClaim) {
	assigned, spare = map[string]storedClaim{}, slices.Clone(records)
	keys := make([]string, len(claims))
	for i, c := range claims {
		keys[i] = c.Key()
	}
	for _, isOf := range []func(o storedClaim, claim int) bool{
		func(o storedClaim, i int) bool { return o.record.MountedAs == keys[i] }, // so that an edit can be undone
		func(o storedClaim, i int) bool { return o.key == keys[i] && o.description.Name != "" },
		func(o storedClaim, i int) bool { return o.hasNameOf(claims[i]) },
		func(o storedClaim, i int) bool { return o.key == keys[i] }, // format 1 left a record behind at each edit
		func(o storedClaim, i int) bool { return o.hasDirOf(claims[i]) },
		func(o storedClaim, i int) bool { return o.hasSelectorOf(claims[i]) },
	} {
		for claim, key := range keys {
			if _, has := assigned[key]; has {
				continue
			}
			if i := slices.IndexFunc(spare, func(o storedClaim) bool { return isOf(o, claim) }); i >= 0 {
				assigned[key] = spare[i]
				spare = slices.Delete(spare, i, i+1)
			}
		}
	}
	return assigned, spare
}

// checkUndisputed stops both claims if one has left its directory in the same edit that
// brought another there. Either could be the one that has had the data.
func checkUndisputed(c Claim, claims []Claim, assigned map[string]storedClaim) error {
	for _, moved := range claims {
		o, has := assigned[moved.Key()]
		if !has || o.key == moved.Key() || o.hasDirOf(moved) {
			continue
		}
		for _, arrived := range claims {
			if _, has := assigned[arrived.Key()]; !has && o.hasDirOf(arrived) && (c.Key() == moved.Key() || c.Key() == arrived.Key()) {
				return problem.Refused.Errorf("the record of %s fits the claim %s by its name, and the claim %s by its directory", o.record.previous(), moved.Name, arrived.Name).
					Remedyf("change one claim at a time; or, if %s is a new claim, %s", arrived.Name, arrived.howToForget())
			}
		}
	}
	return nil
}

// isUnidentified reports whether a record is damaged, and could be any claim's.
func (o storedClaim) isUnidentified() bool { return o.err != nil && o.description.Name == "" }

func (o storedClaim) isCurrent(c Claim) bool { return o.key == c.Key() && o.description.Name != "" }

func (o storedClaim) hasNameOf(c Claim) bool {
	return o.description.Origin != "" && strings.EqualFold(o.description.Name, c.Name) && o.description.Origin == describeClaim(c, Status{}).Origin
}

// hasSelectorOf is only for a claim that can create, since several may share a pool's.
func (o storedClaim) hasSelectorOf(c Claim) bool {
	d := describeClaim(c, Status{})
	return c.Create != nil && o.description.Origin == d.Origin && o.description.Selects == d.Selects
}

// hasDirOf is strict where the volume picks the directory, since other processes' claims can then have the same template.
func (o storedClaim) hasDirOf(c Claim) bool {
	if c.Dir.dependsOnVolume() {
		origin := describeClaim(c, Status{}).Origin
		if c.Kops || origin == "" || cmp.Or(o.description.Origin, origin) != origin || o.description.Name != "" && o.description.Origin == "" {
			return false
		}
	}
	return o.description.Dir == c.Dir || c.Dir.couldBe(o.record.Dir)
}

// move gives a record the key that its claim has since an edit. After a crash at any point, the claim finds it again.
func (s store) move(old storedClaim, c Claim) error {
	if old.err == nil { // a damaged one moves as it is
		if err := state.Save(s.recordFile(old.key), old.record); err != nil {
			return err
		}
	}
	if err := os.Rename(s.recordFile(old.key), s.recordFile(c.Key())); err != nil {
		return err
	}
	return state.SyncDir(filepath.Dir(s.recordFile(c.Key())))
}

// describe writes a claim's description, if that has changed. The claim's lock must be held.
func (s store) describe(c Claim, status Status) error {
	now := describeClaim(c, status)
	if before, _ := state.Load[description](s.descriptionFile(c.Key())); reflect.DeepEqual(before, now) {
		return nil
	}
	s.removeEarlierDescriptions(c)
	return state.Save(s.descriptionFile(c.Key()), now)
}

// removeEarlierDescriptions removes those from before the claim's edits. One that stays only makes its name ambiguous.
func (s store) removeEarlierDescriptions(c Claim) {
	all, _ := s.list("descriptions")
	for _, o := range all {
		if !o.hasRecord && o.key != c.Key() && (o.hasNameOf(c) || o.description.Dir == c.Dir && !c.Dir.dependsOnVolume()) {
			_ = os.Remove(s.descriptionFile(o.key))
		}
	}
}
