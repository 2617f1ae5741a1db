package doctor

import (
	"fmt"
	"testing"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
)

func TestStuckAttachmentsAreFound(t *testing.T) {
	for _, fault := range []sim.FaultKind{sim.StuckAttach, sim.StuckDetach, sim.BusyDetach} {
		t.Run(string(fault), func(t *testing.T) {
			sh := cloudShell(t)
			id := sh.create("data")
			sh.Fault(sim.Fault{Kind: fault, Count: 1})
			if sh.attach(id, sim.Local, "/dev/sdf"); fault != sim.StuckAttach {
				sh.detach(id)
			}
			sh.follow(sh.finds("stuck-attachment", id))
			sh.healthy()
		})
	}
}

// The fault keeps the work in progress until the doctor has seen it, however slow the machine is.
func TestAnAttachOrDetachInProgressIsNoFinding(t *testing.T) {
	for state, fault := range map[string]sim.FaultKind{"attaching": sim.StuckAttach, "detaching": sim.StuckDetach} {
		t.Run(state, func(t *testing.T) {
			sh := cloudShell(t)
			id := sh.create("data")
			sh.Fault(sim.Fault{Kind: fault, Count: 1})
			if sh.attach(id, sim.Local, "/dev/sdf"); fault == sim.StuckDetach {
				sh.detach(id)
			}
			doctor := sh.Start("doctor", "--json", "--stuck-after", "10m")
			doctor.AwaitLog("is still " + state)

			// Five more reads outlast the read lag, so only --stuck-after can explain the doctor's wait.
			reads := sh.CallCount("DescribeVolumes")
			doctor.Await("five more reads", func() bool { return sh.CallCount("DescribeVolumes") >= reads+5 })
			sh.Must(sh.ClearFaults())
			isHealthy(t, doctor.Wait())
		})
	}
}

func TestAVolumeHeldByAStoppedInstanceIsFound(t *testing.T) {
	sh := cloudShell(t)
	id := sh.create("data")
	sh.attach(id, sim.LocalXen, "/dev/sdf")
	sh.Must(sh.HibernateInstance(sim.LocalXen))
	testenv.Mentions(sh.T, lines(sh.finds("stopped-instance", id).Commands), "start-instances")

	sh.Must(sh.StartInstance(sim.LocalXen))
	sh.Must(sh.StopInstance(sim.LocalXen))
	sh.on(sim.Local).healthy("--here")
	sh.follow(sh.finds("stopped-instance", id))
	sh.healthy()
}

func TestAnAttachedVolumeWhoseKeyHasGoneBadIsFound(t *testing.T) {
	sh := cloudShell(t)
	id := sh.create("data", "--kms-key", "alias/good")
	sh.create("unused", "--kms-key", "alias/good")
	sh.attach(id, sim.Local, "/dev/sdf")
	for state, command := range map[sim.KeyState]string{
		sim.KeyDisabled: "enable-key", sim.KeyPendingDeletion: "cancel-key-deletion", sim.KeyPendingImport: "describe-key",
	} {
		key := sim.Key{Alias: "alias/good", State: state}
		sh.Must(sh.SetKey(key))
		testenv.Mentions(sh.T, lines(sh.finds("bad-key", id).Commands), "aws kms "+command+" --key-id "+key.ARN())
	}

	sh.Must(sh.SetKey(sim.Key{Alias: "alias/good", Access: sim.KeyViaEC2}))
	sh.Berth("doctor").Expect(0, "Not checked: 1 of 1 KMS keys", "kms:DescribeKey")
}

func TestEveryPageOfVolumesIsExamined(t *testing.T) {
	sh := cloudShell(t)
	for range 40 {
		sh.ec2("CreateVolume", "Size=1", "AvailabilityZone="+sim.Zone)
	}
	volumes := sh.Volumes()
	sh.attach(volumes[39].ID, sim.LocalXen, "/dev/sdf")
	sh.Must(sh.StopInstance(sim.LocalXen))
	sh.Set(func(s *sim.Settings) { s.PageSize = 7 })
	if r := sh.findings(); len(r.Volumes) != 40 || len(r.Findings) != 1 {
		t.Errorf("%d volumes and %d findings", len(r.Volumes), len(r.Findings))
	}
	sh.Berth("doctor").Expect(1, "and 9 more", "← stopped-instance")
}

func TestWrongUsageIsRefusedByName(t *testing.T) {
	sh := cloudShell(t)
	for want, args := range map[string][]string{
		"pod/NAMESPACE/NAME":  {"pod/db-0"},
		"names no Kubernetes": {"pvc/shop/../secrets"},
		"valid volume ID":     {"vol-12"},
		"give one of them":    {"data", "--here"},
		"leaves Kubernetes":   {"node/a", "--host-only"},
		"give its ID":         {"data", "--host-only"},
		"needs a cluster":     {"--cluster-id", "prod"},
		"read the kubeconfig": {"--kubeconfig", sh.Root + "/absent"},
		"the value is empty":  {"--kubeconfig", ""},
	} {
		sh.Berth(append([]string{"doctor"}, args...)...).Expect(2, want)
	}
	sh.Berth("doctor", "absent").Expect(1, "no volume")
	sh.Berth("doctor", fmt.Sprintf("vol-%017d", 1)).Expect(1, "does not exist")
}

func TestAServicesVolumeThatEC2WouldDeleteWithItsInstanceIsFound(t *testing.T) {
	sh := diskShell(t)
	id := sh.MountNew("data").ID
	v, _ := sh.Volume(id)
	deletes := func(value string) {
		sh.ec2("ModifyInstanceAttribute", "InstanceId="+v.Attachments[0].Instance,
			"BlockDeviceMapping.1.DeviceName="+v.Attachments[0].Device, "BlockDeviceMapping.1.Ebs.DeleteOnTermination="+value)
	}
	deletes("true")
	testenv.Mentions(t, lines(sh.finds("deleted-with-instance", id).Commands), "modify-instance-attribute", v.Attachments[0].Device, "DeleteOnTermination=false")
	sh.Berth("mount", "data", sh.Path("data")).Expect(0, "EC2 will delete "+id)
	deletes("false")
	sh.healthy()

	deletes("true")
	sh.startAgent("db: {volume: data, dir: DIR/data}")
	sh.Berth("wait", "db").Expect(0)
	testenv.Mentions(t, sh.Berth("status").Stdout, "EC2 will delete "+id)
	sh.Must(sh.TerminateInstance(sh.Self))
	if v, exists := sh.Volume(id); exists && v.State != sim.Deleting && v.State != sim.Deleted {
		t.Fatalf("the simulator has kept %+v", v)
	}
}
