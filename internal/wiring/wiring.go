// Package wiring builds the adapters from settings and hands them to the use
// cases, so that a front end never holds one.
package wiring

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"

	"github.com/berth-ebs/berth/internal/agent/config"
	"github.com/berth-ebs/berth/internal/awsconfig"
	"github.com/berth-ebs/berth/internal/claim"
	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/ebs/api"
	"github.com/berth-ebs/berth/internal/health"
	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/imds"
	"github.com/berth-ebs/berth/internal/machine"
	"github.com/berth-ebs/berth/internal/volume"
)

// Site says where a process runs: how to reach AWS, and where the host's trees are.
type Site struct {
	Access awsconfig.Access
	Timing awsconfig.Timing
	// EventQueue, if set, is the URL of an SQS queue with EventBridge's EBS events.
	EventQueue string
	Host       host.Config
}

// Identify asks instance metadata which instance this is.
func (s Site) Identify(ctx context.Context) (volume.Identity, error) {
	return imds.New(s.Access).Identity(ctx)
}

// RequireRoot fails unless this process may work with the host's disks.
func (s Site) RequireRoot() error { return host.New(s.Host).RequireRoot() }

// Here returns the machine for work on this instance's disks. It needs root and instance metadata.
func (s Site) Here(ctx context.Context) (*machine.Machine, error) {
	if err := s.RequireRoot(); err != nil {
		return nil, err
	}
	return s.Offline().Here(ctx)
}

// Offline is [Site.Here] for work that may need nothing of AWS.
func (s Site) Offline() *machine.Machine { return machine.New(s.onInstance(nil)) }

// Anywhere returns the machine for work that can be done from any computer.
func (s Site) Anywhere(ctx context.Context) (*machine.Machine, error) {
	h, identify := host.New(s.Host), imds.New(s.Access).Identity
	client := ebs.New(s.ebsConfig(h, identify))
	if err := client.Connect(ctx); err != nil {
		return nil, err
	}
	return machine.New(client, h, identify).Anywhere(ctx), nil
}

// Claims returns the manager of this instance's claims. observe may be nil.
func (s Site) Claims(observe api.Observer, log *slog.Logger) *claim.Manager {
	client, h, identify := s.onInstance(observe)
	return claim.NewManager(client, h, identify, log)
}

// Monitor returns the view of this instance's claims from outside their agents.
func (s Site) Monitor() claim.Monitor {
	return claim.Monitor{Manager: s.Claims(nil, slog.New(slog.DiscardHandler)), Load: config.Load, DefaultFile: config.DefaultFile}
}

// Examiner returns an examiner of this host, of EC2, or of both.
func (s Site) Examiner(withHost, withCloud bool) *health.Examiner {
	e, h := &health.Examiner{Timing: s.Timing}, host.New(s.Host)
	if withHost {
		e.Host, e.Agents = h, s.agentFacts
	}
	if withCloud {
		e.CloudIn = func(region volume.Region) *ebs.Client {
			s.Access.Region = cmp.Or(s.Access.Region, region)
			return ebs.New(s.ebsConfig(h, s.Identify))
		}
	}
	return e
}

// onInstance prefers the instance's region to the SDK's settings, since it can use no other region's volumes.
func (s Site) onInstance(observe api.Observer) (*ebs.Client, *host.Host, machine.Identify) {
	h, identify := host.New(s.Host), imds.New(s.Access).Identity
	config := s.ebsConfig(h, identify)
	choose := config.ChooseRegion
	config.ChooseRegion = func(ctx context.Context, _ volume.Region) (volume.Region, error) { return choose(ctx, s.Access.Region) }
	config.Observe = observe
	return ebs.New(config), h, identify
}

func (s Site) ebsConfig(h *host.Host, identify machine.Identify) ebs.Config {
	return ebs.Config{
		Access: s.Access, Timing: s.Timing, EventQueue: s.EventQueue, StateDir: h.Config().StateDir, Released: h.Released, Disks: h.Hints(),
		ChooseRegion: func(ctx context.Context, configured volume.Region) (volume.Region, error) {
			if configured != "" {
				return configured, nil
			}
			self, err := identify(ctx)
			if err != nil {
				return "", fmt.Errorf("no AWS region is set (as by AWS_REGION), and %w", err)
			}
			return self.Region, nil
		},
	}
}
