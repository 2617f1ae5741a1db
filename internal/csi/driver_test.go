package csi_test

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	"github.com/berth-ebs/berth/internal/csi/controller"
	"github.com/berth-ebs/berth/internal/csi/wire"
	"github.com/berth-ebs/berth/internal/daemon"
	"github.com/berth-ebs/berth/internal/ebs"
	"github.com/berth-ebs/berth/internal/parameter"
	"github.com/berth-ebs/berth/internal/sim"
	"github.com/berth-ebs/berth/internal/telemetry"
	"github.com/berth-ebs/berth/internal/testenv"
	"github.com/berth-ebs/berth/internal/wiring"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const (
	gib         = int64(1) << 30
	mergeWindow = 2 * time.Second
	grace       = 20 * time.Second
	// sidecarTimeout is how long the provisioner and the resizer wait for a call.
	sidecarTimeout = time.Minute
)

type pairs = map[string]string

// driver is the controller behind real gRPC, on a simulator, in fake time.
type driver struct {
	csi.ControllerClient

	*testenv.World
	node      string // an instance's ID
	tagging   parameter.Tagging
	clusterID string
	nodes     csi.NodeServer
	logBodies bool
	nodeLocal bool

	conn    *grpc.ClientConn
	metrics *telemetry.Metrics
	log     *testenv.Transcript
	stop    func()
}

func play(t *testing.T, settings sim.Settings, story func(*driver)) {
	testenv.Play(t, settings, func(_ *testing.T, w *testenv.World) {
		d := &driver{World: w, stop: func() {}}
		d.node = d.On(sim.Local).InstanceID
		d.restart()
		defer func() {
			d.stop()
			_ = d.conn.Close()
			time.Sleep(time.Hour) // a bubble must not end before its timers
		}()
		story(d)
	})
}

// restart starts a controller that remembers nothing.
func (d *driver) restart() {
	d.stop()
	if d.conn != nil {
		_ = d.conn.Close()
	}
	d.log = &testenv.Transcript{}
	log, err := telemetry.NewLogger(d.log, "text", slog.LevelDebug)
	d.Must(err)
	process, err := daemon.NewCSI(daemon.CSIConfig{
		Site: wiring.Site{Access: d.EBSAccess(sim.Local)}, Log: log, Grace: grace,
		Controller: &daemon.ControllerConfig{Config: controller.Config{Tagging: d.tagging, MergeWindow: mergeWindow, NodeLocalVolumes: d.nodeLocal}, ClusterID: d.clusterID, LogBodies: d.logBodies},
	})
	d.Must(err)
	d.metrics, process.Server.Node = process.Server.Metrics, d.nodes

	listener := bufconn.Listen(1 << 16)
	ctx, cancel := context.WithCancel(d.T.Context())
	served := make(chan error, 1)
	go func() { served <- process.Server.Serve(ctx, listener) }()
	d.stop = sync.OnceFunc(func() {
		cancel()
		d.Must(<-served)
		process.Close()
	})
	d.conn, err = grpc.NewClient("passthrough:///memory", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }))
	d.Must(err)
	d.ControllerClient = csi.NewControllerClient(d.conn)
}

func (d *driver) ctx() context.Context { return testenv.Within(d.T, sidecarTimeout) }

// fails checks an error's code, and that its message has each of the words.
func (d *driver) fails(err error, code codes.Code, words ...string) {
	d.T.Helper()
	if status.Code(err) != code {
		d.T.Fatalf("got %v, want %s", err, code)
	}
	testenv.Mentions(d.T, err.Error(), words...)
}

func (d *driver) truth(id string) sim.Volume {
	d.T.Helper()
	v, ok := d.Volume(id)
	if !ok {
		d.T.Fatalf("%s does not exist", id)
	}
	return v
}

func (d *driver) scrape() string {
	reply := httptest.NewRecorder()
	d.metrics.Handler().ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return reply.Body.String()
}

