package daemon

import (
	"context"
	"log/slog"

	"github.com/berth-ebs/berth/internal/agent"
	"github.com/berth-ebs/berth/internal/telemetry"
	"github.com/berth-ebs/berth/internal/userfile"
	"github.com/berth-ebs/berth/internal/wiring"
)

// AgentConfig sets up the agent's process.
type AgentConfig struct {
	Site wiring.Site
	Log  *slog.Logger
	// StatusFile and Listen, the address for probes and metrics, may be empty.
	StatusFile, Listen string
}

// WithAgent sets up the agent, its metrics and its endpoint, for as long as use runs.
func WithAgent(ctx context.Context, config AgentConfig, use func(context.Context, *agent.Agent) error) error {
	if err := userfile.CheckReplaceable(config.StatusFile); err != nil {
		return err
	}
	metrics := telemetry.NewMetrics()
	config.Site.Host.Log = config.Log
	observer := telemetry.LogChanges(metrics.Observer(telemetry.APINamesUnder("berth_")))
	a := agent.New(config.Site.Claims(observer, config.Log), config.StatusFile, config.Log)
	if config.Listen != "" {
		metrics.MustRegister(a)
		stop, err := metrics.Serve(telemetry.Endpoint{Address: config.Listen}, a.Probes(), config.Log)
		if err != nil {
			return err
		}
		defer stop()
	}
	return use(metrics.ReportingChanges(ctx, config.Log), a)
}
