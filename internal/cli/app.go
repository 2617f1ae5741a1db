package cli

import (
	"context"
	"os"
	"slices"

	"github.com/berth-ebs/berth/internal/awsconfig"
	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/machine"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
	"github.com/berth-ebs/berth/internal/wiring"
)

// app is one run of the command. It sets up each part only when a command asks
// for it, so that a command fails only for want of what it really needs.
type app struct {
	globals
	stdin, stdout, stderr *os.File

	started bool // the command line was understood
	printed bool // the one JSON document has been printed
	site    *wiring.Site
	cluster clusterFlags
	closers []func()
}

func (a *app) close() {
	for _, closer := range slices.Backward(a.closers) {
		closer()
	}
}

// locate reads the global flags into a site, starting the simulator for --local.
func (a *app) locate() (wiring.Site, error) {
	if a.site != nil {
		return *a.site, nil
	}
	s := wiring.Site{
		Timing: a.timing, EventQueue: a.queue,
		Access: awsconfig.Access{Region: volume.Region(a.region)},
		Host:   host.Config{Root: a.hostRoot, Sysfs: a.sysfs, Devfs: a.devfs, StateDir: a.stateDir, Timeout: a.timing.Timeout},
	}
	if a.local {
		if err := a.simulate(&s); err != nil {
			return s, err
		}
	} else if a.instance != "" {
		return s, problem.Invalid.Errorf("--instance picks a simulated instance").Remedyf("add --local, or leave it out")
	} else if err := checkSudo(); err != nil {
		return s, err
	}
	a.site = &s
	return s, nil
}

func (a *app) self(ctx context.Context) (volume.Identity, error) {
	s, err := a.locate()
	if err != nil {
		return volume.Identity{}, err
	}
	return s.Identify(ctx)
}

// machine is for work on this instance's disks.
func (a *app) machine(ctx context.Context) (*machine.Machine, error) {
	return a.open(ctx, wiring.Site.Here)
}

// anyMachine is for work that can be done from any computer.
func (a *app) anyMachine(ctx context.Context) (*machine.Machine, error) {
	return a.open(ctx, wiring.Site.Anywhere)
}

func (a *app) open(ctx context.Context, build func(wiring.Site, context.Context) (*machine.Machine, error)) (*machine.Machine, error) {
	s, err := a.locate()
	if err != nil {
		return nil, err
	}
	m, err := build(s, ctx)
	return m, a.suggestLocal(err)
}
