package claim

import (
	"maps"

	"github.com/berth-ebs/berth/internal/host/filesystem"
	"github.com/berth-ebs/berth/internal/volume"
)

// Needs is what a claim may ask of EC2 besides an attach and a detach, and of which volumes.
type Needs struct {
	Creates, Restores, Grows bool
	// ProvesBlank is set if it may need a snapshot to show that a volume was never written.
	ProvesBlank bool
	// TagsMounts is set if it tells later hosts of its mount.
	TagsMounts bool
	Key        volume.Key
	// Volume is the only one that it can take, if it names one by its ID.
	Volume volume.ID
	// Tags are on every volume that it takes and every snapshot that it restores, whichever instance it runs on.
	Tags volume.Tags
}

// Needs does no I/O.
func (c Claim) Needs() Needs {
	n := Needs{Grows: c.Grow != nil, ProvesBlank: c.MayFormat() && c.Format != filesystem.AssumeNew, TagsMounts: !c.isScratch(), Tags: fixedTags(c.Tags)}
	if text, fixed := c.Volume.fixed(); fixed && text != "" {
		if ref, _ := volume.ParseRef(text); ref.ID != "" { // the claim has been checked
			n.Volume = ref.ID
		} else {
			n.Tags[volume.TagName] = ref.Name
		}
	}
	if c.Create == nil {
		return n
	}
	n.Creates, n.Restores, n.Key = true, c.Create.From.restores(), c.Create.Key
	if n.Restores {
		delete(n.Tags, volume.TagName) // a snapshot has a name of its own
	}
	if picked := fixedTags(c.Create.SnapshotTags); len(c.Create.SnapshotTags) > 0 {
		maps.DeleteFunc(n.Tags, func(key, value string) bool { return picked[key] != value })
	}
	return n
}

func fixedTags(templates map[string]Template) volume.Tags {
	tags := volume.Tags{}
	for key, template := range templates {
		if value, fixed := template.fixed(); fixed {
			tags[key] = value
		}
	}
	return tags
}

// fixed returns the text of a template that has no variables.
func (t Template) fixed() (string, bool) {
	text, err := t.Expand(Values{})
	return text, err == nil && !t.uses(allVariables...)
}
