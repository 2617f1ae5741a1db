package sim

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/berth-ebs/berth/internal/sim/guest"
)

// The instances that every cloud starts with.
const (
	Local    = "local"
	LocalXen = "local-xen"
)

// InstanceSpec asks for an instance. Every field may be left out.
type InstanceSpec struct {
	Name       string // also its Name tag, unless Tags has one
	Type       string // m5.large; a type that the simulator does not know is like that one
	Zone       string // Zone
	Tags       Tags
	Interfaces int // network interfaces; 1
	StoreDisks int // instance-store disks, blank and of 1 GiB each
	// Spot has each stop or hibernation look like an interruption by EC2.
	Spot bool `json:",omitempty"`
	// HiddenDevices are device names that are taken though no Describe shows them.
	HiddenDevices []string
}

// Instance is the stored state of an instance.
type Instance struct {
	InstanceSpec
	ID         string
	State      State
	Hibernated bool
	Launched   time.Time
	Number     uint64   // gives it addresses
	Serial     uint64   // of its latest change of state
	AtStart    []string // the device names in use when it last started
}

func (i Instance) clone() Instance {
	i.Tags, i.HiddenDevices, i.AtStart = i.Tags.clone(), slices.Clone(i.HiddenDevices), slices.Clone(i.AtStart)
	return i
}

func (i Instance) terms() []term {
	return append(tagTerms(i.Tags), term{"name", i.Name}, term{"private-dns-name", i.hostname()}, term{"instance-state-name", string(i.State)})
}

// Hypervisor follows from the instance's type.
func (i Instance) Hypervisor() guest.Hypervisor { return typeOf(i.Type).hypervisor }

func (i Instance) address() string {
	n := i.Number + 9
	return fmt.Sprintf("10.%d.%d.%d", n>>16&255, n>>8&255, n&255)
}

func (i Instance) hostname() string {
	return "ip-" + strings.ReplaceAll(i.address(), ".", "-") + ".ec2.internal"
}

func (i Instance) mac(index int) string {
	return fmt.Sprintf("02:00:%02x:%02x:%02x:%02x", i.Number>>16&255, i.Number>>8&255, i.Number&255, index)
}

func (i Instance) gone() bool { return i.State == ShuttingDown || i.State == Terminated }

const maxNameLength = 128

var (
	instanceName = regexp.MustCompile(`^[\pL\pN][\pL\pN._-]*$`) // a count here would cost megabytes in every process
	typeName     = regexp.MustCompile(`^[a-z0-9-]{1,32}\.[a-z0-9-]{1,32}$`)
)

// AddInstance launches an instance, which runs at once.
func (c *Cloud) AddInstance(spec InstanceSpec) (instance Instance, err error) {
	spec.Type, spec.Zone = cmp.Or(spec.Type, "m5.large"), cmp.Or(spec.Zone, Zone)
	if err := spec.check(); err != nil {
		return Instance{}, err
	}
	err = c.transact(func() error {
		if old, err := c.findInstance(spec.Name); err == nil && !old.gone() {
			return fmt.Errorf("the name %q is taken by %s", spec.Name, old.ID)
		}
		instance = c.launch(c.newID("i"), spec)
		return nil
	})
	return instance, err
}

func (s InstanceSpec) check() error {
	switch {
	case s.Name != "" && !instanceName.MatchString(s.Name), len([]rune(s.Name)) > maxNameLength:
		return fmt.Errorf("%q cannot name an instance: use letters, digits, dots, dashes and underscores", s.Name)
	case !typeName.MatchString(s.Type):
		return fmt.Errorf("%q is not an instance type such as m5.large", s.Type)
	case zoneIDs[s.Zone] == "":
		return unknownZone(s.Zone)
	case s.StoreDisks < 0 || s.StoreDisks > 24:
		return errors.New("an instance has 0 to 24 instance-store disks")
	}
	return errors.Join(checkInterfaces(cmp.Or(s.Interfaces, 1)), checkTags(s.Tags))
}

func checkInterfaces(n int) error {
	if n < 1 || n > 64 {
		return errors.New("an instance has 1 to 64 network interfaces")
	}
	return nil
}

