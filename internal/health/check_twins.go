package health

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/berth-ebs/berth/internal/spelling"
	"github.com/berth-ebs/berth/internal/volume"
)

// soleSelectors returns, by their text, the selectors that ought to pick one volume each.
// A name counts only if Berth has made or mounted a volume that has it: other tools give many volumes one name on purpose.
func (f *Facts) soleSelectors() map[string]volume.Selector {
	selectors := map[string]volume.Selector{}
	add := func(s volume.Selector) { selectors[s.String()] = s }
	for _, v := range f.Volumes {
		if !f.Concerns(v.ID) || !isCurrent(v) {
			continue
		}
		if claim := v.Tags[volume.TagClaim]; claim != "" {
			add(volume.Selector{Tags: volume.Tags{volume.TagClaim: claim}})
		} else if named := volume.Named(v.Name()); v.Name() != "" && (v.Tags[volume.TagCreatedBy] != "" || v.Tags.LastMount().By == volume.Digest(named)) {
			add(named)
		}
	}
	for _, h := range f.Hosts {
		for _, claim := range h.agents.Claims {
			if selector, sole := claim.SoleSelector(f.Instances[h.Instance]); sole {
				add(selector)
			}
		}
	}
	return selectors
}

// isCurrent leaves out a volume that is going, and both sides of a replacement, which are alike on purpose.
func isCurrent(v volume.Volume) bool {
	return v.State != volume.StateDeleting && v.State != volume.StateDeleted && !v.IsRetired() && !v.IsPending() && !v.IsFenced()
}

// readMatches asks EC2 only if the examination has not listed the whole region.
func (e *Examiner) readMatches(ctx context.Context, f *Facts) {
	selectors := f.soleSelectors()
	if f.listed && f.Cluster == nil {
		f.matches = matchAll(selectors, f.Volumes)
		return
	}
	var err error
	f.matches, err = gather(ctx, slices.Collect(maps.Keys(selectors)), func(ctx context.Context, text string) (found []volume.Volume, _ error) {
		for v, err := range e.cloud.Volumes(ctx, selectors[text]) {
			if err != nil {
				return nil, err
			}
			found = append(found, v)
		}
		return found, nil
	})
	f.recordAnswer(twinSource, err)
}

// matchAll looks each volume up by its tags, since a region can have very many volumes and as many names.
func matchAll(selectors map[string]volume.Selector, volumes map[volume.ID]volume.Volume) map[string][]volume.Volume {
	type tag struct{ key, value string }
	byTag, matches := map[tag][]volume.Volume{}, map[string][]volume.Volume{}
	for _, v := range volumes {
		for key, value := range v.Tags {
			byTag[tag{key, value}] = append(byTag[tag{key, value}], v)
		}
	}
	for text, s := range selectors {
		candidates := maps.Values(volumes)
		if keys := s.Tags.Keys(); len(keys) > 0 {
			candidates = slices.Values(byTag[tag{keys[0], s.Tags[keys[0]]}])
		}
		for v := range candidates {
			if s.MatchesTags(v.Tags) {
				matches[text] = append(matches[text], v)
			}
		}
	}
	return matches
}

// checkTwins makes one finding for each examined volume that has a twin, or one for them all if none was examined.
func (c *checker) checkTwins() {
	told := map[volume.ID]bool{}
	for _, selector := range slices.Sorted(maps.Keys(c.matches)) {
		twins := slices.DeleteFunc(slices.Clone(c.matches[selector]), func(v volume.Volume) bool { return !isCurrent(v) })
		if len(twins) < 2 {
			continue
		}
		slices.SortFunc(twins, func(a, b volume.Volume) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID)) })
		var ids, evidence []string
		for _, v := range twins {
			ids = append(ids, string(v.ID))
			evidence = append(evidence, fmt.Sprintf("EC2: %s is %s in %s, and was made %s ago from %s",
				v.ID, v.State, v.Zone, spelling.Age(c.now.Sub(v.Created)), cmp.Or(string(v.Source.Snapshot), "no snapshot")))
		}
		examined := slices.DeleteFunc(slices.Clone(twins), func(v volume.Volume) bool { return c.Volumes[v.ID].ID == "" })
		if len(examined) == 0 {
			examined = twins[:1]
		}
		for _, v := range examined {
			if !told[v.ID] {
				told[v.ID] = true
				c.add(Finding{
					Kind: TwinVolume, Volume: v.ID, Stage: StageVolume, Subject: string(v.ID), Evidence: evidence, gracePeriod: c.lag,
					Summary: fmt.Sprintf("%s should pick one volume, and picks %s", selector, strings.Join(ids, " and ")),
				})
			}
		}
	}
}
