package kube

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/volume"
)

// KubeletAccess says how to reach the kubelets.
type KubeletAccess struct {
	// AddressType is that of the node's address for which the kubelet has a certificate.
	AddressType string
	// InsecureTLS sends the token to a kubelet whose certificate the cluster's authority has not signed.
	InsecureTLS bool
}

// AddressTypes are those that a Node can have. The first is the default.
var AddressTypes = []string{"InternalIP", "InternalDNS", "Hostname", "ExternalIP", "ExternalDNS"}

// Kubelets reads the kubelets' own metrics. That needs only nodes/metrics, while the way through the API server would also allow a shell in any pod.
type Kubelets struct {
	client      *http.Client
	addressType corev1.NodeAddressType
}

// Kubelets uses the client's own credentials.
func (c *Client) Kubelets(access KubeletAccess) (*Kubelets, error) {
	config := rest.CopyConfig(c.access)
	config.ServerName, config.Timeout = "", requestTimeout
	if config.Insecure = access.InsecureTLS; config.Insecure {
		config.CAFile, config.CAData = "", nil
	}
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, problem.Invalid.Errorf("set up the client for kubelets: %w", err)
	}
	followNone := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse } // the token would follow too
	client := &http.Client{Transport: transport, Timeout: requestTimeout, CheckRedirect: followNone}
	return &Kubelets{client, corev1.NodeAddressType(cmp.Or(access.AddressType, AddressTypes[0]))}, nil
}

// Usage returns that of each claim with a file system on a node. The claims have no UID. A kubelet measures about once a minute.
func (k *Kubelets) Usage(ctx context.Context, node Node) (map[Claim]volume.Usage, error) {
	usage, err := k.read(ctx, node)
	if _, isUnverified := errors.AsType[*tls.CertificateVerificationError](err); isUnverified {
		err = problem.WithRemedy(err, "set the chart's kubelet.addressType to what its certificate names; or, if that is self-signed, kubelet.insecureTLS")
	}
	if err != nil {
		return nil, fmt.Errorf("read the metrics of the kubelet on %s: %w", node.Name, err)
	}
	return usage, nil
}

func (k *Kubelets) read(ctx context.Context, node Node) (map[Claim]volume.Usage, error) {
	i := slices.IndexFunc(node.addresses, func(a corev1.NodeAddress) bool { return a.Type == k.addressType })
	if i < 0 {
		return nil, problem.Failed.Errorf("it has no address of type %s", k.addressType).Remedyf("choose another with the chart's kubelet.addressType")
	}
	at := url.URL{Scheme: "https", Host: net.JoinHostPort(node.addresses[i].Address, strconv.Itoa(int(node.kubeletPort))), Path: "/metrics"}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, at.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Close = true // an idle connection to each of thousands of nodes would take more memory than all else
	response, err := k.client.Do(request)
	if err != nil {
		return nil, problem.Unavailable.Wrap(err).Remedyf("let this pod reach port %d of the nodes", node.kubeletPort)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, problem.Denied.Errorf("it answered %s", response.Status).Remedyf("let Berth's role get nodes/metrics, and have the kubelet accept tokens")
	}
	const mostBytes = 64 << 20
	return parseUsage(io.LimitReader(response.Body, mostBytes))
}

const volumeStats = "kubelet_volume_stats_"

// parseUsage gives the parser only the few lines that it needs, of several thousand.
func parseUsage(metrics io.Reader) (map[Claim]volume.Usage, error) {
	var wanted bytes.Buffer
	lines := bufio.NewScanner(metrics)
	for lines.Scan() {
		if bytes.HasPrefix(lines.Bytes(), []byte(volumeStats)) {
			fmt.Fprintln(&wanted, lines.Text())
		}
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(&wanted)
	usage := map[Claim]volume.Usage{}
	for name, set := range map[string]func(*volume.Usage, int64){
		"capacity_bytes":  func(u *volume.Usage, n int64) { u.Size = volume.Bytes(n) },
		"used_bytes":      func(u *volume.Usage, n int64) { u.Used = volume.Bytes(n) },
		"available_bytes": func(u *volume.Usage, n int64) { u.Available = volume.Bytes(n) },
		"inodes":          func(u *volume.Usage, n int64) { u.Inodes = n },
		"inodes_used":     func(u *volume.Usage, n int64) { u.UsedInodes = n },
	} {
		for _, sample := range families[volumeStats+name].GetMetric() {
			labels := map[string]string{}
			for _, label := range sample.GetLabel() {
				labels[label.GetName()] = label.GetValue()
			}
			claim := Claim{Namespace: labels["namespace"], Name: labels["persistentvolumeclaim"]}
			u := usage[claim]
			set(&u, int64(sample.GetUntyped().GetValue()))
			usage[claim] = u
		}
	}
	return usage, cmp.Or(lines.Err(), err)
}
