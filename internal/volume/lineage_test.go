package volume

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestLineageKeepsTheNearestAncestorsThatFitInATag(t *testing.T) {
	var v Volume
	var want []ID
	for generation := range 15 {
		v.ID = ID(fmt.Sprintf("vol-%017x", generation))
		s := Snapshot{ID: SnapshotID(fmt.Sprintf("snap-%017x", generation)), Volume: v.ID, Tags: v.Tags}
		want = append([]ID{v.ID}, want[:min(len(want), maxAncestors-1)]...)
		spec := Spec{Name: "data", Source: Source{Snapshot: s.ID}, Ancestors: s.Lineage()}
		v = Volume{Source: spec.Source, Tags: spec.AllTags()}
		if err := v.Tags.Validate(); err != nil || !slices.Equal(v.Ancestors(), want) {
			t.Fatalf("generation %d has %v, %v; want %v", generation, v.Ancestors(), err, want)
		}
	}
	if v.Source.Snapshot = "snap-0123456789abcdef0"; v.Ancestors() != nil {
		t.Errorf("a copied tag gives %v", v.Ancestors())
	}
}

func TestTagsThatHaveNoRoomAreLeftOut(t *testing.T) {
	spec := Spec{Name: "data", Tags: Tags{}, Mount: MountBy(Named("data"), "/"+strings.Repeat("é", 300))}
	for range maxTags - 2 {
		spec.Tags[fmt.Sprint("key ", len(spec.Tags))] = ""
		tags := spec.AllTags()
		if err := tags.Validate(); err != nil || (tags.LastMount() == spec.Mount) != (len(spec.Tags) <= maxTags-5) {
			t.Fatalf("with %d tags: %+v, %v", len(spec.Tags), tags.LastMount(), err)
		}
	}
}

func TestShardsDifferOnlyInNumbersAndSingleLetters(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"db-1", "db-2"}: true, {"a", "b"}: true, {"db", "db2"}: true, {"db-9-data", "db-10-data"}: true, {"us-east-1a", "us-east-1b"}: true,
		{"db-1", "db-"}: false, {"db-1", "db1"}: false, {"db", "dc"}: false, {"db", "d"}: false, {"orders-1", "ordres-1"}: false, {"1", ""}: false,
	} {
		if got := IsAnotherShard(pair[0], pair[1]); got != want {
			t.Errorf("%q gives %v", pair, got)
		}
	}
}

func FuzzRestoredFrom(f *testing.F) {
	f.Add("snap-0123456789abcdef0 vol-0123456789abcdef0 vol-01234567")
	f.Add("  vol- \x00")
	f.Fuzz(func(t *testing.T, value string) {
		s := Snapshot{ID: "snap-0123456789abcdef0", Volume: "vol-0123456789abcdef0", Tags: Tags{TagRestoredFrom: value}}
		spec := Spec{Name: "data", Source: Source{Snapshot: s.ID}, Ancestors: s.Lineage()}
		v := Volume{Source: spec.Source, Tags: spec.AllTags()}
		if err := v.Tags.Validate(); err != nil || !slices.Equal(v.Ancestors(), s.Lineage()) {
			t.Fatalf("%q gives %v, %v", value, v.Ancestors(), err)
		}
	})
}

func TestADirectoryWithVariablesMayBeAnyThatTheyCouldGive(t *testing.T) {
	for dir, want := range map[string]bool{"/pg.d/s1": true, "/pg.d/s1/x": false, "/pg.d/": false, "/pgxd/s1": false} {
		if got := (LastMount{On: "/pg.d/${instance.tags.shard}"}).MayBeOn(dir); got != want {
			t.Errorf("%s: got %v", dir, got)
		}
	}
}
