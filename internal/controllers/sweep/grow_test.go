package sweep_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-ebs/berth/internal/annotation"
	"github.com/berth-ebs/berth/internal/kube"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/volume"
)

// fill has the kubelet report a file system of this size, of which a share is used.
func (c claim) fill(size volume.GiB, space, inodes int64) {
	total := size.Bytes() / 100 * 98
	c.mu.Lock()
	c.usage[kube.Claim{Namespace: "shop", Name: c.name}] = volume.Usage{
		Size: total, Used: total / 100 * volume.Bytes(space), Available: total / 100 * volume.Bytes(100-space), Inodes: 100, UsedInodes: inodes,
	}
	c.mu.Unlock()
	settle()
}

func (c claim) asks(want volume.GiB) {
	c.T.Helper()
	if got := volume.SizeFor(volume.Bytes(c.change(func(*corev1.PersistentVolumeClaim) {}).Spec.Resources.Requests.Storage().Value())); got != want {
		c.T.Fatalf("%s asks for %s, want %s", c.name, got, want)
	}
}

func (c claim) resize() {
	c.change(func(pvc *corev1.PersistentVolumeClaim) { pvc.Status.Capacity = pvc.Spec.Resources.Requests })
}

func TestAClaimGrowsOnceForOneMeasurementEvenAcrossRestarts(t *testing.T) {
	play(t, func(t *testing.T, c *cluster) {
		c.setClass(pairs{annotation.GrowMax: "1Ti", annotation.GrowBy: "10Gi"})
		db, files, off := c.bind("db", nil), c.bind("files", nil), c.bind("off", pairs{annotation.GrowMax: "off"})
		db.fill(100, 86, 1)
		files.fill(100, 1, 86)
		off.fill(100, 95, 1)
		for range 2 { // the kubelet goes on giving the old size
			db.asks(110)
			files.asks(110)
			off.asks(100)
			db.resize()
			c.restart()
			settle()
		}
		testenv.Mentions(t, db.told("Growing"), "from 100 GiB to 110 GiB")
		testenv.Mentions(t, off.told("NearlyFull"), "95% full", annotation.GrowMax)
		off.fill(100, 50, 1)
		testenv.Mentions(t, off.told("ProblemCleared"), "NearlyFull")
	})
}

func TestAClaimIsToldWhyItCannotGrow(t *testing.T) {
	play(t, func(t *testing.T, c *cluster) {
		c.setClass(pairs{annotation.GrowMax: "1Ti", annotation.GrowBy: "1Gi", "resize.topolvm.io/enabled": "true"})
		atMax, shared := c.bind("max", pairs{annotation.GrowMax: "100Gi"}), c.bind("shared", pairs{"resize.topolvm.io/storage_limit": "1Ti"})
		mistyped, spent, refused := c.bind("mistyped", pairs{annotation.GrowAt: "0.8"}), c.bind("spent", nil), c.bind("refused", nil)
		for _, each := range []claim{atMax, shared, mistyped} {
			each.fill(100, 86, 1)
			each.asks(100)
		}
		testenv.Mentions(t, atMax.told("AtMaximum"), "max of 100 GiB", annotation.GrowMax)
		testenv.Mentions(t, shared.told("GrowthConflict"), "pvc-autoresizer")
		testenv.Mentions(t, mistyped.told("InvalidAnnotation"), annotation.GrowAt, "85%")

		for size := range volume.GiB(5) {
			c.stop() // so that no rate is seen
			spent.fill(100+size, 85, 1)
			c.restart()
			settle()
			spent.resize()
		}
		spent.asks(104)
		testenv.Mentions(t, spent.told("OutOfChanges"), "no further change until")
		time.Sleep(24 * time.Hour)
		spent.asks(105)

		refused.fill(100, 85, 1)
		refused.change(func(pvc *corev1.PersistentVolumeClaim) {
			pvc.Status.Conditions = []corev1.PersistentVolumeClaimCondition{{Type: corev1.PersistentVolumeClaimControllerResizeError, Message: "VolumeModificationRateExceeded"}}
		})
		settle()
		testenv.Mentions(t, refused.told("OutOfChanges"), "VolumeModificationRateExceeded")
	})
}

func TestAFileSystemThatIsFarSmallerThanItsClaimStillGrowsOrSaysWhyNot(t *testing.T) {
	play(t, func(t *testing.T, c *cluster) {
		db := c.bind("db", pairs{annotation.GrowMax: "1Ti"})
		db.fill(74, 86, 1)
		db.asks(100)
		time.Sleep(10 * time.Minute)
		db.asks(125)
		db.resize()
		time.Sleep(time.Hour)
		db.asks(125)
		testenv.Mentions(t, db.told("GrowthFailed"), "its file system has not")
	})
}
