// Package ebs is the cloud side: volumes, attachments and snapshots in EC2.
// SDK types never leave it.
//
// Two facts about EC2 shape every operation here. A read may be stale, and may
// even be older than the read before it, while the answer to a change is current.
// And a reply can be lost after the change was made. So each operation trusts a
// change's answer over a read, and can be repeated from the start at any point.
package ebs

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/berth-ebs/berth/internal/awsconfig"
	"github.com/berth-ebs/berth/internal/ebs/api"
	"github.com/berth-ebs/berth/internal/ebs/poll"
	"github.com/berth-ebs/berth/internal/volume"
)

// Config sets up a [Client]. The zero value uses the SDK's standard settings.
type Config struct {
	awsconfig.Access
	awsconfig.Timing

	// ChooseRegion, if set, has the last word on the region. It is given the one in the settings, if any.
	ChooseRegion func(ctx context.Context, configured volume.Region) (volume.Region, error)
	// RetrySetup makes any failure to load the settings Unavailable. It is for a server, whose settings are no fault of a request.
	RetrySetup bool
	// Observe, if set, hears of each API call as it begins.
	Observe api.Observer
	// BodyLog, if set, gets the body of each EC2 request and reply.
	BodyLog *slog.Logger
	// StateDir keeps the pending writes and the cache from one process to the next. They stay in memory if it is empty.
	StateDir string
	// EventQueue, if set, is the URL of an SQS queue with EventBridge's EBS events.
	EventQueue string
	// Released, if set, must agree before a stuck attach is cancelled: a guest can
	// have the disk, and be using it, while EC2 still says "attaching".
	Released func(context.Context, volume.Evidence) error
	// Disks is set for a client that attaches volumes only to its own host.
	Disks Disks
}

// Disks are what a host's kernel shows. They are only hints, which save calls and time.
type Disks interface {
	// Volumes returns those whose disks say which they are.
	Volumes() []volume.ID
	// Await returns once the volume may have a disk, or when the context ends.
	Await(context.Context, volume.Evidence)
}

// Client works on one region. It is safe for concurrent use. A process should have
// only one, because it keeps within the rate limits and merges the polling.
type Client struct {
	api    *api.Client
	config Config
	close  context.CancelFunc

	pending *pendingWrites
	cache   *cache
	locks   keyedMutex

	rotating sync.Mutex // guards the read and rewrite of a device name rotation

	volumes         *poll.Poller[query, []volume.Volume]
	instances       *poll.Poller[instanceQuery, volume.Instance]
	snapshots       *poll.Poller[query, []volume.Snapshot]
	modifications   *poll.Poller[volume.ID, Modification]
	initializations *poll.Poller[volume.ID, initialization]

	wantedSince WantedSince

	creates, attaches, detaches poll.LatencyEstimate
}

// New makes a client. It connects when it is first used.
func New(config Config) *Client {
	config.Timing = config.OrDefaults()
	life, stop := context.WithCancel(context.Background())
	c := &Client{config: config, close: stop}
	c.api = api.New(api.Config{Access: config.Access, ChooseRegion: config.ChooseRegion, RetrySetup: config.RetrySetup, Observe: config.Observe, BodyLog: config.BodyLog, Timeout: config.Timeout})
	c.pending = &pendingWrites{lag: config.ReadLag, store: newCache(config.StateDir, "pending")}
	c.cache = newCache(config.StateDir, "hints") // the directory that earlier releases wrote
	rate := config.PollRate
	c.volumes = poll.New(life, rate, c.fetchVolumes, query.group)
	c.instances = poll.New(life, rate, c.fetchInstances, func(q instanceQuery) string { return string(q.zone) })
	c.snapshots = poll.New(life, rate, c.fetchSnapshots, query.group)
	c.modifications = poll.New(life, rate, c.fetchModifications, oneGroup)
	c.initializations = poll.New(life, rate, c.fetchInitializations, oneGroup)
	return c
}

func oneGroup(volume.ID) string { return "" }

// Connect loads the settings and finds the region, for a caller that wants to fail early.
func (c *Client) Connect(ctx context.Context) error {
	_, err := c.api.Connect(ctx)
	return err
}

// Close abandons any read that is still under way.
func (c *Client) Close() { c.close() }

// Region returns the region that the client works on. It may be empty until the client has connected.
func (c *Client) Region() volume.Region { return c.api.Region() }

// Timeout is the most that one operation may take.
func (c *Client) Timeout() time.Duration { return c.config.Timeout }

func (c *Client) bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, c.config.Timeout)
}
