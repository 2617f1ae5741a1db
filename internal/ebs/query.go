package ebs

import (
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/berth-ebs/berth/internal/volume"
)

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
