package ebs

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// These fail if IAM would deny a change. They change nothing.

// CheckMaySnapshot is for a snapshot of a volume, with the given tags.
func (c *Client) CheckMaySnapshot(ctx context.Context, id volume.ID, tags volume.Tags) error {
	return dryRun(ctx, c.api.CreateSnapshot, &ec2.CreateSnapshotInput{DryRun: aws.Bool(true), VolumeId: optionalText(id), TagSpecifications: tagsAtCreation(types.ResourceTypeSnapshot, tags)})
}

// CheckMayCreate also fails for a KMS key that is definitely bad.
func (c *Client) CheckMayCreate(ctx context.Context, spec volume.Spec) error {
	if spec.Key != "" {
		if err := c.checkKeyNow(ctx, spec.Key); err != nil {
			return err
		}
	}
	request := createRequest(spec)
	request.DryRun = aws.Bool(true)
	return dryRun(ctx, c.api.CreateVolume, request)
}

// CheckMayDetachAndAttach is for a volume that leaves an instance, and one like it that takes its place.
func (c *Client) CheckMayDetachAndAttach(ctx context.Context, a volume.Attachment) error {
	id, instance := optionalText(a.Volume), optionalText(a.Instance)
	return problem.Join(
		dryRun(ctx, c.api.DetachVolume, &ec2.DetachVolumeInput{DryRun: aws.Bool(true), VolumeId: id, InstanceId: instance}),
		dryRun(ctx, c.api.AttachVolume, &ec2.AttachVolumeInput{DryRun: aws.Bool(true), VolumeId: id, InstanceId: instance, Device: optionalText(a.Device)}))
}
