package ebs

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"golang.org/x/sync/errgroup"

	"github.com/berth-ebs/berth/internal/ebs/api"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/progress"
	"github.com/berth-ebs/berth/internal/volume"
)

// Create returns the one volume with the spec's name, making it if there is
// none. It succeeds only once that volume has been seen to be available. After an
// error of kind Unavailable the volume may exist, and a repeat finds it.
//
// A spec with no zone accepts an existing volume in any.
func (c *Client) Create(ctx context.Context, spec volume.Spec) (volume.Volume, error) {
	return c.CreateChecked(ctx, spec, nil)
}

// CreateChecked is [Client.Create] for a caller that has looked for signs of earlier data. If the name turns out to have had
// a volume, that may just have been deleted. So recheck, unless it is nil, is called once reads must show that volume's last snapshot.
func (c *Client) CreateChecked(ctx context.Context, spec volume.Spec, recheck func() error) (v volume.Volume, err error) {
	if err := spec.Validate(); err != nil {
		return v, err
	}
	ctx, cancel := c.bounded(ctx)
	defer cancel()
	end := progress.Beginf(ctx, progress.Create, "%q", spec.Name)
	defer func() { end(err) }()

	if v, err = c.create(ctx, spec, recheck); err != nil {
		return volume.Volume{}, err
	}
	for _, r := range []resource{creationOf(v.ID), volumeWith(nameOf(spec))} {
		c.pending.recordReply(r, opCreate, func(r *reply) { r.Volume = v.ID })
	}
	return v, nil
}

func nameOf(spec volume.Spec) query { return byTag(spec.NameKey(), spec.Name) }

func (c *Client) create(ctx context.Context, spec volume.Spec, recheck func() error) (volume.Volume, error) {
	var nearMiss errgroup.Group           // it runs beside the search for the name, so that it costs no time
	if spec.NameKey() == volume.TagName { // no person types the other names
		name := volume.Named(spec.Name)
		nearMiss.Go(func() error { return c.CheckNoNearMiss(ctx, name) })
	}
	// Tokens expire, and may be per zone, so the tag is asked first.
	found, err := c.volumesNamed(ctx, nameOf(spec))
	if err != nil {
		return volume.Volume{}, err
	}
	if len(found) > 0 {
		if v, err := c.useExisting(ctx, spec, found); !errors.Is(err, errVanished) {
			if err == nil && spec.NameKey() == volume.TagName && !spec.Source.IsBlank() {
				progress.Notef(ctx, "%s was restored earlier, at %s UTC, and keeps all that was written to it since", v.ID, v.Created.UTC().Format(time.DateTime))
			}
			return v, err
		}
	}
	if err := cmp.Or(c.checkKey(ctx, spec.Key), nearMiss.Wait()); err != nil {
		return volume.Volume{}, err
	}
	if spec, err = c.withSource(ctx, spec); err != nil {
		return volume.Volume{}, err
	}
	name := nameOf(spec).String()
	g, _ := nextGeneration.get(c.cache, name)
	isChecked := recheck != nil
	for g = max(g, 1); ; g++ {
		v, err := c.createWithToken(ctx, spec, clientToken(spec, g))
		if !errors.Is(err, errTokenSpent) {
			return v, err
		} else if isChecked && v.ID != "" && v.Tags[volume.TagCreatedBy] == "" {
			return volume.Volume{}, problem.Refused.Errorf("%s was created for this mount and still exists, but something has taken all of Berth's tags off it", v.ID).
				Remedyf("give it its name and tags again; if it is retired, run berth modify %s --tag %s=berth", v.ID, volume.TagCreatedBy)
		}
		if recheck != nil {
			progress.Notef(ctx, "%q has had a volume, so Berth waits until reads must show its snapshots", spec.Name)
			if err := cmp.Or(c.AwaitConsistency(ctx, time.Now()), recheck()); err != nil {
				return volume.Volume{}, err
			}
			recheck = nil
		}
		nextGeneration.set(c.cache, name, g+1, time.Hour)
	}
}

// withSource adds what a restore takes from its snapshot. One of an encrypted snapshot must ask for encryption,
// since EC2 refuses to be told otherwise. The field cannot be left out, because IAM policies test it.
func (c *Client) withSource(ctx context.Context, spec volume.Spec) (volume.Spec, error) {
	isCSI := spec.NameKey() == volume.TagCSIVolumeName // its requests must be the AWS driver's, so they get no lineage
	if spec.Source.Snapshot == "" || isCSI && (spec.Encrypted || spec.Key != "") {
		return spec, nil
	}
	source, err := c.Snapshot(ctx, spec.Source.Snapshot)
	if spec.Encrypted = spec.Encrypted || source.Encrypted; !isCSI {
		spec.Ancestors = source.Lineage()
	}
	return spec, IgnoreIAMDenial(problem.NotFound.Ignore(err)) // the create then tells
}

// errTokenSpent says that a client token belongs to a volume that has been deleted or renamed.
var errTokenSpent = errors.New("the client token is spent")

