package preflight

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/testenv/kubetest"
	"github.com/berth-ebs/berth/internal/volume"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// The report's JSON is spelled out here, so that a change to it fails a test.
type report struct {
	Findings []struct {
		Kind    string `json:"kind"`
		Breaks  bool   `json:"breaks"`
		Subject string `json:"subject"`
		Summary string `json:"summary"`
		Remedy  string `json:"remedy"`
	} `json:"findings"`
	Unchecked []struct {
		What string `json:"what"`
		Why  string `json:"why"`
	} `json:"unchecked"`
	Checked struct{ Classes, Volumes, Nodes int } `json:"checked"`
}

// cluster begins as a plain one, with one node and one volume in use. It fails the test if berth sends it, or AWS, anything but a read.
type cluster struct {
	testenv.Shell
	api  *kubetest.Server
	ec2  *ebs.Client
	node *corev1.Node
	args []string
	// unserved begins the paths of an API that the cluster lacks.
	unserved atomic.Value
	// answers has the bodies of paths that are no objects.
	answers sync.Map
}

func newCluster(t *testing.T) *cluster {
	t.Parallel()
	c := &cluster{Shell: testenv.NewShell(t, t.TempDir(), sim.Settings{ControlPlaneOnly: true}), api: kubetest.New(t)}
	c.ec2 = c.Client(c.Add(sim.InstanceSpec{}), func(config *ebs.Config) {
		config.ReadLag, config.KeySettle, config.PollRate = time.Millisecond, time.Millisecond, 1000
	})
	c.unserved.Store("/apis/storage.k8s.io/v1beta1/")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			t.Errorf("preflight sent %s %s", r.Method, r.URL)
		} else if body, ok := c.answers.Load(r.URL.Path); ok {
			fmt.Fprint(w, body)
		} else if strings.HasPrefix(r.URL.Path, c.unserved.Load().(string)) {
			http.NotFound(w, r)
		} else {
			c.api.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	c.Shell = c.With("BERTH_READ_LAG=50ms", "KUBECONFIG="+c.write("kubeconfig", fmt.Sprintf(`{"apiVersion": "v1", "kind": "Config", "current-context": "test",
		"clusters": [{"name": "test", "cluster": {"server": %q}}], "contexts": [{"name": "test", "context": {"cluster": "test"}}]}`, server.URL)))

	c.api.Apply(string(testenv.Value(os.ReadFile("testdata/cluster.yaml"))))
	c.node = kubetest.Node("node-a", volume.InstanceID(c.Self))
	c.node.Annotations = map[string]string{"csi.volume.kubernetes.io/nodeid": fmt.Sprintf(`{"ebs.csi.aws.com": %q}`, c.Self)}
	c.api.Put(c.node)
	c.use(c.provisioned("plain", nil, nil))
	return c
}

func (c *cluster) write(name, text string) string {
	c.Must(os.WriteFile(c.Path(name), []byte(text), 0o600))
	return c.Path(name)
}

func (c *cluster) values(text string) {
	c.args = append(c.args, "--values", c.write(fmt.Sprint("values-", len(c.args)), text))
}

// class adds one, with its fields in YAML's flow style.
func (c *cluster) class(kind, fields string) {
	version, driverKey := "storage.k8s.io/v1", map[string]string{"StorageClass": "provisioner", "VolumeAttributesClass": "driverName", "VolumeSnapshotClass": "driver"}[kind]
	if kind == "VolumeSnapshotClass" {
		version = "snapshot." + version
	}
	c.api.Apply(fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: x}, %s: ebs.csi.aws.com, %s}", version, kind, driverKey, fields))
}

func (c *cluster) claim(name, metadata, spec string) {
	c.api.Apply(fmt.Sprintf("{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {namespace: shop, name: %s, %s}, spec: {%s}}", name, metadata, spec))
}

// controller replaces the driver's Deployment.
func (c *cluster) controller(containers string) {
	c.api.Apply("{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: kube-system, name: ebs-csi-controller}, spec: {template: {spec: {containers: [" + containers + "]}}}}")
}

