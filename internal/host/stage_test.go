//go:build linux

package host_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/host/filesystem"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/sim/guest"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

func TestBlankVolumeIsFormattedOnceAndKeepsItsData(t *testing.T) {
	onBoth(t, func(t *testing.T, m *machine) {
		for _, fs := range allTypes {
			v := m.create().attach()
			r := v.on(string(fs))
			r.FS = fs
			wantActions(t, m.stage(r), host.Format, host.Mount)
			testenv.Must(t, os.WriteFile(r.Dir+"/marker", []byte(v.Volume), 0o600))
			wantActions(t, m.stage(r))
			testenv.HasMounts(m.t, r.Dir, 1)
			testenv.Must(t, m.Unstage(t.Context(), v.Volume, r.Dir))

			v.detach().attach()
			r.FS = ""
			staged := m.stage(r)
			wantActions(t, staged, host.Mount)
			if staged.FS != fs || staged.Disk != v.disk {
				t.Errorf("staged %s from %s, want %s from %s", staged.FS, staged.Disk, fs, v.disk)
			}
			testenv.HasMarker(m.t, r.Dir, string(v.Volume))
		}
	})
}

func TestPlanForetellsStageAndWritesNothing(t *testing.T) {
	m := newMachine(t, guest.Xen)
	v := m.create()
	_, err := m.Plan(t.Context(), v.on("data"))
	testenv.Fails(t, err, problem.NoDisk)

	untouched := v.attach().staysUntouched()
	testenv.Must(t, m.Preflight(v.on("data")))
	wantActions(t, testenv.Value(m.Plan(t.Context(), v.on("data"))), host.Format, host.Mount)
	untouched()
	if exists(m.path("data")) || len(testenv.Value(os.ReadDir(m.config.StateDir))) > 0 {
		t.Error("the plan made a directory or kept state")
	}
	m.stage(v.on("data"))
	wantActions(t, testenv.Value(m.Plan(t.Context(), v.on("data"))))
}

func TestOddPathsStayText(t *testing.T) {
	m := newMachine(t, guest.Nitro)
	v := m.withData(filesystem.Ext4)
	for _, name := range []string{"my data", "a,b=c", "-o", "*", "données/データ", "line\nbreak", `back\040slash`, "$(x);y"} {
		m.stage(v.on(name))
		testenv.HasMarker(m.t, m.path(name), string(v.Volume))
		if paths := testenv.Value(m.UnmountAll(t.Context(), v.Evidence)); len(paths) != 1 || paths[0] != m.path(name) {
			t.Errorf("unmounted %q, want %q", paths, m.path(name))
		}
		testenv.HasMounts(m.t, m.path(name), 0)
	}
}

func TestPreflightFindsTroubleBeforeAnyDiskExists(t *testing.T) {
	m := newMachine(t, guest.Nitro)
	other := m.withData(filesystem.Ext4)
	m.stage(other.on("taken"))
	testenv.Must(t, os.MkdirAll(m.path("full/report"), 0o700))
	testenv.Must(t, os.WriteFile(m.path("file"), nil, 0o600))
	testenv.Must(t, os.Symlink("loop", m.path("loop")))
	free := m.path("free")
	for name, c := range map[string]struct {
		r    host.StageRequest
		kind problem.Kind
		word string
	}{
		"files":          {host.StageRequest{Dir: m.path("full")}, problem.Refused, "report"},
		"another volume": {host.StageRequest{Dir: m.path("taken")}, problem.Refused, string(other.Volume)},
		"a tmpfs":        {host.StageRequest{Dir: m.dir, AllowNonEmpty: true}, problem.Refused, "another file system"},
		"the root":       {host.StageRequest{Dir: "/", AllowNonEmpty: true}, problem.Refused, "root"},
		"a file":         {host.StageRequest{Dir: m.path("file")}, problem.Invalid, "not a directory"},
		"under a file":   {host.StageRequest{Dir: m.path("file/data")}, problem.Invalid, "not a directory"},
		"a link loop":    {host.StageRequest{Dir: m.path("loop")}, problem.Invalid, "loop"},
		"no path":        {host.StageRequest{}, problem.Invalid, "not a path"},
		"ntfs":           {host.StageRequest{Dir: free, FS: "ntfs"}, problem.Invalid, "ntfs"},
		"bind":           {host.StageRequest{Dir: free, Options: []string{"noatime,bind"}}, problem.Invalid, "bind"},
		"a typo":         {host.StageRequest{Dir: free, FS: "xfs", Options: []string{"noatme"}}, problem.Invalid, "noatme"},
		"Multi-Attach":   {host.StageRequest{Dir: free, Evidence: volume.Evidence{MultiAttach: true}}, problem.Refused, "Multi-Attach"},
	} {
		t.Run(name, func(t *testing.T) { testenv.Fails(t, m.Preflight(c.r), c.kind, c.word) })
	}
	testenv.Must(t, m.Preflight(host.StageRequest{Dir: m.path("full"), AllowNonEmpty: true}))
	testenv.Must(t, m.Preflight(other.on("taken")))
}