func capability(mode csi.VolumeCapability_AccessMode_Mode, fsType string) *csi.VolumeCapability {
	c := &csi.VolumeCapability{AccessMode: &csi.VolumeCapability_AccessMode{Mode: mode}}
	if c.AccessType = (&csi.VolumeCapability_Mount{Mount: &csi.VolumeCapability_MountVolume{FsType: fsType}}); fsType == "block" {
		c.AccessType = &csi.VolumeCapability_Block{Block: &csi.VolumeCapability_BlockVolume{}}
	}
	return c
}

func writer(fsType string) *csi.VolumeCapability {
	return capability(csi.VolumeCapability_AccessMode_SINGLE_NODE_WRITER, fsType)
}

func zones(names ...string) (entries []*csi.Topology) {
	for _, name := range names {
		entries = append(entries, &csi.Topology{Segments: pairs{wire.KeyZone: name}})
	}
	return entries
}

func claim(name string, sizeGiB int64, parameters pairs) *csi.CreateVolumeRequest {
	return &csi.CreateVolumeRequest{
		Name:                      name,
		CapacityRange:             &csi.CapacityRange{RequiredBytes: sizeGiB * gib},
		VolumeCapabilities:        []*csi.VolumeCapability{writer("ext4")},
		Parameters:                parameters,
		AccessibilityRequirements: &csi.TopologyRequirement{Preferred: zones(sim.Zone)},
	}
}

// from makes the claim a restore or a clone.
func from(source string, request *csi.CreateVolumeRequest) *csi.CreateVolumeRequest {
	request.VolumeContentSource = &csi.VolumeContentSource{Type: &csi.VolumeContentSource_Volume{Volume: &csi.VolumeContentSource_VolumeSource{VolumeId: source}}}
	if strings.HasPrefix(source, "snap-") {
		request.VolumeContentSource.Type = &csi.VolumeContentSource_Snapshot{Snapshot: &csi.VolumeContentSource_SnapshotSource{SnapshotId: source}}
	}
	return request
}

func (d *driver) try(request *csi.CreateVolumeRequest) error {
	_, err := d.CreateVolume(d.ctx(), request)
	return err
}

func (d *driver) create(request *csi.CreateVolumeRequest) string {
	d.T.Helper()
	made, err := d.CreateVolume(d.ctx(), request)
	d.Must(err)
	return made.GetVolume().GetVolumeId()
}

func (d *driver) delete(id string) error {
	_, err := d.DeleteVolume(d.ctx(), &csi.DeleteVolumeRequest{VolumeId: id})
	return err
}

func (d *driver) publish(id, node string) error {
	_, err := d.ControllerPublishVolume(d.ctx(), &csi.ControllerPublishVolumeRequest{VolumeId: id, NodeId: node, VolumeCapability: writer("ext4")})
	return err
}

func (d *driver) unpublish(id, node string) error {
	_, err := d.ControllerUnpublishVolume(d.ctx(), &csi.ControllerUnpublishVolumeRequest{VolumeId: id, NodeId: node})
	return err
}

func (d *driver) expand(id string, sizeGiB int64) error {
	_, err := d.ControllerExpandVolume(d.ctx(), &csi.ControllerExpandVolumeRequest{VolumeId: id, CapacityRange: &csi.CapacityRange{RequiredBytes: sizeGiB * gib}})
	return err
}

func (d *driver) modify(id string, parameters pairs) error {
	_, err := d.ControllerModifyVolume(d.ctx(), &csi.ControllerModifyVolumeRequest{VolumeId: id, MutableParameters: parameters})
	return err
}

func (d *driver) snapshot(name, id string, parameters pairs) (string, error) {
	made, err := d.CreateSnapshot(d.ctx(), &csi.CreateSnapshotRequest{Name: name, SourceVolumeId: id, Parameters: parameters})
	return made.GetSnapshot().GetSnapshotId(), err
}

// outside is another tool in the same account, under no policy of the driver's.
func (d *driver) outside() *ebs.Client { return d.Client(sim.LocalXen) }

// foreign makes a volume that has none of the driver's tags.
func (d *driver) foreign(name string) string {
	v, err := d.outside().Create(d.ctx(), testenv.Spec(name, 1))
	d.Must(err)
	return string(v.ID)
}

// meanwhile starts a call, and returns the function that waits for its result.
func meanwhile(call func() error) func() error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	synctest.Wait()
	return func() error { return <-result }
}
