//go:build k8s

package k8s

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

const (
	waitLimit    = 3 * time.Minute
	pollInterval = 300 * time.Millisecond
)

// These helpers return errors, unlike testenv's, because the cluster starts in TestMain, where
// there is no test to fail, and because a wait repeats commands that fail at first.

// run gives a program's standard output.
func run(program string, args ...string) (string, error) {
	return feed("", program, args...)
}

func feed(input, program string, args ...string) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("%s %s: %w\n%s%s", program, strings.Join(args, " "), err, &stdout, &stderr)
	}
	return strings.TrimSpace(stdout.String()), nil
}

// shell runs a script that stops at the first failure.
func shell(script string, args ...string) error {
	_, err := run("sh", append([]string{"-ec", script, "sh"}, args...)...)
	return err
}

// startDaemon runs a program in the background, with its output in the logs.
func startDaemon(program string, args ...string) (*exec.Cmd, error) {
	cmd := exec.Command(program, args...)
	return cmd, startLogged(cmd, program)
}

func startLogged(cmd *exec.Cmd, name string) error {
	logFile, err := os.OpenFile("/var/log/"+name+".log", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer logFile.Close()
	cmd.Stdout, cmd.Stderr = logFile, logFile
	return cmd.Start()
}

// await repeats check until it passes, or gives its last complaint.
func await(what string, check func() error) error {
	deadline := time.Now().Add(waitLimit)
	for {
		err := check()
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("waited %v for %s: %w", waitLimit, what, err)
		}
		time.Sleep(pollInterval)
	}
}

func awaitCommand(what, program string, args ...string) error {
	return await(what, func() error {
		_, err := run(program, args...)
		return err
	})
}
