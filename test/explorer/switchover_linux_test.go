package explorer

import (
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	claims "github.com/berth-ebs/berth/internal/claim"
	"github.com/berth-ebs/berth/internal/host"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/volume"
)

const switchedVolume = agentsVolume + "-next"

// rollBackSwitchover moves one agent to a restore under another name, and then replaces it with one that has the old claim and no record.
func (a *admin) rollBackSwitchover() {
	i := a.instances[slices.IndexFunc(a.instances, func(i *instance) bool { return i.hadData.Load() })]
	old, next := a.current, a.restore(switchedVolume, sim.Zone)
	a.restartAgents(func() { // the other agent has another directory, and so stays stopped
		a.takeAway(old, i)
		a.admin.switched.Store(true)
		manager := claims.NewManager(a.ec2, host.New(i.config), i.identify, slog.New(slog.DiscardHandler))
		a.insist("resume", func() error {
			return failure(manager.Resume(a.ctx, claims.ResumeRequest{Claim: "data", Volume: next, AllowInconsistent: true}))
		})
		a.revive(i.agent)
		for v, _ := a.cloud.Volume(string(next)); v.Tags[volume.TagSwitchover] == "" && a.sleep(time.Second); {
			v, _ = a.cloud.Volume(string(next))
		}
		a.stopAgent(i)
		a.takeAway(next, i)
		a.admin.switched.Store(false)
		a.admin.stale.Store(string(old), true)
		a.must(os.RemoveAll(filepath.Join(i.config.StateDir, "agent", "claims")))
		a.revive(i.agent)
		a.disturb("a launch template from before a switchover")
		a.stopAgent(i)
		a.admin.stale.Delete(string(old))
		a.current = next
		a.deleteCurrent()
	})
}

// takeAway leaves a volume free, as every read shows, and nothing on the instance's directory.
func (a *admin) takeAway(id volume.ID, from *instance) {
	for attached := true; attached && a.sleep(a.lag+5*time.Second); { // an attach may still be under way
		v, _ := a.cloud.Volume(string(id))
		if attached = len(v.Attachments) > 0; attached {
			a.forceDetach(string(id))
		}
	}
	if a.sleep(a.lag); from.countMounts(from.agentsDir()) > 0 {
		a.must(unix.Unmount(from.agentsDir(), unix.MNT_DETACH))
	}
}
