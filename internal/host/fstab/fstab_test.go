package fstab

import (
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/berth-ebs/berth/internal/problem"
)

const typed = "\ufeffLABEL=my\\040disk\t/mnt/my\\040data/ xfs defaults 0 0\r\n  #/dev/a /old ext4\n\n/swapfile none swap\n  UUID=12ab   / ext4\n/dev/b"

func TestItIsReadAsPeopleWriteIt(t *testing.T) {
	if got, want := Parse(typed), []Entry{{1, "LABEL=my disk", "/mnt/my data", "defaults"}, {5, "UUID=12ab", "/", ""}}; !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func FuzzEachEntryIsACleanDirectoryOnALineOfTheText(f *testing.F) {
	f.Add(typed)
	f.Fuzz(func(t *testing.T, text string) {
		for _, e := range Parse(text) {
			if !path.IsAbs(e.Dir) || e.Dir != path.Clean(e.Dir) || e.Source == "" || e.Line < 1 || e.Line > 1+strings.Count(text, "\n") {
				t.Errorf("%q gives %+v", text, e)
			}
		}
	})
}

func TestConflicts(t *testing.T) {
	entries := Parse("# /dev/x /mnt/old ext4\r\nUUID=1 / ext4 defaults\r\n/dev/a\t/mnt/my\\040data/  xfs\r\n/dev/b /srv/db/wal ext4\r\n/dev/c none swap\r\n")
	for dir, want := range map[string]string{"/mnt/my data": "line 3", "/srv/db": "line 4", "/mnt/old": "", "/srv/d": "", "/mnt/my data/sub": ""} {
		if err := CheckFree(entries, dir); (err == nil) != (want == "") || err != nil && !strings.Contains(problem.Explain(err), want) {
			t.Errorf("Check(%q) = %v, want %q", dir, err, want)
		}
	}
}

func TestWhatALineWaitsForAndWhetherTheBootNeedsIt(t *testing.T) {
	for _, c := range []struct {
		line, device        string
		needed, namesDevice bool
	}{
		{"UUID=12ab /d ext4 defaults 0 2", "disk/by-uuid/12ab", true, false},
		{"UUID=\"12ab\"\t/d\text4\tdefaults,nofail\r", "disk/by-uuid/12ab", false, false},
		{"  UUID='12ab' /d ext4 # nofail", "disk/by-uuid/12ab", true, false},
		{"UUID=12ab /d ext4 #nofail,nofail", "disk/by-uuid/12ab", true, false},
		{"UUID=12ab /d ext4 defaults, nofail 0 2", "disk/by-uuid/12ab", true, false}, // the space ends the options
		{"UUID=12ab /d ext4 NOFAIL", "disk/by-uuid/12ab", true, false},
		{"UUID=12ab /d ext4 defaults,nobootwait", "disk/by-uuid/12ab", true, false},
		{"LABEL=my\\040disk/é /d xfs noauto", `disk/by-label/my\x20disk\x2fé`, false, false},
		{"PARTUUID=0a-01 /d xfs noauto,auto", "disk/by-partuuid/0a-01", true, false},
		{"/dev/nvme1n1p1 /d xfs x-systemd.automount", "nvme1n1p1", false, true},
		{"/dev//xvdf /d", "xvdf", true, true},
		{"/dev/sdf1 /d auto nofail 0 0 # data", "sdf1", false, true},
		{"/dev/mapper/vg-data /d xfs defaults", "mapper/vg-data", true, false},
		{"server:/export /d nfs _netdev", "", false, false},
	} {
		e := Parse(c.line)[0]
		if e.DevicePath() != c.device || e.BootNeedsIt() != c.needed || e.NamesDevice() != c.namesDevice {
			t.Errorf("%q: the device is %q, the boot needs it: %t, it names a device: %t", c.line, e.DevicePath(), e.BootNeedsIt(), e.NamesDevice())
		}
	}
}
