package provision

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/spelling"
	"github.com/berth-ebs/berth/internal/volume"
)

// A TagChange removes tags from a volume, and then adds tags or replaces their values.
type TagChange struct {
	Add    volume.Tags
	Remove []string
}

func (t TagChange) keys() []string { return append(t.Add.Keys(), t.Remove...) }

// ChangeTags changes a volume's tags. If modify is set, that is called first, to change the volume's
// shape. The tags are checked before it, so that a request that is refused changes nothing.
func (s *Service) ChangeTags(ctx context.Context, id volume.ID, change TagChange, modify func() error) error {
	if modify != nil || len(change.Add) > 0 && len(change.Remove) > 0 { // more than one call is needed
		if err := s.checkTags(ctx, id, change); err != nil {
			return s.explainDenial(ctx, id, err)
		}
	}
	if modify != nil {
		if err := modify(); err != nil {
			return err
		}
	}
	return s.explainDenial(ctx, id, s.ebs.ChangeTags(ctx, id, change.Add, change.Remove))
}

func (s *Service) checkTags(ctx context.Context, id volume.ID, change TagChange) error {
	if err := change.Add.Validate(); err != nil || len(change.keys()) == 0 {
		return err
	}
	v, err := s.Volume(ctx, id)
	if err != nil {
		return err
	}
	result := v.Tags.Changed(change.Add, change.Remove)
	maps.DeleteFunc(result, func(key, _ string) bool { return strings.HasPrefix(key, "aws:") }) // these do not count
	if err := result.CheckCount(); err != nil {
		return err
	}
	return s.ebs.CheckMayChangeTags(ctx, id, change.Add, change.Remove)
}

// CheckHasTags fails if an existing volume lacks a tag that a create asks for, by which a claim may later look for it.
func CheckHasTags(spec volume.Spec, v volume.Volume) error {
	for _, key := range spec.Tags.Keys() {
		if value, has := v.Tags[key]; !has || value != spec.Tags[key] {
			tag := key + "=" + spec.Tags[key]
			return problem.Conflict.Errorf("%q already exists as %s, which does not have the tag %q", spec.Name, v.ID, tag).
				Remedyf("leave that tag out, or run berth modify %s --tag %s", v.ID, spelling.ForShell(tag))
		}
	}
	return nil
}

// Edit changes a volume's performance and tags, as a person has asked. Names and tags pick volumes, and
// the next command may come from another host. So Edit returns only once every read must show the new tags.
func (s *Service) Edit(ctx context.Context, v volume.Volume, want volume.Shape, tags TagChange) (_ volume.Volume, err error) {
	if name, renamed := tags.Add[volume.TagName]; renamed {
		if err := s.checkRename(ctx, v, name); err != nil {
			return v, err
		}
	}
	before := v.Tags
	var modify func() error
	if want != (volume.Shape{}) {
		modify = func() (err error) { v, err = s.Modify(ctx, v.ID, want.Change(), RefuseIOPS); return err }
	}
	if v.IsPending() && slices.Contains(tags.Remove, volume.TagPending) {
		if old, err := s.Volume(ctx, v.Replaces()); err == nil && old.Successor() != v.ID { // it is then a copy like any other
			tags.Remove = append(slices.Clone(tags.Remove), volume.TagReplaces)
		}
	}
	if err := s.ChangeTags(ctx, v.ID, tags, modify); err != nil {
		return v, err
	}
	v.Tags = before.Changed(tags.Add, tags.Remove)
	if len(tags.keys()) > 0 {
		end := progress.Beginf(ctx, progress.Wait, "until every read shows the new tags of %s", v.ID)
		err = s.ebs.AwaitConsistency(ctx, time.Now())
		end(err)
	}
	return v, err
}
