package ebs

import (
	"slices"
	"time"

	"github.com/berth-ebs/berth/internal/volume"
)

// createState is what a create knows of the volume that it waits for.
type createState struct {
	latest volume.Volume
	token  string // empty for a volume that was found, and not requested
	unused bool   // EC2 answered "creating", so nobody can have data on it yet

	began, lastSeen time.Time
	deleted         bool // this client knows that it is gone
	mayReplay       bool // the last replay was long enough ago
}

type createStep string

const (
	createWait      createStep = "wait"
	createReady     createStep = "ready"
	createFailed    createStep = "failed" // it is in state error
	createVanished  createStep = "vanished"
	replay          createStep = "replay"                    // only EC2's answer distinguishes a stale read from a deletion
	replayAndFind   createStep = "replay, and look up by ID" // it may also have been renamed
	deleteDuplicate createStep = "delete this duplicate"
	reportDuplicate createStep = "report the duplicates" // this one may have data
)

// planCreate decides the next step from a read of the volumes that have the name.
func planCreate(s createState, named []volume.Volume, read freshness) createStep {
	i := slices.IndexFunc(named, volume.HasID(s.latest.ID))
	if i < 0 {
		return planMissing(s, read.reflects(s.lastSeen))
	}
	switch v, isDuplicate := named[i], volume.Oldest(named).ID != s.latest.ID; {
	case v.State == volume.StateError:
		return createFailed
	case isDuplicate && !read.reflects(s.began): // the older one may have been deleted
		return createWait
	case isDuplicate && s.unused && len(v.Attachments) == 0:
		return deleteDuplicate
	case isDuplicate:
		return reportDuplicate
	case v.State.Usable():
		return createReady
	}
	return createWait
}

func planMissing(s createState, reallyMissing bool) createStep {
	switch {
	case s.token == "" && (reallyMissing || s.deleted):
		return createVanished
	case s.token == "" || !s.mayReplay:
		return createWait
	case reallyMissing:
		return replayAndFind
	}
	return replay
}
