package health

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// collectCloud goes on without EC2 if there is another source to examine.
func (e *Examiner) collectCloud(ctx context.Context, f, earlier *Facts, suspects []volume.ID) error {
	if id := e.Target.Volume.ID; id != "" {
		f.only = map[volume.ID]bool{id: true}
	}
	if e.CloudIn == nil {
		f.recordAnswer(cloudSource, errors.New("only the host was asked"))
		return nil
	}
	err := e.readVolumes(ctx, f, earlier, suspects)
	if err != nil && earlier == nil && (e.Target.Volume.Name != "" || problem.KindOf(err) == problem.NotFound) {
		return err
	} else if err == nil {
		f.Region = e.cloud.Region()
		err = e.readInstances(ctx, f)
	}
	if !f.recordAnswer(cloudSource, err) {
		f.CloudFacts = CloudFacts{}
		return nil
	}
	f.CloudRead = true
	e.readKeys(ctx, f)
	e.readMatches(ctx, f)
	if e.Target.Resource == "" {
		e.readCopiesAhead(ctx, f)
	}
	return nil
}

func (e *Examiner) readVolumes(ctx context.Context, f, earlier *Facts, suspects []volume.ID) error {
	if e.cloud == nil {
		e.cloud = e.CloudIn(f.likelyRegion(e.Self.Region))
	}
	f.Volumes, f.asked = map[volume.ID]volume.Volume{}, map[volume.ID]bool{}
	switch {
	case earlier != nil && earlier.CloudRead:
		f.CloudFacts, f.only = earlier.CloudFacts, earlier.only
		return e.readEach(ctx, f, suspects)
	case e.Target.Volume != volume.Ref{}:
		if err := e.readTarget(ctx, f); err != nil {
			return err
		}
	case f.only != nil:
		if err := e.readEach(ctx, f, slices.Collect(maps.Keys(f.only))); err != nil {
			return err
		}
	case !e.Target.Here && e.Target.Resource == "":
		f.listed = true
		return e.readAll(ctx, f, volume.Selector{})
	}
	// A Xen slot means something only beside the instance's other attachments.
	for _, instance := range f.examinedInstances(e.Target) {
		if err := e.readAll(ctx, f, volume.Selector{Instance: instance}); err != nil {
			return err
		}
	}
	return e.readEach(ctx, f, f.departed())
}

// departed returns the volumes that a mount or a VolumeAttachment expects on an examined instance, and that are not there.
func (f *Facts) departed() []volume.ID {
	expected := f.mounted()
	if f.Cluster != nil {
		for id := range f.Cluster.Attachments {
			expected[id] = expected[id] || f.IsTargeted(id)
		}
	}
	return slices.DeleteFunc(slices.Collect(maps.Keys(expected)), func(id volume.ID) bool {
		_, read := f.Volumes[id]
		return !expected[id] || read || f.asked[id] || !f.Concerns(id)
	})
}

func (f *Facts) examinedInstances(t Target) (instances []volume.InstanceID) {
	for _, h := range f.Hosts {
		instances = append(instances, h.Instance)
	}
	if t.Resource == Node {
		instances = append(instances, f.Cluster.nodes[t.Name].Instance)
	}
	return slices.DeleteFunc(slices.Compact(instances), func(id volume.InstanceID) bool { return id == "" })
}

// readTarget accepts an ID that EC2 no longer knows if something else still does.
func (e *Examiner) readTarget(ctx context.Context, f *Facts) error {
	v, err := e.cloud.Resolve(ctx, e.Target.Volume)
	if err == nil {
		f.Volumes[v.ID], f.only = v, map[volume.ID]bool{v.ID: true}
	} else if id := e.Target.Volume.ID; problem.KindOf(err) == problem.NotFound && id != "" && f.mentions(id) {
		f.asked[id] = true
		return nil
	}
	return err
}

func (f *Facts) mentions(id volume.ID) bool {
	return f.Cluster != nil && len(f.Cluster.PVs[id]) > 0 || f.mounted()[id]
}

