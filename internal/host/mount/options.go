package mount

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"unicode"

	"github.com/berth-ebs/berth/internal/host/kernel"
	"github.com/berth-ebs/berth/internal/problem"
)

// Options are mount options, sorted into those of the mount and those of the file system.
type Options struct {
	Attrs  kernel.Attrs
	Params []kernel.Param
	// named has the attributes that an option set or cleared.
	named kernel.Attrs
}

// ReadOnly reports whether the options forbid writing.
func (o Options) ReadOnly() bool { return o.Attrs&kernel.ReadOnly != 0 }

// With returns the options and a flag for the file system.
func (o Options) With(flag string) Options {
	o.Params = append(slices.Clip(o.Params), kernel.Param{Key: flag})
	return o
}

// ForThisKernel leaves out SELinux labels where no policy is loaded, as mount(8)
// does, so that one set of options serves hosts with and without it.
func (o Options) ForThisKernel() Options {
	o.Params = slices.DeleteFunc(slices.Clone(o.Params), func(p kernel.Param) bool {
		return slices.Contains(labelOptions, p.Key) && !hasSELinux()
	})
	return o
}

var labelOptions = []string{"context", "fscontext", "defcontext", "rootcontext", "seclabel"}

// hasSELinux does not look for selinuxfs on /sys, which a container may lack.
// Until a policy is loaded, every process has the label "kernel".
func hasSELinux() bool {
	types, err := os.ReadFile("/proc/filesystems")
	label, _ := os.ReadFile("/proc/self/attr/current")
	return err != nil || bytes.Contains(types, []byte("selinuxfs")) && string(bytes.Trim(label, "\x00\n")) != "kernel"
}

// maxOptionLength is the kernel's limit on a key or a value.
const maxOptionLength = 255

var attrChanges = map[string]struct{ set, clear kernel.Attrs }{
	"ro": {set: kernel.ReadOnly}, "rw": {clear: kernel.ReadOnly},
	"nosuid": {set: kernel.NoSUID}, "suid": {clear: kernel.NoSUID},
	"nodev": {set: kernel.NoDev}, "dev": {clear: kernel.NoDev},
	"noexec": {set: kernel.NoExec}, "exec": {clear: kernel.NoExec},
	"noatime": {kernel.NoAtime, kernel.AtimeMask}, "atime": {clear: kernel.NoAtime},
	"strictatime": {kernel.StrictAtime, kernel.AtimeMask}, "nostrictatime": {clear: kernel.StrictAtime},
	"relatime": {clear: kernel.AtimeMask}, "norelatime": {},
	"nodiratime": {set: kernel.NoDirAtime}, "diratime": {clear: kernel.NoDirAtime},
	"nosymfollow": {set: kernel.NoSymFollow}, "symfollow": {clear: kernel.NoSymFollow},
	"user":  {set: kernel.NoSUID | kernel.NoDev | kernel.NoExec},
	"users": {set: kernel.NoSUID | kernel.NoDev | kernel.NoExec},
	"owner": {set: kernel.NoSUID | kernel.NoDev},
	"group": {set: kernel.NoSUID | kernel.NoDev},
	// Berth makes the directory and finds the type by itself.
	"x-mount.mkdir": {}, "x-mount.nocanonicalize": {}, "x-mount.auto-fstypes": {}, "x-mount.noloop": {},
	// These are for programs that read fstab, not for the kernel.
	"defaults": {}, "auto": {}, "noauto": {}, "nofail": {}, "nouser": {}, "nousers": {}, "noowner": {}, "nogroup": {}, "helper": {}, "uhelper": {}, "_netdev": {}, "comment": {},
	"silent": {}, "loud": {}, "iversion": {}, "noiversion": {},
}

// These would mount something other than the proven disk, or bring in a second one.
var forbidden = []string{
	"bind", "rbind", "move", "remount", "loop", "offset", "sizelimit", "source",
	"journal_dev", "journal_path", "logdev", "rtdev",
}

var propagation = []string{"shared", "rshared", "slave", "rslave", "private", "rprivate", "unbindable", "runbindable"}

// refusal says why Berth does not take an option that mount(8) does. It is nil for any other.
func refusal(key string) error {
	refuse := func(reason, remedy string) error {
		return problem.Invalid.Errorf("the mount option %q %s", key, reason).Remedyf("%s", remedy)
	}
	switch _, isAttr := attrChanges[key]; {
	case slices.Contains(forbidden, key), key == "x-mount.subdir", strings.HasPrefix(key, "verity."):
		return refuse("would change what is mounted", "leave it out")
	case slices.Contains(propagation, key):
		return refuse("sets propagation, on which Berth relies to unmount every copy of a mount", "leave it out; for a pod, set mountPropagation")
	case key == "x-mount.owner", key == "x-mount.group", key == "x-mount.mode":
		return refuse("changes the file system's top directory, for which Berth has settings of its own",
			"leave it out, and use --owner and --mode, a claim's owner and mode, or a pod's fsGroup")
	case key == "x-mount.idmap":
		return refuse("needs a user namespace, and Berth makes none", "leave it out; for a pod, set hostUsers: false")
	case strings.HasPrefix(key, "x-mount.") && !isAttr:
		return refuse("is one for mount(8) that Berth does not know", "leave it out")
	}
	return nil
}

// ParseOptions reads options as they are written for mount or in fstab. Each
// string may hold several, with commas between; a value in double quotes may
// hold commas itself. Of two that contradict each other, the later one wins.
func ParseOptions(lists []string) (Options, error) {
	var o Options
	for _, list := range lists {
		options, err := splitOptions(list)
		if err != nil {
			return Options{}, err
		}
		for _, option := range options {
			if err := o.add(option); err != nil {
				return Options{}, err
			}
		}
	}
	return o, nil
}

func splitOptions(list string) ([]string, error) {
	if strings.Count(list, `"`)%2 != 0 {
		return nil, problem.Invalid.Errorf("the mount options %.80q have an unclosed quote", list).
			Remedyf(`quote a whole value, as in context="system_u:object_r:container_file_t:s0:c1,c2"`)
	}
	var options []string
	quoted, start := false, 0
	for i, c := range list {
		if c == '"' {
			quoted = !quoted
		} else if c == ',' && !quoted {
			options, start = append(options, list[start:i]), i+1
		}
	}
	return append(options, list[start:]), nil
}

func (o *Options) add(option string) error {
	key, value, _ := strings.Cut(option, "=")
	key = strings.ToLower(strings.TrimSpace(key))
	value = strings.ReplaceAll(strings.TrimSpace(value), `"`, "")
	change, isAttr := attrChanges[key]
	switch {
	case strings.TrimSpace(option) == "":
	case key == "", strings.ContainsAny(key, `," `), strings.ContainsFunc(key+value, unicode.IsControl),
		max(len(key), len(value)) > maxOptionLength:
		return problem.Invalid.Errorf("%.80q is not a mount option", option).
			Remedyf("write NAME or NAME=VALUE, each of at most %d bytes, with commas between options", maxOptionLength)
	case refusal(key) != nil:
		return refusal(key)
	case isAttr:
		o.Attrs = o.Attrs&^change.clear | change.set
		o.named |= change.clear | change.set
	case !strings.HasPrefix(key, "x-"):
		param := kernel.Param{Key: key, Value: value}
		o.Params = append(slices.DeleteFunc(o.Params, func(p kernel.Param) bool { return p == param }), param)
	}
	return nil
}
