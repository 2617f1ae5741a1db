package sim

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/berth-ebs/berth/internal/sim/guest"
)

const (
	rootDevice     = "/dev/xvda"
	maxMultiAttach = 16
)

var deviceName = regexp.MustCompile(`^(/dev/)?(sd[a-z]|sda[12]|xvd[a-z]|xvd[a-c][a-z]|xvdd[a-x])$`)

// slot is the same for two names that cannot both be used, such as sdf and xvdf.
func slot(device string, hypervisor guest.Hypervisor) string {
	name := strings.TrimSuffix(strings.TrimPrefix(device, "/dev/"), "1")
	if hypervisor == guest.Xen {
		name = strings.TrimSuffix(name, "2")
	}
	if letters, ok := strings.CutPrefix(name, "sd"); ok && (hypervisor == guest.Xen || letters == "a") {
		return "xvd" + letters
	}
	return name
}

func (c *Cloud) attachVolume(r *request) (document, error) {
	v, volumeErr := c.volumes.find(r.text("VolumeId"))
	i, instanceErr := c.instances.find(r.text("InstanceId"))
	if err := cmp.Or(volumeErr, instanceErr); err != nil {
		return nil, err
	}
	a := Attachment{Instance: i.ID, Device: r.text("Device"), Card: r.number("EbsCardIndex"), State: Attaching, Since: c.now}
	if err := c.authorize(r, v.target(), i.target()); err != nil {
		return nil, err
	}
	if err := cmp.Or(c.checkZone(r, v.Zone), checkPair(v, i), c.checkRoom(i, a)); err != nil {
		return nil, err
	}
	if v.Key != "" && !c.keyWorks(r.caller, v.Key, "CreateGrant") {
		c.queueFailureEvent("attachVolume", v, 0)
		return nil, refuse("CustomerKeyHasBeenRevoked", "Volume %s cannot be attached. The encrypted volume was unable to access the KMS master key.", v.ID)
	}
	c.startAttach(v, a)
	return a.xml(v.ID), nil
}

func checkPair(v Volume, i Instance) error {
	switch {
	case i.State != Running && i.State != Stopped:
		return refuse("IncorrectState", "Instance '%s' is not 'running'.", i.ID)
	case v.Zone != i.Zone && v.StandbyZone != i.Zone:
		return refuse("InvalidVolume.ZoneMismatch", "The volume '%s' is not in the same availability zone as instance '%s'", v.ID, i.ID)
	case v.State == InUse && (!v.MultiAttach || v.attachment(i.ID) != nil):
		return refuse("VolumeInUse", "%s is already attached to an instance", v.ID)
	case v.State != Available && v.State != InUse:
		return refuse("IncorrectState", "%s is not 'available'.", v.ID)
	case v.MultiAttach && i.Hypervisor() == guest.Xen:
		return refuse("UnsupportedOperation", "Multi-Attach enabled volumes can be attached only to instances built on the Nitro System.")
	case len(v.Attachments) >= maxMultiAttach:
		return refuse("AttachmentLimitExceeded", "Volume %s has reached its limit of %d attachments.", v.ID, maxMultiAttach)
	}
	return nil
}

func (c *Cloud) checkRoom(i Instance, a Attachment) error {
	devices := []string{rootDevice}
	for _, id := range c.volumes.index.under(onInstance(i.ID)).Keys() {
		if v := c.volumes.rows[id].latest(); v != nil && v.attachment(i.ID) != nil {
			devices = append(devices, v.attachment(i.ID).Device)
		}
	}
	kind, used := typeOf(i.Type), len(devices)
	if kind.shared {
		used += i.Interfaces - 1
	}
	sameSlot := func(device string) bool { return slot(device, kind.hypervisor) == slot(a.Device, kind.hypervisor) }
	switch {
	case a.Device == "":
		return missing("device")
	case !deviceName.MatchString(a.Device):
		return badValue("Value (%s) for parameter device is invalid. %[1]s is not a valid EBS device name.", a.Device)
	case slices.ContainsFunc(slices.Concat(devices, i.HiddenDevices, i.storeDevices()), sameSlot):
		return badValue("Invalid value '%s' for unixDevice. Attachment point %[1]s is already in use", a.Device)
	case a.Card < 0 || a.Card >= kind.cards:
		return badValue("Invalid value '%d' for EbsCardIndex.", a.Card)
	case used >= kind.slots:
		return refuse("AttachmentLimitExceeded", "You have reached the maximum number of volumes that can be attached to instance '%s'.", i.ID)
	}
	return nil
}

func (a Attachment) scope(action string, v Volume) Fault {
	return Fault{Action: action, Volume: v.ID, Zone: v.Zone, Instance: a.Instance, Device: a.Device}
}

func (c *Cloud) startAttach(v Volume, a Attachment) {
	scope := a.scope("AttachVolume", v)
	delay := c.delay(attached, c.settings().Attach)
	hold, stuck := c.trigger(StuckAttach, scope)
	a.Serial, a.Stuck = c.next("attachment"), stuck
	a.NoDisk, a.StaleLink, a.WrongSerial = c.triggered(NoDisk, scope), c.triggered(StaleLink, scope), c.triggered(WrongSerial, scope)
	v.State, v.Attachments = InUse, append(v.Attachments, a)
	c.putVolume(v)
	switch {
	case stuck:
		c.holdAttachment(v.ID, a, hold)
	case c.triggered(FailedAttach, scope):
		c.after(delay, a.event(detached, v.ID))
		c.queueFailureEvent("attachVolume", v, delay)
	default:
		c.completeAttachment(v.ID, a, delay)
	}
}

