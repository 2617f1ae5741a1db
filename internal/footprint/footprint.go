// Package footprint keeps down what a daemon costs its machine.
package footprint

import (
	"os"
	"runtime"
)

// Berth serves no profiles, so the tables of sampled allocations would be of no use.
func init() { runtime.MemProfileRate = 0 }

// WakeSeldom suits a process that mostly waits on the network, where waking
// other cores costs more than their help saves. GOMAXPROCS overrides it.
func WakeSeldom() {
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(1)
		slackenTimers()
	}
}
