package ebs

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/berth-ebs/berth/internal/volume"
)

// text reads one of the SDK's optional strings.
func text[T ~string](s *string) T { return T(aws.ToString(s)) }

// optionalText leaves an empty string out of a request.
func optionalText[T ~string](s T) *string {
	if s == "" {
		return nil
	}
	return aws.String(string(s))
}

// optionalNumber leaves a zero out of a request.
func optionalNumber[T ~int32 | ~int64](n T) *int32 {
	if n == 0 {
		return nil
	}
	return aws.Int32(int32(n))
}

func toVolume(v types.Volume) volume.Volume {
	converted := volume.Volume{
		ID:          text[volume.ID](v.VolumeId),
		State:       volume.State(v.State),
		Size:        volume.GiB(aws.ToInt32(v.Size)),
		Type:        volume.Type(v.VolumeType),
		IOPS:        volume.IOPS(aws.ToInt32(v.Iops)),
		Throughput:  volume.MiBps(aws.ToInt32(v.Throughput)),
		Encrypted:   aws.ToBool(v.Encrypted),
		Key:         text[volume.Key](v.KmsKeyId),
		MultiAttach: aws.ToBool(v.MultiAttachEnabled),
		Source:      volume.Source{Snapshot: text[volume.SnapshotID](v.SnapshotId), Volume: text[volume.ID](v.SourceVolumeId)},
		Created:     aws.ToTime(v.CreateTime),
		Tags:        toTags(v.Tags),
		Placement: volume.Placement{
			Zone:       text[volume.Zone](v.AvailabilityZone),
			ZoneID:     text[volume.ZoneID](v.AvailabilityZoneId),
			OutpostARN: aws.ToString(v.OutpostArn),
		},
	}
	if zones := v.MultiAvailabilityZoneConfiguration; zones != nil {
		for _, standby := range zones.StandbyAvailabilityZones {
			converted.StandbyZones = append(converted.StandbyZones, text[volume.Zone](standby.AvailabilityZone))
		}
	}
	if converted.Source.Volume != "" {
		converted.Source.Snapshot = "" // a clone may also name the snapshot that its source came from
	}
	for _, a := range v.Attachments {
		if a.State != types.VolumeAttachmentStateDetached {
			converted.Attachments = append(converted.Attachments, volume.Attachment{
				Volume:   converted.ID,
				Instance: text[volume.InstanceID](a.InstanceId),
				Device:   text[volume.DeviceName](a.Device),
				State:    volume.AttachmentState(a.State),
				Since:    aws.ToTime(a.AttachTime),
				Card:     aws.ToInt32(a.EbsCardIndex),

				DeleteOnTermination: aws.ToBool(a.DeleteOnTermination),
			})
		}
	}
	return converted
}

func toInstance(i types.Instance) volume.Instance {
	converted := volume.Instance{
		ID:         text[volume.InstanceID](i.InstanceId),
		Type:       volume.InstanceType(i.InstanceType),
		RootDevice: text[volume.DeviceName](i.RootDeviceName),
		Launched:   aws.ToTime(i.LaunchTime),
		Hibernated: mayBeHibernated(i),
		Tags:       toTags(i.Tags),
		Placement:  volume.Placement{OutpostARN: aws.ToString(i.OutpostArn)},
	}
	if i.State != nil {
		converted.State = volume.InstanceState(i.State.Name)
	}
	if i.Placement != nil {
		converted.Zone = text[volume.Zone](i.Placement.AvailabilityZone)
		converted.ZoneID = text[volume.ZoneID](i.Placement.AvailabilityZoneId)
	}
	for _, m := range i.BlockDeviceMappings {
		if m.Ebs != nil && m.Ebs.Status != types.AttachmentStatusDetached {
			converted.Attachments = append(converted.Attachments, volume.Attachment{
				Volume:   text[volume.ID](m.Ebs.VolumeId),
				Instance: converted.ID,
				Device:   text[volume.DeviceName](m.DeviceName),
				State:    volume.AttachmentState(m.Ebs.Status),
				Since:    aws.ToTime(m.Ebs.AttachTime),
				Card:     aws.ToInt32(m.Ebs.EbsCardIndex),
			})
		}
	}
	return converted
}

// mayBeHibernated allows for EC2 giving one reason for a Spot instance that it has stopped and one that it has
// hibernated. Nor is its reason known for a hibernation that the guest began, so only a plain stop counts as one.
func mayBeHibernated(i types.Instance) bool {
	reason := aws.ToString(cmp.Or(i.StateReason, &types.StateReason{}).Code)
	state := cmp.Or(i.State, &types.InstanceState{}).Name
	switch configured := cmp.Or(i.HibernationOptions, &types.HibernationOptions{}).Configured; {
	case state != types.InstanceStateNameStopping && state != types.InstanceStateNameStopped:
		return false
	case reason == "Client.UserInitiatedHibernate":
		return true
	case configured == nil:
		return reason == "Server.SpotInstanceShutdown"
	default:
		return *configured && reason != "Client.UserInitiatedShutdown" && reason != "Server.ScheduledStop"
	}
}

func toSnapshot(s types.Snapshot) volume.Snapshot {
	var written *volume.Bytes
	if s.State == types.SnapshotStateCompleted && s.FullSnapshotSizeInBytes != nil {
		written = new(volume.Bytes(*s.FullSnapshotSizeInBytes))
	}
	percent, _ := strconv.Atoi(strings.TrimSuffix(aws.ToString(s.Progress), "%")) // a new snapshot's is empty
	if s.State == types.SnapshotStateCompleted {
		percent = 100
	}
	return volume.Snapshot{
		Written:   written,
		Progress:  min(max(percent, 0), 100),
		ID:        text[volume.SnapshotID](s.SnapshotId),
		Volume:    text[volume.ID](s.VolumeId),
		State:     volume.SnapshotState(s.State),
		Failure:   aws.ToString(s.StateMessage),
		Size:      volume.GiB(aws.ToInt32(s.VolumeSize)),
		Encrypted: aws.ToBool(s.Encrypted),
		Key:       text[volume.Key](s.KmsKeyId),
		Started:   aws.ToTime(s.StartTime),
		Tags:      toTags(s.Tags),
	}.WithTagsOfASingle()
}

func texts[T ~string](values []T) []string {
	plain := make([]string, len(values))
	for i, value := range values {
		plain[i] = string(value)
	}
	return plain
}
