package health

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/volume"
)

// An Inventory is the volumes of a region or of a cluster, read once.
type Inventory struct {
	Region    volume.Region
	Volumes   map[volume.ID]volume.Volume
	Instances map[volume.InstanceID]volume.Instance
	// PVs is nil without a cluster. A retired volume is in Heirs, with the cluster's volume that has its place.
	PVs   map[volume.ID][]kube.VolumeState
	Heirs map[volume.ID]volume.ID
	// Fullness has the volumes that were measured on this host. Its text is empty unless one is nearly full.
	Fullness  map[volume.ID]string
	Unchecked []Unchecked
	// Cloud is the client that read the region.
	Cloud *ebs.Client
}

// Inventory lists what there is, and does not wait to confirm it. It fails if the volumes or the cluster cannot be read.
func (e *Examiner) Inventory(ctx context.Context) (_ Inventory, err error) {
	f := &Facts{answers: map[source]error{}, now: time.Now()}
	if e.Cluster != nil {
		if f.Cluster, err = e.readCluster(ctx); err != nil {
			return Inventory{}, err
		}
	}
	e.cloud, f.Volumes = e.CloudIn(f.likelyRegion(e.Self.Region)), map[volume.ID]volume.Volume{}
	for v, err := range e.cloud.Volumes(ctx, volume.Selector{}) {
		if err != nil {
			return Inventory{}, err
		} else if !v.State.Gone() {
			f.Volumes[v.ID] = v
		}
	}
	f.Region = e.cloud.Region()
	if err := e.readInstances(ctx, f); err != nil {
		return Inventory{}, err
	}
	inventory := Inventory{Region: f.Region, Volumes: f.Volumes, Instances: f.Instances, Fullness: e.measure(ctx, f), Cloud: e.cloud}
	if f.Cluster != nil {
		inventory.narrowToCluster(f, e.ClusterID)
	}
	inventory.Unchecked = f.Unchecked
	return inventory, nil
}

func (e *Examiner) measure(ctx context.Context, f *Facts) map[volume.ID]string {
	if e.Host == nil {
		return nil
	}
	view, err := e.SurveyHost(ctx)
	if !f.recordAnswer(hostSource, err) {
		return nil
	}
	h, fullness := &HostFacts{View: view, Instance: e.Self.Instance}, map[volume.ID]string{}
	h.noteAttachments(f.Volumes)
	for _, m := range h.Mounts {
		if id := h.VolumeOfMount(m); m.Fullness.Used+m.Fullness.Available > 0 && fullness[id] == "" {
			fullness[id] = describeIfNearlyFull(m)
		}
	}
	return fullness
}

func (i *Inventory) narrowToCluster(f *Facts, clusterID string) {
	c, region := f.Cluster, maps.Clone(f.Volumes)
	f.identifyCluster(clusterID)
	i.PVs, i.Heirs = map[volume.ID][]kube.VolumeState{}, map[volume.ID]volume.ID{}
	for id, pvs := range c.PVs {
		for _, pv := range pvs {
			i.PVs[id] = append(i.PVs[id], c.states[pv.Name])
		}
	}
	// A retired volume has lost the tags that name its cluster.
	for id, v := range f.Volumes {
		for _, old := range v.Predecessors() {
			if region[old].IsRetired() && !v.IsRetired() {
				i.Heirs[old] = id
			}
		}
	}
	for old := range i.Heirs {
		i.Volumes[old] = region[old]
	}
	if len(c.nodeLocal) > 0 {
		f.skip("node-local volumes", errors.New("they belong to their instances, so they are in the region's report"))
	}
}
