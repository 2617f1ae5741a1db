//go:build k8s

package k8s

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/berth-ebs/berth/internal/testenv"
)

func TestEitherASteadyWriterNeverSeesAFullDisk(t *testing.T) {
	ns := newNamespace(t)
	ns.apply(examples+"auto-grow.yaml", "sleep 10;", "sleep 1;") // the kubelets here measure twenty times as often as by default
	ns.awaitPod("filling")
	ns.awaitEvent("Growing")
	ns.restartControllers()
	// The pod fails at the first write that does.
	ns.awaitOutput("filling", "test -e /data/125", "")
	if phase, capacity := ns.get("pod/filling", ".status.phase"), ns.get("pvc/filling", ".status.capacity.storage"); phase != "Running" || capacity != "3Gi" {
		t.Fatalf("the pod is %s, on %s", phase, capacity)
	}
	if grown := ns.get("pvc/filling", `.metadata.annotations.berth/grown`); strings.Count(grown, "Z") != 1 {
		t.Errorf("want one change: %s", grown)
	}

	ns.exec("filling", "fallocate -l $(($(stat -f -c '%a * %S' /data) - 200000000)) /data/rest")
	ns.awaitEvent("NearlyFull")
	ns.awaitEvent("AtMaximum")
	ns.runBerth("report", "--kubeconfig="+os.Getenv("KUBECONFIG")).Expect(0, "berth grow pvc/"+ns.name+"/filling")
	ns.runBerth("grow", "pvc/"+ns.name+"/filling", "--size=4").Expect(0)
	ns.checkSize("filling", 4)
}

func TestEitherADeletedClaimComesBack(t *testing.T) {
	ns := newNamespace(t)
	db := ns.startDatabase("berth/grow-max: 2Gi")
	ns.kubectl("annotate", "pvc/"+databaseClaim, "berth/keep-after-delete=1h") // a claim that the StatefulSet makes will lack it
	pv, id := db.persistentVolume(), *ns.volume(databaseClaim).VolumeId
	ns.awaitField(pv, ".spec.persistentVolumeReclaimPolicy", "Retain")
	written := db.acknowledged()

	// The StatefulSet makes a new claim, with an empty volume.
	ns.kubectl("delete", "pvc/"+databaseClaim, "pod/db-0")
	ns.awaitField(pv, ".status.phase", "Released")
	db.awaitWriting()
	empty := *ns.volume(databaseClaim).VolumeId
	ns.runBerth("undelete", db.claim, "--yes").Expect(0, id, "Displaced, with all data kept: "+empty)
	db.checkHas(written)
	ns.runBerth("undelete", db.claim, "--yes").Expect(0, id)
	db.checkHas(written)

	// The pod keeps its claim from going.
	before := ns.kubectl("get", "pv", "--output=name")
	ns.kubectl("delete", "pvc/"+databaseClaim, "--wait=false")
	ns.runBerth("undelete", db.claim, "--yes").Expect(0, id)
	db.checkHas(written)
	if after := ns.kubectl("get", "pv", "--output=name"); after != before {
		t.Fatalf("the PersistentVolumes were %q, and are %q", before, after)
	}
	if keep := ns.get("pvc/"+databaseClaim, ".metadata.annotations.berth/keep-after-delete"); keep != "1h" {
		t.Fatalf("the claim is kept for %q", keep)
	}

	ns.kubectl("delete", "namespace", ns.name)
	ns.awaitField(pv, ".status.phase", "Released")
	ns.runBerth("undelete", db.claim, "--yes").Expect(0, id)
	ns.startDatabase("berth/grow-max: 2Gi").checkHas(written)
	if label := ns.get("pvc/"+databaseClaim, ".metadata.labels.app"); label != "db" {
		t.Errorf("the claim's label is %q", label)
	}

	const kept = 30 * time.Second
	ns.kubectl("annotate", "pvc/"+databaseClaim, "berth/keep-after-delete="+kept.String(), "--overwrite")
	ns.awaitField(pv, ".metadata.annotations.berth/keep-after-delete", kept.String())
	ns.stopPods()
	ns.kubectl("delete", "pvc/"+databaseClaim)
	deleted := time.Now()
	ns.restartControllers()
	ns.kubectl("wait", pv, "--for=delete", "--timeout="+waitLimit.String())
	if after := time.Since(deleted); after < kept-2*time.Second {
		t.Errorf("the volume went after only %s", after)
	}
	t.Log("the volume went after", time.Since(deleted).Round(time.Second))

	ns.runBerth("delete", empty, "--yes").Expect(0, "is deleted") // it has outlasted all this
	ns.deleteKeptVolumes()
}

