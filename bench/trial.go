//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/berth-ebs/berth/internal/pause"
	"github.com/berth-ebs/berth/internal/sim"
)

// A trial is one driver with a simulator to itself.
type trial struct {
	cloud  *sim.Cloud
	access sim.Access
	dir    string
	// encrypted is what the StorageClass asks for.
	encrypted bool

	argv       []string
	process    *exec.Cmd
	identity   csi.IdentityClient
	controller csi.ControllerClient
	node       csi.NodeClient

	undo []func() error
}

// newTrial serves a cloud in memory and starts the driver's controller on it.
func (b bench) newTrial(ctx context.Context, d driver, settings sim.Settings, flags ...string) (_ *trial, err error) {
	t := &trial{cloud: sim.New(settings), encrypted: settings.EncryptByDefault}
	if t.dir, err = os.MkdirTemp(b.dir, d.name+"-"); err != nil {
		return nil, err
	}
	if err = t.serve(sim.Local); err == nil {
		err = t.start(ctx, slices.Concat(d.command, []string{"controller"}, flags))
	}
	if err != nil {
		t.end(&err)
	}
	return t, err
}

func (t *trial) serve(instance string) error {
	server, err := t.cloud.Serve("")
	if err != nil {
		return err
	}
	t.undo = append(t.undo, server.Close)
	t.access, err = server.Access(instance)
	return err
}

// start runs a driver with the flags that its chart would give it, and waits until it serves.
func (t *trial) start(ctx context.Context, argv []string) error {
	endpoint := "unix://" + filepath.Join(t.dir, "csi.sock")
	t.argv = slices.Concat(argv, []string{"--endpoint=" + endpoint, "--batching=true", "--v=2"})
	if err := t.spawn(); err != nil {
		return err
	}
	t.undo = append(t.undo, t.kill)

	const redial = 50 * time.Millisecond
	connection, err := grpc.NewClient(endpoint, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: redial, MaxDelay: redial}, MinConnectTimeout: time.Minute}))
	if err != nil {
		return err
	}
	t.undo = append(t.undo, connection.Close)
	t.identity, t.controller, t.node = csi.NewIdentityClient(connection), csi.NewControllerClient(connection), csi.NewNodeClient(connection)
	return t.probe(ctx)
}

func (t *trial) logFile() string { return filepath.Join(t.dir, "log") }

func (t *trial) spawn() error {
	log, err := os.OpenFile(t.logFile(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer log.Close()
	process := command(t.access, t.argv...)
	process.Stdout, process.Stderr = log, log
	if err = process.Start(); err == nil {
		t.process = process
	}
	return err
}

func (t *trial) kill() error {
	err := t.process.Process.Kill()
	_ = t.process.Wait() // it reports the kill
	return err
}

// probe is repeated, since the first may be sent to a driver that has just been killed.
func (t *trial) probe(ctx context.Context) error {
	if err := (caller{timeout: 30 * time.Second, firstPause: 10 * time.Millisecond}).call(ctx, func(ctx context.Context) error {
		_, err := t.identity.Probe(ctx, &csi.ProbeRequest{}, grpc.WaitForReady(true))
		return err
	}); err != nil {
		return fmt.Errorf("probe the driver whose log is %s: %w", t.logFile(), err)
	}
	return nil
}

// restart kills the driver, and waits until a new one serves.
func (t *trial) restart(ctx context.Context) error {
	if err := t.kill(); err != nil {
		return err
	} else if err := t.spawn(); err != nil {
		return err
	}
	return t.probe(ctx)
}

// useKey gives the cluster an encrypted volume that is in use, and then a driver that has not seen it.
func (t *trial) useKey(ctx context.Context) error {
	if _, err := t.measure(ctx, inWaves(1, waitingSteps[:2]...), newClaims("earlier", 1, []string{t.access.InstanceID})); err != nil {
		return err
	} else if err := pause.For(ctx, t.cloud.Settings().ReadLag); err != nil {
		return err
	}
	return t.restart(ctx)
}

// end frees all that the trial holds, and adds any failure to *err.
func (t *trial) end(err *error) {
	for _, undo := range slices.Backward(t.undo) {
		*err = errors.Join(*err, undo())
	}
}

func (t *trial) usage() (usage, error) { return usageOf(t.process.Process.Pid) }

func (t *trial) addInstances(n int) ([]string, error) {
	ids := make([]string, n)
	for i := range ids {
		instance, err := t.cloud.AddInstance(sim.InstanceSpec{})
		if err != nil {
			return nil, err
		}
		ids[i] = instance.ID
	}
	return ids, nil
}
