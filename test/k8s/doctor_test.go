//go:build k8s

package k8s

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/berth-ebs/berth/internal/doctor"
	"github.com/berth-ebs/berth/internal/health"
	"github.com/berth-ebs/berth/internal/testenv"
)

func TestDoctorsRemedyCuresAnOutsideDetach(t *testing.T) {
	ns := newNamespace(t)
	ns.apply("testdata/claim.yaml")
	ns.apply("testdata/deployment.yaml", "ROUND", "kept")
	ns.kubectl("scale", "deployment/app", "--replicas=2") // both must go before the volume can
	ns.awaitField("deployment/app", ".status.readyReplicas", "2")
	ns.awaitOutput("deployment/app", "sync; cat /data/rounds", "kept\nkept")
	pod, claim := "pod/"+ns.name+"/"+ns.get("pods", ".items[0].metadata.name"), "pvc/"+ns.name+"/data"
	node, cluster := "node/"+worker.name, "--kubeconfig="+os.Getenv("KUBECONFIG")

	ns.doctor(0, cluster)
	for _, target := range []string{pod, claim, node} {
		if r := ns.doctor(0, target); len(r.Volumes) != 1 || !r.Volumes[0].Reaches(health.StageMount) || len(r.Unchecked) > 0 {
			t.Fatalf("%s was not examined down to its mounts: %+v", target, r)
		}
	}

	resume := ns.pauseAttacher()
	ns.detachFromOutside("data")
	remedy := ns.finding(ns.doctor(1, pod), health.DeadMount).Commands
	for _, target := range []string{claim, node, cluster} {
		got := ns.finding(ns.doctor(1, target), health.AttachmentMismatch).Commands
		if got := strings.ReplaceAll(strings.Join(got, "\n"), cluster+" ", ""); got != strings.Join(remedy, "\n") {
			t.Errorf("the remedy for %s is %q, and for the pod %q", target, got, remedy)
		}
	}

	// The pods' own dead mounts stay, or a restarted container would write to the node's disk.
	fixed := ns.doctor(1, pod, "--fix", "--yes")
	if len(fixed.Repairs) != 1 || fixed.Repairs[0].Error != "" || !strings.HasSuffix(fixed.Repairs[0].Subject, "/globalmount") {
		t.Fatalf("the repairs are %+v", fixed.Repairs)
	}

	resume()
	for _, line := range ns.finding(fixed, health.DeadMount).Commands {
		if t.Log(line); !strings.HasPrefix(line, "kubectl ") {
			t.Fatal("that needs more than kubectl")
		}
		_, err := run("sh", "-c", line)
		testenv.Must(ns, err)
	}
	ns.awaitOutput("deployment/app", "cat /data/rounds", "kept\nkept\nkept\nkept")
	ns.doctor(0, claim)
	ns.doctor(0, cluster)
}

func (ns namespace) doctor(status int, args ...string) doctor.Report {
	ns.Helper()
	return testenv.JSON[doctor.Report](ns.runBerth(append([]string{"doctor", "--json", "--stuck-after=2s"}, args...)...).Expect(status))
}

func (ns namespace) finding(report doctor.Report, kind health.Kind) doctor.Finding {
	ns.Helper()
	i := slices.IndexFunc(report.Findings, func(found doctor.Finding) bool { return found.Kind == kind })
	if i < 0 {
		ns.Fatalf("no %s in %+v", kind, report)
	}
	return report.Findings[i]
}
