//go:build k8s

package k8s

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

const kubeconfig = `apiVersion: v1
kind: Config
clusters: [{name: test, cluster: {server: "https://%s", certificate-authority: %q}}]
users: [{name: admin, user: {token: %q}}]
contexts: [{name: test, context: {cluster: test, user: admin}}]
current-context: test
`

var controllerManager *exec.Cmd

func startControlPlane(dir scratch) error {
	if err := writeCredentials(dir); err != nil {
		return err
	}
	if _, err := startDaemon("etcd", "--data-dir=/run/etcd"); err != nil {
		return err
	}
	// On port 443 the in-cluster address works without kube-proxy.
	if _, err := startDaemon("kube-apiserver",
		"--etcd-servers=http://127.0.0.1:2379",
		"--secure-port=443",
		"--advertise-address="+controlAddress,
		"--service-cluster-ip-range="+serviceRange,
		"--tls-cert-file="+dir.path("server.crt"),
		"--tls-private-key-file="+dir.path("server.key"),
		"--token-auth-file="+dir.path("tokens.csv"),
		"--authorization-mode=RBAC",
		"--allow-privileged",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file="+dir.path("accounts.key"),
		"--service-account-signing-key-file="+dir.path("accounts.key"),
		"--kubelet-preferred-address-types=InternalIP",
	); err != nil {
		return err
	}
	if err := awaitCommand("the API server", "kubectl", "get", "--raw=/readyz"); err != nil {
		return err
	}
	if _, err := run("kubectl", "create", "clusterrolebinding", "api-server", "--clusterrole=system:kubelet-api-admin", "--user=system:anonymous"); err != nil {
		return err
	}
	common := []string{"--kubeconfig=" + dir.path("kubeconfig"), "--leader-elect=false", "--secure-port=0"}
	if _, err := startDaemon("kube-scheduler", common...); err != nil {
		return err
	}
	var err error
	controllerManager, err = startDaemon("kube-controller-manager", append(common,
		"--service-account-private-key-file="+dir.path("accounts.key"),
		"--root-ca-file="+dir.path("server.crt"),
		"--flex-volume-plugin-dir="+dir.path("flex"),
	)...)
	return err
}

// writeCredentials makes one administrator for Kubernetes' own programs and the
// tests. The chart's pods get service-account tokens, as on any cluster.
func writeCredentials(dir scratch) error {
	certificate, key, err := cert.GenerateSelfSignedCertKey(controlAddress, []net.IP{net.ParseIP(serviceAddress)}, nil)
	if err != nil {
		return err
	}
	accountKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	token := rand.Text()
	return errors.Join(
		writeFile(dir.path("server.crt"), string(certificate)),
		writeFile(dir.path("server.key"), string(key)),
		writeFile(dir.path("accounts.key"), string(accountKey)),
		writeFile(dir.path("tokens.csv"), token+",admin,admin,system:masters\n"),
		writeFile(dir.path("kubeconfig"), fmt.Sprintf(kubeconfig, controlAddress, dir.path("server.crt"), token)),
	)
}

// installSnapshotController adds what a cluster's owner adds before any driver.
func installSnapshotController(dir scratch) error {
	crds, _ := filepath.Glob(dir.path("crds", "*_volume*.yaml"))
	if len(crds) == 0 {
		return errors.New("found no snapshot CRDs: check BERTH_SNAPSHOT_CRDS")
	}
	for _, crd := range crds {
		if _, err := run("kubectl", "create", "-f", crd); err != nil {
			return err
		}
	}
	if err := awaitCommand("the snapshot CRDs", "kubectl", "wait", "crd", "--all", "--for=condition=Established"); err != nil {
		return err
	}
	_, err := startDaemon("snapshot-controller", "--feature-gates=CSIVolumeGroupSnapshot=true", "--kubeconfig="+dir.path("kubeconfig"))
	return err
}
