//go:build k8s

package k8s

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"testing"
)

// The test binary runs three times, each run inside the last. The launcher
// prepares and tidies up, the gate enters the sandbox, and the third runs the tests.
// It then runs once more for each node, to set up that node's namespaces.
const (
	stageVariable   = "BERTH_K8S_STAGE"
	scratchVariable = "BERTH_K8S_SCRATCH"
	stageGate       = "gate"
	stageInside     = "inside"
	stageNode       = "node"
)

// What the tests work on.
var (
	cloud  *simulator
	worker *node // it runs the controller, and lasts as long as the cluster
)

func TestMain(m *testing.M) {
	flag.Parse()
	log.SetFlags(log.Ltime)
	var err error
	switch dir := scratch(os.Getenv(scratchVariable)); os.Getenv(stageVariable) {
	case stageGate:
		err = enterSandbox(dir)
	case stageInside:
		err = runInside(m, dir)
	case stageNode:
		err = setUpMachine(dir, flag.Arg(0), flag.Arg(1))
	default:
		err = launch()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runInside(m *testing.M, dir scratch) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := setUpSandbox(dir); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, powerOffMachines()) }()

	done := make(chan error, 1)
	go func() {
		err := startCluster(dir)
		if err == nil && m.Run() != 0 {
			err = errors.New("some tests failed")
		}
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// startCluster has no counterpart: every process ends with the sandbox.
func startCluster(dir scratch) (err error) {
	if cloud, err = startSimulator(dir); err != nil {
		return err
	}
	log.Print("starting Kubernetes")
	if err := startControlPlane(dir); err != nil {
		return err
	}
	if worker, err = startNode(dir, "worker", workerAddress, firstZone, controllerImages); err != nil {
		return err
	}
	if err := worker.awaitReady(); err != nil {
		return err
	}
	log.Print("installing the chart")
	if err := installSnapshotController(dir); err != nil {
		return err
	}
	install := func() error { return installChart(release) }
	if *peer != "" {
		install = installPeerAndCompanion
	}
	if err := install(); err != nil {
		return fmt.Errorf("%w\n%s", err, describe(driverNamespace))
	}
	return nil
}
