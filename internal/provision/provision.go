// Package provision holds the use cases that need only the cloud: find, create,
// resize, snapshot, attach and delete. The CLI, the agent and the CSI driver all
// come through it, so a volume gets the same treatment from each.
package provision

import (
	"context"
	"iter"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/volume"
)

// Reader is the reads of [ebs.Client] that need no rule on top. None changes anything.
type Reader interface {
	Region() volume.Region
	Zones(context.Context) ([]volume.Zone, error)
	Volume(context.Context, volume.ID) (volume.Volume, error)
	Volumes(context.Context, volume.Selector) iter.Seq2[volume.Volume, error]
	ManyVolumes(context.Context, []volume.ID) iter.Seq2[volume.Volume, error]
	Resolve(context.Context, volume.Ref) (volume.Volume, error)
	Snapshot(context.Context, volume.SnapshotID) (volume.Snapshot, error)
	Snapshots(context.Context, volume.SnapshotSelector) iter.Seq2[volume.Snapshot, error]
	AwaitSnapshot(context.Context, volume.SnapshotID) (volume.Snapshot, error)
	Instance(context.Context, volume.InstanceID) (volume.Instance, error)
	CheckExisting(context.Context, volume.Spec, volume.Volume) error
	CheckNoNearMiss(context.Context, volume.Selector) error
	KeyARN(context.Context, volume.Key) (volume.Key, error)
}

// Service works on one region's volumes. It is safe for concurrent use.
type Service struct {
	Reader
	ebs *ebs.Client
	// required are the tags without which the caller's IAM policy may allow nothing.
	required volume.Tags
}

// New sends nothing.
func New(client *ebs.Client) *Service { return &Service{Reader: client, ebs: client} }

// Find returns all the volumes that each of the selectors picks.
func (s *Service) Find(ctx context.Context, selectors ...volume.Selector) ([]volume.Volume, error) {
	return collect(ctx, selectors, s.Volumes)
}

// Latest returns a volume or, if that is retired, the one that now stands in its place. After NotFound, that has only its ID.
func (s *Service) Latest(ctx context.Context, id volume.ID) (volume.Volume, error) {
	for seen := []volume.ID{}; ; {
		v, err := s.Volume(ctx, id)
		if err != nil || !v.IsRetired() || slices.Contains(seen, id) {
			v.ID = id
			return v, err
		}
		seen, id = append(seen, id), v.Successor()
	}
}

// collect makes the searches at the same time, and joins what they find.
func collect[Selector, Item any](ctx context.Context, selectors []Selector, search func(context.Context, Selector) iter.Seq2[Item, error]) ([]Item, error) {
	var reads errgroup.Group
	found := make([][]Item, len(selectors))
	for i, selector := range selectors {
		reads.Go(func() error {
			for item, err := range search(ctx, selector) {
				if err != nil {
					return err
				}
				found[i] = append(found[i], item)
			}
			return nil
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	return slices.Concat(found...), nil
}

// Create makes exactly the volume that the spec describes, or finds the one made before.
func (s *Service) Create(ctx context.Context, spec volume.Spec) (volume.Volume, error) {
	return s.CreateChecked(ctx, spec, nil)
}

// CreateChecked is [Service.Create] that has recheck look again for earlier data, if the name turns out to have had a volume.
func (s *Service) CreateChecked(ctx context.Context, spec volume.Spec, recheck func() error) (volume.Volume, error) {
	v, err := s.ebs.CreateChecked(ctx, spec, recheck)
	if err != nil || spec.NameKey() != volume.TagName { // other names are made by a program, for one request
		return v, err
	}
	return v, CheckHasTags(spec, v)
}

// CreateDetached is [Service.Create] for a volume that something else will mount. If that is a restore or a clone with tags,
// it returns only once every read must show it, since a claim that found nothing with those tags would start empty.
func (s *Service) CreateDetached(ctx context.Context, spec volume.Spec) (volume.Volume, error) {
	v, err := s.Create(ctx, spec)
	if err != nil || spec.Source.IsBlank() || len(spec.Tags) == 0 {
		return v, err
	}
	end := progress.Beginf(ctx, progress.Wait, "until every search by tags shows %s", v.ID)
	err = s.ebs.AwaitConsistency(ctx, time.Now())
	end(err)
	return v, err
}

// Delete deletes a volume. EC2 judges whether it is attached, because a read may be stale.
func (s *Service) Delete(ctx context.Context, id volume.ID) error {
	return s.explainDenial(ctx, id, s.ebs.Delete(ctx, id))
}

// Attach attaches a volume. With awaitInitialized, it also waits for a restore or a clone to load its blocks.
func (s *Service) Attach(ctx context.Context, id volume.ID, to volume.InstanceID, awaitInitialized bool) (volume.AttachedVolume, error) {
	attached, err := s.ebs.Attach(ctx, ebs.AttachRequest{Volume: id, Instance: to})
	if refusal := attached.Volume.CheckNotReplaced(); err == nil && refusal != nil {
		if attached.WasDetached {
			err = s.Detach(ctx, id, to)
		}
		return attached, problem.Join(refusal, err)
	}
	if err == nil && awaitInitialized && !attached.Volume.Source.IsBlank() {
		err = s.ebs.AwaitInitialized(ctx, attached.Volume)
	}
	return attached, s.explainDenial(ctx, id, err)
}

// Detach detaches a volume from this instance and from no other. The caller must know that it is not mounted there.
func (s *Service) Detach(ctx context.Context, id volume.ID, from volume.InstanceID) error {
	return s.explainDenial(ctx, id, s.ebs.Detach(ctx, ebs.DetachRequest{Volume: id, Instance: from}))
}

// SoleHolder returns the one instance that a volume is attached to, if any, and the volume as it
// was last read. A read that shows no attachment may be stale, so it is checked.
func (s *Service) SoleHolder(ctx context.Context, v volume.Volume) (_ volume.Volume, _ volume.InstanceID, err error) {
	if len(v.Attachments) == 0 {
		end := progress.Beginf(ctx, progress.Wait, "to be sure that %s is not attached, as reads can be stale", v.ID)
		v, err = s.ebs.AwaitVolume(ctx, v.ID, func(v volume.Volume) bool { return len(v.Attachments) > 0 })
		end(err)
	}
	switch {
	case err != nil || len(v.Attachments) == 0:
		return v, "", err
	case len(v.Attachments) > 1:
		return v, "", problem.Invalid.Errorf("%s is attached to %s", v.ID, v.Holders()).Remedyf("choose one with %s", problem.Setting("from"))
	case v.Attachments[0].Instance == "":
		return v, "", volume.HeldError{Attachment: v.Attachments[0]}.Problem()
	}
	return v, v.Attachments[0].Instance, nil
}

// explainDenial names the required tags that a volume lacks, which EC2's message never does.
func (s *Service) explainDenial(ctx context.Context, id volume.ID, failure error) error {
	if problem.KindOf(failure) != problem.Denied || len(s.required) == 0 {
		return failure
	}
	v, err := s.Volume(ctx, id)
	var lacking []string
	for _, key := range s.required.Keys() {
		if v.Tags[key] != s.required[key] {
			lacking = append(lacking, key+"="+s.required[key])
		}
	}
	if err != nil || len(lacking) == 0 {
		return failure
	}
	return problem.WithRemedy(failure, "%s, or tag %s with %s, as AWS's managed policies demand", problem.Remedy(failure), id, strings.Join(lacking, " and "))
}
