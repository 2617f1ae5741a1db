package volume

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// OtherDirs are the directories of the other claims beside which a volume has been mounted, each as a hash, and since when.
// If one of those claims loses its volume and has no snapshot, this is all that tells it from a claim that has just been added.
type OtherDirs map[string]time.Time

// MaxOtherDirs is as many as fit in a tag's value.
const MaxOtherDirs = 12

func dirHash(dir string) string { return shortHash(dir)[:8] }

// OtherDirs reads a volume's tags. It passes over a word that it does not understand.
func (t Tags) OtherDirs() OtherDirs {
	dirs := OtherDirs{}
	for word := range strings.FieldsSeq(t[TagMountedWith]) {
		hash, text, _ := strings.Cut(word, "=")
		if seconds, err := strconv.ParseUint(text, 10, 33); err == nil {
			dirs[hash] = time.Unix(int64(seconds), 0) //nolint:gosec // it has 33 bits
		}
	}
	return dirs
}

// Since is zero if the directory is not among them.
func (d OtherDirs) Since(dir string) time.Time { return d[dirHash(dir)] }

// Updated returns just the given directories. Those that are new count from the given time, rounded up.
func (d OtherDirs) Updated(dirs []string, now time.Time) OtherDirs {
	updated := OtherDirs{}
	for _, dir := range dirs {
		if updated[dirHash(dir)] = d.Since(dir); d.Since(dir).IsZero() {
			updated[dirHash(dir)] = now.Truncate(time.Second).Add(time.Second)
		}
	}
	return updated
}

// String returns the value of [TagMountedWith].
func (d OtherDirs) String() string {
	var words []string
	for _, hash := range slices.Sorted(maps.Keys(d)) {
		words = append(words, hash+"="+strconv.FormatInt(d[hash].Unix(), 10))
	}
	return strings.Join(words, " ")
}
