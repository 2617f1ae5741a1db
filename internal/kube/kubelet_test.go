package kube

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

const kubeletMetrics = `# TYPE kubelet_volume_stats_used_bytes gauge
kubelet_running_pods 3
kubelet_volume_stats_capacity_bytes{namespace="shop",persistentvolumeclaim="db"} 1.05e+09
kubelet_volume_stats_used_bytes{namespace="shop",persistentvolumeclaim="db"} 9e+08
kubelet_volume_stats_available_bytes{namespace="shop",persistentvolumeclaim="db"} 1e+08
kubelet_volume_stats_inodes{namespace="shop",persistentvolumeclaim="db"} 65536
kubelet_volume_stats_inodes_used{namespace="shop",persistentvolumeclaim="db"} 11
`

func TestTheTokenGoesOnlyToAKubeletThatIsVerified(t *testing.T) {
	var tokens atomic.Int32
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer token" && r.URL.Path == "/metrics" {
			tokens.Add(1)
			fmt.Fprint(w, kubeletMetrics)
		}
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	node := Node{Name: "a", addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "127.0.0.1"}}, kubeletPort: int32(server.Listener.Addr().(*net.TCPAddr).Port)}
	read := func(authority []byte, access KubeletAccess) (map[Claim]volume.Usage, error) {
		client := &Client{access: &rest.Config{BearerToken: "token", TLSClientConfig: rest.TLSClientConfig{CAData: authority, ServerName: "kubernetes"}}}
		kubelets, err := client.Kubelets(access)
		if err != nil {
			t.Fatal(err)
		}
		return kubelets.Usage(t.Context(), node)
	}
	if _, err := read(nil, KubeletAccess{}); !strings.Contains(problem.Explain(err), "kubelet.insecureTLS") || tokens.Load() > 0 {
		t.Errorf("an unknown certificate gave %v, and got %d tokens", err, tokens.Load())
	}
	want := volume.Usage{Size: 1.05e9, Used: 9e8, Available: 1e8, Inodes: 65536, UsedInodes: 11}
	for access, authority := range map[KubeletAccess][]byte{{}: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), {InsecureTLS: true}: nil} {
		if usage, err := read(authority, access); err != nil || len(usage) != 1 || usage[Claim{Namespace: "shop", Name: "db"}] != want {
			t.Errorf("%+v gave %v, %v", access, usage, err)
		}
	}
}
