// Package footprint keeps down what a daemon costs its machine.
package footprint

import (
	"os"
	"runtime"
	"runtime/debug"
)

// Berth serves no profiles, so the tables of sampled allocations would be of no use.
func init() { runtime.MemProfileRate = 0 }

// Economize suits a process that mostly waits on the network. Waking other
// cores costs it more than their help saves, and its heap is small enough to
// collect early. GOMAXPROCS and GOGC override it.
func Economize() {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(1)
		slackenTimers()
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(60)
	}
}
