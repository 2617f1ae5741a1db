package claim

import (
	"cmp"
	"context"
	"log/slog"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/machine"
	"github.com/berth-ebs/berth/internal/stale"
	"github.com/berth-ebs/berth/internal/volume"
)

// Host is all that claims ask of [host.Host].
type Host interface {
	machine.Host
	CheckWritable(volume.ID, host.MountPoint) error
	Locate(dir, base string) (string, error)
	Seal(_ context.Context, dir string) error
	ForgetOn(_ context.Context, dir string, _ ...volume.ID) error
	Systemctl(context.Context, host.Verb, []host.Unit) error
	FailedAssertion(context.Context, host.Unit) bool
	WantedBy(context.Context, host.Unit) []host.Unit
}

// A Manager holds what one host's claims share.
type Manager struct {
	ebs     *ebs.Client
	host    Host
	machine *machine.Machine
	store   store
	log     *slog.Logger

	registry *registry
	self     atomic.Pointer[selfCache]
}

// NewManager touches nothing, and asks nothing of AWS until a claim needs it.
func NewManager(client *ebs.Client, h Host, identify machine.Identify, log *slog.Logger) *Manager {
	return &Manager{ebs: client, host: h, machine: machine.New(client, h, identify), store: store{filepath.Join(h.Config().StateDir, "agent")}, log: log, registry: &registry{binding: make(chan struct{}), changed: make(chan struct{}, 1)}}
}

// Dir returns the directory of the claims' records.
func (m *Manager) Dir() string { return m.store.dir }

// CheckHost finds the claims whose directories conflict on this host, by way of links or fstab.
func (m *Manager) CheckHost(claims []Claim) (err error) {
	dirs := make([]string, len(claims))
	for i, claim := range claims {
		if !claim.Dir.IsFixed() {
			continue
		}
		dirs[i], err = m.host.Locate(claim.Dir.Base(), claim.Dir.Base())
		for j, dir := range dirs[:i] {
			if dir != "" {
				err = cmp.Or(err, checkApart(dirs[i], claims[j].Name, dir))
			}
		}
		if err != nil {
			return claim.Where.Wrap(err)
		}
	}
	return nil
}

// Register makes these the host's claims, and returns a new reconciler for each.
func (m *Manager) Register(claims []Claim) (reconcilers []*Reconciler) {
	claims = slices.Clone(claims)
	for i, c := range claims {
		claims[i].ReadOnly = !host.StageRequest{Options: c.Options, ReadOnly: c.ReadOnly}.IsWritable()
	}
	records, _ := m.store.list("claims") // each claim's first pass reports a failure
	assigned, _ := assign(claims, records)
	for _, claim := range claims {
		r := &Reconciler{Manager: m, claim: claim, log: m.log.With("claim", claim.Name), holders: map[volume.ID]holderCheck{}, origins: map[volume.Source]stale.Origin{}}
		r.record = assigned[claim.Key()].record
		reconcilers = append(reconcilers, r)
	}
	m.registry.register(reconcilers)
	return reconcilers
}
