package doctor

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/testenv/kubetest"
	"github.com/berth-ebs/berth/internal/volume"
)

func TestAClustersReportChargesClaimsAndMendsThroughThem(t *testing.T) {
	sh, api := cloudShell(t), kubetest.New(t)
	flags := "--kubeconfig=" + api.Kubeconfig()
	bind := func(id, namespace, claim, class string) {
		pv := kubetest.PersistentVolume(volume.ID(id), namespace, claim)
		pv.Spec.StorageClassName = class
		api.Put(pv)
	}
	db, idle := sh.createWith("VolumeType=gp2", "Size=100"), sh.createWith("VolumeType=gp3", "Size=50", "Encrypted=true")
	bind(db, "shop", "db", "old")
	bind(idle, "lab", "db", "fast")
	bind("vol-0123456789abcdef0", "lab", "gone", "fast")
	putPod(api, "db-0", "db", "", "{phase: Pending}")
	orphan := sh.provision("orphan", "prod")
	sh.provision("theirs", "staging")
	sh.limit("doctor")

	r := sh.with("BERTH_STUCK_AFTER=1ms").report(flags, "--cluster-id=prod")
	sh.costs(r, costSum{"shop", 1, 100, new(10.0), 0}, costSum{"lab", 1, 50, new(4.0), 0}, costSum{"", 1, 1, new(0.08), 0})
	sh.costs(sh.report(flags, "--by", "class"), costSum{"old", 1, 100, new(10.0), 0}, costSum{"fast", 1, 50, new(4.0), 0})
	where := " " + flags + " --region=us-east-1"
	rows := append(sh.has(r, db, "gp2", "no-recent-snapshot", "unencrypted"),
		sh.has(r, idle, "unused", "no-recent-snapshot")[0], sh.has(r, orphan, "unattached", "no-recent-snapshot", "unencrypted")[0])
	for i, want := range []string{
		"berth modify pvc/shop/db --type gp3 --iops 3000 --throughput 128" + where,
		"berth snapshot pvc/shop/db" + where,
		"berth move pvc/shop/db --encrypted" + where,
		"berth snapshot pvc/lab/db" + where + " && kubectl " + flags + " delete pvc db -n lab --interactive",
		"berth delete " + orphan + " --snapshot-first --region=us-east-1",
	} {
		if rows[i].Command != want {
			t.Errorf("the command is %q, want %q", rows[i].Command, want)
		}
	}
	testenv.Mentions(t, fmt.Sprint(r.Unchecked), "1 of the 3 volumes that PersistentVolumes name")
	sh.has(sh.with("BERTH_STUCK_AFTER=1h").report(flags, "--cluster-id=prod"), orphan, "no-recent-snapshot", "unencrypted")

	api.Fail("GET pods", http.StatusForbidden)
	api.Fail("GET events", http.StatusForbidden)
	r = sh.report(flags)
	sh.has(r, idle, "no-recent-snapshot")
	testenv.Mentions(t, fmt.Sprint(r.Unchecked), "whether claims are unused", "whether claims are nearly full")
	api.Fail("GET persistentvolumes", http.StatusForbidden)
	sh.Berth("report", flags).Expect(1, "list persistentvolumes")
}

func TestAReleasedVolumeIsKeptOnlyAsItsAnnotationsSay(t *testing.T) {
	sh, api := cloudShell(t), kubetest.New(t)
	flags, id := "--kubeconfig="+api.Kubeconfig(), sh.createWith("Size=1", "Encrypted=true")
	released := kubetest.PersistentVolume(volume.ID(id), "shop", "data")
	released.UID, released.Status.Phase = "own", corev1.VolumeReleased
	const undelete, remove = "berth undelete pvc/shop/data", "--snapshot-first --region=us-east-1 && kubectl"
	for _, c := range []struct{ retained, keep, released, kind, detail, command string }{
		{"own", "7d", "uid-data 2099-01-01T12:00:00Z", "kept", "kept until 2099-01-08 12:00 UTC", undelete},
		{"own", "7d", "uid-data 2020-01-01T12:00:00Z", "released", "only until 2020-01-08", remove},
		{"own", "7d", "earlier-claim 2020-01-01T12:00:00Z", "kept", "kept for 7d", undelete},
		{"own", "7d", "uid-data yesterday", "kept", "kept for 7d", undelete},
		{"own", "soon", "uid-data 2020-01-01T12:00:00Z", "kept", "no end", undelete},
		{"copied", "7d", "uid-data 2099-01-01T12:00:00Z", "released", "its claim was deleted", remove},
	} {
		released.Annotations = map[string]string{"berth/retained": c.retained, "berth/keep-after-delete": c.keep, "berth/released": c.released}
		api.Put(released)
		row := sh.has(sh.report(flags), id, c.kind)[0]
		testenv.Mentions(t, row.Claim+" "+row.Detail+" "+row.Command, "shop/data ", c.detail, c.command)
	}

	bound := kubetest.PersistentVolume(volume.ID(id), "shop", "again")
	bound.Name = "rebound"
	api.Put(bound)
	putPod(api, "db-0", "again", "", "{phase: Running}")
	sh.has(sh.report(flags), id, "no-recent-snapshot")
}

func TestARetiredVolumeIsChargedToItsSuccessorsClaim(t *testing.T) {
	sh, api := cloudShell(t), kubetest.New(t)
	old := sh.create("data")
	sh.Berth("move", "data", "--encrypted", "--yes").Expect(0)
	api.Put(kubetest.PersistentVolume(volume.ID(sh.create("data")), "shop", "data"))
	r := sh.report("--kubeconfig", api.Kubeconfig())
	sh.costs(r, costSum{"shop", 2, 2, new(0.16), 0})
	testenv.Mentions(t, sh.has(r, old, "retired", "unencrypted")[0].Command, "berth delete "+old)
}

func TestAClaimIsNearlyFullWhileItsEventLasts(t *testing.T) {
	sh, api := cloudShell(t), kubetest.New(t)
	flags, id := "--kubeconfig="+api.Kubeconfig(), sh.createWith("VolumeType=gp3", "Size=100", "Encrypted=true")
	sh.Berth("snapshot", id).Expect(0)
	api.Put(kubetest.PersistentVolume(volume.ID(id), "shop", "data"))
	putPod(api, "db-0", "data", "", "{phase: Running}")
	event := func(claim string, minutes int, eventType, reason, message string) {
		putEvent(api, "PersistentVolumeClaim", claim, time.Duration(minutes)*time.Minute, eventType, reason, message)
	}
	event("data", 90, "Warning", "NearlyFull", "long ago")
	event("other", 1, "Warning", "NearlyFull", "another claim")
	sh.has(sh.report(flags), id)

	event("data", 30, "Normal", "ProblemCleared", id+" no longer shows NearlyFull")
	event("data", 20, "Warning", "NearlyFull", "it is 93% full")
	event("data", 10, "Normal", "ProblemCleared", id+" no longer shows DiskGone")
	row := sh.has(sh.report(flags), id, "nearly-full")[0]
	testenv.Mentions(t, row.Detail+row.Command, "93% full", "berth grow pvc/shop/data --size 125GiB")

	event("data", 5, "Normal", "ProblemCleared", id+" no longer shows NearlyFull")
	sh.has(sh.report(flags), id)
}
