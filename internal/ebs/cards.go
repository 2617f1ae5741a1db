package ebs

import (
	"context"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/berth-ebs/berth/internal/ebs/poll"
	"github.com/berth-ebs/berth/internal/instancetype"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

const cardsOfType cacheKey[volume.InstanceType, int] = "cards"

// pickCard spreads volumes over an instance's EBS cards, each of which has its own
// bandwidth and slots. The card is nil for an instance with only one. Call release
// once the attach has been sent, so that the next pick counts it.
func (c *Client) pickCard(ctx context.Context, seen poll.Result[volume.Instance], id volume.ID) (card *int32, release func(), err error) {
	instance := seen.Value
	cards := c.cardsOf(ctx, instance.Type)
	if cards <= 1 {
		return nil, func() {}, nil
	}
	if release, err = c.locks.lock(ctx, "the cards of "+resource(instance.ID)); err != nil {
		return nil, nil, err
	}
	var attached []volume.Attachment
	for _, w := range c.pending.all(c.pending.readAt(seen.Began)) {
		if a := w.Reply.Attachment; a.Instance == instance.ID && a.Volume != id {
			attached = append(attached, a)
		}
	}
	return new(emptiestCard(cards, append(attached, instance.Attachments...))), release, nil
}

func emptiestCard(cards int, attached []volume.Attachment) int32 {
	cardOf := map[volume.ID]int32{}
	for _, a := range attached {
		cardOf[a.Volume] = a.Card
	}
	load := make([]int, cards)
	for _, card := range cardOf {
		if card >= 0 && int(card) < cards {
			load[card]++
		}
	}
	return int32(slices.Index(load, slices.Min(load)))
}

// cardsOf asks EC2 once, and only about a type that may be newer than the built-in table.
func (c *Client) cardsOf(ctx context.Context, t volume.InstanceType) int {
	limits, known := instancetype.Lookup(t)
	if known || t == "" || instancetype.IsOfOlderFamily(t) {
		return limits.Cards
	}
	release, err := c.locks.lock(ctx, "the cards of "+resource(t))
	if err != nil {
		return limits.Cards
	}
	defer release()
	if cards, ok := cardsOfType.get(c.cache, t); ok {
		return cards
	}
	ctx, cancel := context.WithTimeout(ctx, optionalCallTimeout)
	defer cancel()
	reply, err := c.api.DescribeInstanceTypes.Send(ctx, &ec2.DescribeInstanceTypesInput{InstanceTypes: []types.InstanceType{types.InstanceType(t)}})
	c.noteIfDenied(ctx, c.api.DescribeInstanceTypes.Action, err, "new instance types are taken to have one EBS card")
	if err == nil && len(reply.InstanceTypes) == 1 && reply.InstanceTypes[0].EbsInfo != nil {
		limits.Cards = int(aws.ToInt32(reply.InstanceTypes[0].EbsInfo.MaximumEbsCards))
	}
	if problem.KindOf(err) != problem.Unavailable {
		cardsOfType.set(c.cache, t, limits.Cards, 24*time.Hour)
	}
	return limits.Cards
}
