//go:build !linux

package guest

import (
	"errors"
	"os"
)

var errNotLinux = errors.New("loop devices need Linux")

// Available says why this process cannot plug disks.
func Available() error { return errNotLinux }

func setUpLoop(string, string, func(int) error) error { return errNotLinux }
func makeNode(string, string, uint32, uint32) error   { return errNotLinux }
func freezeFilesystem(*os.File) error                 { return errNotLinux }
func thawFilesystem(*os.File) error                   { return errNotLinux }
func openMountOf(string) *os.File                     { return nil }
func (loop) isOurs() bool                             { return false }
func (loop) fitToFile(string) error                   { return errNotLinux }
func (loop) pull() error                              { return errNotLinux }

// FreeAll has nothing to do where no disk can be plugged.
func FreeAll(string) error { return nil }

// PullAll has nothing to do either.
func PullAll(string) error { return nil }

// Unseal has nothing to do, since nothing is sealed here.
func Unseal(string) error { return nil }
