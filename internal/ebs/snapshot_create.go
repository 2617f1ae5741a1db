package ebs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/berth-ebs/berth/internal/ebs/api"
	"github.com/berth-ebs/berth/internal/ebs/poll"
	"github.com/berth-ebs/berth/internal/pause"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/volume"
)

// SnapshotRequest describes a snapshot to take.
type SnapshotRequest struct {
	Volume volume.ID
	// Name identifies the request: repeating it returns the same snapshot.
	Name string
	// NameTag is the tag that holds Name: [volume.TagName] unless set.
	NameTag     string
	Description string
	OutpostARN  string
	Tags        volume.Tags
}

func (r SnapshotRequest) nameKey() string { return cmp.Or(r.NameTag, volume.TagName) }

func (r SnapshotRequest) query() query { return byTag(r.nameKey(), r.Name) }

// CreateSnapshot starts a snapshot, or finds the one with this name. It does not wait for it to complete.
func (c *Client) CreateSnapshot(ctx context.Context, request SnapshotRequest) (volume.Snapshot, error) {
	s, _, err := c.CreateOrJoinSnapshot(ctx, request)
	return s, err
}

// CreateOrJoinSnapshot is [Client.CreateSnapshot], and also reports whether another request had started the snapshot.
func (c *Client) CreateOrJoinSnapshot(ctx context.Context, request SnapshotRequest) (_ volume.Snapshot, joined bool, err error) {
	request.Tags = request.Tags.With(request.nameKey(), request.Name)
	if err := cmp.Or(volume.ValidateName(request.Name), request.Tags.Validate()); err != nil {
		return volume.Snapshot{}, false, err
	}
	ctx, cancel := c.bounded(ctx)
	defer cancel()
	release, err := c.locks.lock(ctx, snapshotWith(request.query()))
	if err != nil {
		return volume.Snapshot{}, false, err
	}
	defer release()
	end := progress.Beginf(ctx, progress.Snapshot, "%s as %q", request.Volume, request.Name)
	defer func() { end(err) }()

	return findOrSend(ctx,
		func() (volume.Snapshot, bool, error) { return c.snapshotNamed(ctx, request) },
		func() (volume.Snapshot, error) { return c.sendSnapshot(ctx, request) })
}

// findOrSend sends a request for snapshots, which has no client token, only while a search shows that it has had no effect.
// It also reports whether what it found came from another request.
func findOrSend[Taken any](ctx context.Context, find func() (Taken, bool, error), send func() (Taken, error)) (_ Taken, joined bool, _ error) {
	for attempt, unanswered := 1, false; ; attempt++ {
		if taken, found, err := find(); found || err != nil {
			return taken, !unanswered, err
		}
		taken, err := send()
		switch {
		case errors.Is(err, api.ErrOutcomeUnknown):
			unanswered = true // the next search for the name waits until reads must show this attempt
		case api.CodeOf(err) == "SnapshotCreationPerVolumeRateExceeded" && attempt < maxSnapshotAttempts:
			progress.Notef(ctx, "EC2 wants 15 s between snapshots of one volume; waiting")
			_ = pause.For(ctx, 6*time.Second) // if the context ended, the check below sees it
		default:
			return taken, false, err
		}
		if attempt == maxSnapshotAttempts || ctx.Err() != nil {
			return taken, false, err
		}
	}
}

// snapshotNamed stands in for the client token that CreateSnapshot lacks.
func (c *Client) snapshotNamed(ctx context.Context, request SnapshotRequest) (s volume.Snapshot, found bool, err error) {
	q := request.query()
	seen := c.snapshots.Read(ctx, q)
	for seen.Err == nil && !seen.Found {
		read := c.pending.readAt(seen.Began)
		earlier := c.pending.get(snapshotWith(q), read)
		if taken, exists := c.newSnapshot(earlier.Reply.Snapshot.ID, read); exists {
			seen.Value = []volume.Snapshot{taken}
			break
		} else if read.reflects(earlier.Unanswered) {
			break
		}
		seen = c.snapshots.Poll(ctx, q, time.Now().Add(poll.MaxInterval/4))
	}
	if seen.Err != nil || len(seen.Value) == 0 {
		return s, false, seen.Err
	}
	s = slices.MinFunc(seen.Value, func(a, b volume.Snapshot) int { return a.Started.Compare(b.Started) })
	if s.Volume != request.Volume {
		return s, true, problem.Conflict.Errorf("the snapshot name %q is taken by %s, of %s", request.Name, s.ID, s.Volume).Remedyf("choose another name")
	}
	return s, true, nil
}

// newSnapshot returns a snapshot that exists, though it may be too new for the read to show.
func (c *Client) newSnapshot(id volume.SnapshotID, read freshness) (volume.Snapshot, bool) {
	s := c.pending.get(creationOf(id), read).Reply.Snapshot
	return s, s.ID != "" && !c.pending.isDeleted(deletionOf(id), read)
}

