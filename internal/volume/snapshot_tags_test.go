package volume

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"testing"
	"time"
)

const dataID, walID ID = "vol-0000000000000000a", "vol-0000000000000000b"

func snapshotOf(v Volume, tags Tags) Snapshot {
	return Snapshot{ID: "snap-0000000000000000f", Volume: v.ID, Size: v.Size, Encrypted: v.Encrypted, Key: v.Key, Tags: tags}
}

func single(v Volume, given Tags) Snapshot {
	tags, _ := v.SnapshotTags(given.With(TagName, "nightly"))
	return snapshotOf(v, tags)
}

// storedMember has the tags that EC2 gives the member of a group.
func storedMember(t *testing.T, v Volume, given Tags) Snapshot {
	t.Helper()
	tags, err := GroupTags("group-0123456789abcdef", "nightly", []Volume{v, {ID: walID}}, given)
	if err != nil {
		t.Fatal(err)
	}
	return snapshotOf(v, v.Tags.Changed(tags, nil))
}

func sampleVolumes() (volumes []Volume) {
	const source = "snap-00000000000000001"
	for _, tags := range []Tags{
		{},
		{TagName: "data", "role": "db", TagCreatedAs: "first", TagFilesystem: "xfs"},
		{TagClaim: "c-1", "my key": ""},
		{TagClaim: "c-1", TagName: "c-1"},
		{TagClaim: "c-1", TagName: "data", TagMountedBy: "abc", TagMountedOn: "/data", TagMountedSince: string(dataID) + " 2026-01-02T03:04:05Z"},
		{TagName: "data", TagReplaces: source + " vol-00000000000000009", TagRestoredFrom: source + " vol-00000000000000009"},
		{TagCSIVolumeName: "pvc-1", TagCSIManaged: "true", TagPVCName: "data-0", TagClusterPrefix + "a": "owned"},
	} {
		volumes = append(volumes, Volume{
			ID: dataID, Placement: Placement{Zone: "us-east-1b"}, Type: IO2, Size: 10, IOPS: 4000, Throughput: 250, MultiAttach: true,
			Encrypted: true, Key: "key", Source: Source{Snapshot: source}, Created: time.Date(2026, 1, 1, 0, 0, 0, 5e6, time.UTC), Tags: tags,
		})
	}
	return volumes
}

func TestASnapshotTellsWhatItsVolumeWas(t *testing.T) {
	given := Tags{"ticket 100%": "7", TagKeep: "last=3"}
	for _, v := range sampleVolumes() {
		fenced := v
		fenced.Tags = v.Tags.Changed(Tags{TagFence: "a move", "aws:x": "y"}, nil)
		for _, s := range []Snapshot{single(fenced, given), storedMember(t, fenced, given).WithTagsOfASingle(), single(v, Tags{"role": "other"})} {
			if got := s.Original(); !reflect.DeepEqual(got, v) {
				t.Errorf("from %v\n got %+v\nwant %+v", s.Tags, got, v)
			}
		}
	}
}

func TestAMemberIsFoundAsASingleSnapshotIs(t *testing.T) {
	for _, v := range sampleVolumes() {
		stored, alone := storedMember(t, v, Tags{"extra": "1"}), single(v, Tags{"extra": "1"})
		member := stored.WithTagsOfASingle()
		if got := member.Tags.Changed(nil, []string{TagGroup, TagGroupName, TagShapePrefix + string(walID)}); !maps.Equal(got, alone.Tags) || member.GroupSize() != 2 {
			t.Errorf("a member of %d has %v, and a single snapshot %v", member.GroupSize(), got, alone.Tags)
		}
		for _, key := range []string{TagName, TagSnapshotOf, TagSnapshotOfName, TagCreatedBy, TagMountedBy, "role", "extra"} {
			for _, selector := range []SnapshotSelector{{Tags: Tags{key: alone.Tags[key]}}, {TagKeys: []string{key}}} {
				isFound := slices.ContainsFunc(append(selector.ForMembers(), selector), func(search SnapshotSelector) bool { return search.Matches(stored) })
				if selector.Matches(alone) && !isFound {
					t.Errorf("%+v misses %v", selector, stored.Tags)
				}
			}
		}
	}
}

