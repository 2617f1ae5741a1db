//go:build k8s

package k8s

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/berth-ebs/berth/internal/testenv"
)

// A phase is one that a move passes through, as EC2 and Kubernetes show it.
type phase struct {
	name      string
	isReached func() bool
}

func (db database) phasesOfAMove() []phase {
	pv, old := db.persistentVolume(), *db.volume(databaseClaim).VolumeId
	tagged := func(key string, check func(types.Volume) bool) func() bool {
		return func() bool {
			reply, err := cloud.ec2.DescribeVolumes(db.Context(), &ec2.DescribeVolumesInput{Filters: []types.Filter{{Name: new("tag-key"), Values: []string{key}}}})
			return err == nil && slices.ContainsFunc(reply.Volumes, check)
		}
	}
	isOld := func(v types.Volume) bool { return *v.VolumeId == old }
	field := func(path string) string {
		return db.kubectl("get", pv, "--ignore-not-found", "--output=jsonpath={"+path+"}")
	}
	isDetached := tagged("berth:fence", func(v types.Volume) bool { return isOld(v) && len(v.Attachments) == 0 })
	hasSuccessor := tagged("berth:pending", func(types.Volume) bool { return true })
	isRetired := tagged("berth:replaced-by", isOld)
	return []phase{
		{"fenced", tagged("berth:fence", isOld)},
		{"held", func() bool { return field(".metadata.annotations.berth/held") != "" }},
		{"detached", isDetached},
		{"copied", func() bool { return isDetached() && hasSuccessor() || isRetired() }},
		{"switched", isRetired},
		{"deleting", func() bool {
			return field(".metadata.deletionTimestamp") != "" || field(".spec.csi.volumeHandle") != old
		}},
		{"deleted", func() bool { return field(".spec.csi.volumeHandle") != old }},
		{"made again", func() bool { return !slices.Contains([]string{"", old}, field(".spec.csi.volumeHandle")) }},
		{"released", func() bool { return field(".metadata.annotations.berth/held") == "" }},
	}
}

// killAt starts a command, and kills it once it has reached a phase.
func (db database) killAt(p phase, args ...string) {
	db.Helper()
	var output bytes.Buffer
	cmd := db.berth(args...)
	cmd.Stdout, cmd.Stderr = &output, &output
	testenv.Must(db, cmd.Start())
	for deadline := time.Now().Add(waitLimit); !p.isReached() && time.Now().Before(deadline); {
		time.Sleep(20 * time.Millisecond)
	}
	_ = cmd.Process.Kill() // the next line tells if it had ended
	if err := cmd.Wait(); cmd.ProcessState.Exited() {
		db.Fatalf("it ended before it was killed as %s: %v\n%s", p.name, err, &output)
	}
	db.Log("killed as", p.name)
}

// deleteRetired does as a replacement's last lines say.
func (ns namespace) deleteRetired(r testenv.Result) {
	ns.Helper()
	_, command, _ := strings.Cut(r.Stdout, "To delete:")
	ns.runBerth(append(strings.Fields(command)[1:], "--yes")...).Expect(0)
}

func TestEitherAPodMovesZoneWithEveryWrite(t *testing.T) {
	ns := newNamespace(t)
	db := ns.startDatabase("")
	move := []string{"move", db.claim, "--zone=" + secondZone, "--yes"}
	ns.runBerth(move...).Expect(3, "no node")
	spare := startSpareIn(t, secondZone)
	testenv.Must(ns, spare.awaitPlugin())
	defer ns.stopPods()
	identity := func() string {
		return ns.get("pvc/"+databaseClaim, ".metadata.uid") + ns.get("statefulset/db", ".metadata.generation")
	}
	before, old, phases := identity(), *ns.volume(databaseClaim).VolumeId, db.phasesOfAMove()

	ns.kubectl("create", "poddisruptionbudget", "db", "--selector=app=db", "--min-available=1")
	ns.awaitField("pdb/db", ".status.expectedPods", "1")
	ns.runBerth(move...).Expect(1, "disruption budget")
	ns.runBerth(append(move, "--wait=3s")...).Expect(1, "disruption budget", "can be used as before")
	ns.kubectl("delete", "pdb/db")

	db.killAt(phases[2], move...)
	ns.runBerth("doctor", "pod/"+ns.name+"/db-0").Expect(1, "--abort")
	ns.runBerth("move", db.claim, "--abort", "--yes").Expect(0)
	db.checkHas(db.acknowledged())
	if id, node := *ns.volume(databaseClaim).VolumeId, ns.get("pod/db-0", ".spec.nodeName"); id != old || node != worker.name {
		t.Fatalf("after the abort, the pod has %s on %s", id, node)
	}

	for _, p := range phases {
		db.killAt(p, move...)
	}
	moved := ns.runBerth(move...).Expect(0, old)
	db.checkHas(db.acknowledged())
	pv := db.persistentVolume()
	if node, policy := ns.get("pod/db-0", ".spec.nodeName"), ns.get(pv, ".spec.persistentVolumeReclaimPolicy"); node != spare.name || policy != "Delete" || identity() != before {
		t.Fatalf("the pod is on %s, the policy is %s, and the claim and the StatefulSet are %s, not %s", node, policy, identity(), before)
	}
	if saved := ns.kubectl("--namespace=kube-system", "get", "configmaps", "--output=name"); strings.Contains(saved, "berth-replace") {
		t.Errorf("left %s", saved)
	}
	ns.deleteRetired(moved)
}

func TestEitherAnInTreeClaimIsEncryptedAndRestored(t *testing.T) {
	ns := newNamespace(t)
	db := ns.startDatabase("berth/keep-after-delete: 1s", "ebs.csi.aws.com", "kubernetes.io/aws-ebs", "csi.storage.k8s.io/fstype", "fsType")
	pv := db.persistentVolume()
	ns.awaitField(pv, ".spec.persistentVolumeReclaimPolicy", "Retain")
	ns.deleteRetired(ns.runBerth("move", db.claim, "--encrypted", "--yes").Expect(0))
	db.checkHas(db.acknowledged())
	if driver := ns.get(pv, ".spec.csi.driver"); driver != "ebs.csi.aws.com" || !*ns.volume(databaseClaim).Encrypted {
		t.Fatalf("the driver is %q, or the volume is not encrypted", driver)
	}

	written := db.acknowledged()
	ns.apply(examples+"snapshot.yaml", "data-journal-0", databaseClaim)
	ns.awaitField("volumesnapshot/journal", ".status.readyToUse", "true")
	ns.exec("db-0", "touch /data/damage; sync")
	ns.deleteRetired(ns.runBerth("restore", db.claim, "--from=volumesnapshot/journal", "--yes").Expect(0))
	db.checkHas(written)
	ns.exec("db-0", "test ! -e /data/damage")
	// The clean-up shows that the new PersistentVolume is still kept for its time, and then deleted.
}

func TestAPodThatWouldNotComeBackStopsAMove(t *testing.T) {
	ns := newNamespace(t)
	move := []string{"move", "pvc/" + ns.name + "/data", "--encrypted", "--yes"}
	ns.startWriter(worker)
	ns.runBerth(move...).Expect(3, "nothing would make it again")
	ns.kubectl("delete", "pod/writer")
	ns.apply("testdata/deployment.yaml", "ROUND", "1", "      containers:", "      nodeName: "+worker.name+"\n      containers:")
	ns.awaitOutput("deployment/app", "cat /data/rounds", "1")
	ns.runBerth(move...).Expect(3, "sets nodeName")
}