func (ns namespace) deleteKeptVolumes() {
	for id := range strings.FieldsSeq(ns.kubectl("get", "pv", "--output=jsonpath={.items[*].spec.csi.volumeHandle}")) {
		ns.runBerth("delete", id, "--yes").Expect(0)
	}
	ns.kubectl("delete", "pv", "--all")
}

func TestEitherBothClaimsOfAPodComeBackTogether(t *testing.T) {
	const wal = "pvc/wal-db-0"
	ns := newNamespace(t)
	db := ns.startDatabase("berth/keep-after-delete: 1h",
		"volumeMounts:", "volumeMounts:\n            - {name: wal, mountPath: /wal}",
		"volumeClaimTemplates:", "volumeClaimTemplates:\n    - {metadata: {name: wal}, spec: {storageClassName: database, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}")
	ns.exec("db-0", "echo segment > /wal/marker; sync")
	for _, claim := range []string{"pvc/" + databaseClaim, wal} {
		ns.awaitField("pv/"+ns.get(claim, ".spec.volumeName"), ".spec.persistentVolumeReclaimPolicy", "Retain")
	}
	written, both := db.acknowledged(), []string{"undelete", db.claim, "pvc/" + ns.name + "/wal-db-0", "--yes"}
	comeBack := func() {
		ns.runBerth("undelete", db.claim, "--yes").Expect(3, "wal-db-0")
		ns.runBerth(both...).Expect(0)
		db.checkHas(written)
		ns.awaitOutput("db-0", "cat /wal/marker", "segment")
	}
	ns.kubectl("delete", "pvc/"+databaseClaim, wal, "--wait=false")
	comeBack()
	ns.kubectl("delete", "pvc/"+databaseClaim, wal, "pod/db-0")
	db.awaitWriting()
	comeBack()
	ns.stopPods()
	ns.kubectl("delete", "pvc", "--all")
	ns.deleteKeptVolumes()
}

func TestEitherAPodWhoseTemplateHasGrownIsNotEvictedByAnUndelete(t *testing.T) {
	ns := newNamespace(t)
	written := ns.startDatabase("").acknowledged()
	ns.kubectl("delete", "statefulset/db", "--cascade=orphan")
	db := ns.startDatabase("", "storage: 1Gi", "storage: 2Gi")
	ns.awaitField("pod/db-0", ".metadata.ownerReferences[0].name", "db")
	pod := ns.get("pod/db-0", ".metadata.uid")

	ns.kubectl("delete", "pvc/"+databaseClaim, "--wait=false")
	ns.runBerth("undelete", db.claim, "--yes").Expect(3, "asks for 2Gi", "to zero")
	if now := ns.get("pod/db-0", ".metadata.uid") + ns.get("pod/db-0", ".metadata.deletionTimestamp"); now != pod {
		t.Fatalf("the pod was %s, and is %s", pod, now)
	}
	ns.kubectl("scale", "statefulset/db", "--replicas=0")
	ns.kubectl("wait", "pod/db-0", "--for=delete", "--timeout="+waitLimit.String())
	ns.runBerth("undelete", db.claim, "--yes").Expect(0)
	ns.kubectl("scale", "statefulset/db", "--replicas=1")
	db.checkHas(written)
	ns.stopPods()
	ns.kubectl("delete", "pvc", "--all")
	ns.deleteKeptVolumes()
}

