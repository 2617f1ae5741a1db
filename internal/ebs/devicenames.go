package ebs

import (
	"slices"
	"strings"
	"time"

	"github.com/berth-ebs/berth/internal/volume"
)

// A guest can hold on to a name that EC2 thinks free, and an attach under that
// name then hangs. So names are used in rotation, and one that hung is avoided.
//
// On Xen, a name that is used again at once can also pass one volume's disk off as another's. So the two
// kinds of attacher, which cannot see each other's latest attaches, each keep to names of their own.
var (
	// Two-letter names have no sd twin to collide with. xvdc? is left out: it misbehaves on Windows.
	// hostNames are for an instance's own processes, which share their rotation in its state directory.
	hostNames = nameRange("xvdb", 'a', 'z')
	// controllerNames begin as the AWS driver's do.
	controllerNames = slices.Concat(nameRange("xvda", 'a', 'z'), nameRange("xvdd", 'a', 'x'))
	// Only Nitro instances have enough slots to need the spare names, and there sd and xvd do not collide.
	spareNames = slices.Concat(nameRange("xvd", 'b', 'z'), nameRange("sd", 'b', 'z'), []volume.DeviceName{"/dev/sda2"})
)

func nameRange(prefix string, first, last rune) []volume.DeviceName {
	var names []volume.DeviceName
	for letter := first; letter <= last; letter++ {
		names = append(names, volume.DeviceName("/dev/"+prefix+string(letter)))
	}
	return names
}

// rotation is where an instance is in its use of names.
type rotation struct {
	Next  int                 `json:"next"`
	Avoid []volume.DeviceName `json:"avoid,omitempty"` // oldest first
}

const (
	nameRotation   cacheKey[volume.InstanceID, rotation] = "names"
	rotationMemory                                       = 7 * 24 * time.Hour
)

// pick returns the next of the rotated names that is not taken, or else any other. An avoided name is the last resort.
func (r rotation) pick(rotated, taken []volume.DeviceName) (name volume.DeviceName, after rotation, ok bool) {
	start := max(r.Next, 0) % len(rotated)
	for i, name := range slices.Concat(rotated[start:], rotated[:start], controllerNames, hostNames, spareNames) {
		if !slices.Contains(taken, name) && !slices.Contains(r.Avoid, name) {
			return name, rotation{Next: (start + i + 1) % len(rotated), Avoid: r.Avoid}, true
		}
	}
	for i, name := range r.Avoid {
		if !slices.Contains(taken, name) {
			return name, rotation{Next: r.Next, Avoid: slices.Delete(slices.Clone(r.Avoid), i, i+1)}, true
		}
	}
	return "", r, false
}

func (c *Client) pickName(instance volume.InstanceID, taken []volume.DeviceName) (name volume.DeviceName, ok bool) {
	rotated := hostNames
	if c.config.StateDir == "" {
		rotated = controllerNames
	}
	c.updateRotation(instance, func(r rotation) rotation {
		name, r, ok = r.pick(rotated, taken)
		return r
	})
	return name, ok
}

// AvoidName keeps later attaches to an instance away from a name that did not work there.
func (c *Client) AvoidName(instance volume.InstanceID, name volume.DeviceName) {
	c.updateRotation(instance, func(r rotation) rotation {
		if name = fullName(name); !slices.Contains(r.Avoid, name) {
			r.Avoid = append(r.Avoid, name)
		}
		return r
	})
}

func (c *Client) updateRotation(instance volume.InstanceID, change func(rotation) rotation) {
	c.rotating.Lock()
	defer c.rotating.Unlock()
	r, _ := nameRotation.get(c.cache, instance)
	nameRotation.set(c.cache, instance, change(r), rotationMemory)
}

func namesInUse(instance volume.Instance) []volume.DeviceName {
	var names []volume.DeviceName
	for _, a := range instance.Attachments {
		names = append(names, fullName(a.Device))
	}
	return names
}

// fullName adds the /dev/ that EC2 lets callers leave out.
func fullName(name volume.DeviceName) volume.DeviceName {
	return "/dev/" + volume.DeviceName(strings.TrimPrefix(string(name), "/dev/"))
}

// IsHostName reports whether the CLI or the agent may have picked a device name.
func IsHostName(name volume.DeviceName) bool { return slices.Contains(hostNames, name) }