func (c *Client) sendSnapshot(ctx context.Context, request SnapshotRequest) (s volume.Snapshot, err error) {
	_, err = send(ctx, c.pending, snapshotWith(request.query()), opCreate, c.api.CreateSnapshot, &ec2.CreateSnapshotInput{
		VolumeId:          optionalText(request.Volume),
		Description:       optionalText(request.Description),
		OutpostArn:        optionalText(request.OutpostARN),
		TagSpecifications: tagsAtCreation(types.ResourceTypeSnapshot, request.Tags),
	}, func(r *reply, made *ec2.CreateSnapshotOutput) {
		s = toSnapshot(types.Snapshot{
			SnapshotId: made.SnapshotId, VolumeId: made.VolumeId, State: made.State, VolumeSize: made.VolumeSize,
			Encrypted: made.Encrypted, KmsKeyId: made.KmsKeyId, StartTime: made.StartTime, Tags: made.Tags,
		})
		r.Snapshot = s
	})
	if err != nil {
		return s, fmt.Errorf("snapshot %s: %w", request.Volume, err)
	}
	c.pending.recordReply(creationOf(s.ID), opCreate, func(r *reply) { r.Snapshot = s })
	return s, nil
}

const maxSnapshotAttempts = 4

const snapshotRevision cacheKey[volume.SnapshotID, volume.Revision] = "snapshot-revision"

// NoteRevision remembers for a while which revision of a disk a snapshot holds.
func (c *Client) NoteRevision(id volume.SnapshotID, revision volume.Revision, lifetime time.Duration) {
	snapshotRevision.set(c.cache, id, revision, lifetime)
}

// RevisionOf returns what [Client.NoteRevision] was told, or nothing.
func (c *Client) RevisionOf(id volume.SnapshotID) volume.Revision {
	revision, _ := snapshotRevision.get(c.cache, id)
	return revision
}

const optionsApplied cacheKey[volume.SnapshotID, bool] = "options-applied"

// ApplySnapshotOptions gives a snapshot its options, and can be repeated. If EC2 refuses them
// for a snapshot that this client has only just taken, the snapshot is deleted,
// so that none is left that lacks them. An older one may be in use, so it stays.
func (c *Client) ApplySnapshotOptions(ctx context.Context, id volume.SnapshotID, options volume.SnapshotOptions) error {
	if len(options.FastRestoreZones) == 0 && options.Lock == (volume.Lock{}) || optionsApplied.has(c.cache, id) {
		return nil
	}
	ctx, cancel := c.bounded(ctx)
	defer cancel()
	_, isNew := c.newSnapshot(id, c.pending.now())
	err := c.enableFastRestore(ctx, id, options.FastRestoreZones)
	if err == nil {
		err = c.lock(ctx, id, options.Lock) // last, because it cannot be undone
	}
	switch kind := problem.KindOf(err); {
	case err == nil:
		optionsApplied.set(c.cache, id, true, 24*time.Hour)
		return nil
	case !isNew || kind == problem.Unavailable:
		return err
	case kind == problem.NotFound:
		return problem.Unavailable.Errorf("%s is too new for EC2 to find: %w", id, err)
	}
	if failure := c.DeleteSnapshot(ctx, id); failure != nil {
		return fmt.Errorf("%w (and the new snapshot is left over: %w)", err, failure)
	}
	return fmt.Errorf("the new snapshot was deleted again: %w", err)
}

func (c *Client) enableFastRestore(ctx context.Context, id volume.SnapshotID, zones []volume.Zone) error {
	if len(zones) == 0 {
		return nil
	}
	request := &ec2.EnableFastSnapshotRestoresInput{SourceSnapshotIds: []string{string(id)}, AvailabilityZones: texts(zones)}
	reply, err := send(ctx, c.pending, optionsOf(id), opModify, c.api.EnableFastSnapshotRestores, request, nil)
	if err != nil {
		return fmt.Errorf("enable fast restore of %s: %w", id, err)
	}
	for _, item := range reply.Unsuccessful { // EC2 reports these inside a successful reply
		for _, failure := range item.FastSnapshotRestoreStateErrors {
			if e := failure.Error; e != nil {
				return problem.Failed.Errorf("enable fast restore of %s in %s: %s: %s", id, aws.ToString(failure.AvailabilityZone), aws.ToString(e.Code), aws.ToString(e.Message)).
					Remedyf("check the region's fast restore quota and the snapshot's size")
			}
		}
	}
	return nil
}

func (c *Client) lock(ctx context.Context, id volume.SnapshotID, lock volume.Lock) error {
	if lock == (volume.Lock{}) {
		return nil
	}
	request := &ec2.LockSnapshotInput{
		SnapshotId:    optionalText(id),
		LockMode:      types.LockMode(lock.Mode),
		LockDuration:  optionalNumber(lock.Days),
		CoolOffPeriod: optionalNumber(lock.CoolOffHours),
	}
	if !lock.Expires.IsZero() {
		request.ExpirationDate = &lock.Expires
	}
	if _, err := send(ctx, c.pending, optionsOf(id), opModify, c.api.LockSnapshot, request, nil); err != nil && api.CodeOf(err) != "SnapshotLocked" {
		return fmt.Errorf("lock %s: %w", id, err)
	}
	return nil
}
