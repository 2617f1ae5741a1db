package volume

import (
	"slices"
	"strings"

	"github.com/berth-ebs/berth/internal/problem"
)

// maxExclusions is the most volumes that EC2 leaves out of an instance's snapshots.
const maxExclusions = 40

// A GroupPlan says how to ask EC2 for a group. EC2 takes all the volumes of an instance, less those that it is told to leave out.
type GroupPlan struct {
	Instance InstanceID
	WithRoot bool
	Excluded []ID
}

// CheckDistinct fails if a volume is there twice.
func CheckDistinct(volumes []Volume) error {
	for i, v := range volumes {
		if slices.ContainsFunc(volumes[:i], HasID(v.ID)) {
			return problem.Invalid.Errorf("%s is given twice", v.ID).Remedyf("give each volume once")
		}
	}
	return nil
}

// CommonInstance returns an instance that all the volumes are attached to.
func CommonInstance(volumes []Volume) (InstanceID, error) {
	const why = "EC2 can snapshot volumes at one instant only while they are attached to one instance"
	var places []string
	for _, v := range volumes {
		if !slices.ContainsFunc(v.Attachments, func(a Attachment) bool { return a.State == Attached }) {
			return "", problem.Conflict.Errorf("%s is not attached, and %s", v.ID, why).
				Remedyf("mount them all on one instance; or, if nothing writes to any of them, snapshot each by itself")
		}
		places = append(places, string(v.ID)+" is attached to "+v.Holders())
	}
	for _, candidate := range volumes[0].Attachments {
		isElsewhere := func(v Volume) bool {
			a, _ := v.AttachmentTo(candidate.Instance)
			return a.State != Attached
		}
		if candidate.Instance != "" && !slices.ContainsFunc(volumes, isElsewhere) {
			return candidate.Instance, nil
		}
	}
	return "", problem.Conflict.Errorf("%s, and %s", strings.Join(places, ", "), why).Remedyf("snapshot each instance's volumes with a command of their own")
}

// PlanGroup leaves out the instance's other volumes.
func PlanGroup(volumes []Volume, instance Instance) (GroupPlan, error) {
	plan := GroupPlan{Instance: instance.ID}
	for _, v := range volumes {
		if a, _ := v.AttachmentTo(instance.ID); a.Device == instance.RootDevice {
			plan.WithRoot = true
		}
	}
	for _, a := range instance.Attachments {
		if a.Device != instance.RootDevice && !slices.ContainsFunc(volumes, HasID(a.Volume)) { // EC2 refuses the root volume's ID
			plan.Excluded = append(plan.Excluded, a.Volume)
		}
	}
	if len(plan.Excluded) > maxExclusions {
		return plan, problem.Exhausted.Errorf("%s has %d other data volumes, and EC2 leaves at most %d out of a group", instance.ID, len(plan.Excluded), maxExclusions).
			Remedyf("add %d of them to the group, or detach as many", len(plan.Excluded)-maxExclusions)
	}
	return plan, nil
}

// Mismatch says how the snapshots differ from one of each of the volumes. It is "" if they do not.
func Mismatch(snapshots []Snapshot, volumes []ID) string {
	var differences []string
	lacking := slices.Clone(volumes)
	for _, s := range snapshots {
		if i := slices.Index(lacking, s.Volume); i >= 0 {
			lacking = slices.Delete(lacking, i, i+1)
		} else {
			differences = append(differences, "also has "+string(s.Volume))
		}
	}
	for _, id := range lacking {
		differences = append(differences, "lacks "+string(id))
	}
	return strings.Join(differences, " and ")
}
