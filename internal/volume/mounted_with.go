package volume

import (
	"fmt"
	"slices"
	"strings"
)

// A volume's tags name the other claims and lines of scripts that have been mounted beside it, and their volumes. If one of
// those loses its volume and has no snapshot, nothing else tells it from a claim that has just been added.

// MaxMountedWith is as many keys as fit in a tag's value.
const MaxMountedWith = 15

// KeyOfClaim stands for a claim, or a script's line, in that tag. One with an ID goes by its directory, since a replaced volume has another ID.
func KeyOfClaim(q Query, dir string) MountKey {
	if q.ID != "" {
		return MountKey(KeyOfDir(dir))
	}
	return keyOfDigest(Digest(q))
}

// KeyOfName is [KeyOfClaim] for a name.
func KeyOfName(name string) MountKey { return KeyOfClaim(Query{Selector: Named(name)}, "") }

// KeyOfVolume stands for a volume in that tag.
func KeyOfVolume(id ID) MountKey { return MountKey(shortHash(string(id))) }

// MountKeys stand for the volume, and for what its tags say has it mounted.
func (v Volume) MountKeys() []MountKey {
	last := v.Tags.LastMount()
	if byID := (Query{ID: v.ID}); last.By == Digest(byID) {
		return []MountKey{KeyOfClaim(byID, last.On), KeyOfVolume(v.ID)}
	}
	return []MountKey{keyOfDigest(last.By), KeyOfVolume(v.ID)}
}

func keyOfDigest(digest string) MountKey { return MountKey(fmt.Sprintf("%.16s", digest)) }

// MountedWith returns the keys of those claims and volumes, the latest last.
func (t Tags) MountedWith() (keys []MountKey) {
	for word := range strings.FieldsSeq(t[TagMountedWith]) {
		keys = append(keys, MountKey(word))
	}
	return keys
}

// MayHaveHadPartners reports whether the volume's tags name another, or those of the snapshot that it began as may.
func (v Volume) MayHaveHadPartners() bool { return v.Tags[TagMountedWith] != "" || !v.Source.IsBlank() }

// WereMountedWith reports whether the tags name any of the volumes.
func (t Tags) WereMountedWith(ids ...ID) bool {
	return slices.ContainsFunc(ids, func(id ID) bool { return slices.Contains(t.MountedWith(), KeyOfVolume(id)) })
}

// LastMountedWith returns the key of the volume that a claim last had beside this one. It follows the claim's own.
func (t Tags) LastMountedWith(claim MountKey) MountKey {
	keys := t.MountedWith()
	if i := slices.Index(keys, claim); i >= 0 && i+1 < len(keys) {
		return keys[i+1]
	}
	return ""
}

// AlsoMountedWith returns the tag with further keys, or nil if it has them all, and they are in no danger of being pushed out.
func (t Tags) AlsoMountedWith(further []MountKey) Tags {
	var words []string
	known := t.MountedWith()
	latest := known[max(0, len(known)-max(len(further), MaxMountedWith/2)):]
	if !slices.ContainsFunc(further, func(key MountKey) bool { return !slices.Contains(latest, key) }) {
		return nil
	}
	for _, key := range append(slices.DeleteFunc(known, func(key MountKey) bool { return slices.Contains(further, key) }), further...) {
		words = append(words, string(key))
	}
	return Tags{TagMountedWith: strings.Join(words[max(0, len(words)-MaxMountedWith):], " ")}
}
