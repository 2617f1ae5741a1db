package preflight

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/testenv/kubetest"
)

func TestAPlainClusterHasNoDifference(t *testing.T) {
	c := newCluster(t)
	c.preflight().Expect(0, "Not checked: the Helm values", "No differences in 5 classes, 1 volume and 1 node, as far as could be checked.")
	c.values(read("testdata/values.yaml"))
	if got := c.preflight().Expect(0); got.Stdout != "No differences in 5 classes, 1 volume and 1 node.\n" || got.Stderr != "" {
		t.Errorf("it printed %q and %q", got.Stdout, got.Stderr)
	}
	c.preflight("--json").Expect(0, `"findings": []`, `"unchecked": []`, `"classes": 5`)
}

func TestTheDoctorsPolicyIsEnough(t *testing.T) {
	c := newCluster(t)
	all(values("{}"), cloneOf("source", "gp3", "", "alias/aws/ebs"), nodeLocal(true, vouched))(c)
	c.Must(c.SetPolicy(c.Self, []byte(c.Berth("iam-policy", "doctor").Expect(0).Stdout), nil))
	if r := c.finds("differs clone pvc/shop/copy: ", "breaks node-local pv/local: "); len(r.Unchecked) > 0 {
		t.Errorf("not checked: %+v", r.Unchecked)
	}
}

func TestTheReportGivesWhatBreaksFirstAndEachRemedyOnce(t *testing.T) {
	c := newCluster(t)
	c.static("a", nil, nil)
	c.static("b", nil, nil)
	c.preflight().Expect(0, "! differs  pv/a: ", "2 differences in 5 classes, 3 volumes and 1 node; nothing would break")
	storageClass(`"enc\e[2Jrypted": "true"`)(c)
	out := c.preflight().Expect(1, "1 would break under Berth").Stdout
	if !strings.HasPrefix(out, "✗ breaks   storageclass/x: ") || strings.Count(out, "→") != 2 || strings.Contains(out, "\x1b") || strings.Contains(out, "nothing would break") {
		t.Errorf("it printed:\n%s", out)
	}
}

func TestValuesAreReadInEachFormThatHelmPrints(t *testing.T) {
	c := newCluster(t)
	const body, found = "node:\n  selinux: true\n", "differs value value/node.selinux: "
	for _, form := range []string{
		body, "USER-SUPPLIED VALUES:\n" + body, "COMPUTED VALUES:\n" + body + "\n", `{"node":{"selinux":true}}`, "---\n" + body + "---\n",
		"\ufeffUSER-SUPPLIED VALUES:\r\nnode:\r\n  selinux: yes\r\n",
		testenv.Value(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("USER-SUPPLIED VALUES:\r\n" + body)),
	} {
		c.args = nil
		c.values(form)
		c.finds(found)
	}
	for _, none := range []string{"USER-SUPPLIED VALUES:\nnull\n", "null\n", "{}\n", "# none\n"} {
		c.args = nil
		c.values(none)
		if r := c.finds(); len(r.Unchecked) > 0 {
			t.Errorf("%q: not checked: %+v", none, r.Unchecked)
		}
	}

	c.values("{node: {selinux: true, kubeletPath: relative}}")
	c.values("{node: {kubeletPath: /k}}")
	c.finds(found)
	cmd := c.Command("preflight", "-f", "-")
	cmd.Stdin = strings.NewReader("USER-SUPPLIED VALUES:\n" + body)
	testenv.Run(t, cmd).Expect(0, "value/node.selinux")
}

func TestAFileThatHoldsNoValuesIsRefused(t *testing.T) {
	c := newCluster(t)
	for file, words := range map[string]string{
		c.Path("absent"):         "no such file",
		"/dev/zero":              "larger than",
		c.write("list", "- a\n"): "not a mapping",
		c.write("tabs", "node:\n\tselinux: true"): "line 2",
	} {
		c.preflight("--values", file).Expect(2, words, "→")
	}
	endless := c.Command("preflight", "--values", "-")
	endless.Stdin = testenv.Value(os.Open("/dev/zero"))
	testenv.Run(t, endless).Expect(2, "larger than")
	c.preflight("--json", "--values", c.Root).Expect(2, `"kind": "invalid"`)
	c.preflight("--values", os.DevNull).Expect(0, `Not checked: --values "/dev/null": it is empty`)
}

