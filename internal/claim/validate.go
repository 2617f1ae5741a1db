package claim

import (
	"slices"
	"strings"

	"github.com/berth-ebs/berth/internal/host/mount"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/spelling"
	"github.com/berth-ebs/berth/internal/volume"
)

// maxFilters is EC2's limit on the filters of one call.
const maxFilters = 50

// Check folds AssumeNew into Format.
func (m *MountOptions) Check() (err error) {
	m.Format, err = m.Format.OrAssumeNew(m.AssumeNew)
	m.AssumeNew = false
	return err
}

// Check finds what is wrong with the claim by itself.
func (c *Claim) Check() error {
	if err := c.MountOptions.Check(); err != nil {
		return err
	}
	_, hasName := c.Tags[volume.TagName]
	ref, _ := volume.ParseRef(string(c.Volume)) // a template is no ID
	switch {
	case c.Volume == "" && len(c.Tags)+len(c.TagKeys) == 0:
		return problem.Invalid.Errorf("the claim would match every volume").Remedyf("give it a volume, tags or tagKeys")
	case c.Volume == "" && len(c.Tags) == 0 && !slices.ContainsFunc(c.TagKeys, func(key string) bool { return key != volume.TagName }):
		return problem.Invalid.Errorf("the claim would match every volume that has a name").Remedyf("give the name, or another tag")
	case len(c.Tags)+len(c.TagKeys) >= maxFilters:
		return problem.Invalid.Errorf("the claim has too many tags").Remedyf("use fewer than %d", maxFilters)
	case c.Volume != "" && ref.ID == "" && hasName:
		return problem.Invalid.Errorf("the volume is named twice").Remedyf("keep either volume or the Name tag")
	case c.Dir == "":
		return problem.Invalid.Errorf("the claim has no dir").Remedyf("add the directory to mount on, as in dir: /mnt/data")
	case c.Create != nil && ref.ID != "":
		return problem.Invalid.Errorf("a volume cannot be created with a given ID").Remedyf("pick it by name or tags, or leave create out")
	case c.Create != nil && c.Create.From != FromSnapshot && !c.MayFormat():
		return problem.Invalid.Errorf("the claim may create a blank volume, but may not format it").
			Remedyf("create it from: snapshot, or drop readOnly and format: never")
	case c.Grow != nil && c.ReadOnly:
		return problem.Invalid.Errorf("a read-only volume cannot grow").Remedyf("leave grow or readOnly out")
	case c.Partition != 0 && c.Create != nil && c.Create.From != FromSnapshot:
		return problem.Invalid.Errorf("the claim may create a blank volume, which has no partition %d", c.Partition).
			Remedyf("create it from: snapshot, or leave partition or create out")
	case c.Partition != 0 && c.Grow != nil:
		return problem.Invalid.Errorf("Berth does not enlarge partitions, so a larger volume would give the claim no more room").
			Remedyf("leave grow out; when the time comes, run berth grow and then growpart")
	case c.Create != nil:
		return c.checkCreatedTags()
	}
	return nil
}

// checkCreatedTags makes sure that the claim will match the volume that it creates.
func (c *Claim) checkCreatedTags() error {
	for key, value := range c.Create.Tags {
		if picked, ok := c.Tags[key]; ok && picked != value || key == volume.TagName && c.Volume != "" {
			return problem.Invalid.Errorf("create sets the tag %q, which the claim also picks by", key).Remedyf("leave it out of create")
		}
	}
	return nil
}

// Check finds what EC2 would refuse.
func (c *Create) Check() error {
	if !c.From.restores() && len(c.SnapshotTags) > 0 {
		return problem.Invalid.Errorf("snapshotTags is set, but the volume would be blank").
			Remedyf("add from: %s or from: %s", FromSnapshot, FromSnapshotOrBlank)
	}
	spec := volume.Spec{Name: "name", Shape: c.Shape}
	if c.From == FromSnapshot {
		spec.Source.Snapshot = "newest"
	}
	return spec.Validate()
}

// CheckTogether finds what is wrong between claims, and gives each PairWith its leader's own spelling.
func CheckTogether(claims []Claim) error {
	for i, c := range claims {
		for _, earlier := range claims[:i] {
			if err := c.checkBeside(earlier); err != nil {
				return c.Where.Wrap(err)
			}
		}
		if err := claims[i].linkPair(claims); err != nil {
			return c.PairedAt.Wrap(err)
		}
	}
	return nil
}

func (c Claim) checkBeside(other Claim) error {
	// Two claims never share a volume, so what depends on the volume may well differ.
	if !c.Dir.dependsOnVolume() {
		if err := checkApart(string(c.Dir), other.Name, string(other.Dir)); err != nil {
			return err
		}
	}
	switch {
	case c.Key() == other.Key():
		return problem.Invalid.Errorf("the claim %q has the same volumes and the same directory", other.Name).Remedyf("give each claim its own directory")
	case c.Volume != "" && c.Volume == other.Volume && len(c.Tags)+len(c.TagKeys) == 0:
		return problem.Invalid.Errorf("the claim %q also picks %s", other.Name, c.Volume).Remedyf("give each claim its own volume")
	case (c.Create != nil || other.Create != nil) && (Claim{Selector: c.Selector}).Key() == (Claim{Selector: other.Selector}).Key():
		return problem.Invalid.Errorf("the claim %q has the same tags, and a claim with create expects one volume", other.Name).Remedyf("give each claim a tag of its own")
	}
	return nil
}

// checkApart refuses a directory that is, holds or lies in another claim's.
func checkApart(dir, otherClaim, otherDir string) error {
	switch {
	case dir == otherDir:
		return problem.Invalid.Errorf("the claim %q also mounts on %s", otherClaim, dir).Remedyf("give each claim its own directory")
	case mount.Inside(dir, otherDir), mount.Inside(otherDir, dir):
		return problem.Invalid.Errorf("%s and %s, where the claim %q mounts, lie one inside the other", dir, otherDir, otherClaim).
			Remedyf("use directories side by side, so that neither mount can hide the other")
	}
	return nil
}

func (c *Claim) linkPair(claims []Claim) error {
	if c.PairWith == "" {
		return nil
	}
	var names []string
	for _, other := range claims {
		if other.Name != c.Name {
			names = append(names, other.Name)
		}
	}
	switch i := slices.IndexFunc(claims, func(other Claim) bool { return strings.EqualFold(other.Name, c.PairWith) }); {
	case i < 0 && len(names) > 0:
		return problem.Invalid.Errorf("no claim is named %q", c.PairWith).Remedyf("%s", spelling.Choices(c.PairWith, "other claims", names))
	case i < 0 || claims[i].PairWith != "":
		return problem.Invalid.Errorf("%q is not a claim that can lead this one", c.PairWith).Remedyf("name another claim, which has no pairWith itself")
	case c.MemberTag == "" || claims[i].MemberTag == "":
		return problem.Invalid.Errorf("both claims of a pair need a memberTag").Remedyf("add to each the key of the tag that names the member")
	default:
		c.PairWith = claims[i].Name
		return nil
	}
}
