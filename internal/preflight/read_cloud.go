package preflight

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/ebs/poll"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// cloudFacts are what was read of EC2.
type cloudFacts struct {
	// cloud is nil unless EC2 has answered.
	cloud     *ebs.Client
	inEC2     map[volume.ID]volume.Volume
	instances map[volume.InstanceID]volume.Instance
}

// cloudTimeout bounds a read, so that a computer with no way to EC2 soon gets the rest of its report.
const cloudTimeout = 15 * time.Second

const onlyInEC2 = "what only EC2 shows (Multi-Attach, sizes, IOPS, clones and attachments)"

func (r *run) readCloud(ctx context.Context) {
	if r.CloudIn == nil {
		r.skip(onlyInEC2, "only the cluster was asked")
		return
	}
	var (
		region    volume.Region
		ids       []volume.ID
		instances []volume.InstanceID
	)
	for _, pv := range r.volumes {
		ids = append(ids, pv.Volume)
	}
	for _, node := range r.nodes {
		region, instances = cmp.Or(region, node.Region), append(instances, node.Instance)
	}
	if ids, instances = distinct(ids), distinct(instances); len(ids)+len(instances) == 0 {
		return
	}
	facts := cloudFacts{cloud: r.CloudIn(region)}
	volumesErr := facts.readVolumes(ctx, ids)
	var instancesErr error
	if volumesErr == nil {
		instancesErr = facts.readInstances(ctx, instances)
	}
	switch {
	case volumesErr != nil, instancesErr != nil && len(ids) == 0:
		r.skip(onlyInEC2, problem.Explain(cmp.Or(volumesErr, instancesErr)))
	case len(facts.inEC2)+len(facts.instances) == 0:
		r.skip(onlyInEC2, fmt.Sprintf("EC2 in %s knows none of the cluster's nodes and volumes, so the credentials or the region are not the cluster's", facts.cloud.Region()))
	default:
		r.cloudFacts = facts
		if missing := len(ids) - len(facts.inEC2); missing > 0 {
			r.skip(fmt.Sprintf("%d of %d volumes in EC2", missing, len(ids)), "it does not know them; berth doctor says which")
		}
		if instancesErr != nil {
			r.skip("the nodes' attachment limits", problem.Explain(instancesErr))
		}
		return
	}
	facts.cloud.Close()
}

func distinct[T ~string](all []T) []T {
	slices.Sort(all)
	return slices.DeleteFunc(slices.Compact(all), func(id T) bool { return id == "" })
}

func (f *cloudFacts) readVolumes(ctx context.Context, ids []volume.ID) error {
	f.inEC2 = map[volume.ID]volume.Volume{}
	read := func(batch []volume.ID) error {
		ctx, cancel := context.WithTimeout(ctx, cloudTimeout)
		defer cancel()
		for v, err := range f.cloud.VolumesByID(ctx, batch) {
			if err != nil {
				return err
			}
			f.inEC2[v.ID] = v
		}
		return nil
	}
	for batch := range slices.Chunk(ids, poll.MaxBatch) {
		if err := read(batch); err != nil {
			return err
		}
	}
	return nil
}

func (f *cloudFacts) readInstances(ctx context.Context, ids []volume.InstanceID) error {
	f.instances = map[volume.InstanceID]volume.Instance{}
	answers, err := readEach(ctx, ids, func(ctx context.Context, id volume.InstanceID) (volume.Instance, error) {
		ctx, cancel := context.WithTimeout(ctx, cloudTimeout)
		defer cancel()
		return f.cloud.Instance(ctx, id)
	})
	for _, a := range answers {
		if a.err == nil {
			f.instances[a.value.ID] = a.value
		}
	}
	return err
}

type answer[T any] struct {
	value T
	err   error
}

// readEach reads many things at once, so that the client can merge the calls. It gives up at
// the first failure that says nothing about the thing itself, and then returns no answers.
func readEach[Key comparable, T any](ctx context.Context, keys []Key, read func(context.Context, Key) (T, error)) (map[Key]answer[T], error) {
	var mu sync.Mutex
	answers := make(map[Key]answer[T], len(keys))
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(poll.MaxBatch)
	for _, key := range keys {
		reads.Go(func() error {
			value, err := read(ctx, key)
			if err != nil && !slices.Contains([]problem.Kind{problem.NotFound, problem.Invalid, problem.Refused}, problem.KindOf(err)) {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			answers[key] = answer[T]{value, err}
			return nil
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	return answers, nil
}
