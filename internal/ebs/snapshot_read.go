package ebs

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/berth-ebs/berth/internal/ebs/api"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/volume"
)

const snapshotsPerPage = 1000

func (c *Client) fetchSnapshots(ctx context.Context, queries []query) (map[query][]volume.Snapshot, error) {
	request := ec2.DescribeSnapshotsInput{Filters: merged(queries)}
	if queries[0].filter != snapshotIDFilter { // by ID, a snapshot that another account shares counts too
		request.OwnerIds = []string{"self"}
	}
	answers := map[query][]volume.Snapshot{}
	for s, err := range c.describeSnapshots(ctx, request) {
		if err != nil {
			return nil, err
		}
		q := queries[0].answeredBy(string(s.ID), s.Tags)
		answers[q] = append(answers[q], s)
	}
	return answers, nil
}

// Snapshots yields the selected snapshots a page at a time. An error ends it.
// Working snapshots are left out unless the selector has their tag's key, so that nothing takes one for a backup.
func (c *Client) Snapshots(ctx context.Context, selector volume.SnapshotSelector) iter.Seq2[volume.Snapshot, error] {
	return func(yield func(volume.Snapshot, error) bool) {
		seen := map[volume.SnapshotID]bool{}
		for _, search := range append([]volume.SnapshotSelector{selector}, selector.ForMembers()...) {
			for s, err := range c.describeSnapshots(ctx, snapshotSearch(search)) {
				isSelected := false
				if err == nil && !seen[s.ID] {
					isSelected, err = c.isSelected(ctx, selector, s)
				}
				if err != nil {
					yield(s, err)
					return
				}
				if isSelected && !yield(s, nil) {
					return
				}
				seen[s.ID] = true
			}
		}
	}
}

// isSelected takes a copy ahead for a backup once its volume is deleted, since it may then be all that is left of that.
func (c *Client) isSelected(ctx context.Context, selector volume.SnapshotSelector, s volume.Snapshot) (bool, error) {
	if selector.Matches(s) {
		return true, nil
	}
	selector.TagKeys = append(slices.Clip(selector.TagKeys), volume.TagCopyAhead)
	if !s.IsCopyAhead() || !selector.Matches(s) {
		return false, nil
	}
	v, err := c.Volume(ctx, s.Volume)
	return problem.KindOf(err) == problem.NotFound || v.State.Gone(), problem.NotFound.Ignore(err)
}

func snapshotSearch(selector volume.SnapshotSelector) ec2.DescribeSnapshotsInput {
	request := ec2.DescribeSnapshotsInput{OwnerIds: []string{"self"}, Filters: filtersOf(volume.Selector{Tags: selector.Tags, TagKeys: selector.TagKeys})}
	if selector.Volume != "" {
		request.Filters = append(request.Filters, literal(volumeIDFilter, string(selector.Volume)))
	}
	return request
}

func completionOf(id volume.SnapshotID) resource { return "the completion of " + resource(id) }

// withKnownCompletion keeps a stale read from showing as pending a snapshot that this client has seen complete.
func (c *Client) withKnownCompletion(s volume.Snapshot, read freshness) volume.Snapshot {
	if s.State == volume.SnapshotPending {
		if completed := c.pending.get(completionOf(s.ID), read).Reply.Snapshot; completed.ID != "" {
			return completed
		}
	}
	return s
}

func (c *Client) describeSnapshots(ctx context.Context, request ec2.DescribeSnapshotsInput) iter.Seq2[volume.Snapshot, error] {
	read := c.pending.now()
	request.MaxResults = pageSize(request.Filters, snapshotsPerPage)
	return api.Pages(ctx, c.api.DescribeSnapshots, &request, &request.NextToken, func(page *ec2.DescribeSnapshotsOutput) ([]volume.Snapshot, *string) {
		var snapshots []volume.Snapshot
		for _, described := range page.Snapshots {
			if s := toSnapshot(described); !c.pending.isDeleted(deletionOf(s.ID), read) {
				snapshots = append(snapshots, c.withKnownCompletion(s, read))
			}
		}
		return snapshots, page.NextToken
	})
}

// Snapshot reads one snapshot.
func (c *Client) Snapshot(ctx context.Context, id volume.SnapshotID) (volume.Snapshot, error) {
	seen := c.snapshots.Read(ctx, snapshotByID(id))
	switch taken, recent := c.newSnapshot(id, c.pending.readAt(seen.Began)); {
	case seen.Err != nil:
		return volume.Snapshot{}, seen.Err
	case seen.Found:
		return seen.Value[0], nil
	case recent:
		return c.withKnownCompletion(taken, c.pending.readAt(seen.Began)), nil
	}
	return volume.Snapshot{}, notFound(id, c.Region())
}

// NewSnapshots returns those that this client has just taken, which a read that begins now may not show.
func (c *Client) NewSnapshots() (snapshots []volume.Snapshot) {
	read := c.pending.now()
	for _, w := range c.pending.all(read) {
		if s := w.Reply.Snapshot; w.Operation == opCreate && s.ID != "" && !c.pending.isDeleted(deletionOf(s.ID), read) {
			snapshots = append(snapshots, c.withKnownCompletion(s, read))
		}
	}
	return snapshots
}

// AwaitNewSnapshots waits until every read must show the snapshots of a volume that this client has taken.
func (c *Client) AwaitNewSnapshots(ctx context.Context, id volume.ID) (err error) {
	var latest time.Time
	for _, w := range c.pending.all(c.pending.now()) {
		if s := w.Reply.Snapshot; w.Operation == opCreate && s.Volume == id && !s.IsWorking() {
			latest = later(latest, w.latest())
		}
	}
	if latest.IsZero() {
		return nil
	}
	end := progress.Beginf(ctx, progress.Wait, "until every read shows the new snapshot of %s", id)
	defer func() { end(err) }()
	return c.AwaitConsistency(ctx, latest)
}

// snapshotPollInterval is short, because a move's downtime includes the wait for its last snapshot.
const snapshotPollInterval = time.Second

// AwaitSnapshot waits until a snapshot can be restored, which can take hours.
func (c *Client) AwaitSnapshot(ctx context.Context, id volume.SnapshotID) (_ volume.Snapshot, err error) {
	meter := progress.Measuref(ctx, progress.Wait, "for %s to complete", id)
	defer func() { meter.End(err) }()
	for w, wasPending := c.snapshots.Watch(snapshotByID(id), nil).AtLeastEvery(snapshotPollInterval), false; ; {
		seen, err := w.Next(ctx)
		switch {
		case err != nil:
			return volume.Snapshot{}, unfinished(err, "it goes on in EC2, and needs no repeat", "%s has not completed yet", id)
		case !seen.Found && c.pending.readAt(seen.Began).reflects(w.Began):
			return volume.Snapshot{}, notFound(id, c.Region())
		case !seen.Found:
		case seen.Value[0].State == volume.SnapshotCompleted:
			if _, isNew := c.newSnapshot(id, c.pending.now()); wasPending || isNew {
				c.pending.recordReply(completionOf(id), opModify, func(r *reply) { r.Snapshot = seen.Value[0] })
			}
			return seen.Value[0], nil
		case seen.Value[0].State == volume.SnapshotError:
			return volume.Snapshot{}, seen.Value[0].Err()
		default:
			wasPending = true
			meter.Set(seen.Value[0].Progress)
		}
	}
}