func (a Attachment) event(kind eventKind, volume string) event {
	return event{Kind: kind, ID: volume, Instance: a.Instance, Serial: a.Serial}
}

func (c *Cloud) holdAttachment(volume string, a Attachment, hold activeFault) {
	if !hold.Until.IsZero() {
		c.completeAttachment(volume, a, hold.Until.Sub(c.now))
	}
}

// completeAttachment ends an attach or a detach after the delay.
func (c *Cloud) completeAttachment(volume string, a Attachment, delay time.Duration) {
	if a.State != Attaching {
		c.after(delay, a.event(detached, volume))
		return
	}
	c.after(delay, a.event(attached, volume))
	if !a.NoDisk {
		c.after(delay+c.settings().DiskArrival, a.event(diskArrived, volume))
	}
}

func (c *Cloud) moveAttachment(e event) {
	v, _ := c.volumes.get(e.ID)
	a := v.attachment(e.Instance)
	switch {
	case a == nil || a.Serial != e.Serial:
	case e.Kind == detached:
		c.dropAttachment(v, e.Instance)
	case e.Kind == attached && a.State == Attaching:
		a.State, a.Stuck = Attached, false
		c.putVolume(v)
	case e.Kind == diskArrived && (a.State == Attaching || a.State == Attached):
		a.Disk = true
		c.putVolume(v)
	}
}

func (c *Cloud) dropAttachment(v Volume, instance string) {
	v.Attachments = slices.DeleteFunc(v.Attachments, func(a Attachment) bool { return a.Instance == instance })
	if len(v.Attachments) == 0 {
		v.State = Available
	}
	c.putVolume(v)
}

func (c *Cloud) detachVolume(r *request) (document, error) {
	v, err := c.volumes.find(r.text("VolumeId"))
	if err != nil {
		return nil, err
	}
	instance, force := r.text("InstanceId"), r.flag("Force")
	if instance == "" && len(v.Attachments) > 0 {
		if v.MultiAttach {
			return nil, missing("instance")
		}
		instance = v.Attachments[0].Instance
	}
	targets := []target{v.target()}
	if instance != "" {
		i, err := c.instances.find(instance)
		if err != nil {
			return nil, err
		}
		targets = append(targets, i.target())
	}
	if err := c.authorize(r, targets...); err != nil {
		return nil, err
	}
	if err := cmp.Or(c.checkZone(r, v.Zone), checkDetach(v, instance, r.text("Device"))); err != nil {
		return nil, err
	}
	a := v.attachment(instance)
	if force || a.State == Attaching || a.State == Attached {
		c.startDetach(v, a, force)
	}
	return a.xml(v.ID), nil
}

func checkDetach(v Volume, instance, device string) error {
	switch a := v.attachment(instance); {
	case len(v.Attachments) == 0:
		return refuse("IncorrectState", "Volume '%s'is in the '%s' state.", v.ID, v.State) // EC2 omits the space
	case a == nil:
		return refuse("InvalidAttachment.NotFound", "The volume %s is not attached to instance %s", v.ID, instance)
	case device != "" && device != a.Device:
		return refuse("InvalidAttachment.NotFound", "The volume %s is not attached to instance %s as device %s", v.ID, instance, device)
	}
	return nil
}

func (c *Cloud) startDetach(v Volume, a *Attachment, force bool) {
	scope := a.scope("DetachVolume", v)
	delay := c.delay(detached, c.settings().Detach)
	var hold activeFault
	a.State, a.Stuck = Detaching, false
	if i, _ := c.instances.get(a.Instance); !force && i.hasDisks() {
		if hold, a.Stuck = c.trigger(BusyDetach, scope); a.Stuck {
			a.State = Busy
		} else {
			hold, a.Stuck = c.trigger(StuckDetach, scope)
		}
	}
	c.putVolume(v)
	if a.Stuck {
		c.holdAttachment(v.ID, *a, hold)
	} else {
		c.completeAttachment(v.ID, *a, delay)
	}
}

// modifyInstanceAttribute knows only whether the volume of one device is deleted with its instance.
func (c *Cloud) modifyInstanceAttribute(r *request) (document, error) {
	i, err := c.instances.find(r.text("InstanceId"))
	if err != nil {
		return nil, err
	}
	device, deletes := r.text("BlockDeviceMapping.1.DeviceName"), r.flag("BlockDeviceMapping.1.Ebs.DeleteOnTermination")
	if err := c.authorize(r, i.target()); err != nil {
		return nil, err
	}
	for _, v := range c.volumes.having(onInstance(i.ID)) {
		if a := v.attachment(i.ID); a.Device == device {
			a.DeleteOnTermination = deletes
			c.putVolume(v)
			return done{true}, nil
		}
	}
	return nil, refuse("InvalidInstanceAttributeValue", "No device is currently mapped at %s", device)
}
