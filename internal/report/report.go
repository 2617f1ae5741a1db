// Package report estimates what the volumes of a region or a cluster cost, and lists their
// waste and their risks, each with the command that mends it. It only reads.
package report

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/berth-ebs/berth/internal/health"
	"github.com/berth-ebs/berth/internal/volume"
)

// A Reporter reports on the sources of an examiner: its cluster if it has one, and otherwise its region.
type Reporter struct {
	Sources *health.Examiner
	Prices  Prices
	// By is zero for the default: namespaces in a cluster, and otherwise types.
	By Grouping
	// SnapshotAge is the age up to which a snapshot is recent.
	SnapshotAge time.Duration
	// Spell writes a command for the user's shell.
	Spell func(Command) string
}

// Report is the outcome. Its JSON form is stable: fields and kinds may be added,
// and none changes its meaning. No list is null, and an amount is null where there is no price.
type Report struct {
	Region volume.Region `json:"region"`
	// Prices are the tables that have this region.
	Prices    Prices             `json:"prices"`
	By        string             `json:"by"`
	Cost      []Group            `json:"cost"`
	Total     Sum                `json:"total"`
	Waste     []Row              `json:"waste"`
	Risk      []Row              `json:"risk"`
	Unchecked []health.Unchecked `json:"unchecked"`
}

// Kind is a kind of waste or risk. The names are stable, and docs/report.md explains each.
type Kind string

// The kinds of waste, and then of risk.
const (
	Unattached Kind = "unattached"
	Released   Kind = "released"
	Kept       Kind = "kept"
	Retired    Kind = "retired"
	Unused     Kind = "unused"
	GP2        Kind = "gp2"

	Unencrypted      Kind = "unencrypted"
	NoRecentSnapshot Kind = "no-recent-snapshot"
	NearlyFull       Kind = "nearly-full"
)

// Row is one waste or risk of one volume.
type Row struct {
	Kind   Kind       `json:"kind"`
	Volume volume.ID  `json:"volume"`
	Name   string     `json:"name"`
	Claim  string     `json:"claim"`
	Size   volume.GiB `json:"sizeGiB"`
	// Monthly is the volume's cost or, for [GP2], what the change would save.
	Monthly *Cents `json:"estimatedMonthlyUSD"`
	Detail  string `json:"detail"`
	// Command is empty where none can mend it.
	Command string `json:"command"`
}

// Report reads, and judges what it has read.
func (r Reporter) Report(ctx context.Context) (Report, error) {
	by, err := r.By.resolve(r.Sources.Cluster != nil)
	if err != nil {
		return Report{}, err
	}
	f, err := r.collect(ctx)
	if err != nil {
		return Report{}, err
	}
	j := judge{f, r}
	report := Report{Region: f.Region, Prices: Prices{}, By: by.String(), Waste: []Row{}, Risk: []Row{}}
	subjects := j.subjects()
	for _, s := range subjects {
		waste := j.waste(s)
		report.Waste = append(report.Waste, j.rows(s, waste)...)
		report.Risk = append(report.Risk, j.rows(s, j.risks(s, waste)...)...)
	}
	slices.SortStableFunc(report.Waste, func(a, b Row) int { return dearestFirst(a.Monthly, b.Monthly) })
	urgency := []Kind{NearlyFull, NoRecentSnapshot, Unencrypted}
	slices.SortStableFunc(report.Risk, func(a, b Row) int { return slices.Index(urgency, a.Kind) - slices.Index(urgency, b.Kind) })
	report.Cost, report.Total = by.sum(subjects)
	for _, table := range r.Prices {
		if len(table.regions[f.Region]) > 0 {
			report.Prices = append(report.Prices, table)
		}
	}
	report.Unchecked = slices.Concat([]health.Unchecked{notEstimated}, j.unpriced(subjects), f.Unchecked)
	return report, nil
}

var notEstimated = health.Unchecked{What: "the cost of snapshots, and of the I/O of standard volumes", Why: "EC2 does not say how much of either is billed"}

// A judge applies a reporter's settings to one set of facts, in pure functions.
type judge struct {
	*facts
	Reporter
}

// A verdict is a row before it is spelled out. The zero value is none.
type verdict struct {
	kind   Kind
	detail string
	// remedy is run in order, for as long as each command succeeds.
	remedy []Command
	saving *Cents
}

func (j judge) rows(s subject, verdicts ...verdict) (rows []Row) {
	for _, v := range verdicts {
		if v.kind == "" {
			continue
		}
		var commands []string
		for _, c := range v.remedy {
			c.Region = j.Region
			commands = append(commands, j.Spell(c))
		}
		rows = append(rows, Row{v.kind, s.ID, s.Name(), s.claimName(), s.Size, cmp.Or(v.saving, s.monthly), v.detail, strings.Join(commands, " && ")})
	}
	return rows
}

func (j judge) unpriced(subjects []subject) (notes []health.Unchecked) {
	counts := map[volume.Type]int{}
	for _, s := range subjects {
		if s.monthly == nil {
			counts[s.Type]++
		}
	}
	for _, t := range slices.Sorted(maps.Keys(counts)) {
		notes = append(notes, health.Unchecked{
			What: fmt.Sprintf("the cost of %d of %d volumes", counts[t], len(subjects)),
			Why:  fmt.Sprintf("there is no price for %s in %s, so no sum includes them; give one with --prices", t, j.Region),
		})
	}
	return notes
}

// dearestFirst puts what has no price last.
func dearestFirst(a, b *Cents) int {
	none := new(Cents(-1))
	return cmp.Compare(*cmp.Or(b, none), *cmp.Or(a, none))
}
