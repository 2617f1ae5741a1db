// Package preflight tests berth preflight as a user runs it, against a small API server and the simulator.
package preflight
