package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

func TestAttachPrintsTheProvenDiskAndWritesNothing(t *testing.T) {
	onBothHypervisors(t, func(sh testenv.Shell) {
		sh.MountNew("first")
		id := sh.JSON("create", "raw", "--size", "1").ID
		sh.Berth("attach", "raw", "--dry-run").Expect(0, "attach: to "+sh.Self)
		hasAttachments(sh, id, 0)

		printed := sh.Berth("attach", "raw").Expect(0).Stdout
		if want := sh.Disk(sh.Self, id).Path; printed != want+"\n" || sh.JSON("attach", "raw").Disk != want {
			sh.T.Fatalf("attach printed %q, want %s, also when it is repeated", printed, want)
		}
		intact := untouched(sh, id)
		sh.Berth("attach", id).Expect(0)
		sh.Berth("unmount", "raw").Expect(0)
		hasAttachments(sh, id, 0)
		intact()
	})
}

func TestNoHostFormatsOverWhatWasWrittenAfterAnAttach(t *testing.T) {
	sh := diskShell(t)
	for name, flags := range map[string][]string{"plain": nil, "declared": {"--fs", "ext4"}} {
		id := sh.JSON(append([]string{"create", name, "--size", "1"}, flags...)...).ID
		sh.Berth("attach", id).Expect(0)
		intact := sh.WriteRaw(id, testenv.Unsampled, []byte("a raw user's data"))
		sh.Berth("unmount", id).Expect(0)
		for _, host := range []testenv.Shell{sh.As(sim.LocalXen), sh} {
			host.Berth("mount", id, sh.Path(name)).Expect(3)
			host.Berth("unmount", id).Expect(0)
		}
		intact()
	}
}

func TestAttachGivesBackANewVolumeThatItCannotMarkAsUsed(t *testing.T) {
	sh := diskShell(t)
	id, foreign := sh.JSON("create", "new", "--size", "1").ID, sh.ForeignVolume("foreign", 1, false)
	sh.Fault(sim.Fault{Kind: sim.Deny, Action: "CreateTags"})
	sh.Berth("attach", id).Expect(1, "as used raw", "ec2:CreateTags")
	hasAttachments(sh, id, 0)
	sh.Berth("attach", foreign).Expect(0) // no mount takes that for new
}

func TestAttachRefusesAVolumeThatIsBeingReplaced(t *testing.T) {
	sh := diskShell(t)
	for key, status := range map[string]int{volume.TagFence: 1, volume.TagPending: 1, volume.TagReplacedBy: 3} {
		id := sh.JSON("create", strings.TrimPrefix(key, "berth:"), "--size", "1").ID
		sh.Must(sh.Client(sh.Self).ChangeTags(t.Context(), volume.ID(id), volume.Tags{key: "vol-0123456789abcdef0"}, nil))
		sh.Berth("attach", id, "--dry-run").Expect(status)
		sh.Berth("attach", id).Expect(status)
	}
	if calls := sh.CallCount("AttachVolume"); calls != 0 {
		t.Errorf("%d attaches were sent", calls)
	}
}

func TestAttachWaitsForAVolumeAndGivesItBackIfItWasFencedMeanwhile(t *testing.T) {
	sh := diskShell(t)
	id, holder := sh.JSON("create", "data", "--size", "1").ID, sh.As(sim.LocalXen)
	holder.Berth("attach", id).Expect(0)
	sh.Berth("attach", id).Expect(1, holder.Self, "--wait")
	waiting := sh.Start("attach", id, "--wait", time.Minute.String())
	waiting.AwaitLog("waiting")
	holder.Berth("unmount", id).Expect(0)
	waiting.Wait().Expect(0, sh.Disk(sh.Self, id).Path)

	waiting = holder.Start("attach", id, "--wait", time.Minute.String())
	waiting.AwaitLog("waiting")
	sh.Must(sh.Client(sh.Self).ChangeTags(t.Context(), volume.ID(id), volume.Tags{volume.TagFence: "attempt move"}, nil))
	sh.Berth("unmount", id).Expect(0)
	if result := waiting.Wait().Expect(1, "is fenced"); result.Stdout != "" {
		t.Errorf("it printed %q", result.Stdout)
	}
	hasAttachments(sh, id, 0)
}
