package doctor

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/berth-ebs/berth/internal/testenv"
)

// withFstab returns a shell whose commands see this text as /etc/fstab, each in a mount namespace of its own.
func (sh doctorShell) withFstab(text string) doctorShell {
	testenv.NeedPrograms(sh.T, "unshare")
	file := sh.Path("fstab")
	sh.Must(os.WriteFile(file, []byte(text), 0o644))
	sh.Wrap = func(argv []string) []string {
		return append([]string{"unshare", "--mount", "sh", "-c", `mount --bind "$0" /etc/fstab && exec "$@"`, file}, argv...)
	}
	return sh
}

func TestFstabLinesThatEndangerABootAreFound(t *testing.T) {
	onBothHypervisors(t, func(sh doctorShell) {
		data, dir := sh.MountNew("data"), sh.Path("data")
		uuid := strings.TrimSpace(testenv.Output(sh.T, "blkid", "--probe", "--output", "value", "--match-tag", "UUID", data.Disk))
		const gone = "UUID=11111111-2222-3333-4444-555555555555"
		sh.withFstab("\ufeff# /dev/xvdf /old ext4 defaults\r\n" +
			"/dev/xvda1 / ext4 defaults 0 1\r\ntmpfs /tmp tmpfs defaults\r\nserver:/a /nfs nfs defaults\r\n/srv /bound none bind\r\n" +
			"/dev/xvdb /mnt auto defaults,nofail,comment=cloudconfig 0 2\r\n" + gone + " /spare ext4 nofail\r\n" +
			"  UUID=\"" + uuid + "\"\t" + dir + "/\text4\tdefaults,nofail # data\r\n").healthy()

		found := sh.withFstab("\nUUID="+uuid+" "+dir+" ext4 defaults 0 2 # nofail").finds("fstab-blocks-boot", data.ID)
		testenv.Mentions(sh.T, found.Remedy, "nofail", "line 2")
		found = sh.withFstab(gone+" /spare ext4").finds("fstab-blocks-boot", "", "--host-only")
		testenv.Mentions(sh.T, found.Summary, "the next boot will stop", gone)
		name := data.Disk[strings.LastIndex(data.Disk, "/"):]
		sh.withFstab("/dev"+name+" "+dir+" ext4 nofail").finds("fstab-device", data.ID, "--here")
	})
}

func TestANearlyFullFileSystemIsFound(t *testing.T) {
	sh := diskShell(t)
	id, large := sh.MountNew("data", "--fs", "xfs").ID, sh.Path("data/large")
	testenv.Output(t, "fallocate", "--length", "700M", large)
	sh.healthy()
	testenv.Output(t, "fallocate", "--length", "180M", large+"2")
	found := sh.finds("nearly-full", id)
	found.Commands[0] = strings.Replace(found.Commands[0], "SIZE", "2", 1)
	sh.follow(found)
	sh.healthy()

	few := sh.create("few-inodes")
	sh.attach(few, sh.Self, "/dev/sdp")
	testenv.Output(t, "mkfs.ext4", "-q", "-N", "128", sh.disk(few))
	testenv.Output(t, "mount", sh.disk(few), sh.dir("few"))
	for n, err := 0, error(nil); err == nil; n++ {
		err = os.WriteFile(sh.Path(fmt.Sprint("few/", n)), nil, 0o600)
	}
	testenv.Mentions(t, sh.finds("nearly-full", few).Summary, "100% of its inodes")
}
