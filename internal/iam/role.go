// Package iam writes the least IAM policy under which each of Berth's roles
// works. It does no I/O.
package iam

import (
	"slices"
	"strings"

	"github.com/berth-ebs/berth/internal/problem"
)

// Role is a part of Berth that calls AWS.
type Role string

// The roles. The CSI node plugin is none, since it needs no permission.
const (
	Controller Role = "controller"
	Companion  Role = "companion"
	Agent      Role = "agent"
	CLI        Role = "cli"
	Doctor     Role = "doctor"
)

// Roles lists every role.
var Roles = []Role{Controller, Companion, Agent, CLI, Doctor}

// Feature is something that a role can do without.
type Feature string

// The features.
const (
	Create       Feature = "create"
	Delete       Feature = "delete"
	Resize       Feature = "resize"
	Snapshot     Feature = "snapshot"
	Restore      Feature = "restore"
	Clone        Feature = "clone"
	Retag        Feature = "retag"
	FastRestore  Feature = "fast-restore"
	SnapshotLock Feature = "snapshot-lock"
	// GroupSnapshot is a VolumeGroupSnapshot.
	GroupSnapshot Feature = "group-snapshot"
	// Failover reads the state of instances.
	Failover Feature = "failover"
	// Proof is the snapshot by which a volume is proven never written.
	Proof Feature = "proof"
	// MountTags are the tags that tell a later host what had a volume mounted.
	MountTags Feature = "mount-tags"
	// Replace is a restore or a move, which puts a new volume in the place of an old one.
	Replace Feature = "replace"
)

// profile gives the features that a role always has, has unless told otherwise, and has on request.
type profile struct{ always, usual, extra []Feature }

var profiles = map[Role]profile{
	Controller: {
		always: []Feature{Create, Delete},
		usual:  []Feature{Resize, Snapshot, Restore, Proof},
		extra:  []Feature{Clone, Retag, FastRestore, SnapshotLock, GroupSnapshot},
	},
	Companion: {extra: []Feature{Failover, Retag}},
	Agent:     {usual: []Feature{Proof, MountTags}, extra: []Feature{Create, Restore, Resize}},
	CLI:       {usual: []Feature{Create, Delete, Resize, Snapshot, Restore, Retag, Proof, MountTags, Replace}},
}

// needs gives the features without which another is of no use.
var needs = map[Feature][]Feature{Restore: {Create}, FastRestore: {Snapshot}, SnapshotLock: {Snapshot}, GroupSnapshot: {Snapshot}, Replace: {Create, Restore, Snapshot}}

// ParseRole reads a role's name, ignoring letter case and outer spaces.
func ParseRole(text string) (Role, error) {
	role := Role(strings.ToLower(strings.TrimSpace(text)))
	if role == "node" {
		return "", problem.Invalid.Errorf("the node plugin needs no IAM policy").Remedyf("give a policy to the controller alone")
	} else if !slices.Contains(Roles, role) {
		return "", problem.Invalid.Errorf("%.40q is not a role", text).Remedyf("choose from %s", Join(Roles))
	}
	return role, nil
}

// UsualFeatures returns those that a role gets if none are named.
func (r Role) UsualFeatures() []Feature { return profiles[r].usual }

// Features returns all that can be chosen for a role.
func (r Role) Features() []Feature { return slices.Concat(profiles[r].usual, profiles[r].extra) }

// ParseFeatures reads the names of features. "all" and "none" mean what they say.
func (r Role) ParseFeatures(names []string) ([]Feature, error) {
	var chosen []Feature
	for _, name := range names {
		switch feature := Feature(strings.ToLower(strings.TrimSpace(name))); {
		case feature == "all":
			chosen = append(chosen, r.Features()...)
		case slices.Contains(r.Features(), feature):
			chosen = append(chosen, feature)
		case feature != "none" && !slices.Contains(profiles[r].always, feature):
			return nil, problem.Invalid.Errorf("the %s has no feature %.40q", r, name).
				Remedyf("choose from %s", Join(append(r.Features(), "all", "none")))
		}
	}
	return chosen, nil
}

// Join lists names for a person.
func Join[T ~string](names []T) string {
	words := make([]string, len(names))
	for i, name := range names {
		words[i] = string(name)
	}
	return strings.Join(words, ", ")
}