func TestFilesAreHiddenOnlyOnRequest(t *testing.T) {
	m := newMachine(t, guest.Nitro)
	v := m.create().attach()
	r := v.on("data")
	testenv.Must(t, os.MkdirAll(r.Dir+"/mine", 0o700))
	untouched := v.staysUntouched()
	m.stageFails(r, problem.Refused, "not empty")
	untouched()

	r.AllowNonEmpty = true
	m.stage(r)
	testenv.Must(t, m.Unstage(t.Context(), v.Volume, r.Dir))
	if !exists(r.Dir + "/mine") {
		t.Error("clean-up removed a directory that was not empty")
	}
}

func TestOptionsOwnerAndModeTakeEffect(t *testing.T) {
	m := newMachine(t, guest.Nitro)
	r := m.create().attach().on("data")
	r.Options = []string{"defaults, NoAtime", "nofail,x-systemd.automount,nodev", `context="system_u:object_r:container_file_t:s0:c1,c2",commit=17`}
	r.Owner, r.Mode = testenv.Value(m.ParseOwner("1234:root")), testenv.Value(host.ParseMode("2770"))
	wantActions(t, m.stage(r), host.Format, host.SetOwner, host.SetMode, host.Mount)
	wantActions(t, m.stage(r))

	info := testenv.Value(mountinfo.GetMounts(mountinfo.SingleEntryFilter(r.Dir)))[0]
	if info.Options != "rw,nodev,noatime" || !strings.Contains(info.VFSOptions, "commit=17") {
		t.Errorf("mounted with %s and %s", info.Options, info.VFSOptions)
	}
	testenv.Must(t, os.Chmod(r.Dir, 0o777))
	wantActions(t, m.stage(r), host.SetMode)
	if stat := testenv.Value(os.Stat(r.Dir)).Sys().(*syscall.Stat_t); stat.Uid != 1234 || stat.Mode&0o7777 != 0o2770 {
		t.Errorf("the top directory has owner %d and mode %o", stat.Uid, stat.Mode&0o7777)
	}
}

func TestBadOptionOrTuningLeavesTheDiskBlank(t *testing.T) {
	m := newMachine(t, guest.Nitro)
	v := m.create().attach()
	defer v.staysUntouched()()
	r := v.on("data")
	r.FS, r.Options = filesystem.XFS, []string{"bogus"}
	m.stageFails(r, problem.Invalid, "Unknown parameter 'bogus'")
	r.Options, r.Tuning.InodeSize = nil, 32<<10
	m.stageFails(r, problem.Failed, "mkfs.xfs", "32768")
}

func TestReadOnlyNeverFormatsRepairsOrGrows(t *testing.T) {
	onEach(t, mainTypes, func(t *testing.T, m *machine, fs filesystem.Type) {
		blank := m.create().attach().on("blank")
		blank.Options = []string{"ro"}
		m.stageFails(blank, problem.Refused, "read-only")

		v := m.withData(fs)
		if fs == filesystem.Ext4 {
			testenv.Output(t, "tune2fs", "-E", "force_fsck", v.disk)
		}
		v.resize(2)
		r := v.on("data")
		r.ReadOnly, r.Mode = true, testenv.Value(host.ParseMode("700"))
		wantActions(t, m.stage(r), host.Mount)
		testenv.HasMarker(m.t, r.Dir, string(v.Volume))
		if os.WriteFile(r.Dir+"/new", nil, 0o600) == nil {
			t.Error("a read-only mount took a write")
		}
		_, err := m.Grow(t.Context(), v.Evidence, r.Dir, 2*gib)
		testenv.Fails(t, err, problem.Refused, "read-only")
		m.stageFails(v.on("data"), problem.Conflict, "read-only")
	})
}

