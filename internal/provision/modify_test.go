package provision_test

import (
	"testing"

	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

func TestAChangeOfTypeKeepsTheVolumesIOPS(t *testing.T) {
	for name, c := range map[string]struct {
		from   volume.Shape
		to     volume.Type
		policy provision.IOPSPolicy
		want   volume.IOPS
	}{
		"many":                  {volume.Shape{Type: volume.IO1, Size: 500, IOPS: 20000}, volume.IO2, provision.RefuseIOPS, 20000},
		"few":                   {volume.Shape{Type: volume.IO1, Size: 10, IOPS: 200}, volume.IO2, provision.RefuseIOPS, 200},
		"more than it may have": {volume.Shape{Type: volume.IO2, Size: 10, IOPS: 8000}, volume.GP3, provision.RefuseIOPS, 5000},
		"those of its size":     {volume.Shape{Type: volume.GP2, Size: 2000}, volume.GP3, provision.RefuseIOPS, 6000},
		"fewer than are free":   {volume.Shape{Type: volume.GP2, Size: 10}, volume.GP3, provision.RefuseIOPS, 3000},
		"as the AWS driver":     {volume.Shape{Type: volume.IO1, Size: 500, IOPS: 20000}, volume.IO2, provision.ClampIOPS, 3000},
	} {
		t.Run(name, func(t *testing.T) {
			testenv.Play(t, sim.Settings{}, func(t *testing.T, w *testenv.World) {
				s, spec := provision.New(w.Client(sim.Local)), testenv.Spec("data", 1)
				spec.Shape = c.from
				id := testenv.Value(s.Create(t.Context(), spec)).ID
				if v, err := s.Modify(t.Context(), id, volume.Shape{Type: c.to}.Change(), c.policy); err != nil || v.Type != c.to || v.IOPS != c.want {
					t.Fatalf("got %s, %v; want %d IOPS", v.Shape(), err, c.want)
				}
			})
		})
	}
}
