package sim

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestAUnionYieldsEachIDOnceAndInOrder(t *testing.T) {
	id := rapid.StringMatching(`[a-h]{1,3}`)
	rapid.Check(t, func(t *rapid.T) {
		lists, first := rapid.SliceOfN(rapid.SliceOfN(id, 0, 300), 0, 4).Draw(t, "lists"), id.Draw(t, "first")
		sets := union(each(lists, func(ids []string) *idSet { return setOf(slices.Values(ids)) }))
		want := slices.DeleteFunc(sortedSet(slices.Concat(lists...)), func(id string) bool { return id < first })
		if got := slices.Collect(sets.from(first)); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}
