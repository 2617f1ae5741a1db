//go:build k8s

package k8s

import (
	"strings"
	"testing"

	"github.com/berth-ebs/berth/internal/testenv"
)

// The resizer goes on asking for the first size, unless Berth's code says that nothing is in progress.
func TestASizeThatEC2RefusesCanBeCorrected(t *testing.T) {
	ns := newNamespace(t)
	ns.apply(examples + "resize.yaml")
	ns.awaitPod("growing")
	ns.sim("fault", "error", "--action=ModifyVolume", "--code=VolumeModificationSizeLimitExceeded")
	t.Cleanup(func() { ns.sim("fault", "--clear") })

	ns.resize("growing", "2000Gi")
	ns.awaitCondition("growing", "ControllerResizeError", "VolumeModificationSizeLimitExceeded")
	ns.resize("growing", "2Gi")
	ns.awaitField("pvc/growing", ".status.allocatedResources.storage", "2Gi")

	ns.sim("fault", "--clear")
	ns.awaitField("pvc/growing", ".status.capacity.storage", "2Gi")
	ns.checkSize("growing", 2)
}

func TestAnAttributesClassChangesAVolumeInUse(t *testing.T) {
	ns := newNamespace(t)
	w := ns.startWriter(worker)
	use := func(class, throughput string) {
		ns.apply("testdata/attributes.yaml", "NAME", class, "THROUGHPUT", throughput)
		ns.kubectl("patch", "pvc/data", "--patch", `{"spec":{"volumeAttributesClassName":"`+class+`"}}`)
	}

	use("mistyped", "fast")
	ns.awaitField("pvc/data", ".status.modifyVolumeStatus.status", "Infeasible")
	ns.awaitCondition("data", "ModifyVolumeError", "throughput")

	use("quick", "250")
	ns.awaitField("pvc/data", ".status.currentVolumeAttributesClassName", "quick")
	v := ns.volume("data")
	if *v.Throughput != 250 {
		t.Errorf("the throughput is %d", *v.Throughput)
	}
	var tags []string
	for _, tag := range v.Tags {
		tags = append(tags, *tag.Key+"="+*tag.Value)
	}
	testenv.Mentions(t, strings.Join(tags, " "), "team="+ns.name)
	w.checkUndisturbed()
}

func TestAnAnnotationChangesAVolumeInUse(t *testing.T) {
	ns := newNamespace(t)
	w := ns.startWriter(worker)
	ns.kubectl("annotate", "pvc/data", "ebs.csi.aws.com/throughput=250")
	ns.awaitField("pv/"+ns.get("pvc/data", ".spec.volumeName"), `.metadata.annotations.ebs\.csi\.aws\.com/throughput`, "250")
	if got := *ns.volume("data").Throughput; got != 250 {
		t.Errorf("the throughput is %d", got)
	}
	ns.eventually("the event", func() bool {
		return ns.kubectl("get", "events", "--field-selector=involvedObject.name=data,reason=VolumeModificationSuccessful", "--output=name") != ""
	})
	w.checkUndisturbed()
}

func (ns namespace) resize(claim, size string) {
	ns.Helper()
	ns.kubectl("patch", "pvc/"+claim, "--patch", `{"spec":{"resources":{"requests":{"storage":"`+size+`"}}}}`)
}

// awaitCondition waits until the message of a claim's condition has a text.
func (ns namespace) awaitCondition(claim, condition, text string) {
	ns.Helper()
	ns.eventually(condition+" to mention "+text, func() bool {
		return strings.Contains(ns.get("pvc/"+claim, `.status.conditions[?(@.type=="`+condition+`")].message`), text)
	})
}
