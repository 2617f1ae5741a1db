// Package simtest sets a simulator up for a test, and cleans up after it.
package simtest

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/sim/guest"
)

// Sim is a cloud, with helpers that fail the test instead of returning errors.
type Sim struct {
	*sim.Cloud
	Dir string // for BERTH_SIM_DIR; empty in memory
	// Client reaches the cloud at the endpoints that On returns.
	Client *http.Client

	t      testing.TB
	access func(instance string) (sim.Access, error)
}

// Memory returns a cloud with no disks and no sockets, for use in a
// testing/synctest bubble too. Give Client to the SDK.
func Memory(t testing.TB, settings sim.Settings) *Sim {
	cloud := sim.New(settings)
	return &Sim{Cloud: cloud, Client: &http.Client{Transport: cloud.Transport()}, t: t, access: cloud.Access}
}

// Serve returns a cloud in a directory, served on loopback. As root its
// attachments get real disks: a test that needs them calls rig.NeedRoot first.
// At the end they are unmounted and freed.
func Serve(t testing.TB, settings sim.Settings) *Sim {
	t.Helper()
	s := &Sim{Dir: t.TempDir(), Client: &http.Client{}, t: t}
	var err error
	s.Cloud, err = sim.Open(s.Dir)
	s.Must(err)
	t.Cleanup(func() {
		// A failed test may leave a mount that stops the reset. Its loop then goes with the mount namespace.
		for _, err := range []error{s.Close(), sim.Reset(s.Dir), guest.PullAll(s.Dir)} {
			if err != nil {
				t.Errorf("simulator: %v", err)
			}
		}
	})
	s.KeepTransitions()
	s.Set(func(all *sim.Settings) { *all = settings })
	server, err := s.Serve("")
	s.Must(err)
	t.Cleanup(func() { s.Must(server.Close()) })
	s.Must(server.Advertise())
	s.access = server.Access
	return s
}

// Must fails the test if there is an error.
func (s *Sim) Must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatalf("simulator: %v", err)
	}
}

// On returns an instance's endpoints, credentials and trees.
func (s *Sim) On(instance string) sim.Access {
	s.t.Helper()
	access, err := s.access(instance)
	s.Must(err)
	return access
}

// Env returns this process's environment with an instance's on top, for a child process.
func (s *Sim) Env(instance string) []string {
	s.t.Helper()
	return append(os.Environ(), s.On(instance).Env()...)
}

// Setenv puts this process on an instance until the test ends.
func (s *Sim) Setenv(instance string) {
	s.t.Helper()
	for _, entry := range s.On(instance).Env() {
		name, value, _ := strings.Cut(entry, "=")
		s.t.Setenv(name, value)
	}
}

// Add launches an instance and returns its ID.
func (s *Sim) Add(spec sim.InstanceSpec) string {
	s.t.Helper()
	instance, err := s.AddInstance(spec)
	s.Must(err)
	return instance.ID
}

// Set changes the settings.
func (s *Sim) Set(change func(*sim.Settings)) {
	s.t.Helper()
	s.Must(s.Configure(change))
}

// Fault injects a fault.
func (s *Sim) Fault(fault sim.Fault) {
	s.t.Helper()
	s.Must(s.Inject(fault))
}

// Disk returns the disk that a volume has on an instance.
func (s *Sim) Disk(instance, volume string) guest.Disk {
	s.t.Helper()
	g, err := s.Guest(instance)
	s.Must(err)
	disk, err := g.Disk(volume)
	s.Must(err)
	return disk
}
