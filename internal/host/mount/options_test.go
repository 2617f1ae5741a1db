package mount

import (
	"slices"
	"strings"
	"testing"

	"github.com/berth-ebs/berth/internal/host/kernel"
	"github.com/berth-ebs/berth/internal/problem"
)

func TestOptionsReadAsPeopleWriteThem(t *testing.T) {
	got, err := ParseOptions([]string{
		"defaults, RO ,strictatime,,nofail\r\n", `context="system_u:object_r:container_file_t:s0:c1,c2",discard`,
		"noatime,rw,NoDev,discard,x-systemd.requires=a.service", "", "X-mount.mkdir,x-mount.mkdir=0755,noowner,nousers",
	})
	want := []kernel.Param{{Key: "context", Value: "system_u:object_r:container_file_t:s0:c1,c2"}, {Key: "discard"}}
	if err != nil || got.Attrs != kernel.NoAtime|kernel.NoDev || !slices.Equal(got.Params, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestOptionsThatChangeWhatIsMountedAreRefused(t *testing.T) {
	for _, list := range []string{
		"bind", "ro, Remount", "move", "source=/dev/sda", "X-mount.subdir=a", "logdev=/dev/sdb", `"a,bind"`,
		`context="open`, "=1", "no atime", "a\x00b", "a=" + strings.Repeat("x", 256),
	} {
		if _, err := ParseOptions([]string{list}); problem.KindOf(err) != problem.Invalid {
			t.Errorf("%q gave %v", list, err)
		}
	}
}

func FuzzOptions(f *testing.F) {
	f.Add(`ro,context="a,bind",data=ordered`)
	f.Fuzz(func(t *testing.T, list string) {
		options, _ := ParseOptions([]string{list})
		for _, p := range options.Params {
			if p.Key == "" || refusal(p.Key) != nil || strings.ContainsAny(p.Key, ",=") || strings.Contains(p.Key+p.Value, "\x00") {
				t.Errorf("%q lets %+v through", list, p)
			}
		}
	})
}

func TestAnOptionIsUnmetUnlessTheKernelShowsIt(t *testing.T) {
	listing := parseListing(`rw,barrier,discard,data=ordered,commit=60,data_err=abort,logbsize=256k,usrquota,context="a:b:c1,c2"`)
	for asked, want := range map[string]string{
		"defaults,nodev,noatime,ro":                     "",
		"barrier=1,logbsize=262144,uquota,async,nouuid": "",
		`context="a:b:c1,c2",data=journal,data=ordered`: "",
		"nobh,commit=0,data_err=ignore":                 "commit=0 data_err=ignore",
		"nodiscard,discard":                             "",
		"users,exec":                                    "nosuid",
		"dev,relatime":                                  "dev relatime",
		"atime":                                         "atime",
		"strictatime":                                   "strictatime",
		"data=journal,nodiscard,barrier=0,sync":         "barrier=0 data=journal nodiscard sync",
	} {
		o, err := ParseOptions([]string{asked})
		if got := strings.Join(append(o.UnmetAttrs(kernel.NoDev|kernel.NoAtime), o.Unlisted(listing)...), " "); err != nil || got != want {
			t.Errorf("of %s, %q is unmet (%v), want %q", asked, got, err, want)
		}
	}
}

func FuzzListing(f *testing.F) {
	f.Add(`rw,allocsize=64M,context="a,b",barrier=0`)
	f.Fuzz(func(t *testing.T, list string) {
		for key, value := range parseListing(list) {
			asked := Options{Params: []kernel.Param{{Key: key, Value: value}}}
			if unmet := asked.Unlisted(parseListing(list)); len(unmet) > 0 {
				t.Errorf("%q lacks its own %q", list, unmet)
			}
		}
	})
}

func TestARefusedOptionIsGivenItsOwnReason(t *testing.T) {
	for option, reason := range map[string]string{
		"X-mount.owner=0": "fsGroup", "X-mount.group=disk": "fsGroup", "X-mount.mode=0750": "fsGroup", "X-mount.idmap=b:0:1000:1": "user namespace",
		"rshared": "propagation", "private": "propagation", "X-mount.later": "does not know",
		"X-mount.subdir=a": "what is mounted", "verity.hashdevice=/dev/sdb": "what is mounted",
	} {
		if _, err := ParseOptions([]string{option}); problem.KindOf(err) != problem.Invalid || !strings.Contains(problem.Explain(err), reason) {
			t.Errorf("%s gave %v", option, err)
		}
	}
}
