package parameter

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/volume"
)

// Tagging is what the driver's flags say about users' tags.
type Tagging struct {
	// Extra goes on every volume, as templates, and on every snapshot, as it is.
	Extra volume.Tags
	// DropInvalid leaves a bad tag off a new volume or snapshot, rather than fail.
	DropInvalid bool
	// AnyName is for judging a class with no claim at hand: a template may ask for a part that the name lacks.
	AnyName bool
}

// Validate refuses a reserved key.
func (t Tagging) Validate() error {
	for _, key := range t.Extra.Keys() {
		if err := volume.ValidateClassTag(key, ""); err != nil {
			return fmt.Errorf("--extra-tags: %w", err)
		}
	}
	return nil
}

func (t Tagging) forVolume(ctx context.Context, class StorageClass, attributes AttributesClass) (volume.Tags, error) {
	tags := volume.Tags{}
	templates := slices.DeleteFunc(slices.Clone(class.tags), func(t tagTemplate) bool { return slices.Contains(attributes.untagged, t.key) })
	templates = append(templates, attributes.tags...)
	for _, key := range t.Extra.Keys() {
		templates = append(templates, tagTemplate{key, t.Extra[key]})
	}
	return tags, t.add(ctx, tags, templates, claimInput(class.claim))
}

func (t Tagging) forSnapshot(ctx context.Context, class SnapshotClass) (volume.Tags, error) {
	tags := t.Extra.Changed(nil, nil)
	return tags, t.add(ctx, tags, class.tags, class.names)
}

// A tagTemplate is a user's tag, with its value still to be worked out.
type tagTemplate struct{ key, value string }

func tagField(into *[]tagTemplate) Field {
	return func(text string) error {
		key, value, ok := volume.CutTag(text)
		if !ok {
			return problem.Invalid.Errorf("%.80q is not a tag", text).Remedyf("write it as key=value")
		}
		*into = append(*into, tagTemplate{key, value})
		return nil
	}
}

// add works out the templates in order, so that the last one with a key wins.
func (t Tagging) add(ctx context.Context, tags volume.Tags, templates []tagTemplate, input templateInput) error {
	for _, tag := range templates {
		value, err := render(tag.value, input)
		if t.AnyName && errors.Is(err, errNoSuchPart) {
			err = nil
		}
		if err != nil {
			err = problem.Invalid.Errorf("the template of the tag %.80q: %w", tag.key, err).
				Remedyf("its fields are .%s", strings.Join(slices.Sorted(maps.Keys(input)), ", ."))
		} else {
			err = volume.ValidateClassTag(tag.key, value)
		}
		switch {
		case err == nil:
			tags[tag.key] = value
		case t.DropInvalid:
			progress.Notef(ctx, "leaving out a tag: %v", err)
		default:
			return err
		}
	}
	return nil
}
