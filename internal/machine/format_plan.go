package machine

import (
	"cmp"
	"context"
	"fmt"

	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/host/filesystem"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// DescribeFormat is the dry run of [Machine.Format]. It returns the steps, and a sentence on what the disk holds.
func (m *Machine) DescribeFormat(ctx context.Context, v volume.Volume, r host.FormatRequest) (steps []string, holds string, err error) {
	if v, err = m.withTrueSlot(ctx, v); err != nil {
		return nil, "", err
	}
	r.Evidence = m.Evidence(v)
	if err := cmp.Or(m.checkZone(v), m.host.PreflightFormat(r)); err != nil {
		return nil, "", err
	}
	holds = "What it holds is not known, since it is not attached here."
	if here, _ := m.attachmentHere(v); here.State == volume.Attached {
		found, err := m.host.Inspect(ctx, r.Evidence, r.Partition)
		if err != nil {
			return nil, "", err
		} else if found.Busy {
			return nil, "", problem.Refused.Errorf("%s is mounted or otherwise in use as %s", v.ID, found.Disk).Remedyf("run berth unmount %s first", v.ID)
		}
		holds = found.String()
	}
	erased := string(v.ID)
	if r.Partition != 0 {
		erased = fmt.Sprintf("partition %d of %s", r.Partition, v.ID)
	}
	steps, err = m.whileAttached(v, []string{fmt.Sprintf("format: erase %s, and make a new %s file system", erased, cmp.Or(r.FS, filesystem.Default))})
	return steps, holds, err
}
