package doctor

import (
	"maps"
	"os/exec"
	"strings"
	"testing"

	"github.com/berth-ebs/berth/internal/volume"
)

func TestFstabIsReadAsPeopleWriteIt(t *testing.T) {
	const link = "/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_vol"
	got := parseFstab("\ufeff" + link + "0123456789abcdef0\t/mnt/my\\040data/ xfs defaults 0 0\r\n" +
		"  #" + link + "11111111 /mnt/old ext4\n" +
		"\n  " + link + "22222222_1-part1   /srv ext4 nofail\n" +
		"UUID=12ab / ext4\n" + link + "33333333")
	if want := (map[string]volume.ID{"/mnt/my data": "vol-0123456789abcdef0", "/srv": "vol-22222222"}); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestEachKubeletPathLeadsToItsDescription(t *testing.T) {
	const csi = "/k/plugins/kubernetes.io/csi/"
	for dir, want := range map[string]string{
		csi + "ebs.csi.aws.com/12ab/globalmount":        csi + "ebs.csi.aws.com/12ab/vol_data.json",
		"/k/pods/u/volumes/kubernetes.io~csi/pv1/mount": "/k/pods/u/volumes/kubernetes.io~csi/pv1/vol_data.json",
		csi + "volumeDevices/publish/pv1/u":             csi + "volumeDevices/pv1/data/vol_data.json",
		csi + "volumeDevices/pv1/dev/u":                 csi + "volumeDevices/pv1/data/vol_data.json",
		"/mnt/mount":                                    "",
	} {
		if got, _ := kubeletFile(dir); got != want {
			t.Errorf("%s leads to %q, want %q", dir, got, want)
		}
	}
}

func FuzzAShellReadsARemedysWordBackUnchanged(f *testing.F) {
	for _, seed := range []string{"plain", "", "a b", "it's", "$(id)", "`id`", "~", "*", `\`, "a\nb", "a\n", "#", "é;"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, word string) {
		if strings.ContainsRune(word, 0) {
			t.Skip("no argument can hold a NUL")
		}
		got, err := exec.Command("sh", "-c", `printf '%s|' `+commandLine(word, "end")).Output()
		if want := word + "|end|"; err != nil || string(got) != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	})
}

func FuzzTargetsLinksAndFstabNameOnlyWhatIsValid(f *testing.F) {
	for _, seed := range []string{"pod/shop/db-0", "PVC/a/b", "node/a.b", "pod/../x", "vol-12345678", "team/data", "nvme-Amazon_Elastic_Block_Store_vol12345678 /a", "nvme-Amazon_Elastic_Block_Store_vol12345678_1-part2"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		target, err := ParseTarget(text)
		if err == nil && (target == Target{} || strings.ContainsAny(target.Namespace+target.Name, "/?%") || strings.HasPrefix(target.Name, "-")) {
			t.Errorf("%q gives %+v", text, target)
		}
		if id := linkedVolume(text); id != "" && !strings.Contains(text, strings.TrimPrefix(string(id), "vol-")) {
			t.Errorf("the link %q stands for %s", text, id)
		}
		for _, id := range parseFstab(text) {
			if _, err := volume.ParseID(string(id)); err != nil {
				t.Error(err)
			}
		}
	})
}
