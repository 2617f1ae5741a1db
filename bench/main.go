//go:build linux

// Bench measures CSI drivers as black boxes, over their sockets, against the
// simulator. See docs/performance.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A bench is what every scenario is given.
type bench struct {
	berth, peer driver // the peer is optional
	seeds       int
	fleet       int // volumes in the larger run of scale
	churn       time.Duration
	dir         string // for sockets, logs and disks
}

type scenario struct {
	name string
	run  func(context.Context, bench) ([]table, error)
	// A scenario that mostly sleeps runs beside the others that do. The rest,
	// and those that measure CPU time or a tail, run alone.
	sleeps bool
}

var scenarios = []scenario{
	{"solo", solo, true},
	{"burst", burst, false},
	{"restarts", restarts, true},
	{"operations", operations, true},
	{"raised", raised, true},
	{"neighbour", neighbour, true},
	{"churn", churn, true},
	{"stage", stage, false},
	{"crowd", crowd, false},
	{"scale", scale, false},
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	var b bench
	berth := flag.String("berth", "bin/berth", "the berth `binary`")
	peer := flag.String("peer", "", "the `binary` of aws-ebs-csi-driver, or of any driver that takes its flags")
	names := flag.String("scenarios", "solo,burst,restarts,operations,raised,neighbour,stage,crowd", "a `list` from "+scenarioNames()+", or all")
	chartFile := flag.String("chart", "", "draw solo and burst in this SVG `file`")
	flag.IntVar(&b.seeds, "seeds", 3, "how many seeds to take the median of")
	flag.IntVar(&b.fleet, "fleet", 50_000, "how many `volumes` scale ends with; it begins with a tenth")
	flag.DurationVar(&b.churn, "churn", 30*time.Minute, "how long the churn lasts")
	flag.Parse()

	chosen, err := choose(*names)
	switch {
	case err != nil:
		return err
	case flag.NArg() > 0:
		return fmt.Errorf("unexpected argument %q; scenarios go in -scenarios", flag.Arg(0))
	case b.seeds < 1 || b.fleet < 100 || b.churn < 4*time.Minute:
		return errors.New("-seeds must be at least 1, -fleet at least 100, and -churn at least 4m")
	}
	if b.berth, b.peer, err = findDrivers(*berth, *peer); err != nil {
		return err
	}
	if err := isolate(); err != nil {
		return err
	}
	if b.dir, err = os.MkdirTemp("", "berth-bench-"); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	tables, err := b.play(ctx, chosen)
	if err != nil {
		return fmt.Errorf("%w\nthe drivers' logs are in %s", err, b.dir)
	}
	if *chartFile != "" {
		err = saveChart(*chartFile, tables)
	}
	return errors.Join(err, os.RemoveAll(b.dir), missedGoals(tables))
}

func scenarioNames() string {
	return strings.Join(each(scenarios, func(s scenario) string { return s.name }), ", ")
}

func choose(list string) ([]scenario, error) {
	names := strings.Fields(strings.ReplaceAll(strings.ToLower(list), ",", " "))
	if len(names) == 0 {
		return nil, fmt.Errorf("name a scenario: %s, or all", scenarioNames())
	}
	for _, name := range names {
		if name != "all" && !slices.ContainsFunc(scenarios, func(s scenario) bool { return s.name == name }) {
			return nil, fmt.Errorf("there is no scenario %q; there are %s", name, scenarioNames())
		}
	}
	return slices.DeleteFunc(slices.Clone(scenarios), func(s scenario) bool {
		return !slices.Contains(names, s.name) && !slices.Contains(names, "all")
	}), nil
}

// play prints each scenario's tables as it ends. One that fails does not stop the others.
func (b bench) play(ctx context.Context, chosen []scenario) ([]table, error) {
	playOne := func(s scenario) ([]table, error) {
		fmt.Fprintln(os.Stderr, "running", s.name)
		load := watchLoad()
		tables, err := s.run(ctx, b)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.name, err)
		}
		fmt.Printf("%s%s: %s\n\n", strings.Join(each(tables, table.markdown), ""), s.name, load())
		return tables, nil
	}
	sleepers := slices.DeleteFunc(slices.Clone(chosen), func(s scenario) bool { return !s.sleeps })
	results, err := sideBySide(sleepers, playOne)
	for _, s := range chosen {
		if !s.sleeps && ctx.Err() == nil {
			tables, failure := playOne(s)
			results, err = append(results, tables), errors.Join(err, failure)
		}
	}
	return slices.Concat(results...), errors.Join(err, ctx.Err())
}
