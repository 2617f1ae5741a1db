package cli

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-ebs/berth/internal/claim"
	"github.com/berth-ebs/berth/internal/health"
	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/spelling"
	"github.com/berth-ebs/berth/internal/volume"
)

// statusDocument is berth status --json. Programs rely on it: add fields, and never change one.
type statusDocument struct {
	// OK is set when the exit status is 0.
	OK       bool                  `json:"ok"`
	Claims   []claimDocument       `json:"claims"`
	Problems []claim.ConfigProblem `json:"problems"`
}

type claimDocument struct {
	claim.Standing
	Fullness     *host.Fullness `json:"fullness,omitempty"`
	LastSnapshot *lastBackup    `json:"lastSnapshot,omitempty"`
	// SnapshotError says why it is not known whether the volume has a snapshot.
	SnapshotError string `json:"snapshotError,omitempty"`
}

type lastBackup struct {
	ID      volume.SnapshotID `json:"id"`
	Created time.Time         `json:"created"`
	Age     int64             `json:"ageSeconds"`
}

func (a *app) statusCommand() *cobra.Command {
	var hostOnly bool
	cmd := &cobra.Command{
		Use:     "status",
		GroupID: groupServices,
		Short:   "Show the agent's claims: state, volume, fullness, last snapshot and trouble",
		Long: `Show each of the agent's claims as it stands now, checked against the mount table.
It needs no root, and asks AWS only for the last snapshots and whether a volume is retired.

It exits 1 if a claim is not mounted, if its agent has stopped, or if the agent's
file is wrong. A warning, or a snapshot that cannot be looked up, is no failure.`,
		Example: `  berth status
  berth status --host-only --json`,
		Args: arguments(),
		RunE: func(cmd *cobra.Command, _ []string) error { return a.status(cmd.Context(), hostOnly) },
	}
	cmd.Flags().BoolVar(&hostOnly, "host-only", false, "ask nothing of AWS, and so leave the snapshots out")
	return cmd
}

// statusTimeout keeps an outage from holding up what the host alone can tell.
const statusTimeout = 5 * time.Second

func (a *app) status(ctx context.Context, hostOnly bool) error {
	s, err := a.locate()
	if err != nil {
		return err
	}
	monitor := s.Monitor()
	overview := monitor.Overview()
	document := statusDocument{OK: overview.Err() == nil, Claims: make([]claimDocument, len(overview.Claims)), Problems: append([]claim.ConfigProblem{}, overview.Problems...)}
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	var reads sync.WaitGroup
	for i, standing := range overview.Claims {
		reads.Go(func() { document.Claims[i] = describeClaim(ctx, monitor, standing, hostOnly) })
	}
	reads.Wait()
	return cmp.Or(a.printStatus(document, hostOnly), overview.Err())
}

func describeClaim(ctx context.Context, monitor claim.Monitor, s claim.Standing, hostOnly bool) claimDocument {
	d := claimDocument{Standing: s}
	if full, measured := monitor.Fullness(s.Status); measured {
		d.Fullness = &full
	}
	if s.Volume == "" {
		return d
	} else if hostOnly {
		d.SnapshotError = "--host-only was given"
		return d
	}
	if s.State == claim.Mounted {
		d.Warning = cmp.Or(problem.Explain(monitor.CheckNotRetired(ctx, s.Volume)), d.Warning)
	}
	last, err := monitor.LastBackup(ctx, s.Volume)
	if d.SnapshotError = problem.Explain(err); err == nil && last.ID != "" {
		d.LastSnapshot = &lastBackup{last.ID, last.Started, int64(max(0, time.Since(last.Started)).Seconds())}
	}
	return d
}

func (a *app) printStatus(document statusDocument, hostOnly bool) error {
	if a.json {
		return printJSON(a, document)
	}
	var rows [][]string
	var trouble []string
	unknown := ""
	for _, c := range document.Claims {
		rows, trouble = append(rows, c.row()), append(trouble, c.trouble()...)
		unknown = cmp.Or(unknown, c.SnapshotError)
	}
	for _, p := range document.Problems {
		trouble = append(trouble, p.Detail)
	}
	if unknown != "" && !hostOnly {
		trouble = append(trouble, "The snapshots could not be looked up: "+unknown)
	}
	if len(rows) > 0 {
		heading := []string{"CLAIM", "STATE", "VOLUME", "DIRECTORY", "USED", "LAST SNAPSHOT"}
		if err := reportTable(a, document, append([][]string{heading}, rows...)); err != nil {
			return err
		}
		if len(trouble) > 0 {
			trouble = append([]string{""}, trouble...)
		}
	}
	return printLines(a.stdout, trouble...)
}

func (c claimDocument) row() []string {
	used, snapshot := "", ""
	if full := c.Fullness; full != nil {
		used = fmt.Sprintf("%.0f%% of %s", full.Percent, health.Amount(full.Used+full.Available))
		if full.InodesPercent > full.Percent {
			used += fmt.Sprintf(", %.0f%% of inodes", full.InodesPercent)
		}
	}
	switch {
	case c.LastSnapshot != nil:
		snapshot = spelling.Age(time.Duration(c.LastSnapshot.Age)*time.Second) + " ago"
	case c.SnapshotError != "":
		snapshot = "unknown"
	case c.Volume != "":
		snapshot = "none"
	}
	return []string{c.Claim, string(c.State), string(c.Volume), c.Dir, used, snapshot}
}

func (c claimDocument) trouble() (lines []string) {
	if c.Detail != "" {
		lines = append(lines, c.Claim+": "+c.Detail)
	}
	if c.Warning != "" {
		lines = append(lines, c.Claim+": warning: "+c.Warning)
	}
	if c.Agent == claim.AgentFinished {
		lines = append(lines, c.Claim+": no agent is running; the last ran with --once")
	}
	return lines
}
