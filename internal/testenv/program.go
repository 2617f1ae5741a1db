package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// pathWith returns a PATH on which a script takes a program's place. The script finds the real one in $REAL.
func pathWith(t testing.TB, program, script string) string {
	t.Helper()
	NeedPrograms(t, program)
	bin, text := t.TempDir(), fmt.Sprintf("#!/bin/sh\nREAL=%s\n%s\n", Value(exec.LookPath(program)), script)
	defer PauseForks()()
	Must(t, os.WriteFile(filepath.Join(bin, program), []byte(text), 0o700))
	return bin + ":" + os.Getenv("PATH")
}

// StandIn makes this process run a script in a program's place, until the test ends.
func StandIn(t testing.TB, program, script string) {
	t.Helper()
	t.Setenv("PATH", pathWith(t, program, script))
}

// WithStandIn returns a copy of the shell in which berth runs a script in a program's place.
func (sh Shell) WithStandIn(program, script string) Shell {
	sh.T.Helper()
	return sh.With("PATH=" + pathWith(sh.T, program, script))
}

// WithMkfs is [Shell.WithStandIn] for the run of mkfs that writes, and not for the dry run before it.
func (sh Shell) WithMkfs(fs, script string) Shell {
	sh.T.Helper()
	return sh.WithStandIn("mkfs."+fs, `case $1 in -n|-N|-V) exec $REAL "$@";; esac; `+script)
}
