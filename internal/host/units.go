package host

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/berth-ebs/berth/internal/problem"
)

// Unit is a systemd unit's name, never a pattern or an option.
type Unit string

// FullName adds the type that systemctl assumes for a name that has none.
func (u Unit) FullName() string {
	types := []string{".service", ".socket", ".target", ".mount", ".automount", ".swap", ".path", ".timer", ".slice", ".scope", ".device"}
	if slices.Contains(types, path.Ext(string(u))) {
		return string(u)
	}
	return string(u) + ".service"
}

// Prefix is the name without its type or its instance, as in postgresql for postgresql@16-main.service.
func (u Unit) Prefix() string {
	prefix, _, _ := strings.Cut(strings.TrimSuffix(u.FullName(), path.Ext(u.FullName())), "@")
	return prefix
}

// Verb is a systemctl command.
type Verb string

// The commands that Berth gives.
const (
	Stop  Verb = "stop"
	Start Verb = "start"
)

// unitTimeout is past systemd's own default for a stop, after which it kills.
const unitTimeout = 5 * time.Minute

// unitNotLoaded is systemctl's status for a unit that does not exist, and so needs no stopping.
const unitNotLoaded = 5

// Systemctl stops or starts units on the host. It does not wait for a start.
func (h *Host) Systemctl(ctx context.Context, verb Verb, units []Unit) error {
	args := []string{string(verb)}
	if verb == Start {
		args = append(args, "--no-block") // the units may be waiting for the agent to be ready
	}
	output, err := h.systemctl(ctx, args, units...)
	if exit, exited := errors.AsType[*exec.ExitError](err); err == nil || exited && verb == Stop && exit.ExitCode() == unitNotLoaded {
		return nil
	}
	return problem.Failed.Errorf("systemctl %s: %w: %.300q", verb, err, strings.TrimSpace(output)).
		Remedyf("check the claim's units with systemctl status")
}

// FailedAssertion reports whether systemd refused a unit's last start for an assertion, such
// as AssertPathIsMountPoint=. A host that does not run systemd has refused nothing.
func (h *Host) FailedAssertion(ctx context.Context, unit Unit) bool {
	output, err := h.systemctl(ctx, []string{"show", "--property=AssertResult,AssertTimestampMonotonic"}, unit)
	properties := strings.Fields(output)
	// The result is also "no" for a unit that was never started, but then there is no time.
	return err == nil && slices.Contains(properties, "AssertResult=no") && !slices.Contains(properties, "AssertTimestampMonotonic=0")
}

func (h *Host) systemctl(ctx context.Context, args []string, units ...Unit) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, unitTimeout)
	defer cancel()
	args = append(args, "--")
	for _, unit := range units {
		args = append(args, string(unit))
	}
	var output []byte
	err := h.ns.Do(func() (err error) {
		cmd := exec.CommandContext(ctx, "systemctl", args...)
		// Otherwise systemd would take systemctl's notifications for the agent's.
		cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "NOTIFY_SOCKET=") })
		cmd.WaitDelay = time.Second // for a child that keeps its output open
		if output, err = cmd.CombinedOutput(); errors.Is(err, exec.ErrWaitDelay) {
			return nil
		}
		return err
	})
	return string(output), err
}
