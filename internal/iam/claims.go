package iam

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/berth-ebs/berth/internal/volume"
)

// ClaimRequest is the part of the agent's policy that serves one claim.
type ClaimRequest struct {
	Request
	// Volume, if set, is the only one that the claim may change.
	Volume volume.ID
}

// CanLimitBy reports whether a policy can test for a tag.
func CanLimitBy(key, value string) bool {
	return Request{Role: Agent, Tags: volume.Tags{key: value}}.validate() == nil
}

// ForClaims returns the least policy that serves all of the claims. What one may do, it may do only to its own volumes.
func ForClaims(claims []ClaimRequest) (all Policy, _ error) {
	for _, c := range claims {
		policy, err := For(c.Request)
		if err != nil {
			return Policy{}, err
		}
		all.Version = policy.Version
		for _, s := range policy.Statement {
			// Every claim reads snapshots: to see that it has had data, and to report its last backup.
			if slices.Contains(s.Action, "ec2:DescribeVolumes") {
				s.Action = union(s.Action, []string{"ec2:DescribeSnapshots"})
			}
			all.Statement = merge(all.Statement, s.onlyFor(c.Volume))
		}
	}
	uses := map[string]int{}
	for i, s := range all.Statement {
		if uses[s.Sid]++; uses[s.Sid] > 1 {
			all.Statement[i].Sid = fmt.Sprint(s.Sid, uses[s.Sid])
		}
	}
	return all, nil
}

func (s Statement) onlyFor(id volume.ID) Statement {
	s.Resource = slices.Clone(s.Resource)
	for i, arn := range s.Resource {
		if start, isVolume := strings.CutSuffix(arn, ":volume/*"); isVolume && id != "" {
			s.Resource[i] = start + ":volume/" + string(id)
		}
	}
	return s
}

// merge folds a statement into one of the others, where that allows nothing more than the two do.
func merge(statements []Statement, s Statement) []Statement {
	for i, other := range statements {
		switch {
		case other.Sid != s.Sid || !reflect.DeepEqual(other.Condition, s.Condition):
		case slices.Equal(other.Resource, s.Resource):
			statements[i].Action = union(other.Action, s.Action)
			return statements
		case slices.Equal(other.Action, s.Action):
			statements[i].Resource = union(other.Resource, s.Resource)
			return statements
		}
	}
	return append(statements, s)
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}
