package host

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/berth-ebs/berth/internal/host/kernel"
	"github.com/berth-ebs/berth/internal/problem"
)

// Owner is a user and a group, by number. Either may be -1, to leave it as it is.
type Owner struct{ UID, GID int }

// ParseOwner reads USER, USER:GROUP or :GROUP. Each is a number, or a name in the
// host's /etc/passwd or /etc/group.
func (h *Host) ParseOwner(text string) (*Owner, error) {
	user, group, _ := strings.Cut(text, ":")
	uid, badUser := h.lookUp("/etc/passwd", "user", strings.TrimSpace(user))
	gid, badGroup := h.lookUp("/etc/group", "group", strings.TrimSpace(group))
	if err := cmp.Or(badUser, badGroup); err != nil {
		return nil, err
	}
	if uid < 0 && gid < 0 {
		return nil, problem.Invalid.Errorf("%.40q names no owner", text).Remedyf("write USER or USER:GROUP")
	}
	return &Owner{uid, gid}, nil
}

// lookUp reads the file itself, since os/user cannot be pointed at the host's.
func (h *Host) lookUp(path, noun, name string) (int, error) {
	if name == "" {
		return -1, nil
	}
	if id, ok := parseAccountID(name); ok {
		return id, nil
	}
	f, err := h.ns.Open(path)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	if id, ok := findAccount(f, name); ok {
		return id, nil
	}
	return 0, problem.Invalid.Errorf("the host has no %s %.40q in %s", noun, name, path).Remedyf("create it, or give its number")
}

// findAccount searches a file laid out like /etc/passwd or /etc/group.
func findAccount(file io.Reader, name string) (id int, ok bool) {
	for lines := bufio.NewReader(file); ; { // a large group's line is past a Scanner's limit
		line, err := lines.ReadString('\n')
		if fields := strings.SplitN(strings.TrimSpace(line), ":", 4); len(fields) > 2 && fields[0] == name {
			return parseAccountID(fields[2])
		}
		if err != nil {
			return 0, false
		}
	}
}

// parseAccountID refuses the largest number, which to chown means no change.
func parseAccountID(text string) (id int, ok bool) {
	n, err := strconv.ParseUint(text, 10, 32)
	return int(n), err == nil && n != math.MaxUint32
}

// Mode is a directory's permission bits, as chmod takes them: 0o750, or 0o2770 with setgid.
type Mode uint32

// ParseMode reads an octal mode, written 750, 0750 or 0o750.
func ParseMode(text string) (*Mode, error) {
	bits, err := strconv.ParseUint(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "0o"), 8, 12)
	if err != nil {
		return nil, problem.Invalid.Errorf("%.40q is not a mode", text).Remedyf("write it in octal, as in 0750")
	}
	return new(Mode(bits)), nil
}

// permissionChanges returns what the file system's top directory lacks.
func (s staging) permissionChanges(top kernel.Node) (changes []Action) {
	if s.ReadOnly {
		return nil
	}
	if o := s.Owner; o != nil && (o.UID >= 0 && o.UID != top.UID || o.GID >= 0 && o.GID != top.GID) {
		changes = append(changes, SetOwner)
	}
	if s.Mode != nil && uint32(*s.Mode) != top.Mode {
		changes = append(changes, SetMode)
	}
	return changes
}

func (h *Host) setPermissions(s staging, top *os.File) ([]Action, error) {
	node, err := kernel.StatFile(top)
	if err != nil {
		return nil, err
	}
	changes := s.permissionChanges(node)
	if slices.Contains(changes, SetOwner) {
		err = top.Chown(s.Owner.UID, s.Owner.GID)
	}
	if err == nil && slices.Contains(changes, SetMode) {
		err = syscall.Fchmod(int(top.Fd()), uint32(*s.Mode))
	}
	if err != nil {
		return nil, fmt.Errorf("set the owner and mode of %q: %w", s.Dir, err)
	}
	if len(changes) > 0 {
		h.log.Info("changed the file system's top directory", "path", s.Dir, "changes", changes)
	}
	return changes, nil
}
