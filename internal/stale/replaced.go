package stale

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/provision"
	"github.com/berth-ebs/berth/internal/volume"
)

// A move, or a restore from a volume's own snapshot, vouches for nothing. The successor is as good as the volume that it has replaced.

// A replacementChain is the replacements that have led to a volume, as far as snapshots tell.
type replacementChain struct {
	// first is the volume that they began with, or the volume itself if there were none.
	first volume.Volume
	// lastRestore is the latest successor that was no move, and restoredFrom its snapshot. Both are zero if there is none, or that cannot be read.
	lastRestore  volume.Volume
	restoredFrom volume.Snapshot
}

func readChain(ctx context.Context, cloud provision.Reader, v volume.Volume) (replacementChain, error) {
	l := replacementChain{first: v}
	for range v.Predecessors() {
		if l.first.Attempt() == "" {
			break
		}
		source, err := cloud.Snapshot(ctx, l.first.Source.Snapshot)
		if err != nil {
			return l, ebs.IgnoreIAMDenial(problem.NotFound.Ignore(err))
		} else if l.restoredFrom.ID == "" && !source.IsLastOfMove() {
			l.lastRestore, l.restoredFrom = l.first, source
		}
		if !slices.Contains(l.first.Predecessors(), source.Volume) || source.Original().Created.IsZero() {
			break
		}
		l.first = source.Original()
	}
	return l, nil
}

// checkFirstOfLine is for a successor that the query has never had, nor any of its predecessors.
func checkFirstOfLine(ctx context.Context, cloud *provision.Service, m Match) error {
	v := m.Volume
	wasOnDir := m.hasUsed(v.Tags) || v.Tags.LastMount().On == m.Mount.On
	if v.Attempt() == "" || wasOnDir && v.HasBeenMounted() || m.Record.IsOwn || m.Record.HadPredecessor || m.IsMounted || m.IsReadOnly {
		return nil
	}
	l, err := readChain(ctx, cloud, v)
	first := l.first
	if err != nil || first.ID == v.ID || first.Source.IsBlank() || wasOnDir && first.HasBeenMounted() {
		return err
	}
	if m.Volume = first; m.Query.ID != "" {
		m.Query.ID = first.ID
	}
	f := facts{Match: m, successors: slices.DeleteFunc(append(v.Predecessors(), v.ID), func(id volume.ID) bool { return id == first.ID })}
	if err = f.check(ctx, cloud); problem.KindOf(err) == problem.Refused {
		remedy := strings.ReplaceAll(problem.Remedy(err), string(first.ID), string(v.ID))
		return problem.WithRemedy(fmt.Errorf("%s has the data of %s, and %w", v.ID, first.ID, err), "%s", remedy)
	}
	return err
}
