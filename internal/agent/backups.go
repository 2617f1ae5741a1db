package agent

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/berth-ebs/berth/internal/claim"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

const (
	// backupInterval spaces the look-ups of a volume's snapshots, however often the metrics are read.
	backupInterval = 5 * time.Minute
	// backupTimeout is well within Prometheus's default limit on a scrape.
	backupTimeout = 3 * time.Second
)

// backups are the last snapshots of the claims' volumes. Only a scrape asks EC2 for them.
type backups struct {
	mu       sync.Mutex
	byVolume map[volume.ID]*backup
}

type backup struct {
	volume.Snapshot
	// known is set once EC2 has answered. A later failure leaves that answer, which goes on ageing.
	known bool
	asked time.Time
}

func (a *Agent) lastBackups(statuses []claim.Status) map[volume.ID]backup {
	a.backups.mu.Lock()
	defer a.backups.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), backupTimeout)
	defer cancel()
	current := map[volume.ID]*backup{}
	var reads sync.WaitGroup
	for _, s := range statuses {
		if s.Volume == "" || current[s.Volume] != nil {
			continue
		}
		last := cmp.Or(a.backups.byVolume[s.Volume], new(backup))
		if current[s.Volume] = last; time.Since(last.asked) >= backupInterval {
			reads.Go(func() { a.refresh(ctx, s.Volume, last) })
		}
	}
	reads.Wait()
	a.backups.byVolume = current
	copies := map[volume.ID]backup{}
	for id, last := range current {
		copies[id] = *last
	}
	return copies
}

func (a *Agent) refresh(ctx context.Context, id volume.ID, last *backup) {
	last.asked = time.Now()
	switch snapshot, err := a.claims.LastBackup(ctx, id); problem.KindOf(err) {
	case "":
		last.Snapshot, last.known = snapshot, true
	case problem.Denied: // not every role may list snapshots
		a.log.DebugContext(ctx, "the snapshot's age is not known", "volume", id, "reason", err)
	default:
		a.log.WarnContext(ctx, "the snapshot's age may be out of date", "volume", id, "reason", err)
	}
}
