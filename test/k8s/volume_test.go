//go:build k8s

package k8s

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/berth-ebs/berth/internal/testenv"
)

const gib = 1 << 30

// The steps are those at the top of the example.
func TestAStatefulSetKeepsItsDataWhenItsPodIsDeleted(t *testing.T) {
	ns := newNamespace(t)
	ns.apply(examples + "statefulset.yaml")
	ns.awaitOutput("journal-0", "test -s /data/starts; echo kept > /data/file", "")
	first, uid := ns.exec("journal-0", "cat /data/starts"), ns.get("pod/journal-0", ".metadata.uid")

	ns.kubectl("delete", "pod", "journal-0")
	ns.awaitOutput("journal-0", `{ read first; read second; } < /data/starts; echo "$first"; cat /data/file`, first+"\nkept")
	if ns.get("pod/journal-0", ".metadata.uid") == uid {
		t.Error("the pod was not replaced")
	}
}

func TestDataSurvivesRapidReplacements(t *testing.T) {
	ns := newNamespace(t)
	ns.apply("testdata/claim.yaml")
	var rounds []string
	for round := range 1 + 20 {
		// In the background the new pod overlaps the old one; in the foreground
		// it races the old one's unmount and detach.
		cascade := []string{"background", "foreground"}[round%2]
		ns.kubectl("delete", "deployment/app", "--ignore-not-found", "--cascade="+cascade)
		rounds = append(rounds, strconv.Itoa(round))
		ns.apply("testdata/deployment.yaml", "ROUND", rounds[round])
		ns.awaitField("deployment/app", ".status.readyReplicas", "1")
		ns.awaitOutput("deployment/app", "cat /data/rounds", strings.Join(rounds, "\n"))
	}
	if noMounts() == nil || noAttachments() == nil {
		t.Fatal("the checks for leftovers do not see a volume that is in use")
	}
	ns.stopPods()

	// With nothing mounted or attached, the data can only come from the volume.
	ns.apply("testdata/writer.yaml")
	ns.awaitOutput("writer", "cat /data/rounds", strings.Join(rounds, "\n"))
}

func TestXFSGrowsUnderARunningPod(t *testing.T) {
	ns := newNamespace(t)
	ns.apply(examples + "resize.yaml")
	ns.awaitOutput("growing", "echo kept > /data/file; stat -f -c %T /data", "xfs")

	ns.resize("growing", "3Gi")
	ns.awaitField("pvc/growing", ".status.capacity.storage", "3Gi")

	ns.checkSize("growing", 3)
	ns.awaitOutput("growing", "cat /data/file", "kept")
}

// Kubernetes translates the old built-in plugin's classes and volumes for the driver.
func TestAnEncryptedInTreeVolumeIsFormattedAndGrows(t *testing.T) {
	ns := newNamespace(t)
	ns.apply(examples+"resize.yaml", "ebs.csi.aws.com", "kubernetes.io/aws-ebs", "csi.storage.k8s.io/fstype: xfs", "fsType: xfs\n  encrypted: \"true\"")
	ns.awaitOutput("growing", "echo kept > /data/file; stat -f -c %T /data", "xfs")
	if ns.get("pv/"+ns.get("pvc/growing", ".spec.volumeName"), ".spec.awsElasticBlockStore") == "" || !*ns.volume("growing").Encrypted {
		t.Fatal("the volume is not an encrypted in-tree one")
	}

	ns.resize("growing", "2Gi")
	ns.awaitField("pvc/growing", ".status.capacity.storage", "2Gi")
	ns.checkSize("growing", 2)
	ns.awaitOutput("growing", "cat /data/file", "kept")
}

func TestSnapshotRestoresIntoALargerVolume(t *testing.T) {
	ns := newNamespace(t)
	// On XFS, because growing a mounted ext4 needs CAP_SYS_RESOURCE, which not every test machine grants.
	ns.apply(examples+"statefulset.yaml", "type: gp3", "type: gp3\n  csi.storage.k8s.io/fstype: xfs")
	ns.awaitOutput("journal-0", "test -s /data/starts; echo before > /data/file; sync", "")

	ns.apply(examples + "snapshot.yaml")
	ns.awaitField("volumesnapshot/journal", ".status.readyToUse", "true")
	ns.exec("journal-0", "echo after > /data/file; sync")
	ns.apply(examples + "restore.yaml")
	ns.awaitPod("restored")

	ns.awaitOutput("restored", "cat /data/file", "before")
	ns.awaitOutput("restored", "cat /data/starts", ns.exec("journal-0", "cat /data/starts"))
	ns.awaitOutput("journal-0", "cat /data/file", "after")
	ns.checkSize("restored", 2)
}

// checkSize checks the volume of a claim, and the file system in the pod of the same name.
func (ns namespace) checkSize(name string, sizeGiB int) {
	ns.Helper()
	if got := *ns.volume(name).Size; int(got) != sizeGiB {
		ns.Errorf("the volume has %d GiB, want %d", got, sizeGiB)
	}
	bytes, err := strconv.Atoi(ns.exec(name, "echo $(($(stat -f -c '%b * %S' /data)))"))
	testenv.Must(ns, err)
	if bytes < sizeGiB*gib*9/10 {
		ns.Errorf("the file system has %d bytes, want nearly %d GiB", bytes, sizeGiB)
	}
}

func TestRawBlockKeepsItsBytes(t *testing.T) {
	ns := newNamespace(t)
	ns.apply("testdata/claim.yaml", "Filesystem", "Block")
	ns.apply("testdata/block.yaml")
	ns.awaitOutput("raw", "blockdev --getsize64 /dev/data", strconv.Itoa(gib))
	ns.exec("raw", "echo raw bytes | dd of=/dev/data conv=fsync")
	ns.stopPods()

	ns.apply("testdata/block.yaml")
	ns.awaitOutput("raw", "head -c 9 /dev/data", "raw bytes")
}

func TestEncryptedClaimIsFormatted(t *testing.T) {
	ns := newNamespace(t)
	ns.apply(examples+"encrypted.yaml", "alias/your-key", "alias/good")
	ns.awaitOutput("encrypted", "echo secret > /data/file; cat /data/file", "secret")
	if !*ns.volume("encrypted").Encrypted {
		t.Error("the volume is not encrypted")
	}
}

func TestUnusableKeyGetsNoVolume(t *testing.T) {
	for _, alias := range []string{"disabled", "denied"} {
		t.Run(alias, func(t *testing.T) {
			ns := newNamespace(t)
			key := "alias/" + alias
			ns.apply(examples+"encrypted.yaml", "alias/your-key", key, "ebs-encrypted", alias)
			testenv.Must(ns, await("an event that names the key", func() error {
				events := ns.kubectl("get", "events", "--field-selector=reason=ProvisioningFailed", "--output=jsonpath={.items[*].message}")
				if !strings.Contains(events, key) {
					return fmt.Errorf("the events say %q", events)
				}
				t.Log(events)
				return nil
			}))
			err := noObjects("persistentvolumes")
			if phase := ns.get("pvc/encrypted", ".status.phase"); phase != "Pending" {
				err = errors.Join(err, fmt.Errorf("the claim is %s", phase))
			}
			testenv.Must(ns, err)
		})
	}
}
