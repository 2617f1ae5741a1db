package health

import (
	"fmt"
	"slices"

	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// Reason is a kind of problem. Events, metrics and alerts all go by it.
type Reason string

// What the controller finds.
const (
	VolumeGone         Reason = "VolumeGone"
	VolumeFailed       Reason = "VolumeFailed"
	VolumeImpaired     Reason = "VolumeImpaired"
	VolumeDegraded     Reason = "VolumeDegraded"
	KeyUnusable        Reason = "KeyUnusable"
	KeyPendingDeletion Reason = "KeyPendingDeletion"
)

// What a node finds.
const (
	DiskGone           Reason = kube.DeadMountReason
	FilesystemReadOnly Reason = "FilesystemReadOnly"
	WrongVolume        Reason = "WrongDisk"
)

// What the controllers of claims find.
const (
	LowOnRoom         Reason = "NearlyFull"
	AtMaximum         Reason = "AtMaximum"
	OutOfChanges      Reason = "OutOfChanges"
	GrowthFailed      Reason = "GrowthFailed"
	GrowthConflict    Reason = "GrowthConflict"
	InvalidAnnotation Reason = "InvalidAnnotation"
	KeepFailed        Reason = "KeepFailed"
	TaggingFailed     Reason = "TaggingFailed"
	RestartBlocked    Reason = "RestartBlocked"
)

// ClaimReasons lists those.
var ClaimReasons = []Reason{LowOnRoom, AtMaximum, OutOfChanges, GrowthFailed, GrowthConflict, InvalidAnnotation, KeepFailed, TaggingFailed, RestartBlocked}

// CheckHasRoom fails if a file system is nearly out of space or of inodes.
func CheckHasRoom(u volume.Usage) error {
	switch {
	case u.SpaceUsed() >= nearlyFull:
		return problem.Exhausted.Errorf("the file system is %.0f%% full, with %s left", u.SpaceUsed(), Amount(u.Available))
	case u.InodesUsed() >= nearlyFull:
		return problem.Exhausted.Errorf("the file system has used %.0f%% of its inodes", u.InodesUsed())
	}
	return nil
}

// Problem is one thing that is wrong with a volume in use, as its owner is told of it.
type Problem struct {
	Reason Reason
	// Message gives the evidence, then the remedy.
	Message string
}

// Problems has an entry for each volume with something wrong, and a reason at most once in each.
type Problems map[volume.ID][]Problem

func (p Problems) addf(id volume.ID, reason Reason, format string, args ...any) {
	if !p.Has(id, reason) {
		p[id] = append(p[id], Problem{reason, fmt.Sprintf(format, args...)})
	}
}

// Has reports whether a volume has a problem with this reason.
func (p Problems) Has(id volume.ID, reason Reason) bool {
	return slices.ContainsFunc(p[id], func(found Problem) bool { return found.Reason == reason })
}
