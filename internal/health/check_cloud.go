package health

import (
	"fmt"

	"github.com/berth-ebs/berth/internal/volume"
)

func (c *checker) checkAttachments(v volume.Volume) {
	for _, a := range v.Attachments {
		holder := c.Instances[a.Instance]
		switch {
		case a.Instance == "": // AWS's own services hold it
		case a.State != volume.Attached:
			c.add(c.stuck(a))
		case holder.State == volume.InstanceStopped && !a.IsRoot(holder):
			c.add(c.stopped(a, holder))
		}
		if a.DeleteOnTermination && v.Tags.LastMount().By != "" && !a.IsRoot(holder) {
			found := c.onAttachment(DeletedWithInstance, a)
			found.Summary = fmt.Sprintf("%s has the data of %s, and EC2 will delete it with %s", v.ID, v.Tags.LastMount().On, a.Instance)
			c.add(found)
		}
	}
}

func (c *checker) onAttachment(kind Kind, a volume.Attachment) Finding {
	return Finding{
		Kind: kind, Volume: a.Volume, Stage: StageAttachment, Subject: string(a.Instance),
		Evidence: []string{c.attachmentLine(a)}, About: About{Attachment: a}, gracePeriod: c.lag,
	}
}

func (c *checker) stuck(a volume.Attachment) Finding {
	found := c.onAttachment(StuckAttachment, a)
	found.Summary = fmt.Sprintf("the attachment of %s to %s is still %s", a.Volume, a.Instance, a.State)
	switch a.State {
	case volume.Attaching:
		found.gracePeriod = c.untilOverdue(a.Since)
	case volume.Detaching:
		found.gracePeriod = c.untilOverdue(c.now) // EC2 does not say when a detach began
	}
	return found
}

func (c *checker) stopped(a volume.Attachment, holder volume.Instance) Finding {
	found, state := c.onAttachment(StoppedInstance, a), "stopped"
	if holder.Hibernated {
		state = "hibernated"
	}
	found.Summary = fmt.Sprintf("%s is held by %s, which is %s", a.Volume, a.Instance, state)
	found.Evidence = append(found.Evidence, fmt.Sprintf("EC2: %s is %s", a.Instance, state))
	return found
}

func (c *checker) checkKey(v volume.Volume) {
	if status := c.KeyStatuses[v.Key]; status != volume.KeyUsable && c.isWanted(v) {
		c.add(Finding{
			Kind: BadKey, Volume: v.ID, Stage: StageKey, Subject: string(v.Key),
			Summary:  fmt.Sprintf("%s will not attach again, because its KMS key %s", v.ID, status),
			Evidence: []string{fmt.Sprintf("EC2: %s is %s, and encrypted under %s", v.ID, v.State, v.Key), "KMS: the key " + string(status)},
		})
	}
}
