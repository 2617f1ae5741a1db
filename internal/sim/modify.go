package sim

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

const modificationsPerDay = 4

func (c *Cloud) modifyVolume(r *request) (document, error) {
	v, err := c.volumes.find(r.text("VolumeId"))
	if err != nil {
		return nil, err
	}
	to, err := r.shape(v.Shape)
	if err != nil {
		return nil, err
	}
	if err := c.authorize(r, v.target()); err != nil {
		return nil, err
	}
	v.ModifiedAt = slices.DeleteFunc(v.ModifiedAt, func(t time.Time) bool { return c.now.Sub(t) >= 24*time.Hour })
	if err := cmp.Or(v.checkUsable(), c.checkModification(v, to), c.checkStorageQuota(v.ID, to)); err != nil {
		return nil, err
	}
	// DescribeVolumes shows the new shape well before it is true.
	v.Modification = Modification{State: Modifying, From: v.Shape, To: to, Start: c.now}
	v.Shape, v.ModifiedAt = to, append(v.ModifiedAt, c.now)
	c.putVolume(v)
	c.after(c.delay(modified, c.settings().Modify), event{Kind: modified, ID: v.ID})
	return struct {
		Modification modificationXML `xml:"volumeModification"`
	}{v.modificationXML()}, nil
}

func (c *Cloud) checkModification(v Volume, to Shape) error {
	switch state := v.Modification.State; {
	case state == Modifying || state == Optimizing:
		return refuse("IncorrectModificationState", "Volume %s cannot be modified in modification state %s", v.ID, strings.ToUpper(string(state)))
	case to.SizeGiB < v.SizeGiB:
		return badValue("New size cannot be smaller than existing size")
	case to.MultiAttach != v.MultiAttach && v.State == InUse:
		return badCombination("Multi-Attach can be changed only while the volume is detached.")
	case c.settings().Rations && len(v.ModifiedAt) >= modificationsPerDay:
		again := v.ModifiedAt[len(v.ModifiedAt)-modificationsPerDay].Add(24 * time.Hour)
		return refuse("VolumeModificationRateExceeded", "You've reached the maximum modification rate per volume limit. Wait until %s before you can issue the next modification request for this volume.", timestamp(again))
	}
	return nil
}

func (c *Cloud) moveModification(e event) {
	v, ok := c.volumes.get(e.ID)
	if !ok {
		return
	}
	switch m := &v.Modification; {
	case e.Kind == modified && c.triggered(FailedModify, Fault{Action: "ModifyVolume", Volume: v.ID, Zone: v.Zone}):
		m.State, m.End, v.Shape = Failed, c.now, m.From
	case e.Kind == modified:
		m.State = Optimizing
		c.after(c.settings().DiskResize, event{Kind: diskResized, ID: v.ID})
		c.after(c.delay(optimized, c.settings().Optimize), event{Kind: optimized, ID: v.ID})
	case e.Kind == optimized:
		m.State, m.End = Completed, c.now
	case m.State == Modifying: // a later change has begun, and is not true yet
		v.DiskGiB = m.From.SizeGiB
	default:
		v.DiskGiB = v.SizeGiB
	}
	c.putVolume(v)
}

type modificationXML struct {
	Volume              string `xml:"volumeId"`
	State               State  `xml:"modificationState"`
	Progress            int    `xml:"progress"`
	Start               string `xml:"startTime"`
	End                 string `xml:"endTime,omitempty"`
	TargetType          string `xml:"targetVolumeType"`
	TargetSize          int    `xml:"targetSize"`
	TargetIOPS          int    `xml:"targetIops,omitempty"`
	TargetThroughput    int    `xml:"targetThroughput,omitempty"`
	TargetMultiAttach   bool   `xml:"targetMultiAttachEnabled"`
	OriginalType        string `xml:"originalVolumeType"`
	OriginalSize        int    `xml:"originalSize"`
	OriginalIOPS        int    `xml:"originalIops,omitempty"`
	OriginalThroughput  int    `xml:"originalThroughput,omitempty"`
	OriginalMultiAttach bool   `xml:"originalMultiAttachEnabled"`
}

func (v Volume) modificationXML() modificationXML {
	m := v.Modification
	return modificationXML{
		v.ID, m.State, map[State]int{Optimizing: 50, Completed: 100}[m.State], timestamp(m.Start), timestamp(m.End),
		m.To.Type, m.To.SizeGiB, m.To.IOPS, m.To.Throughput, m.To.MultiAttach,
		m.From.Type, m.From.SizeGiB, m.From.IOPS, m.From.Throughput, m.From.MultiAttach,
	}
}

var modificationFields = fields[Volume]{
	"volume-id":          volumeFields["volume-id"],
	"modification-state": func(v *Volume) []string { return one(v.Modification.State) },
	"target-size":        func(v *Volume) []string { return one(v.Modification.To.SizeGiB) },
	"original-size":      func(v *Volume) []string { return one(v.Modification.From.SizeGiB) },
	"target-volume-type": func(v *Volume) []string { return one(v.Modification.To.Type) },
}

func (c *Cloud) describeModifications(r *request) (document, error) {
	everModified := func(v *Volume) bool { return v.Modification.State != "" }
	search := c.volumeSearch(r, modificationFields)
	search.tags = nil
	if !r.has("VolumeId.1") {
		search.keep, search.within = everModified, onceModified
	}
	volumes, next, err := search.run(c, r)
	if err != nil {
		if failure := asAPIError(err); failure.code == "FilterLimitExceeded" {
			return nil, badValue("%s", failure.message)
		}
		return nil, err
	}
	items := make([]modificationXML, len(volumes))
	for i, v := range volumes {
		if !everModified(v) {
			return nil, refuse("InvalidVolumeModification.NotFound", "Modification for volume '%s' does not exist.", v.ID)
		}
		items[i] = v.modificationXML()
	}
	return listed("volumeModificationSet", items, next), nil
}
