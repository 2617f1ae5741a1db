// Package fstab reads /etc/fstab.
package fstab

import (
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/berth-ebs/berth/internal/host/mount"
	"github.com/berth-ebs/berth/internal/problem"
)

// Entry is a line that mounts something on a directory.
type Entry struct {
	Line        int // from 1
	Source, Dir string
	// Options has commas between them. It is empty on a line that stops short.
	Options string
}

// Has reports whether the entry has any of these options.
func (e Entry) Has(options ...string) bool {
	return slices.ContainsFunc(strings.Split(e.Options, ","), func(option string) bool { return slices.Contains(options, option) })
}

// BootNeedsIt reports whether systemd goes into emergency mode if the entry cannot be mounted.
func (e Entry) BootNeedsIt() bool {
	options := strings.Split(e.Options, ",")
	// Of two that contradict each other, the later counts.
	isLater := func(a, b string) bool { return lastIndex(options, a) > lastIndex(options, b) }
	isPulledInElsewhere := slices.ContainsFunc(options, func(option string) bool {
		return strings.HasPrefix(option, "x-systemd.wanted-by=") || strings.HasPrefix(option, "x-systemd.required-by=")
	})
	return !isLater("nofail", "fail") && !isLater("noauto", "auto") && !e.Has("x-systemd.automount", "_netdev") && !isPulledInElsewhere
}

func lastIndex(words []string, word string) int {
	for i, each := range slices.Backward(words) {
		if each == word {
			return i
		}
	}
	return -1
}

// tagDirs are the directories in /dev/disk that have udev's link for each kind of tag.
var tagDirs = map[string]string{"UUID": "by-uuid", "LABEL": "by-label", "PARTUUID": "by-partuuid", "PARTLABEL": "by-partlabel"}

// Tag reads a source such as UUID=…, UUID="…" or /dev/disk/by-uuid/…. The name is empty for any other.
func (e Entry) Tag() (name, value string) {
	for name, dir := range tagDirs {
		if value, found := strings.CutPrefix(e.Source, name+"="); found {
			return name, strings.Trim(value, `"'`)
		} else if value, found := strings.CutPrefix(e.Source, "/dev/disk/"+dir+"/"); found {
			return name, value
		}
	}
	return "", ""
}

// DevicePath returns the path under /dev at which systemd waits for the source, or "" if that is no device.
func (e Entry) DevicePath() string {
	if relative, found := strings.CutPrefix(path.Clean(e.Source), "/dev/"); found {
		return relative
	}
	name, value := e.Tag()
	if name == "" {
		return ""
	}
	var link strings.Builder
	for _, b := range []byte(value) { // as udev spells it
		if b >= utf8.RuneSelf || unicode.IsLetter(rune(b)) || unicode.IsDigit(rune(b)) || strings.IndexByte("#+-.:=@_", b) >= 0 {
			link.WriteByte(b)
		} else {
			fmt.Fprintf(&link, `\x%02x`, b)
		}
	}
	return "disk/" + tagDirs[name] + "/" + link.String()
}

var deviceName = regexp.MustCompile(`^(?:nvme\d+n\d+(?:p\d+)?|(?:xvd|sd)[a-z]+\d*)$`)

// NamesDevice reports whether the source is a name that depends on how and when a volume was attached.
func (e Entry) NamesDevice() bool { return deviceName.MatchString(e.DevicePath()) }

var escapes = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`, `\\`, `\`)

// Parse skips what is not such a line, as mount does.
func Parse(text string) (entries []Entry) {
	for i, line := range strings.Split(strings.TrimPrefix(text, "\uFEFF"), "\n") {
		if words := strings.Fields(line); len(words) >= 2 && !strings.HasPrefix(words[0], "#") && path.IsAbs(words[1]) {
			e := Entry{Line: i + 1, Source: escapes.Replace(words[0]), Dir: path.Clean(escapes.Replace(words[1]))}
			if len(words) >= 4 && !strings.HasPrefix(words[2], "#") && !strings.HasPrefix(words[3], "#") {
				e.Options = words[3]
			}
			entries = append(entries, e)
		}
	}
	return entries
}

// Read returns a host's entries. A host with no such file has none.
func Read(ns mount.Namespace) ([]Entry, error) {
	text, err := ns.ReadFile("/etc/fstab")
	if os.IsNotExist(err) {
		return nil, nil
	}
	return Parse(string(text)), err
}

// CheckFree refuses a directory on which, or inside which, an entry mounts something.
func CheckFree(entries []Entry, dir string) error {
	for _, e := range entries {
		if e.Dir == dir || mount.Inside(e.Dir, dir) {
			return problem.Invalid.Errorf("%s conflicts with line %d of /etc/fstab, which mounts on %q", dir, e.Line, e.Dir).
				Remedyf("remove that line, or choose another directory")
		}
	}
	return nil
}

var commentMark = regexp.MustCompile(`(?m)^[ \t#]*`)

// ReadWithCommentedOut also returns the entries that are commented out. A file that cannot be read has none.
func ReadWithCommentedOut(ns mount.Namespace) []Entry {
	text, _ := ns.ReadFile("/etc/fstab")
	return Parse(commentMark.ReplaceAllString(string(text), ""))
}
