package ebs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/berth-ebs/berth/internal/ebs/api"
	"github.com/berth-ebs/berth/internal/pause"
	"github.com/berth-ebs/berth/internal/volume"
)

// EC2's reads are eventually consistent: one may be as much as the read lag behind.
// This file is Berth's whole model of that. Every change is recorded as a pending
// write, and a read can say whether it must already reflect one.

// freshness says how current a read is.
type freshness struct {
	began time.Time
	lag   time.Duration
}

// reflects reports whether the read must show what had happened by the given time.
func (f freshness) reflects(t time.Time) bool { return f.began.Sub(t) > f.lag }

// operation is a kind of write.
type operation string

const (
	opCreate operation = "create"
	opDelete operation = "delete"
	opAttach operation = "attach"
	opDetach operation = "detach"
	opModify operation = "modify"
	opTag    operation = "tag"
)

// resource is what a write changes. Only the latest write to each is kept.
type resource string

func creationOf[ID ~string](id ID) resource   { return "the creation of " + resource(id) }
func deletionOf[ID ~string](id ID) resource   { return "the deletion of " + resource(id) }
func shapeOf(id volume.ID) resource           { return "the shape of " + resource(id) }
func tagsOf[ID ~string](id ID) resource       { return "the tags of " + resource(id) }
func optionsOf(id volume.SnapshotID) resource { return "the options of " + resource(id) }
func volumeWith(name query) resource          { return "the volume with " + resource(name.String()) }
func snapshotWith(name query) resource        { return "the snapshot with " + resource(name.String()) }

func attachmentOf(id volume.ID, instance volume.InstanceID) resource {
	return resource(fmt.Sprintf("the attachment of %s to %s", id, instance))
}

// A write is a change that reads may not show yet.
type write struct {
	Operation operation `json:"operation"`
	// Sent is when EC2 last took the change, or may have.
	Sent time.Time `json:"sent,omitzero"`
	// Unanswered is when an attempt was last sent whose outcome is not known.
	Unanswered time.Time `json:"unanswered,omitzero"`
	// Answered is when EC2 last told of the change, in a reply or in a read.
	Answered time.Time `json:"answered,omitzero"`
	Reply    reply     `json:"reply,omitzero"`
}

// reply is what EC2 has told of a write. Each operation sets its own field.
type reply struct {
	Volume       volume.ID          `json:"volume,omitzero"` // that exists, or has the name
	Snapshot     volume.Snapshot    `json:"snapshot,omitzero"`
	Deleted      bool               `json:"deleted,omitzero"`
	Attachment   volume.Attachment  `json:"attachment,omitzero"`
	Detached     bool               `json:"detached,omitzero"` // the detach is known to have finished
	Modification Modification       `json:"modification,omitzero"`
	Tags         map[string]*string `json:"tags,omitzero"` // nil for one that was removed
}

// latest returns the last moment at which the write may have had an effect.
func (w write) latest() time.Time { return later(w.Sent, w.Answered) }

