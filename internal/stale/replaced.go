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

// firstOfLine returns the volume that such replacements began with, as far as snapshots tell. That is v itself if there were none.
func firstOfLine(ctx context.Context, cloud provision.Reader, v volume.Volume) (volume.Volume, error) {
	for range v.Predecessors() {
		if v.Attempt() == "" {
			break
		}
		source, err := cloud.Snapshot(ctx, v.Source.Snapshot)
		if err != nil || !slices.Contains(v.Predecessors(), source.Volume) || source.Original().Created.IsZero() {
			return v, ebs.IgnoreIAMDenial(problem.NotFound.Ignore(err))
		}
		v = source.Original()
	}
	return v, nil
}

// lastRestoreOf returns the latest of those replacements that was no move, and its snapshot. That is zero if there is none, or it cannot be read.
func lastRestoreOf(ctx context.Context, cloud provision.Reader, v volume.Volume) (volume.Volume, volume.Snapshot, error) {
	for range v.Predecessors() {
		source, err := cloud.Snapshot(ctx, v.Source.Snapshot)
		if err != nil || v.Attempt() == "" {
			return v, volume.Snapshot{}, ebs.IgnoreIAMDenial(problem.NotFound.Ignore(err))
		} else if !source.IsLastOfMove() {
			return v, source, nil
		}
		v = source.Original()
	}
	return v, volume.Snapshot{}, nil
}

// checkFirstOfLine is for a successor that the query has never had, nor any of its predecessors.
func checkFirstOfLine(ctx context.Context, cloud *provision.Service, m Match) error {
	v := m.Volume
	wasOnDir := m.hasUsed(v.Tags) || v.Tags.LastMount().On == m.Mount.On
	if v.Attempt() == "" || wasOnDir && v.HasBeenMounted() || m.Record.IsOwn || m.Record.HadPredecessor || m.IsMounted || m.IsReadOnly {
		return nil
	}
	first, err := firstOfLine(ctx, cloud, v)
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
