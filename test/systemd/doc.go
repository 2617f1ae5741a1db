// Package systemd runs the shipped examples and the guides from the .deb, on Debian under real systemd. Run it with `make test-systemd`.
//
// Each simulated instance is a container with an overlay on one cached image. All share a
// network namespace that holds only loopback and the simulator.
package systemd
