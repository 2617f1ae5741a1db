package volume

import "testing"

func TestASuccessorKeepsTheSpeedThatItsTypeAllows(t *testing.T) {
	for name, c := range map[string]struct{ old, target, want Shape }{
		"nothing changes":          {Shape{GP3, 100, 6000, 500}, Shape{}, Shape{GP3, 100, 6000, 500}},
		"gp2 takes no IOPS":        {Shape{GP2, 100, 300, 0}, Shape{}, Shape{GP2, 100, 0, 0}},
		"a small gp2 to gp3":       {Shape{GP2, 100, 300, 0}, Shape{Type: GP3}, Shape{GP3, 100, 3000, 128}},
		"a large gp2 to gp3":       {Shape{GP2, 2000, 6000, 0}, Shape{Type: GP3}, Shape{GP3, 2000, 6000, 250}},
		"gp3 to a small io1":       {Shape{GP3, 20, 3000, 125}, Shape{Type: IO1}, Shape{IO1, 20, 1000, 0}},
		"what is asked for counts": {Shape{GP3, 100, 6000, 500}, Shape{Size: 200, IOPS: 3000}, Shape{GP3, 200, 3000, 500}},
		"a type that Berth lacks":  {Shape{"gp9", 100, 7000, 300}, Shape{}, Shape{"gp9", 100, 7000, 300}},
	} {
		if spec, err := (Target{Shape: c.target}).SpecFor(Volume{Type: c.old.Type, Size: c.old.Size, IOPS: c.old.IOPS, Throughput: c.old.Throughput}, Snapshot{}); err != nil || spec.Shape != c.want {
			t.Errorf("%s: got %v, %v; want %v", name, spec.Shape, err, c.want)
		}
	}
}

func TestExactlyOneOfAVolumeAndItsSuccessorIsCurrentWhicheverIsReadLate(t *testing.T) {
	const oldID, newID = "vol-0000000a", "vol-0000000b"
	olds := map[string]Tags{"plain": {}, "fenced": {TagFence: "x move"}, "switched": {TagFence: "x move", TagReplacedBy: newID}, "retired": {TagReplacedBy: newID}}
	news := map[string]Tags{"pending": {TagPending: "x"}, "in use": {}}
	for _, c := range []struct {
		old, successor string
		want           ID
	}{
		{"plain", "pending", oldID}, {"fenced", "pending", oldID}, {"switched", "pending", newID},
		{"fenced", "in use", newID}, {"switched", "in use", newID}, {"retired", "in use", newID},
	} {
		successor := Volume{ID: newID, Source: Source{Snapshot: "snap-1"}, Tags: news[c.successor].With(TagReplaces, "snap-1 "+oldID)}
		if got := Current([]Volume{{ID: oldID, Tags: olds[c.old]}, successor}); len(got) != 1 || got[0].ID != c.want {
			t.Errorf("of a %s volume and one that is %s, %v are current; want %s", c.old, c.successor, got, c.want)
		}
	}
}

func FuzzFence(f *testing.F) {
	for _, seed := range []string{"", " ", "abc move", "abc restore snap-0123456789abcdef0", "a b c d"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		v := Volume{Tags: Tags{TagFence: value}}
		if again := (Volume{Tags: Tags{TagFence: v.Fence().String()}}); v.CheckNotReplaced() == nil || again.Fence() != v.Fence() {
			t.Errorf("%q reads as %+v, and then as %+v", value, v.Fence(), again.Fence())
		}
	})
}
