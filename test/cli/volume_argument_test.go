package cli

import (
	"os"
	"testing"

	"github.com/berth-ebs/berth/internal/testenv"
)

func TestAMountedDirectoryStandsForItsVolume(t *testing.T) {
	onBothHypervisors(t, func(sh testenv.Shell) {
		data, dir := sh.MountNew("data"), sh.Path("data")
		sh.MountNew("other")
		sh.Must(os.Symlink(dir, sh.Path("link")))
		for _, spelled := range []string{dir, dir + "/", sh.Path("link")} {
			sh.Berth("ls", spelled).Expect(0, data.ID)
		}
		if tagged := sh.JSON("modify", dir, "--tag", "team=db"); tagged.ID != data.ID || tagged.Tags["team"] != "db" {
			sh.T.Fatalf("modify gave %+v, want %s with the tag", tagged, data.ID)
		}
		sh.Berth("snapshot", dir).Expect(0, data.ID)
		sh.Berth("detach", dir, "--yes").Expect(3, "berth unmount "+data.ID)
		sh.Berth("format", dir, "--yes").Expect(3, data.ID)
		sh.Berth("ls", dir+"/lost+found").Expect(1, "no volume is mounted on that path")
		sh.Shows("data", "data")

		sh.Berth("unmount", dir).Expect(0)
		sh.Berth("delete", dir, "--yes").Expect(2)
		sh.Berth("ls", data.ID).Expect(0, "available")
	})
}

func TestAPathThatIsAlsoANameIsNeverGuessedAt(t *testing.T) {
	sh := diskShell(t)
	dir := sh.Path("data")
	named := sh.JSON("create", "named", "--size", "1")
	sh.JSON("modify", named.ID, "--tag", "Name="+dir)
	sh.Berth("ls", dir).Expect(0, named.ID)

	mounted := sh.MountNew("data")
	sh.Berth("delete", dir, "--yes").Expect(1, mounted.ID, named.ID)
	sh.Berth("ls", named.ID).Expect(0, "available")
}
