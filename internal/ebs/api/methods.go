package api

import (
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/kms"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
)

// Methods are the API calls that Berth makes.
//
// They stand in place of the SDK's clients, which no field may refer to. Templates
// can call any method by name, so the linker keeps every method of a type that a
// field refers to: for EC2's client, some 900 methods and a third of the binary.
type Methods struct {
	DescribeAvailabilityZones    Call[ec2.DescribeAvailabilityZonesInput, ec2.DescribeAvailabilityZonesOutput]
	DescribeInstanceTypes        Call[ec2.DescribeInstanceTypesInput, ec2.DescribeInstanceTypesOutput]
	DescribeInstances            Call[ec2.DescribeInstancesInput, ec2.DescribeInstancesOutput]
	DescribeLockedSnapshots      Call[ec2.DescribeLockedSnapshotsInput, ec2.DescribeLockedSnapshotsOutput]
	DescribeSnapshots            Call[ec2.DescribeSnapshotsInput, ec2.DescribeSnapshotsOutput]
	DescribeVolumeStatus         Call[ec2.DescribeVolumeStatusInput, ec2.DescribeVolumeStatusOutput]
	DescribeVolumes              Call[ec2.DescribeVolumesInput, ec2.DescribeVolumesOutput]
	DescribeVolumesModifications Call[ec2.DescribeVolumesModificationsInput, ec2.DescribeVolumesModificationsOutput]
	GetEbsDefaultKmsKeyId        Call[ec2.GetEbsDefaultKmsKeyIdInput, ec2.GetEbsDefaultKmsKeyIdOutput] //nolint:revive // named as in the SDK
	DescribeKey                  Call[kms.DescribeKeyInput, kms.DescribeKeyOutput]
	ReceiveMessage               Call[sqs.ReceiveMessageInput, sqs.ReceiveMessageOutput]
	DeleteMessage                Call[sqs.DeleteMessageInput, sqs.DeleteMessageOutput]
	CreateVolumeDryRun           Call[ec2.CreateVolumeInput, ec2.CreateVolumeOutput]
	CreateTagsDryRun             Call[ec2.CreateTagsInput, ec2.CreateTagsOutput]
	DeleteTagsDryRun             Call[ec2.DeleteTagsInput, ec2.DeleteTagsOutput]

	AttachVolume               Change[ec2.AttachVolumeInput, ec2.AttachVolumeOutput]
	CopyVolumes                Change[ec2.CopyVolumesInput, ec2.CopyVolumesOutput]
	CreateSnapshot             Change[ec2.CreateSnapshotInput, ec2.CreateSnapshotOutput]
	CreateSnapshots            Change[ec2.CreateSnapshotsInput, ec2.CreateSnapshotsOutput]
	CreateTags                 Change[ec2.CreateTagsInput, ec2.CreateTagsOutput]
	CreateVolume               Change[ec2.CreateVolumeInput, ec2.CreateVolumeOutput]
	DeleteSnapshot             Change[ec2.DeleteSnapshotInput, ec2.DeleteSnapshotOutput]
	DeleteTags                 Change[ec2.DeleteTagsInput, ec2.DeleteTagsOutput]
	DeleteVolume               Change[ec2.DeleteVolumeInput, ec2.DeleteVolumeOutput]
	DetachVolume               Change[ec2.DetachVolumeInput, ec2.DetachVolumeOutput]
	EnableFastSnapshotRestores Change[ec2.EnableFastSnapshotRestoresInput, ec2.EnableFastSnapshotRestoresOutput]
	LockSnapshot               Change[ec2.LockSnapshotInput, ec2.LockSnapshotOutput]
	ModifyVolume               Change[ec2.ModifyVolumeInput, ec2.ModifyVolumeOutput]
}

func newMethods(s *sender, compute *ec2.Client, keys *kms.Client, queues *sqs.Client) Methods {
	return Methods{
		DescribeAvailabilityZones:    newCall(s, "ec2:DescribeAvailabilityZones", compute.DescribeAvailabilityZones),
		DescribeInstanceTypes:        newCall(s, "ec2:DescribeInstanceTypes", compute.DescribeInstanceTypes),
		DescribeInstances:            newCall(s, "ec2:DescribeInstances", compute.DescribeInstances),
		DescribeLockedSnapshots:      newCall(s, "ec2:DescribeLockedSnapshots", compute.DescribeLockedSnapshots),
		DescribeSnapshots:            newCall(s, "ec2:DescribeSnapshots", compute.DescribeSnapshots),
		DescribeVolumeStatus:         newCall(s, "ec2:DescribeVolumeStatus", compute.DescribeVolumeStatus),
		DescribeVolumes:              newCall(s, "ec2:DescribeVolumes", compute.DescribeVolumes),
		DescribeVolumesModifications: newCall(s, "ec2:DescribeVolumesModifications", compute.DescribeVolumesModifications),
		GetEbsDefaultKmsKeyId:        newCall(s, "ec2:GetEbsDefaultKmsKeyId", compute.GetEbsDefaultKmsKeyId),
		DescribeKey:                  newCall(s, "kms:DescribeKey", keys.DescribeKey),
		ReceiveMessage:               newCall(s, "sqs:ReceiveMessage", queues.ReceiveMessage),
		DeleteMessage:                newCall(s, "sqs:DeleteMessage", queues.DeleteMessage),
		CreateVolumeDryRun:           newCall(s, "ec2:CreateVolume", compute.CreateVolume),
		CreateTagsDryRun:             newCall(s, "ec2:CreateTags", compute.CreateTags),
		DeleteTagsDryRun:             newCall(s, "ec2:DeleteTags", compute.DeleteTags),

		AttachVolume:               newCall(s, "ec2:AttachVolume", compute.AttachVolume).change(notIdempotent),
		CopyVolumes:                newCall(s, "ec2:CopyVolumes", compute.CopyVolumes).change(idempotent),
		CreateSnapshot:             newCall(s, "ec2:CreateSnapshot", compute.CreateSnapshot).change(notIdempotent),
		CreateSnapshots:            newCall(s, "ec2:CreateSnapshots", compute.CreateSnapshots).change(notIdempotent),
		CreateTags:                 newCall(s, "ec2:CreateTags", compute.CreateTags).change(idempotent),
		CreateVolume:               newCall(s, "ec2:CreateVolume", compute.CreateVolume).change(idempotent),
		DeleteSnapshot:             newCall(s, "ec2:DeleteSnapshot", compute.DeleteSnapshot).change(idempotent),
		DeleteTags:                 newCall(s, "ec2:DeleteTags", compute.DeleteTags).change(idempotent),
		DeleteVolume:               newCall(s, "ec2:DeleteVolume", compute.DeleteVolume).change(idempotent),
		DetachVolume:               newCall(s, "ec2:DetachVolume", compute.DetachVolume).change(idempotent),
		EnableFastSnapshotRestores: newCall(s, "ec2:EnableFastSnapshotRestores", compute.EnableFastSnapshotRestores).change(idempotent),
		LockSnapshot:               newCall(s, "ec2:LockSnapshot", compute.LockSnapshot).change(idempotent),
		ModifyVolume:               newCall(s, "ec2:ModifyVolume", compute.ModifyVolume).change(notIdempotent),
	}
}