func (c *cluster) create(name string, change func(*volume.Spec)) volume.ID {
	spec := testenv.Spec(name, 10)
	if change != nil {
		change(&spec)
	}
	return testenv.Value(c.ec2.Create(c.T.Context(), spec)).ID
}

// static adds a volume with a bound PersistentVolume. Either change may be nil.
func (c *cluster) static(name string, inEC2 func(*volume.Spec), change func(*corev1.PersistentVolume)) *corev1.PersistentVolume {
	pv := kubetest.PersistentVolume(c.create(name, inEC2), "shop", name)
	pv.Name, pv.Spec.Capacity = name, corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("10Gi")}
	if change != nil {
		change(pv)
	}
	c.api.Put(pv)
	c.claim(name, "", "volumeName: "+name)
	return pv
}

func (c *cluster) provisioned(name string, inEC2 func(*volume.Spec), change func(*corev1.PersistentVolume)) *corev1.PersistentVolume {
	return c.static(name, inEC2, func(pv *corev1.PersistentVolume) {
		pv.Annotations = map[string]string{"pv.kubernetes.io/provisioned-by": volume.CSIDriver}
		pv.Spec.CSI.VolumeAttributes = map[string]string{"storage.kubernetes.io/csiProvisionerIdentity": "1-ebs.csi.aws.com"}
		if change != nil {
			change(pv)
		}
	})
}

func (c *cluster) attach(id volume.ID) volume.DeviceName {
	return testenv.Value(c.ec2.Attach(c.T.Context(), ebs.AttachRequest{Volume: id, Instance: volume.InstanceID(c.Self)})).Attachment.Device
}

// record adds only the VolumeAttachment.
func (c *cluster) record(pv *corev1.PersistentVolume, published map[string]string) {
	attachment := kubetest.Attachment(volume.ID(pv.Spec.CSI.VolumeHandle), c.node.Name)
	attachment.Spec.Source.PersistentVolumeName, attachment.Status.AttachmentMetadata = &pv.Name, published
	c.api.Put(attachment)
}

func (c *cluster) use(pv *corev1.PersistentVolume) volume.DeviceName {
	c.record(pv, nil)
	return c.attach(volume.ID(pv.Spec.CSI.VolumeHandle))
}

func (c *cluster) preflight(args ...string) testenv.Result {
	c.T.Helper()
	before := c.Calls()
	result := c.Berth(slices.Concat([]string{"preflight"}, c.args, args)...)
	for action, calls := range c.Calls() {
		if calls.Total != before[action].Total && !strings.HasPrefix(action, "Describe") {
			c.T.Errorf("preflight called %s", action)
		}
	}
	if kept, _ := filepath.Glob(filepath.Join(c.On(c.Self).StateDir, "*", "*")); len(kept) > 0 {
		c.T.Errorf("preflight wrote %q", kept)
	}
	return result
}

// finds expects these findings and no other, each as "breaks KIND SUBJECT: WORDS" or with "differs".
// The words are in its summary or its remedy.
func (c *cluster) finds(wants ...string) report {
	c.T.Helper()
	status := 0
	if slices.ContainsFunc(wants, func(want string) bool { return strings.HasPrefix(want, "breaks ") }) {
		status = 1
	}
	result := c.preflight("--json").Expect(status)
	r := testenv.JSON[report](result)
	missing := slices.Clone(wants)
	for _, found := range r.Findings {
		heading := fmt.Sprint(map[bool]string{true: "breaks", false: "differs"}[found.Breaks], " ", found.Kind, " ", found.Subject, ": ")
		i := slices.IndexFunc(missing, func(want string) bool {
			words, isIt := strings.CutPrefix(want, heading)
			return isIt && strings.Contains(found.Summary+"; "+found.Remedy, words)
		})
		if i < 0 || found.Remedy == "" {
			c.T.Errorf("not wanted, or with no remedy: %s%s; %s", heading, found.Summary, found.Remedy)
		} else {
			missing = slices.Delete(missing, i, i+1)
		}
	}
	if len(missing) > 0 {
		c.T.Errorf("not found: %q", missing)
	}
	return r
}
