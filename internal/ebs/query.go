package ebs

import (
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/berth-ebs/berth/internal/volume"
)

func filtersOf(s volume.Selector) []types.Filter {
	var filters []types.Filter
	for _, key := range s.Tags.Keys() {
		filters = append(filters, literal(tagFilter+key, s.Tags[key]))
	}
	for _, key := range s.TagKeys {
		filters = append(filters, literal("tag-key", key))
	}
	if s.Zone != "" {
		filters = append(filters, literal("availability-zone", string(s.Zone)))
	}
	if s.Instance != "" {
		filters = append(filters, literal("attachment.instance-id", string(s.Instance)))
	}
	if len(s.RestoresOf) > 0 {
		filters = append(filters, literal(snapshotIDFilter, texts(s.RestoresOf)...))
	}
	return filters
}

// pageSize is nil for a search by ID or tag. EC2 may cut its pages before it filters them,
// and would then take a call for each page of the whole account.
func pageSize(filters []types.Filter, size int32) *int32 {
	if slices.ContainsFunc(filters, func(f types.Filter) bool {
		return strings.HasPrefix(*f.Name, "tag") || strings.HasSuffix(*f.Name, "-id")
	}) {
		return nil
	}
	return &size
}

// wildcards would match more than themselves in a filter. Each is sent as "?",
// which matches any one character, and every reader of a filtered answer then
// compares the text exactly. Escapes would do too, but they can push a value past
// EC2's length limit, and not every EC2-compatible server reads them.
var wildcards = strings.NewReplacer("*", "?", `\`, "?", "[", "?")

const maxFilterValueLength = 255

// literal makes a filter that matches at least the given values.
func literal(name string, values ...string) types.Filter {
	filter := types.Filter{Name: &name}
	for _, value := range values {
		pattern := []rune(wildcards.Replace(value))
		if len(pattern) > maxFilterValueLength { // a tag's value may be one longer
			pattern = append(pattern[:maxFilterValueLength-1], '*')
		}
		filter.Values = append(filter.Values, string(pattern))
	}
	return filter
}

// A query asks for volumes or snapshots by filter, never by a list of IDs, in
// which one missing ID fails the rest. Queries with the same filter can share a call.
// One for several tags has their filters, and their values, with [separator] between.
type query struct{ filter, value string }

const (
	volumeIDFilter   = "volume-id"
	snapshotIDFilter = "snapshot-id"
	tagFilter        = "tag:"
	// hasTagFilter and a key stand for EC2's filter tag-key, so that the key is part of the group. Its value is empty.
	hasTagFilter = "has:"
	separator    = "\x00"
)

func byID(id volume.ID) query                 { return query{volumeIDFilter, string(id)} }
func snapshotByID(id volume.SnapshotID) query { return query{snapshotIDFilter, string(id)} }
func byTag(key, value string) query           { return query{tagFilter + key, value} }

func (q query) String() string { return q.filter + "=" + q.value }
func (q query) group() string  { return q.filter }

// byTags is false for a selector that goes by more than tags.
func byTags(s volume.Selector) (_ query, ok bool) {
	var filters, values []string
	for _, key := range s.Tags.Keys() {
		filters, values = append(filters, tagFilter+key), append(values, s.Tags[key])
	}
	for _, key := range s.TagKeys {
		filters, values = append(filters, hasTagFilter+key), append(values, "")
	}
	return query{strings.Join(filters, separator), strings.Join(values, separator)}, len(filters) > 0 && len(filters) == len(filtersOf(s))
}

func (q query) filters() []string { return strings.Split(q.filter, separator) }

// answeredBy returns the query in q's group that a thing with this ID and these tags answers.
func (q query) answeredBy(id string, tags volume.Tags) query {
	var values []string
	for _, filter := range q.filters() {
		if key, isTag := strings.CutPrefix(filter, tagFilter); isTag {
			values = append(values, tags[key])
		} else if strings.HasPrefix(filter, hasTagFilter) {
			values = append(values, "")
		} else {
			values = append(values, id)
		}
	}
	return query{q.filter, strings.Join(values, separator)}
}

// merged returns filters that ask all the queries of one group at once. With several tags, they may match more.
func merged(queries []query) (filters []types.Filter) {
	for i, filter := range queries[0].filters() {
		if key, isKey := strings.CutPrefix(filter, hasTagFilter); isKey {
			filters = append(filters, literal("tag-key", key))
			continue
		}
		values := make([]string, len(queries))
		for j, q := range queries {
			values[j] = strings.Split(q.value, separator)[i]
		}
		slices.Sort(values)
		filters = append(filters, literal(filter, slices.Compact(values)...))
	}
	return filters
}
