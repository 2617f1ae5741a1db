//go:build k8s

package k8s

import (
	"sync"
	"testing"

	"github.com/berth-ebs/berth/internal/testenv"
)

func TestAnOutsideDetachIsReportedAndUndone(t *testing.T) {
	ns := newNamespace(t)
	ns.startWriter(worker)
	ns.apply("testdata/deployment.yaml", "ROUND", "1") // unlike the writer, it outlives the disk
	ns.awaitOutput("deployment/app", "cat /data/rounds", "1")
	resume := ns.pauseAttacher()
	ns.detachFromOutside("data")
	ns.eventually("the event", func() bool {
		return ns.kubectl("get", "events", "--field-selector=involvedObject.name=data,reason=DiskGone", "--output=name") != ""
	})

	// Only ListVolumes can tell the attacher, since the VolumeAttachment has not changed.
	resume()
	ns.eventually("a new attach", func() bool { return len(ns.volume("data").Attachments) == 1 })
}

// pauseAttacher keeps the attacher from undoing an outside detach.
func (ns namespace) pauseAttacher() (resume func()) {
	ns.Helper()
	id := ns.container("ebs-csi-controller", "csi-attacher")
	testenv.Must(ns, worker.ctr("tasks", "kill", "--signal=STOP", id))
	resume = sync.OnceFunc(func() { testenv.Must(ns, worker.ctr("tasks", "kill", "--signal=CONT", id)) })
	ns.Cleanup(resume)
	return resume
}
