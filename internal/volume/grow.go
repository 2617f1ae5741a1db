package volume

import (
	"cmp"
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/berth-ebs/berth/internal/problem"
)

// Percent is a share of a hundred.
type Percent float64

// GrowPolicy enlarges a volume that fills up, by a share of its size or by a fixed amount.
type GrowPolicy struct {
	At     Percent
	By     Percent
	BySize GiB
	Max    GiB
}

// ErrAtMax marks a volume that should grow, and may not.
var ErrAtMax = errors.New("has reached its max")

// EC2 allows this many changes to a volume in any such window.
const (
	ChangesPerDay = 4
	ChangeWindow  = 24 * time.Hour
)

const (
	// mostGrowthByRate bounds what a short burst of writes can cost, since a volume cannot shrink again.
	mostGrowthByRate = 4
	// earliestGrowth is the least use at which the rate alone starts a change.
	earliestGrowth Percent = 50
)

// NextSize returns the size that a volume should have, or zero if it has room. delay is how long a change takes to reach the file system.
// One change takes as many steps as keep the use below At until EC2 must allow the next.
func (policy GrowPolicy) NextSize(size GiB, fill Fill, delay time.Duration) (GiB, error) {
	isAboutToFill := fill.Used >= earliestGrowth && fill.Used+fill.RecentPerHour*Percent(delay.Hours()) >= 100
	if fill.Used < policy.At && (!isAboutToFill || size >= policy.Max) {
		return 0, nil
	}
	if size >= policy.Max {
		return 0, problem.Conflict.Errorf("the volume is over %g%% full, and %w of %s", policy.At, ErrAtMax, policy.Max).
			Remedyf("free some space, or raise grow.max")
	}
	isTooSmall := func(next GiB) bool {
		share, expected := Percent(size)/Percent(next), fill.Used+fill.PerHour*Percent(untilNextChange(next).Hours())
		return fill.Used*share >= policy.At || expected*share >= policy.At && next < mostGrowthByRate*size
	}
	next := size
	for next < policy.Max && isTooSmall(next) || next == size {
		next += max(policy.BySize, GiB(math.Ceil(float64(next)*float64(policy.By)/100)), 1)
	}
	return min(next, policy.Max), nil
}

// untilNextChange is a day's share for one change or, if that is longer, the six hours that AWS gives for optimizing each TiB.
func untilNextChange(size GiB) time.Duration {
	const share, tib = ChangeWindow / ChangesPerDay, 1024
	return min(max(share, share/tib*time.Duration(size)), ChangeWindow)
}

var percentSyntax = regexp.MustCompile(`^(\d{1,3}(?:\.\d{1,9})?)[\s\p{Zs}]*%?$`)

// ParsePercent refuses less than one, since 0.85 is more likely meant as 85%.
func ParsePercent(text string) (Percent, error) {
	if match := percentSyntax.FindStringSubmatch(strings.TrimSpace(text)); match != nil {
		if n, err := strconv.ParseFloat(match[1], 64); err == nil && n >= 1 {
			return Percent(n), nil
		}
	}
	return 0, problem.Invalid.Errorf("%.40q is not a share of 1%% or more", text).Remedyf("write it as in 85%%")
}

// ParseStep reads an amount to grow by, which needs its unit.
func ParseStep(text string) (GiB, error) {
	if _, err := strconv.ParseFloat(strings.TrimSpace(text), 64); err == nil {
		return 0, problem.Invalid.Errorf("%.40q could be a share or a size", text).Remedyf("add a unit, as in 25%% or 25GiB")
	}
	return ParseSize(text)
}

// Check fills in the defaults, and finds what is missing.
func (policy *GrowPolicy) Check() error {
	const defaultAt, defaultBy = 85, 25
	policy.At = cmp.Or(policy.At, defaultAt)
	if policy.BySize == 0 {
		policy.By = cmp.Or(policy.By, defaultBy)
	}
	switch {
	case policy.At >= 100:
		return problem.Invalid.Errorf("at %g%% it is too late to grow", policy.At).Remedyf("use less than 100%%, such as 85%%")
	case policy.Max == 0:
		return problem.Invalid.Errorf("growth needs a max, because a volume cannot shrink again").Remedyf("add one, as in max: 1TiB")
	}
	return nil
}
