//go:build k8s

// Command standin takes the place of the external-attacher (4.12) or external-resizer (2.2)
// sidecar, by the name it is run under. It makes their CSI calls and writes their results
// under the chart's RBAC. It elects no leader, records no events and passes no secrets.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/spf13/pflag"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

const driverName = "ebs.csi.aws.com"

var (
	socket          = pflag.String("csi-address", "", "the driver's socket")
	timeout         = pflag.Duration("timeout", 15*time.Second, "the time allowed for a call")
	slowestRetry    = pflag.Duration("retry-interval-max", 5*time.Minute, "the longest wait before a retry")
	listInterval    = pflag.Duration("reconcile-sync", time.Minute, "the attacher's time between calls of ListVolumes")
	attacherWorkers = pflag.Int("worker-threads", 10, "how many volumes the attacher works on at once")
	resizerWorkers  = pflag.Int("workers", 10, "the same for the resizer")
	modifyMetadata  = pflag.Bool("extra-modify-metadata", false, "whether the resizer passes the claim's name on")
)

type sidecar struct {
	kube         kubernetes.Interface
	driver       csi.ControllerClient
	capabilities []*csi.ControllerServiceCapability
}

func (s sidecar) can(rpc csi.ControllerServiceCapability_RPC_Type) bool {
	return slices.ContainsFunc(s.capabilities, func(c *csi.ControllerServiceCapability) bool { return c.GetRpc().GetType() == rpc })
}

func main() {
	pflag.CommandLine.ParseErrorsAllowlist.UnknownFlags = true
	pflag.Parse()
	s, err := connect()
	if err != nil {
		log.Fatal(err)
	}
	if filepath.Base(os.Args[0]) == "csi-resizer" {
		runResizer(context.Background(), s)
	} else {
		runAttacher(context.Background(), s)
	}
}

func connect() (sidecar, error) {
	config, err := rest.InClusterConfig()
	if err != nil {
		return sidecar{}, err
	}
	config.QPS = -1
	kube, err := kubernetes.NewForConfig(config)
	if err != nil {
		return sidecar{}, err
	}
	conn, err := grpc.NewClient("unix://"+*socket, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithUnaryInterceptor(limitTime))
	if err != nil {
		return sidecar{}, fmt.Errorf("connect to %s: %w", *socket, err)
	}
	driver := csi.NewControllerClient(conn)
	answer, err := driver.ControllerGetCapabilities(context.Background(), &csi.ControllerGetCapabilitiesRequest{}, grpc.WaitForReady(true))
	return sidecar{kube, driver, answer.GetCapabilities()}, err
}

func limitTime(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	ctx, cancel := context.WithTimeout(ctx, *timeout)
	defer cancel()
	return invoke(ctx, method, request, reply, conn, options...)
}