func TestVolumeMountedElsewhereIsSharedAndNotChecked(t *testing.T) {
	m := newMachine(t, guest.Nitro)
	v := m.withData(filesystem.Ext4)
	m.stage(v.on("first"))
	wantActions(t, m.stage(v.on("second")), host.Mount)
	r := v.on("third")
	r.ReadOnly = true
	m.stage(r)
	testenv.HasMarker(m.t, r.Dir, string(v.Volume))
	if paths := testenv.Value(m.UnmountAll(t.Context(), v.Evidence)); len(paths) != 3 {
		t.Errorf("unmounted %q, want all three", paths)
	}
	testenv.Must(t, m.Released(t.Context(), v.Evidence))
}

func TestRestoreMountsBesideItsSource(t *testing.T) {
	onBoth(t, func(t *testing.T, m *machine) {
		source := m.withData(filesystem.XFS)
		restored := source.restore().attach()
		m.stage(source.on("source"))
		wantActions(t, m.stage(restored.on("restored")), host.Mount)
		testenv.HasMarker(m.t, m.path("restored"), string(source.Volume))
	})
}

func TestSealedDirectoryTakesAMountButNoFile(t *testing.T) {
	m := newMachine(t, guest.Nitro)
	m.stage(m.create().attach().on("parent")) // tmpfs has the flag only from Linux 6.0
	v := m.withData(filesystem.Ext4)
	r := v.on("parent/data")
	writable := func() bool { return os.WriteFile(filepath.Join(r.Dir, "file"), nil, 0o600) == nil }

	m.stage(r)
	m.SealUnder(t.Context(), host.LastVolume{Dir: r.Dir, Volume: v.Volume})
	m.Unseal(t.Context(), v.Volume, "")
	if !writable() {
		t.Fatal("the seal reached the mounted volume")
	}
	testenv.Must(t, unix.Unmount(r.Dir, 0))
	if writable() {
		t.Fatal("the bare directory took a file")
	}
	m.Unseal(t.Context(), v.Volume, "")
	if !writable() {
		t.Fatal("the seal stayed")
	}
}

func TestBriefProbeDoesNotSpoilAFormat(t *testing.T) {
	m := newMachine(t, guest.Nitro)
	v := m.create().attach()
	// The probe has the disk at the moment when the marker is to be erased.
	m.wrapMkfs(filesystem.Ext4, `$REAL "$@" && : >made && until [ -e probed ]; do sleep 0.01; done`)
	go func() {
		for !exists(m.path("made")) && t.Context().Err() == nil {
			time.Sleep(time.Millisecond)
		}
		if probe, err := os.OpenFile(v.disk, os.O_RDONLY|os.O_EXCL, 0); err != nil {
			t.Error(err)
		} else {
			time.AfterFunc(100*time.Millisecond, func() { probe.Close() })
		}
		if err := os.WriteFile(m.path("probed"), nil, 0o600); err != nil {
			t.Error(err)
		}
	}()
	wantActions(t, m.stage(v.on("data")), host.Format, host.Mount)
}

// The mount may be from the AWS driver or an earlier release, which keep no record of its options.
func TestAnotherProgramsMountHasTheOptionsThatTheKernelIgnoresOrRenames(t *testing.T) {
	m := newMachine(t, guest.Nitro)
	for fs, options := range map[filesystem.Type]string{
		filesystem.Ext4: "data=writeback,nobh,oldalloc,commit=0,auto_da_alloc=0,dioread_lock,data_err=ignore",
		filesystem.XFS:  "nouuid,attr2,noikeep",
	} {
		v := m.withData(fs)
		r := v.on(string(fs))
		r.Options = []string{options}
		testenv.Output(t, "mount", "--mkdir", "--options", options, v.disk, r.Dir)
		wantActions(t, m.stage(r))
		testenv.Must(t, m.Publish(t.Context(), host.PublishRequest{Stage: r, Target: m.path("pod-" + string(fs))}))
	}
}
