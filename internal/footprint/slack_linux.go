package footprint

import (
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// slackenTimers lets the kernel wake every thread a little late. While any work is
// under way Go's monitor thread naps for 20 µs at a time, which is a tenth of a controller's CPU time.
func slackenTimers() {
	const slack = 2 * time.Millisecond
	_, _, _ = syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_SET_TIMERSLACK, uintptr(slack), 0) // a build with cgo goes without
}