func later(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

// pendingWrites is the record of a client's writes.
type pendingWrites struct {
	lag   time.Duration
	store *cache
	// unknownUntil is when an earlier process, whose record is lost, can last have written.
	unknownUntil time.Time

	updating sync.Mutex
}

const writeTo cacheKey[resource, write] = "write"

// AssumeUnknownWrites says that another process, whose record is lost, may have been
// changing volumes until now. For one read lag the client is then slow to accept what
// it finds already done. New work is not held up. Call it before any operation.
func (c *Client) AssumeUnknownWrites() { c.pending.unknownUntil = time.Now() }

// WantedSince returns since when an attachment has been asked for without a break, or zero if that is not known.
type WantedSince func(context.Context, volume.ID, volume.InstanceID) time.Time

// KnowWantedAttachments spares those the wait of [Client.AssumeUnknownWrites]. Call it before any operation.
func (c *Client) KnowWantedAttachments(since WantedSince) { c.wantedSince = since }

// IsConsistentWith reports whether every read from now on must show what had happened by the given time.
func (c *Client) IsConsistentWith(t time.Time) bool { return c.pending.now().reflects(t) }

// ConsistentAt returns the first moment at which every read must show what had happened by the given time.
func (c *Client) ConsistentAt(t time.Time) time.Time { return c.pending.reflectedAt(t) }

// AwaitConsistency waits until every read must show what had happened by the given time.
func (c *Client) AwaitConsistency(ctx context.Context, t time.Time) error {
	return pause.For(ctx, time.Until(c.pending.reflectedAt(t)))
}

// reflectedAt returns the first moment at which a read must show what had happened by the given time.
func (p *pendingWrites) reflectedAt(t time.Time) time.Time { return t.Add(p.lag + 1) }

// readAt returns the freshness of a read that began at the given time.
func (p *pendingWrites) readAt(began time.Time) freshness { return freshness{began, p.lag} }

// now returns the freshness of a read that would begin now.
func (p *pendingWrites) now() freshness { return p.readAt(time.Now()) }

// get returns the write to a resource that the read may not show, or else the zero write.
func (p *pendingWrites) get(r resource, read freshness) write {
	if w, ok := writeTo.get(p.store, r); ok && !read.reflects(w.latest()) {
		return w
	}
	return write{}
}

// all returns every write that the read may not show.
func (p *pendingWrites) all(read freshness) []write {
	return slices.DeleteFunc(writeTo.values(p.store), func(w write) bool { return read.reflects(w.latest()) })
}

func (p *pendingWrites) update(r resource, change func(*write)) {
	p.updating.Lock()
	defer p.updating.Unlock()
	w := p.get(r, p.now())
	change(&w)
	// It is kept until the slowest read that began too early to show it has ended.
	writeTo.set(p.store, r, w, time.Until(p.reflectedAt(w.latest()))+api.AttemptTimeout)
}

// begin makes w a write of this operation. The reply to a different operation is dropped.
func (w *write) begin(op operation) {
	if w.Operation != op {
		*w = write{Operation: op, Sent: w.latest()}
	}
}

// recordReply records what EC2 has just told of a change.
func (p *pendingWrites) recordReply(r resource, op operation, apply func(*reply)) {
	p.update(r, func(w *write) {
		w.begin(op)
		w.Answered = time.Now()
		apply(&w.Reply)
	})
}

// send is the one way to change anything in EC2. It records each attempt before making
// it, because the process may not live to hear the answer. apply, if set, adds the answer to the record.
func send[In, Out any](ctx context.Context, p *pendingWrites, r resource, op operation, change api.Change[In, Out], in *In, apply func(*reply, *Out)) (*Out, error) {
	return change.Send(ctx, in, func(attempt func() (*Out, error)) (*Out, error) {
		var earlier write
		p.update(r, func(w *write) {
			earlier = *w
			w.begin(op)
			w.Sent, w.Unanswered = time.Now(), time.Now()
		})
		out, err := attempt()
		p.update(r, func(w *write) {
			switch now := time.Now(); {
			case err == nil:
				w.Operation, w.Sent, w.Unanswered, w.Answered = op, now, earlier.Unanswered, now
				if apply != nil {
					apply(&w.Reply, out)
				}
			case errors.Is(err, api.ErrOutcomeUnknown):
				w.Operation, w.Sent, w.Unanswered = op, now, now
			case cmp.Or(earlier.Operation, op) == op: // refused; a concurrent attempt's reply stays
				w.Sent, w.Unanswered = earlier.Sent, earlier.Unanswered
			default:
				*w = earlier
			}
		})
		return out, err
	})
}

// uncertainSince returns when a change to a volume, with no known outcome, was last
// sent. Until a read reflects that moment, what it shows is no ground for a success.
func (p *pendingWrites) uncertainSince(id volume.ID, read freshness) (since time.Time) {
	if !p.isNew(id, read) {
		since = p.unknownUntil
	}
	return later(since, p.get(deletionOf(id), read).Unanswered, p.get(shapeOf(id), read).Unanswered, p.get(tagsOf(id), read).Unanswered)
}

// isNew reports whether a volume exists, though it may be too new for the read to show.
func (p *pendingWrites) isNew(id volume.ID, read freshness) bool {
	return p.get(creationOf(id), read).Reply.Volume != "" && !p.isDeleted(deletionOf(id), read)
}

// HasJustCreated reports whether this client created the volume within the read lag.
func (c *Client) HasJustCreated(id volume.ID) bool { return c.pending.isNew(id, c.pending.now()) }

// isDeleted reports whether a volume or a snapshot is gone, though the read may still show it.
func (p *pendingWrites) isDeleted(deletion resource, read freshness) bool {
	return p.get(deletion, read).Reply.Deleted
}

func (p *pendingWrites) recordDeleted(deletion resource) {
	p.recordReply(deletion, opDelete, func(r *reply) { r.Deleted = true })
}
