package volume

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth-ebs/berth/internal/problem"
)

// HeldError is the cause of an InUse problem: the attachment that is in the way.
type HeldError struct{ Attachment }

func (h HeldError) Error() string {
	if h.Instance == "" {
		return fmt.Sprintf("%s is attached to a resource that AWS manages", h.Volume)
	}
	if h.State.Leaving() {
		return fmt.Sprintf("%s is still being detached from %s (%s)", h.Volume, h.Instance, h.State)
	}
	return fmt.Sprintf("%s is %s to %s as %s", h.Volume, h.State, h.Instance, h.Device)
}

// Problem returns the error as an InUse problem.
func (h HeldError) Problem() error {
	return problem.InUse.Wrap(h).Remedyf("release it there, then try again")
}

// WrongZone is the problem of a volume that an instance in another zone wants.
func WrongZone(v Volume, instance InstanceID, zone Zone) error {
	return problem.WrongZone.Errorf("%s is in %s, but %s is in %s", cmp.Or(v.ID, "the new volume"), v.Zone, instance, zone).
		Remedyf("use an instance in %s, or move the volume with berth move --zone %s", v.Zone, zone)
}

// SizeError is the cause of an Invalid problem: the volume cannot have the size that was asked for.
type SizeError struct{ Cause error }

func (e SizeError) Error() string { return e.Cause.Error() }

// Ambiguous is the problem of several volumes where one is expected. The words complete "3 volumes …".
func Ambiguous(found []Volume, words string) *problem.Error {
	var list []string
	for _, v := range found {
		facts := fmt.Sprintf("%s, %s, %s, created %s UTC", v.Size, v.Zone, v.State, v.Created.UTC().Format(time.DateTime))
		if !v.Source.IsBlank() {
			facts += " from " + v.Source.String()
		}
		if v.HasBeenMounted() {
			facts += fmt.Sprintf(", last on %q", v.Tags.LastMount().On)
		}
		list = append(list, fmt.Sprintf("%s (%s)", v.ID, facts))
	}
	slices.Sort(list)
	return problem.Conflict.Errorf("%d volumes %s: %s", len(found), words, strings.Join(list, ", "))
}

// ErrAnotherChange marks a change that has not begun, because the volume's last one is still under way.
var ErrAnotherChange = errors.New("EC2 allows one at a time")
