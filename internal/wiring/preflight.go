package wiring

import (
	"cmp"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/preflight"
	"github.com/berth-ebs/berth/internal/volume"
)

// Preflight returns a checker that can read EC2. It keeps nothing in the state directory.
func (s Site) Preflight() preflight.Checker {
	return preflight.Checker{CloudIn: func(region volume.Region) *ebs.Client {
		s.Access.Region = cmp.Or(s.Access.Region, region)
		config := s.ebsConfig(host.New(s.Host), s.Identify)
		config.StateDir = ""
		return ebs.New(config)
	}}
}
