package ebs

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/berth-ebs/berth/internal/volume"
)

func TestAPickedNameIsFreeAndAnAvoidedOneIsTheLastResort(t *testing.T) {
	all := slices.Concat(hostNames, controllerNames, spareNames)
	rapid.Check(t, func(t *rapid.T) {
		shuffled := rapid.Permutation(all).Draw(t, "names")
		taken := shuffled[:rapid.IntRange(0, len(all)).Draw(t, "taken")]
		avoid := shuffled[rapid.IntRange(0, len(all)).Draw(t, "avoid"):]
		name, _, ok := rotation{Next: rapid.IntRange(-5, 500).Draw(t, "next"), Avoid: avoid}.pick(hostNames, taken)
		if ok != (len(taken) < len(all)) || slices.Contains(taken, name) {
			t.Fatalf("picked %q, %v with %d taken", name, ok, len(taken))
		}
		if slices.Contains(avoid, name) && len(taken)+len(avoid) < len(all) {
			t.Fatalf("picked the avoided %q while another was free", name)
		}
	})
}

func TestNamesAreNotReusedUntilTheOthersHaveHadTheirTurn(t *testing.T) {
	var r rotation
	seen := map[volume.DeviceName]bool{}
	for range controllerNames {
		var name volume.DeviceName
		if name, r, _ = r.pick(controllerNames, nil); seen[name] || slices.Contains(hostNames, name) {
			t.Fatalf("%s came again, or is a host's, after %d picks", name, len(seen))
		}
		seen[name] = true
	}
}
