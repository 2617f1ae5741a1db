package sim

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-ebs/berth/internal/sim/guest"
)

// DefaultDir is where the simulator is kept: $BERTH_SIM_DIR, or else a
// directory for this user.
func DefaultDir() string {
	if dir := os.Getenv("BERTH_SIM_DIR"); dir != "" {
		return dir
	}
	if os.Geteuid() == 0 {
		return "/var/lib/berth-sim"
	}
	home, _ := os.UserHomeDir() // with none, the directory is relative
	return filepath.Join(cmp.Or(os.Getenv("XDG_STATE_HOME"), filepath.Join(home, ".local/state")), "berth-sim")
}

// Session is one command's use of the simulator in a directory.
type Session struct {
	Access
	cloud  *Cloud // nil if another process serves it
	server *Server
}

// OpenLocal returns access to the simulator in dir as an instance, [Local] if
// empty. It uses the one being served, or else runs one in this process.
func OpenLocal(dir, instance string) (*Session, error) {
	access, err := Served(dir, instance)
	if err == nil {
		return &Session{Access: access}, nil
	}
	if !errors.Is(err, ErrNotServed) {
		return nil, err
	}
	cloud, err := Open(dir)
	if err != nil {
		return nil, err
	}
	server, err := cloud.Serve("")
	if err != nil {
		return nil, errors.Join(err, cloud.Close())
	}
	s := &Session{cloud: cloud, server: server}
	if s.Access, err = server.Access(cmp.Or(instance, Local)); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Close ends the session. Volumes, disks and mounts stay.
func (s *Session) Close() error {
	if s.cloud == nil {
		return nil
	}
	return errors.Join(s.server.Close(), s.cloud.Close())
}

// ErrNotServed says that no process serves the simulator in a directory.
var ErrNotServed = errors.New("no simulator is being served")

// Advertise lets [Served] and [OpenLocal] find this server. The notice counts
// only while it is locked, so a killed server leaves nothing to mislead them.
func (s *Server) Advertise() error {
	if s.cloud.disks == nil {
		return errors.New("a cloud in memory has no directory")
	}
	dir := s.cloud.disks.dir
	unlock, err := lockDir(dir)
	if err != nil {
		return err
	}
	defer unlock()
	notice, err := os.OpenFile(filepath.Join(dir, serverName), os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	if flock(notice, unix.LOCK_EX|unix.LOCK_NB) != nil {
		other, _ := io.ReadAll(notice) // only for the message
		return errors.Join(fmt.Errorf("the simulator in %s is already being served at %s", dir, other), notice.Close())
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.notice = notice
	return os.WriteFile(notice.Name(), []byte(s.URL), 0o644)
}

func servedURL(dir string) (string, error) {
	unlock, err := lockDir(dir)
	if err != nil {
		return "", err
	}
	defer unlock()
	notice, err := os.Open(filepath.Join(dir, serverName))
	if err != nil {
		return "", err
	}
	defer release(notice)
	if flock(notice, unix.LOCK_SH|unix.LOCK_NB) == nil {
		return "", fs.ErrNotExist
	}
	text, err := io.ReadAll(notice)
	if err != nil {
		return "", err
	}
	address, err := loopback(strings.TrimPrefix(string(text), "http://"))
	return "http://" + address, err
}

// Served asks the server of the simulator in dir for an instance's access.
func Served(dir, instance string) (Access, error) {
	server, err := servedURL(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return Access{}, fmt.Errorf("%w from %s", ErrNotServed, dir)
	}
	if err != nil {
		return Access{}, err
	}
	client := http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(server + accessPath + "?instance=" + url.QueryEscape(cmp.Or(instance, Local)))
	if err != nil {
		return Access{}, fmt.Errorf("reach the simulator served from %s: %w", dir, err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxRequestBytes))
	if response.StatusCode == http.StatusForbidden {
		return Access{}, fmt.Errorf("%w: %s", fs.ErrPermission, body)
	}
	if err != nil || response.StatusCode != http.StatusOK {
		return Access{}, cmp.Or(err, errors.New(strings.TrimSpace(string(body))))
	}
	var access Access
	err = json.Unmarshal(body, &access)
	return access, err
}

// Reset unmounts the disks of the simulator in dir, frees their loop devices and mount points,
// and deletes all that it holds. If a mount is in use, it deletes nothing. It
// reads no state, so it works on any; a running server carries on afresh.
func Reset(dir string) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	data := filepath.Join(dir, dataName)
	if _, err := os.Stat(filepath.Join(dir, journalName)); errors.Is(err, fs.ErrNotExist) {
		return guest.FreeAll(data) // disks outlast a directory that was deleted
	}
	unlock, err := lockDir(dir)
	if err != nil {
		return errors.Join(err, guest.FreeAll(data)) // and one whose file system has shut down
	}
	defer unlock()
	_ = guest.Thaw(filepath.Join(dir, frozenName)) // what is about to be deleted needs no more than a try
	if err := guest.FreeAll(data); err != nil {
		return err
	}
	if err := liftSeals(dir); err != nil {
		return err
	}
	for _, name := range []string{guestsName, dataName, journalName + ".new", journalName} {
		if err := os.RemoveAll(filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}
