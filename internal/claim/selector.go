package claim

import (
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// Selector says which volumes a claim may take. A volume must meet all of it.
type Selector struct {
	Volume  Template // an ID or a Name tag
	Tags    map[string]Template
	TagKeys []string
}

// Resolve fills in the instance's values.
func (s Selector) Resolve(values Values) (resolved volume.Query, err error) {
	resolved.TagKeys = s.TagKeys
	if resolved.Tags, err = ExpandTags(s.Tags, values); err != nil || s.Volume == "" {
		return resolved, err
	}
	text, err := s.Volume.Expand(values)
	if err != nil {
		return resolved, err
	}
	ref, err := volume.ParseRef(text)
	if resolved.ID = ref.ID; ref.Name != "" {
		resolved.Tags[volume.TagName] = ref.Name
	}
	return resolved, err
}

// asWritten returns the selector with its variables in place of their values.
func (s Selector) asWritten() volume.Selector {
	written := volume.Selector{Tags: volume.Tags{}, TagKeys: s.TagKeys}
	for key, value := range s.Tags {
		written.Tags[key] = string(value)
	}
	if s.Volume != "" {
		written.Tags[volume.TagName] = string(s.Volume)
	}
	return written
}

// usesInstanceID reports whether the selector can match on one instance only.
func (s Selector) usesInstanceID() bool { return s.uses(instanceID) }

func (s Selector) usesZone() bool { return s.uses(instanceZone) }

func (s Selector) uses(v variable) bool {
	return s.Volume.uses(v) || slices.ContainsFunc(slices.Collect(maps.Values(s.Tags)), func(t Template) bool { return t.uses(v) })
}

// isForAnotherInstance reports whether the selector could ask for a tag's value, on an instance with other values for its variables.
func (s Selector) isForAnotherInstance(key, value string) bool {
	if key == volume.TagName && s.Volume != "" {
		return s.Volume.couldBe(value)
	}
	return s.Tags[key].couldBe(value)
}

// ParseVolume reads a volume's ID or name, in which the instance's variables may appear.
func ParseVolume(text string) (Template, error) {
	t, err := parseTemplate(strings.TrimSpace(text), instanceVariables)
	if err != nil || t.uses(instanceVariables...) {
		return t, err
	}
	ref, err := volume.ParseRef(string(t))
	return Template(ref.String()), err
}

// ParseTagKey reads a key. One that AWS reserves can be picked by, though not set.
func ParseTagKey(text string) (string, error) {
	key := strings.TrimSpace(text)
	if key == "" || !volume.IsText(key) || utf8.RuneCountInString(key) > volume.MaxTagKeyLength {
		return "", problem.Invalid.Errorf("%.40q is not a tag's key", text).Remedyf("use 1 to %d printable characters", volume.MaxTagKeyLength)
	}
	return key, nil
}

// ParseTagValue reads a value, in which the instance's variables may appear.
func ParseTagValue(text string) (Template, error) {
	if utf8.RuneCountInString(text) > volume.MaxTagValueLength {
		return "", problem.Invalid.Errorf("the value %.40q… is too long for a tag", text).Remedyf("use at most %d characters", volume.MaxTagValueLength)
	}
	return parseTemplate(strings.TrimSpace(text), instanceVariables)
}

// AddTag reads KEY=VALUE, cut at the first =, or a KEY that may have any value.
// Of two values for one key the last counts, as in etcd-manager.
func (s *Selector) AddTag(text string) error {
	key, value, hasValue := volume.CutTag(text)
	key, err := ParseTagKey(key)
	if err != nil {
		return err
	}
	if !hasValue {
		s.TagKeys = append(s.TagKeys, key)
		return nil
	}
	if s.Tags == nil {
		s.Tags = map[string]Template{}
	}
	s.Tags[key], err = ParseTagValue(value)
	return err
}