func TestEachListThatIsDeniedIsNamedAndTheRestIsChecked(t *testing.T) {
	c := newCluster(t)
	all(values("node: {selinux: true}"), block(false))(c)
	for resource, what := range map[string]string{
		"storageclasses": "StorageClasses", "volumeattributesclasses": "VolumeAttributesClasses", "volumesnapshotclasses": "VolumeSnapshotClasses",
		"persistentvolumes": "PersistentVolumes", "persistentvolumeclaims": "PersistentVolumeClaims", "volumeattachments": "VolumeAttachments",
		"nodes": "Nodes", "pods": "the pods in shop", "deployments": "Deployment", "daemonsets": "DaemonSets",
		"clusterrolebindings": "bindings", "rolebindings": "bindings", "csidrivers": "CSIDriver",
	} {
		c.api.Fail("GET "+resource, http.StatusForbidden)
		r := c.finds("differs value value/node.selinux: ")
		if got := fmt.Sprint(r.Unchecked); !strings.Contains(got, what) || !strings.Contains(got, "list "+resource+": Forbidden") {
			t.Errorf("without %s, not checked: %s", resource, got)
		}
		c.api.Fail("GET "+resource, 0)
	}
}

func TestAnAPIThatAClusterNeedNotHaveIsNotMissed(t *testing.T) {
	c := newCluster(t)
	c.values("{}")
	c.api.Fail("GET volumeattributesclasses", http.StatusNotFound)
	c.api.Fail("GET volumesnapshotclasses", http.StatusNotFound)
	if r := c.finds(); len(r.Unchecked) > 0 || r.Checked.Classes != 3 {
		t.Errorf("got %+v", r)
	}
}

func TestAClusterThatCannotBeReadAtAllIsAFailure(t *testing.T) {
	c := newCluster(t)
	c.unserved.Store("/")
	if out := c.preflight().Expect(1, "nothing of the cluster can be read", "kubectl").Stdout; out != "" {
		t.Errorf("it printed %s", out)
	}
	c.preflight("--context", "other").Expect(2, "other")
}

func TestAClusterWithNoDriverSaysSo(t *testing.T) {
	c := newCluster(t)
	c.args = []string{"--kubeconfig", kubetest.New(t).Kubeconfig()}
	c.preflight().Expect(0, "may not run the AWS driver")
}

func TestWithoutEC2TheClusterIsStillChecked(t *testing.T) {
	c := newCluster(t)
	all(values("{}"), storageClass("type: gp4"))(c)
	says := func(words string) {
		t.Helper()
		testenv.Mentions(t, fmt.Sprint(c.finds("breaks refused-class storageclass/x: gp4").Unchecked), words)
	}
	gone := kubetest.PersistentVolume("vol-0123456789abcdef0", "shop", "gone")
	gone.Annotations = vouched
	c.api.Put(gone)
	says("1 of 2 volumes in EC2")
	c.Fault(sim.Fault{Kind: sim.Deny, Action: "DescribeInstances"})
	says("ec2:DescribeInstances")
	c.Fault(sim.Fault{Kind: sim.Deny, Action: "DescribeVolumes"})
	says("ec2:DescribeVolumes")
	c.Must(c.ClearFaults())

	inAccount := c.Shell
	c.api.Put(kubetest.Node("node-a", "i-0123456789abcdef0"))
	gone.Name = "plain"
	c.api.Put(gone)
	says("not the cluster's")
	c.Shell = inAccount.With("AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY=", "AWS_EC2_METADATA_DISABLED=true")
	says("credentials")

	clusterOnly(c)
	before := c.CallCount("DescribeVolumes")
	c.Shell = inAccount
	if says("only the cluster was asked"); c.CallCount("DescribeVolumes") != before {
		t.Error("--cluster-only called EC2")
	}
}

func TestAFileThatHelmWillNotTakeIsNamed(t *testing.T) {
	c := newCluster(t)
	const body = "node:\r\n  selinux: false\r\n"
	for words, text := range map[string]string{
		"heading": "USER-SUPPLIED VALUES:\n" + body,
		"UTF-16":  testenv.Value(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(body)),
	} {
		testenv.Mentions(t, c.preflight("--values", c.write("values.yaml", text)).Expect(0).Stderr, "Helm will not take", "values.yaml", words)
	}
	piped := c.Command("preflight", "-f", "-", "-f", c.write("values.yaml", "\ufeff"+body))
	piped.Stdin = strings.NewReader("USER-SUPPLIED VALUES:\n" + body)
	if warning := testenv.Run(t, piped).Expect(0).Stderr; warning != "" {
		t.Errorf("it printed %s", warning)
	}
}
