package agent

import (
	"context"
	"maps"
	"slices"

	"github.com/berth-ebs/berth/internal/claim"
	"github.com/berth-ebs/berth/internal/iam"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/volume"
)

// Policy returns the least IAM policy for some claims. Each gets the features, keys and limits of base besides its own.
func Policy(ctx context.Context, claims []claim.Claim, base iam.Request, findKey func(volume.Key) (iam.KeyARN, error)) (iam.Policy, error) {
	var requests []iam.ClaimRequest
	for _, c := range claims {
		needs := c.Needs()
		r := iam.ClaimRequest{Request: base, Volume: needs.Volume}
		r.Features = slices.Concat(base.Features, featuresFor(needs))
		maps.DeleteFunc(needs.Tags, func(key, value string) bool { return !iam.CanLimitBy(key, value) })
		maps.Copy(needs.Tags, base.Tags)
		if r.Tags = needs.Tags; len(r.Tags) == 0 && r.Volume == "" {
			progress.Notef(ctx, "the policy covers every volume, because no fixed tag is on all the volumes and snapshots of the claim %s; give it one", c.Name)
		}
		if needs.Key != "" {
			key, err := findKey(needs.Key)
			if err != nil {
				return iam.Policy{}, c.Where.Wrap(err)
			}
			if !slices.Contains(r.Keys, key) {
				r.Keys = append(slices.Clone(r.Keys), key)
			}
		}
		requests = append(requests, r)
	}
	return iam.ForClaims(requests)
}

func featuresFor(needs claim.Needs) (features []iam.Feature) {
	for feature, needed := range map[iam.Feature]bool{
		iam.Create: needs.Creates, iam.Restore: needs.Restores, iam.Resize: needs.Grows, iam.Proof: needs.ProvesBlank, iam.MountTags: needs.TagsMounts,
	} {
		if needed {
			features = append(features, feature)
		}
	}
	return features
}
