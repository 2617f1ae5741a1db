//go:build systemd && linux

package systemd

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
)

const installWriter = `
cat >/etc/systemd/system/app.service <<END
[Service]
ExecStart=/bin/sh -c 'echo started >>/srv/data/log; sync /srv/data/log; exec sleep infinity'
WorkingDirectory=/srv/data
[Install]
WantedBy=multi-user.target
END
systemctl enable app
`

func TestTheFstabGuide(t *testing.T) {
	t.Run("whole disk", func(t *testing.T) { adoptFromFstab(t, false) })
	t.Run("partition", func(t *testing.T) { adoptFromFstab(t, true) })
}

// A container has no udev, so adoptFromFstab makes the mount that fstab would.
func adoptFromFstab(t *testing.T, partitioned bool) {
	i := makeImage(testenv.Serve(t, sim.Settings{}), withoutDatabases).launch(nil)
	id, suffix := i.ForeignVolume("unnamed", 1, false), ""
	if partitioned {
		suffix = "p1"
		i.Must(os.Truncate(i.File(id), 1<<30))
		testenv.Output(t, "sh", "-c", `echo , | sfdisk --quiet "$0"`, i.File(id))
	}
	i.run(`disk=$(berth attach ` + id + `)` + suffix + `; rm -r /var/lib/berth; mkfs.xfs -q $disk; mkdir /srv/data; mount -o noatime $disk /srv/data
		printf '/dev/null /srv/database none noauto\nUUID=%s\t/srv/data/\txfs\tdefaults,noatime\t0 2\n' $(blkid -p -o value -s UUID $disk) >>/etc/fstab` +
		installWriter + "systemctl start app")
	i.try("berth doctor --here").Expect(1, "fstab-blocks-boot")
	server := i.property("app", "InvocationID")

	i.run(commandsIn(t, "fstab.md", "Find the volume"), id)
	i.run(commandsIn(t, "fstab.md", "Write the claim"))
	if partitioned {
		i.run(commandsIn(t, "fstab.md", "If the file system is in a partition"))
	}
	i.run(commandsIn(t, "fstab.md", "Hand it over"), id+" is mounted on /srv/data")
	i.run("systemctl is-active app; grep ^/dev/null /etc/fstab")
	if i.property("app", "InvocationID") != server {
		t.Error("the service was restarted")
	}

	i.reboot()
	i.await("test $(grep -c started /srv/data/log) = 2")
	i.run(commandsIn(t, "fstab.md", "Check it"), id, "No findings")
}

// The guide's calls to IAM and Auto Scaling cannot be run here. Its policy and its user data are.
func TestTheAutoScalingGuide(t *testing.T) {
	image := makeImage(testenv.Serve(t, sim.Settings{}), withoutDatabases)
	laptop := image.launch(nil)
	for _, heading := range []string{"Describe the volume", "Write the user data"} {
		laptop.run("cd /root\n" + commandsIn(t, "auto-scaling.md", heading))
	}
	read := func(name string) []byte {
		return testenv.Value(os.ReadFile(laptop.onRootDisk(filepath.Join("/root", name))))
	}
	launch := func() *instance {
		i := image.launch(sim.Tags{"shard": "1"})
		i.Must(i.SetPolicy(i.id, read("policy.json"), nil))
		i.awaitBoot() // cloud-init runs user data last
		i.run("cat >/run/user-data <<'EOF'\n" + string(read("user-data")) + "EOF\nchmod +x /run/user-data; /run/user-data")
		return i
	}

	first := launch()
	first.await("test -s /srv/app/starts")
	first.run(commandsIn(t, "auto-scaling.md", "Check it"), "mounted", first.id)
	volume := onlyVolume(first.World)

	second := launch()
	second.awaitStatus(first.id)
	second.isDown("app")
	first.terminate()
	second.await("grep " + second.id + " /srv/app/starts")
	second.reboot()
	second.await("test $(grep -c " + second.id + " /srv/app/starts) = 2")
	second.run(commandsIn(t, "auto-scaling.md", "Check it"), volume, first.id)
}
