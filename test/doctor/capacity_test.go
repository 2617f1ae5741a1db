package doctor

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/testenv/kubetest"
	"github.com/berth-ebs/berth/internal/volume"
)

func TestACapacityThatTheVolumeLacksIsFoundWithBothSizes(t *testing.T) {
	sh := cloudShell(t)
	c := sh.cluster()
	id := sh.publish(c, "data", "/dev/sdf")
	state := func(capacity string) {
		pv := kubetest.PersistentVolume(volume.ID(id), "shop", "data")
		pv.Spec.Capacity = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(capacity)}
		c.Put(pv)
	}
	for _, capacity := range []string{"1Gi", "1G", "500Mi"} {
		state(capacity)
		sh.healthy("--kubeconfig", c.kubeconfig)
	}

	state("20Gi")
	c.execsLeft.Store(0)
	for _, target := range [][]string{{}, {id}, {"node/node-a"}, {"pvc/shop/data"}, {"pod/shop/db-0"}} {
		found := sh.finds("small-volume", id, append(target, "--kubeconfig", c.kubeconfig)...)
		testenv.Mentions(t, found.Summary, "a capacity of 20 GiB", "its volume has 1 GiB")
		testenv.Mentions(t, lines(found.Commands), "patch pv pv-"+id, `'{"spec": {"capacity": {"storage": "1Gi"}}}'`)
		testenv.Mentions(t, found.Remedy, "berth grow "+id+" --size")
	}
	sh.Berth("grow", id, "--size", "20", "--yes").Expect(0)
	sh.healthy("--kubeconfig", c.kubeconfig)
}