// readAll holds on only to the volumes that matter, since a region can have very many.
func (e *Examiner) readAll(ctx context.Context, f *Facts, selector volume.Selector) error {
	mounted := f.mounted()
	for v, err := range e.cloud.Volumes(ctx, selector) {
		if err != nil {
			return err
		}
		if f.Cluster == nil || selector.Instance != "" || f.isAttachedToAHost(v) || mounted[v.ID] || len(f.Cluster.PVs[v.ID]) > 0 || v.IsProvisioned() {
			f.Volumes[v.ID] = v
		}
	}
	return nil
}

func (e *Examiner) readEach(ctx context.Context, f *Facts, ids []volume.ID) error {
	found, err := gather(ctx, ids, e.cloud.Volume)
	for _, id := range ids {
		delete(f.Volumes, id)
		f.asked[id] = true
	}
	maps.Copy(f.Volumes, found)
	return err
}

// readInstances fails only if it shows that EC2 is not the cluster's.
func (e *Examiner) readInstances(ctx context.Context, f *Facts) error {
	const sample = 20 // of the nodes, to recognise the account by
	holders := map[volume.InstanceID]bool{}
	for _, v := range f.Volumes {
		for _, a := range v.Attachments {
			holders[a.Instance] = true
		}
	}
	var nodes []volume.InstanceID
	if f.Cluster != nil {
		if nodes = slices.Sorted(maps.Keys(f.Cluster.NodeOn)); !f.Cluster.whole {
			nodes = nodes[:min(len(nodes), sample)]
		}
	}
	for _, instance := range nodes {
		holders[instance] = true
	}
	for _, h := range f.Hosts {
		if len(h.agents.Claims) > 0 { // which may select by the instance's tags
			holders[h.Instance] = true
		}
	}
	delete(holders, "")
	var err error
	f.Instances, err = gather(ctx, slices.Collect(maps.Keys(holders)), e.cloud.Instance)
	if f.recordAnswer(instanceSource, err) && len(nodes) > 0 && !f.IsClustersAccount() {
		return fmt.Errorf("EC2 in %s knows none of the cluster's nodes and volumes, so the credentials or the region are not the cluster's", f.Region)
	}
	return nil
}

// IsClustersAccount reports whether EC2 knows any node or volume of the cluster.
func (f *Facts) IsClustersAccount() bool {
	for id := range f.Instances {
		if f.Cluster.NodeOn[id] != "" {
			return true
		}
	}
	for id := range f.Volumes {
		if len(f.Cluster.PVs[id]) > 0 {
			return true
		}
	}
	return false
}

func (e *Examiner) readKeys(ctx context.Context, f *Facts) {
	keys := map[volume.Key]bool{}
	for _, v := range f.Volumes {
		if v.Key != "" && f.Concerns(v.ID) && f.isWanted(v) {
			keys[v.Key] = true
		}
	}
	var err error
	if f.KeyStatuses, err = gather(ctx, slices.Collect(maps.Keys(keys)), e.cloud.KeyStatus); err != nil {
		f.skip(fmt.Sprintf("%d of %d KMS keys", len(keys)-len(f.KeyStatuses), len(keys)), err)
	}
	for key := range keys {
		s := source("the KMS key " + key)
		if _, judged := f.KeyStatuses[key]; judged {
			f.answers[s] = nil
		} else {
			f.answers[s] = err
		}
	}
}

// isWanted reports whether anyone is likely to attach a volume again.
func (f *Facts) isWanted(v volume.Volume) bool {
	return len(v.Attachments) > 0 || f.only[v.ID] || f.Cluster != nil && len(f.Cluster.PVs[v.ID]) > 0
}

// gather reads many things at once, so that the cloud client can merge the calls.
// It leaves out what does not exist, and returns the rest with the first error.
func gather[K comparable, V any](ctx context.Context, keys []K, read func(context.Context, K) (V, error)) (map[K]V, error) {
	const atOnce = 400 // two full calls
	var (
		reads errgroup.Group
		mu    sync.Mutex
		found = make(map[K]V, len(keys))
	)
	reads.SetLimit(atOnce)
	for _, key := range keys {
		reads.Go(func() error {
			value, err := read(ctx, key)
			if problem.KindOf(err) == problem.NotFound {
				return nil
			} else if err != nil {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			found[key] = value
			return nil
		})
	}
	return found, reads.Wait()
}
