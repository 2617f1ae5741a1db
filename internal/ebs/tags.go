package ebs

import (
	"context"
	"maps"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// ChangeTags removes tags from a volume, and then adds tags or replaces their values.
// This client's reads show the change at once.
func (c *Client) ChangeTags(ctx context.Context, id volume.ID, add volume.Tags, remove []string) error {
	if err := add.Validate(); err != nil {
		return err
	}
	changes := map[string]*string{}
	record := func(r *reply) {
		r.Tags = maps.Collect(maps.All(r.Tags))
		maps.Copy(r.Tags, changes)
	}
	if len(remove) > 0 { // to EC2, no keys would mean all of them
		request := &ec2.DeleteTagsInput{Resources: []string{string(id)}, Tags: fromKeys(remove)}
		for _, key := range remove {
			changes[key] = nil
		}
		if _, err := send(ctx, c.pending, tagsOf(id), opTag, c.api.DeleteTags, request, func(r *reply, _ *ec2.DeleteTagsOutput) { record(r) }); err != nil {
			return err
		}
	}
	if len(add) == 0 {
		return nil
	}
	for key, value := range add {
		changes[key] = &value
	}
	request := &ec2.CreateTagsInput{Resources: []string{string(id)}, Tags: fromTags(add)}
	_, err := send(ctx, c.pending, tagsOf(id), opTag, c.api.CreateTags, request, func(r *reply, _ *ec2.CreateTagsOutput) { record(r) })
	if name, renamed := add[volume.TagName]; renamed && err == nil {
		c.pending.recordReply(volumeWith(byTag(volume.TagName, name)), opTag, func(r *reply) { r.Volume = id })
	}
	return err
}

// RemoveTagIf removes a tag only if it has this value, which EC2 checks on its current state.
func (c *Client) RemoveTagIf(ctx context.Context, id volume.ID, key, value string) error {
	request := &ec2.DeleteTagsInput{Resources: []string{string(id)}, Tags: fromTags(volume.Tags{key: value})}
	_, err := send(ctx, c.pending, tagsOf(id), opTag, c.api.DeleteTags, request, func(r *reply, _ *ec2.DeleteTagsOutput) {
		r.Tags = maps.Collect(maps.All(r.Tags))
		delete(r.Tags, key) // the reply does not say whether it was removed, so only reads can tell
	})
	return err
}

// TagSnapshot adds tags to a snapshot, or replaces their values.
func (c *Client) TagSnapshot(ctx context.Context, id volume.SnapshotID, tags volume.Tags) error {
	request := &ec2.CreateTagsInput{Resources: []string{string(id)}, Tags: fromTags(tags)}
	_, err := send(ctx, c.pending, tagsOf(id), opTag, c.api.CreateTags, request, nil)
	return err
}

// CheckMayChangeTags fails if IAM would deny [Client.ChangeTags]. It changes nothing.
func (c *Client) CheckMayChangeTags(ctx context.Context, id volume.ID, add volume.Tags, remove []string) error {
	var removal, addition error
	if len(remove) > 0 {
		_, removal = c.api.DeleteTagsDryRun.Send(ctx, &ec2.DeleteTagsInput{DryRun: aws.Bool(true), Resources: []string{string(id)}, Tags: fromKeys(remove)})
	}
	if len(add) > 0 {
		_, addition = c.api.CreateTagsDryRun.Send(ctx, &ec2.CreateTagsInput{DryRun: aws.Bool(true), Resources: []string{string(id)}, Tags: fromTags(add)})
	}
	for _, err := range []error{removal, addition} {
		if problem.KindOf(err) == problem.Denied {
			return err
		}
	}
	return nil
}

func fromKeys(keys []string) (tags []types.Tag) {
	for _, key := range keys {
		tags = append(tags, types.Tag{Key: &key})
	}
	return tags
}

func toTags(tags []types.Tag) volume.Tags {
	converted := make(volume.Tags, len(tags))
	for _, tag := range tags {
		converted[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	return converted
}

// fromTags keeps a fixed order, so that a replayed request is the same request.
func fromTags(tags volume.Tags) []types.Tag {
	converted := make([]types.Tag, 0, len(tags))
	for _, key := range tags.Keys() {
		converted = append(converted, types.Tag{Key: &key, Value: aws.String(tags[key])})
	}
	return converted
}

func tagsAtCreation(resource types.ResourceType, tags volume.Tags) []types.TagSpecification {
	return []types.TagSpecification{{ResourceType: resource, Tags: fromTags(tags)}}
}

// withTagChanges returns the tags as they are after the changes, in which nil removes a key.
func withTagChanges(tags volume.Tags, changes map[string]*string) volume.Tags {
	for key, value := range changes {
		if tags = tags.With(key, aws.ToString(value)); value == nil {
			delete(tags, key)
		}
	}
	return tags
}
