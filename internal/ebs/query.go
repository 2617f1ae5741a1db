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
type query struct{ filter, value string }

const (
	volumeIDFilter   = "volume-id"
	snapshotIDFilter = "snapshot-id"
	tagFilter        = "tag:"
)

func byID(id volume.ID) query                 { return query{volumeIDFilter, string(id)} }
func snapshotByID(id volume.SnapshotID) query { return query{snapshotIDFilter, string(id)} }
func byTag(key, value string) query           { return query{tagFilter + key, value} }

func (q query) String() string { return q.filter + "=" + q.value }
func (q query) group() string  { return q.filter }

// answeredBy returns the query in q's group that a thing with this ID and these tags answers.
func (q query) answeredBy(id string, tags volume.Tags) query {
	if key, ok := strings.CutPrefix(q.filter, tagFilter); ok {
		return byTag(key, tags[key])
	}
	return query{q.filter, id}
}

// merged returns the filter that asks all the queries of one group at once.
func merged(queries []query) []types.Filter {
	values := make([]string, len(queries))
	for i, q := range queries {
		values[i] = q.value
	}
	return []types.Filter{literal(queries[0].filter, values...)}
}
