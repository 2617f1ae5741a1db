package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth-ebs/berth/internal/health"
	"github.com/berth-ebs/berth/internal/volume"
)

// Chain is the way from a volume to its mounts.
type Chain struct {
	ID      volume.ID  `json:"id"`
	Name    string     `json:"name"`
	Size    volume.GiB `json:"sizeGiB"`
	Created time.Time  `json:"created,omitzero"`
	Broken  bool       `json:"broken"`
	Links   []Link     `json:"chain"`
}

// Reaches reports whether the chain has a link of this stage.
func (c Chain) Reaches(stage health.Stage) bool {
	return slices.ContainsFunc(c.Links, func(l Link) bool { return l.Stage == stage })
}

var stageOrder = []health.Stage{
	health.StagePV, health.StageVolume, health.StageSnapshot, health.StageKey, health.StageVolumeAttachment, health.StageAttachment,
	health.StageDisk, health.StageLink, health.StageMount, health.StageFstab, health.StageClaim, health.StageConfig, health.StagePod,
}

// shownIfBroken are the stages that a chain has only for a finding.
var shownIfBroken = []health.Stage{health.StageSnapshot, health.StageFstab, health.StageClaim, health.StageConfig, health.StagePod}

// Link is one step of a chain.
type Link struct {
	Stage health.Stage `json:"stage"`
	// Name is empty for a link that should be there and is not.
	Name   string `json:"name"`
	Detail string `json:"detail"`
	// Broken lists the findings on this link.
	Broken []health.Kind `json:"broken"`
}

// chains builds each volume's chain.
type chains map[volume.ID]*Chain

func (all chains) add(id volume.ID, stage health.Stage, name string, details ...string) {
	if all[id] == nil {
		all[id] = &Chain{ID: id}
	}
	detail := strings.Join(slices.DeleteFunc(details, func(d string) bool { return d == "" }), ", ")
	all[id].Links = append(all[id].Links, Link{stage, name, detail, []health.Kind{}})
}

func compareStages(a, b health.Stage) int {
	return slices.Index(stageOrder, a) - slices.Index(stageOrder, b)
}

func (all chains) addVolume(v volume.Volume, instances map[volume.InstanceID]volume.Instance) {
	all.add(v.ID, health.StageVolume, string(v.ID), string(v.State), fmt.Sprintf("%s %s", v.Size, v.Type), string(v.Zone))
	if v.IsRetired() {
		all[v.ID].Links[len(all[v.ID].Links)-1].Detail += ", retired for " + string(v.Successor())
	}
	all[v.ID].Name, all[v.ID].Size, all[v.ID].Created = v.Name(), v.Size, v.Created
	if v.Key != "" {
		all.add(v.ID, health.StageKey, string(v.Key))
	}
	for _, a := range v.Attachments {
		var holder string
		if state := instances[a.Instance].State; state != "" {
			holder = "instance " + string(state)
		}
		all.add(v.ID, health.StageAttachment, string(cmp.Or(a.Instance, "AWS")), fmt.Sprintf("%s as %s", a.State, a.Device), holder)
	}
}

func (all chains) addHost(h *health.HostFacts) {
	for _, d := range h.Disks {
		proof := "by serial"
		if d.Slot != "" {
			proof = "by Xen slot"
		}
		all.add(h.VolumeOfDisk(d), health.StageDisk, d.Name, health.Amount(d.Size), proof, h.Plugin.Node)
	}
	for _, m := range h.Mounts {
		mode := "writable"
		if m.Dead {
			mode = "dead"
		} else if m.ReadOnly {
			mode = "read-only"
		}
		all.add(h.VolumeOfMount(m), health.StageMount, m.Path, cmp.Or(m.FS, "raw device"), mode)
	}
}

func (all chains) addCluster(f *health.Facts) {
	for id, pvs := range f.Cluster.PVs {
		if all[id] == nil && !f.IsTargeted(id) {
			continue
		}
		for _, pv := range pvs {
			claim := "no claim"
			if pv.Claim.Name != "" {
				claim = "claim " + pv.Claim.Namespace + "/" + pv.Claim.Name
			}
			all.add(id, health.StagePV, pv.Name, claim)
		}
		for _, w := range f.Cluster.Attachments[id] {
			all.add(id, health.StageVolumeAttachment, w.Node, string(w.State()))
		}
	}
}

// mark breaks the link that a finding names, adding it if the chain has no such link.
func (all chains) mark(found health.Finding) {
	named := func(l Link) bool { return l.Stage == found.Stage && l.Name == found.Subject }
	if chain := all[found.Volume]; chain == nil || !slices.ContainsFunc(chain.Links, named) {
		detail := "missing"
		if found.ActualVolume != "" {
			detail = "has " + string(found.ActualVolume)
		} else if slices.Contains(shownIfBroken, found.Stage) || found.Kind == health.TwinVolume {
			detail = ""
		}
		all.add(found.Volume, found.Stage, found.Subject, detail)
	}
	chain := all[found.Volume]
	link := &chain.Links[slices.IndexFunc(chain.Links, named)]
	chain.Broken, link.Broken = true, append(link.Broken, found.Kind)
}