func (c *Client) createWithToken(ctx context.Context, spec volume.Spec, token string) (volume.Volume, error) {
	v, err := c.sendCreate(ctx, spec, token)
	switch code := api.CodeOf(err); {
	case isOfDeletedVolume(err):
		return v, errTokenSpent
	case code == api.CodeTokenMismatch: // an earlier request may own the name
		return c.awaitExisting(ctx, spec, errTokenSpent)
	case code == "VolumeLimitExceeded": // EC2 checks the quota before the token
		return c.awaitExisting(ctx, spec, err)
	case spec.Source.Snapshot != "" && !spec.Encrypted && spec.Key == "" && api.Says(err, "InvalidParameterCombination", "ncrypt"):
		return v, problem.WithRemedy(err, "%s is encrypted, so ask for encryption, or allow %s", spec.Source, c.api.DescribeSnapshots.Action)
	case err != nil:
		return v, err
	}
	p := &pendingVolume{c: c, spec: spec, createState: createState{latest: v, token: token, unused: v.State == volume.StateCreating}}
	if v, err = p.await(ctx); errors.Is(err, errVanished) {
		return v, c.explainDeletion(ctx, spec, p.latest)
	}
	return v, err
}

func (c *Client) sendCreate(ctx context.Context, spec volume.Spec, token string) (volume.Volume, error) {
	if spec.Source.Volume != "" {
		return c.sendCopy(ctx, spec, token)
	}
	if spec.Zone == "" && spec.ZoneID == "" {
		return volume.Volume{}, problem.Invalid.Errorf("a new volume needs a zone").Remedyf("name a zone of %s", c.Region())
	}
	request := createRequest(spec)
	request.ClientToken = &token
	made, err := send(ctx, c.pending, volumeWith(nameOf(spec)), opCreate, c.api.CreateVolume, request, nil)
	if err != nil {
		return volume.Volume{}, err
	}
	return toVolume(types.Volume{VolumeId: made.VolumeId, State: made.State, KmsKeyId: made.KmsKeyId, Encrypted: made.Encrypted}), nil
}

// createRequest sets the fields as the AWS driver sets them: a token replays only the same request.
func createRequest(spec volume.Spec) *ec2.CreateVolumeInput {
	request := &ec2.CreateVolumeInput{
		AvailabilityZone:         optionalText(spec.Zone),
		OutpostArn:               optionalText(spec.OutpostARN),
		VolumeType:               types.VolumeType(cmp.Or(spec.Type, volume.DefaultType)),
		Size:                     optionalNumber(spec.Size),
		Iops:                     optionalNumber(spec.IOPS),
		Throughput:               optionalNumber(spec.Throughput),
		Encrypted:                aws.Bool(spec.Encrypted || spec.Key != ""),
		KmsKeyId:                 optionalText(spec.Key),
		MultiAttachEnabled:       &spec.MultiAttach,
		SnapshotId:               optionalText(spec.Source.Snapshot),
		VolumeInitializationRate: optionalNumber(spec.InitializationRate),
		TagSpecifications:        tagsAtCreation(types.ResourceTypeVolume, spec.AllTags()),
	}
	if spec.Zone == "" {
		request.AvailabilityZoneId = optionalText(spec.ZoneID)
	}
	return request
}

// sendCopy clones a volume. A clone is always in its source's zone, under its source's key.
func (c *Client) sendCopy(ctx context.Context, spec volume.Spec, token string) (volume.Volume, error) {
	made, err := send(ctx, c.pending, volumeWith(nameOf(spec)), opCreate, c.api.CopyVolumes, &ec2.CopyVolumesInput{
		ClientToken:        &token,
		SourceVolumeId:     optionalText(spec.Source.Volume),
		VolumeType:         types.VolumeType(cmp.Or(spec.Type, volume.DefaultType)),
		Size:               optionalNumber(spec.Size),
		Iops:               optionalNumber(spec.IOPS),
		Throughput:         optionalNumber(spec.Throughput),
		MultiAttachEnabled: &spec.MultiAttach,
		TagSpecifications:  tagsAtCreation(types.ResourceTypeVolume, spec.AllTags()),
	}, nil)
	if err != nil {
		return volume.Volume{}, err
	}
	if len(made.Volumes) != 1 {
		return volume.Volume{}, fmt.Errorf("CopyVolumes answered with %d volumes for one source", len(made.Volumes))
	}
	return toVolume(made.Volumes[0]), nil
}

// A generation numbers the client tokens of one name, from 1. A name moves to the
// next only once EC2 has shown that the token's volume is deleted, or no longer has the name.
type generation int

const nextGeneration cacheKey[string, generation] = "generation"

// clientToken is the same on every host and after every restart, which is what
// makes racing and repeated creates yield one volume. CSI names get the AWS
// driver's tokens, so that Berth can finish what that driver began.
func clientToken(spec volume.Spec, g generation) string {
	seed := spec.Name
	switch {
	case spec.NameKey() != volume.TagCSIVolumeName:
		seed = fmt.Sprintf("berth\x00%s\x00%s\x00%d", spec.NameKey(), spec.Name, g)
	case g > 1:
		seed = fmt.Sprintf("%s-%d", spec.Name, g)
	}
	sum := sha256.Sum256([]byte(seed))
	return hex.EncodeToString(sum[:])
}

func isOfDeletedVolume(err error) bool {
	return api.Says(err, api.CodeTokenMismatch, "already deleted")
}