func TestASnapshotTakesOnlyTheUsersTagsAsItsOwn(t *testing.T) {
	v := Volume{ID: dataID, Tags: Tags{
		"role": "db", "keep": "1d", "Name": "data", "aws:backup:source": "x", "CSIVolumeName": "pvc-1",
		"ebs.csi.aws.com/cluster": "true", "kubernetes.io/cluster/a": "owned", "kubernetes.io/created-for/pv/name": "pv",
	}}
	got, left := v.SnapshotTags(Tags{"keep": "30d"})
	for _, key := range []string{"Name", "aws:backup:source", "CSIVolumeName", "ebs.csi.aws.com/cluster", "kubernetes.io/cluster/a", "kubernetes.io/created-for/pv/name"} {
		if _, has := got[key]; has {
			t.Errorf("it has %s", key)
		}
	}
	if !(Selector{Tags: Tags{"role": "db", "keep": "30d", TagCreatedBy: "berth", TagSnapshotOf: "data"}}).MatchesTags(got) || left != nil {
		t.Errorf("got %v without %v", got, left)
	}
}

func TestTagsThatABackupToolPassedOnMakeNoGroup(t *testing.T) {
	s := storedMember(t, sampleVolumes()[1], nil)
	s.Volume = "vol-0000000000000000c"
	if v := s.WithTagsOfASingle().Original(); s.Group() != "" || v.Type != "" || v.Name() != "data" || v.Tags[TagGroup] != "" {
		t.Errorf("it is of the group %q, and of %+v", s.Group(), v)
	}
}

func TestAGroupIsRefusedTagsThatItCouldNotKeepApart(t *testing.T) {
	many := Tags{}
	for n := range 47 {
		many[fmt.Sprint(n)] = ""
	}
	for _, c := range []struct{ own, given Tags }{{Tags{TagKeep: "last=1"}, nil}, {Tags{"role": "db"}, Tags{"role": "x"}}, {Tags{"role": "db"}, Tags{"role": "db"}}, {many, nil}} {
		if tags, err := GroupTags(NewGroupID(), "n", []Volume{{ID: dataID, Tags: c.own}, {ID: walID}}, c.given); err == nil {
			t.Errorf("%v with %v gave %v", c.own, c.given, tags)
		}
	}
}

func FuzzShapeTag(f *testing.F) {
	f.Add("zone=us-east-1a type=gp3 iops=3000 throughput=125 multi-attach=true created=2026-01-01T00:00:00.005Z source=snap-01234567")
	f.Add("iops=-1 throughput=99999999999 = zone")
	f.Fuzz(func(t *testing.T, value string) {
		v := Volume{}.withShape(value)
		if again := (Volume{}).withShape(v.shapeTag()[TagShapePrefix]); again.Shape() != v.Shape() || again.Zone != v.Zone || again.Source != v.Source || v.IOPS < 0 {
			t.Errorf("%q gave %+v, and then %+v", value, v, again)
		}
	})
}

func FuzzParseSnapshotRef(f *testing.F) {
	for _, seed := range []string{"snap-0123456789abcdef0", " SNAP-01234567", "snap-012", "snap-before-upgrade", "group-0123456789abcdef", "", "a\x00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		ref, err := ParseSnapshotRef(text)
		if id, notAnID := ParseSnapshotID(text); notAnID == nil && ref.ID != id {
			t.Errorf("the ID %q gave %+v", text, ref)
		}
		if again, _ := ParseSnapshotRef(ref.String()); err == nil && again != ref {
			t.Errorf("%q gave %+v, and then %+v", text, ref, again)
		}
	})
}
