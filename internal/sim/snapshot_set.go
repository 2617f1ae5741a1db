package sim

import (
	"cmp"
	"maps"
	"slices"
)

const maxExclusions = 40

func inSet(id string) term { return term{"snapshot-set", id} }

// createSnapshots takes the volumes that are attached to an instance, less those that the request excludes.
func (c *Cloud) createSnapshots(r *request) (document, error) {
	instance, instanceErr := c.instances.find(r.text("InstanceSpecification.InstanceId"))
	tags, tagErr := r.tagsFor("snapshot")
	if err := cmp.Or(instanceErr, tagErr); err != nil {
		return nil, err
	}
	copiesTags := r.has("CopyTagsFromSource")
	if from := r.text("CopyTagsFromSource"); copiesTags && from != "volume" {
		return nil, badValue("Value (%s) for parameter copyTagsFromSource is invalid.", from)
	}
	volumes, err := c.volumesOfSet(r, instance)
	if err != nil {
		return nil, err
	}
	targets := slices.Concat(r.creating(Snapshot{ID: "*", Tags: tags}.target()), []target{instance.target()}, each(volumes, Volume.target))
	switch err := c.authorize(r, targets...); {
	case err != nil:
		return nil, err
	case instance.State == Terminated || instance.State == ShuttingDown:
		return nil, refuse("IncorrectInstanceState", "The instance '%s' is not in a valid state for this operation.", instance.ID)
	case len(volumes) == 0:
		return nil, badValue("The instance '%s' has no volume that is not excluded.", instance.ID)
	}
	set := c.newID("set")
	started, err := c.startSnapshots(volumes, func(v Volume) Snapshot {
		s := Snapshot{Set: set, Description: r.text("Description"), Tags: Tags{}}
		if copiesTags {
			maps.Copy(s.Tags, v.Tags)
		}
		maps.Copy(s.Tags, tags)
		return s
	})
	return listed("snapshotSet", each(started, Snapshot.infoXML), ""), err
}

func (c *Cloud) volumesOfSet(r *request, instance Instance) ([]Volume, error) {
	excluded, root := r.list("InstanceSpecification.ExcludeDataVolumeId"), instance.rootVolume()
	if len(excluded) > maxExclusions {
		return nil, badValue("You can exclude up to %d data volumes.", maxExclusions)
	}
	volumes := c.volumes.having(onInstance(instance.ID))
	for _, id := range excluded {
		switch err := volumeIDs.check(id); {
		case err != nil:
			return nil, err
		case id == root.ID:
			return nil, badValue("The volume '%s' is the root volume. To exclude it, use ExcludeBootVolume.", id)
		case c.settings().StrictExclusions && !slices.ContainsFunc(volumes, func(v Volume) bool { return v.ID == id }):
			return nil, badValue("The volume '%s' is not attached to the instance '%s'.", id, instance.ID)
		}
	}
	volumes = slices.DeleteFunc(volumes, func(v Volume) bool {
		state := v.attachment(instance.ID).State
		return slices.Contains(excluded, v.ID) || state != Attached && state != Busy
	})
	if !r.flag("InstanceSpecification.ExcludeBootVolume") {
		volumes = slices.Insert(volumes, 0, root)
	}
	return volumes, nil
}

// rootVolume is listed with its instance and can be part of a set of snapshots. It has no data, and no other call knows it.
func (i Instance) rootVolume() Volume {
	return Volume{ID: idFrom("vol", i.ID), State: InUse, Zone: i.Zone, Shape: Shape{Type: "gp3", SizeGiB: 8}}
}

// snapshotInfoXML is a snapshot in the reply of CreateSnapshots, which says state where the other calls say status.
type snapshotInfoXML struct {
	ID          string       `xml:"snapshotId"`
	Volume      string       `xml:"volumeId"`
	State       State        `xml:"state"`
	Progress    string       `xml:"progress"`
	Size        int          `xml:"volumeSize"`
	Started     string       `xml:"startTime"`
	Owner       string       `xml:"ownerId"`
	Description string       `xml:"description"`
	Encrypted   bool         `xml:"encrypted"`
	Tags        *set[tagXML] `xml:"tagSet"`
}

func (s Snapshot) infoXML() snapshotInfoXML {
	return snapshotInfoXML{s.ID, s.Volume, s.State, "", s.SizeGiB, timestamp(s.Started), Account, s.Description, s.Key != "", s.Tags.xml()}
}
