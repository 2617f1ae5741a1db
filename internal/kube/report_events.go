package kube

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// ListedEvent is an Event as it is read back.
type ListedEvent struct {
	Event
	// UID is that of the object which it is about.
	UID string
	// Last is when it was last repeated.
	Last time.Time
}

// ClaimEventsWithReason lists such Events on the claims of all namespaces, oldest first.
func (c *Client) ClaimEventsWithReason(ctx context.Context, reason string) ([]ListedEvent, error) {
	return c.listEvents(ctx, "", "involvedObject.kind=PersistentVolumeClaim,reason="+reason)
}

// EventsAbout lists the Events of one object, oldest first.
func (c *Client) EventsAbout(ctx context.Context, namespace, uid string) ([]ListedEvent, error) {
	return c.listEvents(ctx, namespace, "involvedObject.uid="+uid)
}

func (c *Client) listEvents(ctx context.Context, namespace, selector string) ([]ListedEvent, error) {
	events, err := resource[*corev1.Event, ListedEvent]{
		group: c.core, name: "events", namespace: namespace, fields: selector, convert: toListedEvent,
	}.list(ctx)
	slices.SortStableFunc(events, func(a, b ListedEvent) int { return a.Last.Compare(b.Last) })
	return events, err
}

func toListedEvent(object *corev1.Event) (ListedEvent, bool) {
	// The two versions of the Events API keep the time in different fields.
	times := []time.Time{object.LastTimestamp.Time, object.EventTime.Time}
	if object.Series != nil {
		times = append(times, object.Series.LastObservedTime.Time)
	}
	return ListedEvent{
		Event: Event{Warning: object.Type == corev1.EventTypeWarning, Reason: object.Reason, Message: object.Message},
		UID:   string(object.InvolvedObject.UID), Last: slices.MaxFunc(times, time.Time.Compare),
	}, true
}
