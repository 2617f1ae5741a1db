package ebs

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// CheckNoNearMiss fails if a volume nearly matches the selector's tags, and not as they
// are written. That is most likely a slip, which a create would answer with an empty volume.
// So is a name that points at a volume in some other way.
func (c *Client) CheckNoNearMiss(ctx context.Context, s volume.Selector) error {
	name := s.Tags[volume.TagName]
	if volume.NamesOtherResource(name) {
		return problem.Invalid.Errorf("no volume is named %q, which reads as an ID, an ARN, a URL or a device", name).
			Remedyf("give an existing volume's ID, with its vol-, or a plain name for a new one")
	}
	if key, value, isTag := volume.CutTag(name); isTag && key != "" {
		for v, err := range c.Volumes(ctx, volume.Selector{Tags: volume.Tags{key: value}}) {
			return cmp.Or[error](err, problem.Refused.Errorf("%q is a tag of %s, and no volume's name", name, v.ID).Remedyf("give that volume's ID or name"))
		}
	}
	for v, err := range c.describeVolumes(ctx, caselessFilters(s)) {
		if err != nil {
			return err
		} else if s.NearlyMatches(v.Tags) && !s.MatchesTags(v.Tags) {
			return nearMiss(s, v)
		}
	}
	return nil
}

func nearMiss(s volume.Selector, v volume.Volume) error {
	var similar []string
	for _, key := range v.Tags.Keys() {
		if slices.ContainsFunc(append(s.Tags.Keys(), s.TagKeys...), func(wanted string) bool { return volume.Alike(key, wanted) }) {
			similar = append(similar, fmt.Sprintf("%s=%q", key, v.Tags[key]))
		}
	}
	return problem.Refused.Errorf("%s has %s, which differs from what was asked for only in letter case, leading zeros, punctuation or spaces", v.ID, strings.Join(similar, " and ")).
		Remedyf("write it as the volume has it; if you do mean another volume, choose something that differs more")
}

// EC2 allows a call 200 filter values. These limits keep to 160.
const spelledOutLetters, caselessKeys = 5, 4

// caselessFilters match at least the volumes that nearly match the selector.
func caselessFilters(s volume.Selector) (filters []types.Filter) {
	tags := maps.Clone(s.Tags)
	if name, named := tags[volume.TagName]; named {
		filters = append(filters, caseless(tagFilter+volume.TagName, name))
		delete(tags, volume.TagName)
	}
	keys := append(tags.Keys(), s.TagKeys...)
	for _, key := range keys[:min(len(keys), caselessKeys)] {
		filters = append(filters, caseless("tag-key", key))
	}
	return filters
}

// anyText stands for the wildcard *, which literal would take out. No name or key has it.
const anyText = "\x00"

var number = regexp.MustCompile(`\d+`)

// caseless makes a filter that matches at least the text's essence in any letter case, which EC2
// cannot ignore. The first letters are given in both cases, and the rest as wildcards.
func caseless(name, text string) types.Filter {
	pattern := number.ReplaceAllString(volume.Essence(text), anyText+"$0")
	if strings.TrimFunc(text, unicode.IsPunct) != text { // the volume may have that punctuation too
		pattern = anyText + pattern + anyText
	}
	spellings := []string{""}
	for _, c := range pattern {
		cases := slices.Compact([]string{string(unicode.ToLower(c)), string(unicode.ToUpper(c))})
		if c == '-' || len(spellings)*len(cases) > 1<<spelledOutLetters { // a hyphen stands for any separator
			cases = []string{"?"}
		}
		var longer []string
		for _, start := range spellings {
			for _, letter := range cases {
				longer = append(longer, start+letter)
			}
		}
		spellings = longer
	}
	filter := literal(name, spellings...)
	for i, value := range filter.Values {
		filter.Values[i] = strings.ReplaceAll(value, anyText, "*")
	}
	return filter
}
