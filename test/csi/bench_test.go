package csi_test

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/testenv/kubetest"
	"github.com/berth-ebs/berth/internal/volume"
)

const (
	benchKey      = "alias/data"
	claimsPerNode = 25
)

// BenchmarkCompanion starts the companion, with every controller, on a cluster whose claims all ask for them.
// It reports the calls and the peak memory of the first four minutes, and then the peak with a problem on every claim.
func BenchmarkCompanion(b *testing.B) {
	for _, claims := range []int{5_000, 50_000} {
		b.Run(fmt.Sprint(claims), func(b *testing.B) {
			c := newLargeCluster(b, claims)
			server := testenv.Value(c.Serve(""))
			b.Cleanup(func() { c.Must(server.Close()) })
			for b.Loop() {
				c.measure(b, testenv.Value(server.Access(sim.Local)).Env())
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

type largeCluster struct {
	*testenv.World
	api          *kubetest.Server
	claims       int
	kubeletCalls atomic.Int64
}

func newLargeCluster(b *testing.B, claims int) *largeCluster {
	c := &largeCluster{World: testenv.Memory(b, sim.Settings{}), api: kubetest.New(b), claims: claims}
	c.api.PageSize = 250 // what the companion asks for
	c.Must(c.SetKey(sim.Key{Alias: benchKey}))
	c.api.Put(&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "database", Annotations: map[string]string{
		"berth/grow-max": "1Ti", "berth/keep-after-delete": "7d", "berth/restart-on-dead-mount": "true",
	}}})
	c.api.Put(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "production", Labels: map[string]string{"team": "shop"}}})
	client := c.Client(sim.Local, func(c *ebs.Config) { c.PollRate, c.KeySettle = 1000, time.Millisecond })
	names, ids := make([]string, claims), make([]volume.ID, claims)
	var creating errgroup.Group
	creating.SetLimit(400)
	for i := range claims {
		creating.Go(func() error {
			names[i] = fmt.Sprint("data-postgres-", i)
			spec := testenv.Spec(names[i], 1)
			spec.NameTag = volume.TagCSIVolumeName
			spec.Key, spec.Tags = benchKey, spec.Tags.Changed(volume.Tags{"app": "db", "team": "shop", volume.TagFromLabels: "app team"}, nil)
			v, err := client.Create(b.Context(), spec)
			ids[i] = v.ID
			c.addClaim(v.ID, names[i])
			return err
		})
	}
	c.Must(creating.Wait())
	for i := 0; i < claims; i += claimsPerNode {
		c.addNode(b, names[i:i+claimsPerNode], ids[i:i+claimsPerNode])
	}
	return c
}

// addClaim makes one that an earlier companion has already set to Retain.
func (c *largeCluster) addClaim(id volume.ID, name string) {
	pv, claim := kubetest.Bound(id, "production", name, 1)
	pv.Spec.PersistentVolumeReclaimPolicy, pv.Spec.StorageClassName = corev1.PersistentVolumeReclaimRetain, "database"
	pv.Annotations = map[string]string{"berth/retained": string(pv.UID), "berth/keep-after-delete": "7d", "berth/claim": `{"labels":{"app":"db"}}`}
	claim.Labels, claim.Spec.StorageClassName = map[string]string{"app": "db"}, new("database")
	c.api.Put(pv)
	c.api.Put(claim)
}

// addNode gives the node a kubelet, whose volumes are half full.
func (c *largeCluster) addNode(b *testing.B, claims []string, ids []volume.ID) {
	kubelet := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		c.kubeletCalls.Add(1)
		for metric, value := range map[string]int{"capacity_bytes": 1e9, "used_bytes": 5e8, "available_bytes": 5e8, "inodes": 65536, "inodes_used": 11} {
			for _, claim := range claims {
				fmt.Fprintf(w, "kubelet_volume_stats_%s{namespace=\"production\",persistentvolumeclaim=%q} %d\n", metric, claim, value)
			}
		}
	}))
	b.Cleanup(kubelet.Close)
	node := kubetest.Node("node-of-"+claims[0], volume.InstanceID("i-"+ids[0][len("vol-"):]))
	node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "127.0.0.1"}}
	node.Status.DaemonEndpoints.KubeletEndpoint.Port = int32(kubelet.Listener.Addr().(*net.TCPAddr).Port)
	for _, id := range ids {
		node.Status.VolumesAttached = append(node.Status.VolumesAttached, corev1.AttachedVolume{Name: corev1.UniqueVolumeName("kubernetes.io/csi/" + volume.CSIDriver + "^" + string(id))})
	}
	c.api.Put(node)
}

func (c *largeCluster) cloudCalls() (n int) {
	for _, action := range []string{"DescribeVolumes", "DescribeVolumeStatus", "DescribeInstances", "DescribeKey", "CreateTags", "DeleteTags"} {
		n += c.CallCount(action)
	}
	return n
}

func (c *largeCluster) measure(b *testing.B, env []string) {
	const scrapeEvery, healthyFor = 15 * time.Second, 4 * time.Minute
	address, callsBefore := testenv.FreeAddress(b), c.cloudCalls()
	cmd := exec.Command(testenv.Berth(b), "companion", "--kubeconfig="+c.api.Kubeconfig(), "--http-endpoint="+address, "--failover", "--auto-grow", "--kubelet-insecure-tls",
		"--keep-after-delete", "--restart-on-dead-mount", "--tags-from-claim-labels=app", "--tags-from-namespace-labels=team")
	cmd.Env = slices.Concat(os.Environ(), env, []string{"GOMEMLIMIT=192MiB"}) // what it takes from the chart's limit of 256Mi
	companion, began := testenv.Start(b, cmd), time.Now()
	awaitAll := func(metric string) {
		for deadline := time.Now().Add(10 * time.Minute); time.Now().Before(deadline); {
			time.Sleep(scrapeEvery)
			response := testenv.Value(http.Get("http://" + address + "/metrics")) //nolint:bodyclose // closed below
			text, err := io.ReadAll(response.Body)
			if c.Must(cmp.Or(err, response.Body.Close())); bytes.Count(text, []byte("\n"+metric+"{")) == c.claims {
				if failed := regexp.MustCompile(`berth_health_check_success\{.*\} 0`).Find(text); failed != nil {
					b.Fatalf("%s\n%s", failed, companion.Log())
				}
				return
			}
		}
		b.Fatalf("%s never had a series for every claim:\n%s", metric, companion.Log())
	}
	for time.Since(began) < healthyFor {
		awaitAll("berth_volume_info")
	}
	apiCalls := 0
	for request, n := range c.api.Calls() {
		if !strings.HasSuffix(request, " leases") { // those go by time alone
			apiCalls += n
		}
	}
	b.ReportMetric(float64(c.cloudCalls()-callsBefore), "AWS-calls")
	b.ReportMetric(float64(apiCalls), "API-server-calls")
	b.ReportMetric(float64(c.kubeletCalls.Load()), "kubelet-calls")
	b.ReportMetric(companion.Memory("VmHWM"), "healthy-MiB")
	c.Must(c.SetKey(sim.Key{Alias: benchKey, State: sim.KeyDisabled}))
	for range 4 {
		awaitAll("berth_volume_problem")
	}
	b.ReportMetric(companion.Memory("VmHWM"), "unhealthy-MiB")
	companion.Stop()
	b.ReportMetric(1000*(cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()).Seconds()/time.Since(began).Seconds(), "millicores")
}