func (c *Cloud) launch(id string, spec InstanceSpec) Instance {
	instance := Instance{InstanceSpec: spec, ID: id, State: Running, Launched: c.now, Number: c.next("instance")}.clone()
	instance.Interfaces = max(spec.Interfaces, 1)
	if _, tagged := spec.Tags["Name"]; !tagged && spec.Name != "" {
		instance.Tags["Name"] = spec.Name
	}
	instance.Name = cmp.Or(spec.Name, id)
	c.putInstance(instance.clone())
	return instance
}

func (c *Cloud) putInstance(i Instance) { write(c, c.instances, i.ID, &i) }

// findInstance takes an ID or a name. If several have the name, it returns the newest.
func (c *Cloud) findInstance(ref string) (Instance, error) {
	if instance, ok := c.instances.get(ref); ok {
		return instance, nil
	}
	named := c.instances.having(term{"name", ref})
	if len(named) == 0 {
		return Instance{}, fmt.Errorf("the simulator has no instance %q; `berth sim instance ls` lists them", ref)
	}
	return slices.MaxFunc(named, func(a, b Instance) int { return cmp.Compare(a.Number, b.Number) }), nil
}

// withInstance runs work on an instance, named by ID or name, in one transaction.
func (c *Cloud) withInstance(ref string, work func(Instance) error) error {
	return c.transact(func() error {
		i, err := c.findInstance(ref)
		if err != nil {
			return err
		}
		return work(i)
	})
}

// SetInterfaces changes how many network interfaces an instance has.
func (c *Cloud) SetInterfaces(instance string, n int) error {
	if err := checkInterfaces(n); err != nil {
		return err
	}
	return c.withInstance(instance, func(i Instance) error {
		i.Interfaces = n
		c.putInstance(i)
		return nil
	})
}

// StopInstance stops an instance. It keeps its volumes, but its disks are pulled.
func (c *Cloud) StopInstance(instance string) error {
	return c.changeInstance(instance, Stopping, false, Running)
}

// HibernateInstance stops an instance with its disks and mounts as they are.
func (c *Cloud) HibernateInstance(instance string) error {
	return c.changeInstance(instance, Stopping, true, Running)
}

// StartInstance starts a stopped instance.
func (c *Cloud) StartInstance(instance string) error {
	return c.changeInstance(instance, Pending, false, Stopped)
}

// TerminateInstance ends an instance and frees its volumes.
func (c *Cloud) TerminateInstance(instance string) error {
	return c.changeInstance(instance, ShuttingDown, false, Pending, Running, Stopping, Stopped)
}

func (c *Cloud) changeInstance(ref string, to State, hibernate bool, from ...State) error {
	return c.withInstance(ref, func(i Instance) error {
		if !slices.Contains(from, i.State) {
			return fmt.Errorf("instance %s is %s", i.Name, i.State)
		}
		i.Hibernated = hibernate || i.Hibernated && to == Pending
		i.State = to
		i.Serial++
		c.putInstance(i)
		c.after(c.delay(instanceSettled, c.settings().InstanceChange), event{Kind: instanceSettled, ID: i.ID, Serial: i.Serial})
		return nil
	})
}

func (c *Cloud) settleInstance(e event) {
	i, ok := c.instances.get(e.ID)
	if !ok || i.Serial != e.Serial {
		return
	}
	i.State = map[State]State{Pending: Running, Stopping: Stopped, ShuttingDown: Terminated}[i.State]
	if i.State == Running {
		i.Hibernated, i.AtStart = false, nil
	}
	for _, v := range c.volumes.having(onInstance(i.ID)) {
		switch a := v.attachment(i.ID); {
		case i.State == Running:
			i.AtStart = append(i.AtStart, a.Device)
		case i.State == Terminated && a.DeleteOnTermination && len(v.Attachments) == 1:
			v.Attachments = nil
			c.startDelete(v)
		case i.State == Terminated || a.State == Detaching || a.State == Busy:
			c.dropAttachment(v, i.ID)
		}
	}
	c.putInstance(i)
	if i.State == Terminated {
		c.after(time.Hour, event{Kind: instanceDropped, ID: i.ID})
	}
}

// hasDisks reports whether the instance's kernel still exists.
func (i Instance) hasDisks() bool {
	return i.Hibernated || i.State == Running || i.State == Stopping || i.State == ShuttingDown
}
