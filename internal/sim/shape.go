package sim

import "cmp"

type bounds struct{ least, most int }

// volumeType holds a type's limits. Zero bounds mean that it cannot be set.
type volumeType struct {
	size, iops, throughput bounds
	iopsPerGiB             int
	defaultIOPS            int // always allowed, whatever the size; 0 if IOPS must be given
	multiAttach            bool
}

var volumeTypes = map[string]volumeType{
	"gp2":      {size: bounds{1, 16384}},
	"gp3":      {size: bounds{1, 65536}, iops: bounds{3000, 80000}, throughput: bounds{125, 2000}, iopsPerGiB: 500, defaultIOPS: 3000},
	"gp3a":     {size: bounds{1, 65536}, iops: bounds{1000, 80000}, throughput: bounds{125, 2000}, defaultIOPS: 3000},
	"io1":      {size: bounds{4, 16384}, iops: bounds{100, 64000}, iopsPerGiB: 50, multiAttach: true},
	"io2":      {size: bounds{4, 65536}, iops: bounds{100, 256000}, iopsPerGiB: 1000, multiAttach: true},
	"io2a":     {size: bounds{4, 65536}, iops: bounds{100, 256000}, multiAttach: true},
	"st1":      {size: bounds{125, 16384}},
	"sc1":      {size: bounds{125, 16384}},
	"standard": {size: bounds{1, 1024}},
}

// iopsAfterTypeChange is what ModifyVolume is documented to give when it is not told, whatever the volume had.
const iopsAfterTypeChange = 3000

// shape reads the shape that a request asks for; base fills in what it omits.
func (r *request) shape(base Shape) (Shape, error) {
	s := Shape{Type: cmp.Or(r.text("VolumeType"), base.Type), SizeGiB: base.SizeGiB, MultiAttach: base.MultiAttach}
	t, ok := volumeTypes[s.Type]
	if !ok {
		return s, badValue("Value (%s) for parameter volumeType is invalid.", s.Type)
	}
	if t.iops.most > 0 {
		s.IOPS = max(base.IOPS, t.defaultIOPS)
		if r.action == "ModifyVolume" && s.Type != base.Type {
			s.IOPS = iopsAfterTypeChange
		}
	}
	if t.throughput.most > 0 {
		s.Throughput = max(base.Throughput, t.throughput.least)
	}
	for name, field := range map[string]*int{"Size": &s.SizeGiB, "Iops": &s.IOPS, "Throughput": &s.Throughput} {
		if r.has(name) {
			*field = r.number(name)
		}
	}
	if s.Type == "gp3" && r.action != "ModifyVolume" {
		s.IOPS = max(s.IOPS, t.defaultIOPS)
	}
	if r.has("MultiAttachEnabled") {
		s.MultiAttach = r.flag("MultiAttachEnabled")
	}
	if err := cmp.Or(r.err, t.check(s)); err != nil {
		return s, err
	}
	if s.Type == "gp2" {
		s.IOPS = min(max(3*s.SizeGiB, 100), 16000)
	}
	return s, nil
}

func (t volumeType) check(s Shape) error {
	switch {
	case s.SizeGiB < t.size.least:
		return badValue("Volume of %dGiB is too small; minimum is %dGiB.", s.SizeGiB, t.size.least)
	case s.SizeGiB > t.size.most:
		return badValue("Volume of %dGiB is too large; maximum is %dGiB.", s.SizeGiB, t.size.most)
	case s.MultiAttach && !t.multiAttach:
		return badCombination("The parameter multi-attach-enabled is not supported for %s volumes.", s.Type)
	}
	return cmp.Or(t.checkIOPS(s), t.checkThroughput(s))
}

func (t volumeType) checkIOPS(s Shape) error {
	switch {
	case t.iops.most == 0 && s.IOPS != 0:
		return badCombination("The parameter iops is not supported for %s volumes.", s.Type)
	case t.iops.most > 0 && s.IOPS == 0:
		return badCombination("The parameter iops must be specified for %s volumes.", s.Type)
	case s.IOPS < t.iops.least:
		return badValue("Volume iops of %d is too low; minimum is %d.", s.IOPS, t.iops.least)
	case s.IOPS > t.iops.most && s.Type == "io2":
		return badCombination("io2 volumes configured with greater than 64 TiB or 256K IOPS or 1000:1 IOPS:GB ratio are not supported.")
	case s.IOPS > t.iops.most:
		return badValue("Volume iops of %d is too high; maximum is %d.", s.IOPS, t.iops.most)
	case t.iopsPerGiB > 0 && s.IOPS > max(t.defaultIOPS, t.iopsPerGiB*s.SizeGiB):
		return badValue("Iops to volume size ratio of %f is too high; maximum is %d.", float64(s.IOPS)/float64(s.SizeGiB), t.iopsPerGiB)
	}
	return nil
}

func (t volumeType) checkThroughput(s Shape) error {
	switch {
	case t.throughput.most == 0 && s.Throughput != 0:
		return badCombination("The throughput parameter is not supported for %s volumes.", s.Type)
	case s.Throughput < t.throughput.least:
		return badValue("Volume throughput of %d is too low; minimum is %d.", s.Throughput, t.throughput.least)
	case s.Throughput > t.throughput.most:
		return badValue("Volume throughput of %d is too high; maximum is %d.", s.Throughput, t.throughput.most)
	case s.Type == "gp3" && 4*s.Throughput > s.IOPS:
		return badValue("Throughput (MiBps) to iops ratio of %f is too high; maximum is 0.250000 MiBps per iops.", float64(s.Throughput)/float64(s.IOPS))
	}
	return nil
}
