package ebs

import (
	"context"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/berth-ebs/berth/internal/ebs/api"
	"github.com/berth-ebs/berth/internal/ebs/poll"
	"github.com/berth-ebs/berth/internal/pause"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

const volumesPerPage = 500

// fetchVolumes answers queries that share a filter.
func (c *Client) fetchVolumes(ctx context.Context, queries []query) (map[query][]volume.Volume, error) {
	answers := map[query][]volume.Volume{}
	for batch := range slices.Chunk(queries, max(1, poll.MaxBatch/len(queries[0].filters()))) {
		for v, err := range c.describeVolumes(ctx, merged(batch)) {
			if err != nil {
				return nil, err
			} else if q := batch[0].answeredBy(string(v.ID), v.Tags); slices.Contains(batch, q) {
				answers[q] = append(answers[q], v)
			}
		}
	}
	return answers, nil
}

func (c *Client) describeVolumes(ctx context.Context, filters []types.Filter) iter.Seq2[volume.Volume, error] {
	return c.describeVolumePages(ctx, filters, pageSize(filters, volumesPerPage))
}

// describeVolumePages leaves out deleted volumes, and shows the tags that this client has just written.
func (c *Client) describeVolumePages(ctx context.Context, filters []types.Filter, perPage *int32) iter.Seq2[volume.Volume, error] {
	return func(yield func(volume.Volume, error) bool) {
		read, seen := c.pending.now(), map[volume.ID]bool{} // EC2's order is not stable, so pages can overlap
		in := &ec2.DescribeVolumesInput{Filters: filters, MaxResults: perPage}
		for described, err := range api.Pages(ctx, c.api.DescribeVolumes, in, &in.NextToken,
			func(page *ec2.DescribeVolumesOutput) ([]types.Volume, *string) { return page.Volumes, page.NextToken }) {
			v := toVolume(described)
			if seen[v.ID] || v.State.Gone() || c.pending.isDeleted(deletionOf(v.ID), read) {
				continue
			}
			seen[v.ID], v.Tags = true, withTagChanges(v.Tags, c.pending.get(tagsOf(v.ID), read).Reply.Tags)
			if !yield(v, err) {
				return
			}
		}
	}
}

// Volumes yields the selected volumes a page at a time. An error ends it.
func (c *Client) Volumes(ctx context.Context, s volume.Selector) iter.Seq2[volume.Volume, error] {
	return func(yield func(volume.Volume, error) bool) {
		found := c.describeVolumes(ctx, filtersOf(s))
		if q, canShare := byTags(s); canShare && poll.IsRepeated(ctx) {
			found = c.sharedRead(ctx, q)
		}
		for v, err := range found {
			if (err != nil || s.MatchesTags(v.Tags)) && !yield(v, err) {
				return
			}
		}
	}
}

func (c *Client) sharedRead(ctx context.Context, q query) iter.Seq2[volume.Volume, error] {
	return func(yield func(volume.Volume, error) bool) {
		seen := c.volumes.Read(ctx, q)
		if seen.Err != nil {
			yield(volume.Volume{}, seen.Err)
		}
		for _, v := range seen.Value {
			if !yield(v, nil) {
				return
			}
		}
	}
}

// Polling is for a caller that makes the same reads again and again, as it waits for something. They then
// share their calls with those of other such callers, and all together keep within the poll rate.
func Polling(ctx context.Context) context.Context { return poll.Repeated(ctx) }

// VolumesByID returns those of the volumes that exist; give at most [poll.MaxBatch]. It goes
// around the poller, so that background work never holds up a wait that someone depends on.
func (c *Client) VolumesByID(ctx context.Context, ids []volume.ID) iter.Seq2[volume.Volume, error] {
	return c.describeVolumes(ctx, []types.Filter{literal(volumeIDFilter, texts(ids)...)})
}

// ManyVolumes is [Client.VolumesByID] for any number. It makes two calls a second at most,
// a tenth of an account's usual limit, so that it never uses up the rate that attaches need.
func (c *Client) ManyVolumes(ctx context.Context, ids []volume.ID) iter.Seq2[volume.Volume, error] {
	const callEvery = 500 * time.Millisecond
	return func(yield func(volume.Volume, error) bool) {
		var wait time.Duration
		for batch := range slices.Chunk(ids, poll.MaxBatch) {
			if err := pause.For(ctx, wait); err != nil {
				yield(volume.Volume{}, err)
				return
			}
			for v, err := range c.VolumesByID(ctx, batch) {
				if !yield(v, err) || err != nil {
					return
				}
			}
			wait = callEvery
		}
	}
}

// Volume reads one volume. A deleted one is NotFound.
func (c *Client) Volume(ctx context.Context, id volume.ID) (volume.Volume, error) {
	return c.AwaitVolume(ctx, id, nil)
}

// AwaitVolume reads a volume until accept agrees, or until the read is too late to be
// stale; the caller must check which. With no accept, any read that shows it will do.
func (c *Client) AwaitVolume(ctx context.Context, id volume.ID, accept func(volume.Volume) bool) (volume.Volume, error) {
	began := time.Now()
	found, err := c.readVolumes(ctx, byID(id), func(found []volume.Volume, read freshness) (again time.Time) {
		switch {
		case len(found) == 0 && c.pending.isNew(id, read):
			return time.Now().Add(poll.MinInterval)
		case accept != nil && !read.reflects(began) && (len(found) == 0 || !accept(found[0])):
			return time.Now().Add(min(poll.MaxInterval/2, time.Until(c.pending.reflectedAt(began))))
		}
		return again
	})
	if err == nil && len(found) == 0 {
		err = notFound(id, c.Region())
	}
	if err != nil {
		return volume.Volume{}, err
	}
	return found[0], nil
}

// Resolve finds the one volume in the region that has this ID or Name tag.
func (c *Client) Resolve(ctx context.Context, ref volume.Ref) (volume.Volume, error) {
	if ref.ID != "" {
		return c.Volume(ctx, ref.ID)
	}
	found, err := c.volumesNamed(ctx, byTag(volume.TagName, ref.Name))
	switch {
	case err != nil:
		return volume.Volume{}, err
	case len(found) == 0:
		return volume.Volume{}, problem.NotFound.Errorf("no volume in %s is named %q", c.Region(), ref.Name).
			Remedyf("check the name's spelling and letter case, or create the volume")
	case len(found) > 1:
		return volume.Volume{}, ambiguous(ref.Name, found)
	}
	return found[0], nil
}

// volumesNamed reads again while it misses a volume that this client has just given
// the name, or shows one to which a change with no known outcome was just sent.
func (c *Client) volumesNamed(ctx context.Context, name query) ([]volume.Volume, error) {
	found, err := c.readVolumes(ctx, name, func(found []volume.Volume, read freshness) (again time.Time) {
		if expected := c.justNamed(name, read); expected != "" && !slices.ContainsFunc(found, volume.HasID(expected)) {
			return time.Now().Add(poll.MinInterval)
		}
		for _, v := range found {
			if since := c.pending.uncertainSince(v.ID, read); !read.reflects(since) {
				again = c.pending.reflectedAt(since)
			}
		}
		return again
	})
	return volume.Current(found), err
}

// justNamed returns the volume that this client has just given a name, unless it has since deleted or renamed it.
func (c *Client) justNamed(name query, read freshness) volume.ID {
	id := c.pending.get(volumeWith(name), read).Reply.Volume
	value, changed := c.pending.get(tagsOf(id), read).Reply.Tags[strings.TrimPrefix(name.filter, tagFilter)]
	if changed && aws.ToString(value) != name.value || c.pending.isDeleted(deletionOf(id), read) {
		return ""
	}
	return id
}

// readVolumes reads until next gives no time at which to read again.
func (c *Client) readVolumes(ctx context.Context, q query, next func([]volume.Volume, freshness) time.Time) ([]volume.Volume, error) {
	ctx, cancel := c.bounded(ctx)
	defer cancel()
	for seen := c.volumes.Read(ctx, q); ; {
		if seen.Err != nil {
			return nil, seen.Err
		}
		due := next(seen.Value, c.pending.readAt(seen.Began))
		if due.IsZero() {
			return seen.Value, nil
		}
		if err := pause.For(ctx, time.Until(due)); err != nil {
			return nil, unfinished(err, "try again", "EC2's reads of %s may not show a recent change yet", q.value)
		}
		seen = c.volumes.Poll(ctx, q, due)
	}
}

// AwaitFree waits until a read shows the volume with no attachment, or until
// the context ends. Reads can be stale, so only an attach proves that it is free.
func (c *Client) AwaitFree(ctx context.Context, id volume.ID) error {
	for w := c.volumes.Watch(byID(id), nil); ; {
		seen, err := w.Next(ctx)
		if err != nil || !seen.Found || len(seen.Value[0].Attachments) == 0 {
			return err
		}
	}
}