func TestEitherLabelsAreKeptAsTags(t *testing.T) {
	ns := newNamespace(t)
	ns.kubectl("label", "namespace", ns.name, "team=shop")
	ns.startDatabase("berth/grow-max: lots")
	awaitTags := func(want string) {
		ns.eventually("the tags "+want, func() bool {
			tags := map[string]string{}
			for _, tag := range ns.volume(databaseClaim).Tags {
				tags[*tag.Key] = *tag.Value
			}
			return tags["app"]+","+tags["team"] == want
		})
	}
	awaitTags("db,shop")
	ns.kubectl("label", "namespace", ns.name, "team=search", "--overwrite")
	ns.kubectl("label", "pvc/"+databaseClaim, "app-")
	awaitTags(",search")
	testenv.Mentions(t, ns.awaitEvent("InvalidAnnotation"), "berth/grow-max", "1Ti")
}

func TestEitherAPodWithADeadMountIsRestarted(t *testing.T) {
	ns := newNamespace(t)
	db := ns.startDatabase(`berth/restart-on-dead-mount: "true"`)
	uid := ns.get("pod/db-0", ".metadata.uid")
	ns.detachFromOutside(databaseClaim)
	ns.awaitEvent("RestartingPods")
	ns.eventually("a new pod", func() bool {
		return !strings.Contains(ns.kubectl("get", "pods", "--output=jsonpath={.items[*].metadata.uid}"), uid)
	})
	db.checkHas(db.acknowledged())
	if ns.get(db.persistentVolume(), ".metadata.annotations.berth/held") != "" {
		t.Error("the volume is still held")
	}
}

func TestAGroupSnapshotOfTwoClaimsRestores(t *testing.T) {
	ns := newNamespace(t)
	ns.apply("testdata/pair.yaml")
	ns.awaitOutput("pair", "test -s /wal/rows", "")
	ns.apply(examples + "group-snapshot.yaml")
	t.Cleanup(func() { ns.kubectl("delete", "volumegroupsnapshots", "--all", "--wait=false") }) // its members cannot go alone
	ns.awaitField("volumegroupsnapshot/nightly", ".status.readyToUse", "true")

	replacements := []string{"name: pair", "name: copy", "name: db-", "name: copy-", "claimName: db-", "claimName: copy-", "app: db", "app: copy", "WRITE", "false"}
	for line := range strings.Lines(ns.kubectl("get", "volumesnapshots", "--no-headers", "--output=custom-columns=A:.metadata.name,B:.spec.source.persistentVolumeClaimName")) {
		snapshot, claim := strings.Fields(line)[0], strings.Fields(line)[1]
		replacements = append(replacements, "# source of "+claim, "dataSource: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: "+snapshot+"}")
	}
	ns.apply("testdata/pair.yaml", replacements...)
	// The log is written first, so at one instant it has as many rows as the data, or one more.
	ns.awaitOutput("copy", `data=$(wc -l </data/rows) wal=$(wc -l </wal/rows); echo $((data > 0 && (wal == data || wal == data + 1)))`, "1")

	ns.kubectl("delete", "volumegroupsnapshot/nightly")
	ns.eventually("the snapshots' deletion", func() bool {
		return !strings.Contains(ns.runBerth("snapshots", "--json").Expect(0).Stdout, "group-")
	})
}

func TestAnUninstallEndsTheHoldOfARestart(t *testing.T) {
	ns := newNamespace(t)
	began := time.Now().Add(-time.Minute).UTC().Format(time.RFC3339) // so that the driver's own controller leaves the pod
	pv := ns.startDatabase("berth/grow-max: 2Gi").persistentVolume()
	ns.kubectl("annotate", pv, `berth/held={"for":"restart","since":"`+began+`","node":"`+ns.get("pod/db-0", ".spec.nodeName")+`"}`)
	testenv.Must(ns, helmUpgrade("berth", "--set=mode=companion,companion.replicaCount=0,companion.watchMounts=true,volumeGroupSnapshots.enabled=false"))
	if ns.get(pv, ".metadata.annotations.berth/held") == "" {
		t.Fatal("the hold has ended too soon")
	}
	_, err := run("helm", "uninstall", "berth", "--namespace="+driverNamespace)
	testenv.Must(ns, err)
	if hold := ns.get(pv, ".metadata.annotations.berth/held"); hold != "" {
		t.Fatalf("the volume still has the hold %s", hold)
	}
	if left := ns.kubectl("get", "clusterroles,clusterrolebindings", "--output=name"); strings.Contains(left, "end-restarts") {
		t.Fatalf("the hook has left %s", left)
	}
}
