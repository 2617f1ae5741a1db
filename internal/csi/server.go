// Package csi serves the CSI driver's two halves, controller and node, on a socket.
package csi

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"runtime/debug"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/berth-ebs/berth/internal/csi/wire"
	"github.com/berth-ebs/berth/internal/parameter"
	"github.com/berth-ebs/berth/internal/problem"
	"github.com/berth-ebs/berth/internal/telemetry"
	"github.com/berth-ebs/berth/internal/volume"
)

// Controller is the half that works on EC2.
type Controller interface {
	csi.ControllerServer
	csi.GroupControllerServer
	// Probe says why the controller cannot work, if it cannot.
	Probe(context.Context) error
}

// Server serves either half, or both.
type Server struct {
	Controller Controller
	Node       csi.NodeServer
	Version    string
	Log        *slog.Logger
	Metrics    *telemetry.Metrics
	Traced     bool
	// Grace is how long calls may go on once the server is told to stop.
	Grace time.Duration
}

// answerTimeout is how long calls get to answer once their grace is over.
const answerTimeout = 2 * time.Second

// Serve serves until the context ends, and then until the calls under way have.
func (s Server) Serve(ctx context.Context, listener net.Listener) error {
	calls, cancelCalls := context.WithCancel(context.Background())
	defer cancelCalls()
	server := s.register(calls)
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	s.Log.Info("serving CSI", "address", listener.Addr().String(), "version", s.Version, "controller", s.Controller != nil, "node", s.Node != nil)
	select {
	case err := <-failed:
		return fmt.Errorf("serve CSI: %w", err)
	case <-ctx.Done():
	}

	s.Log.Info("stopping", "grace", s.Grace)
	defer time.AfterFunc(s.Grace, cancelCalls).Stop()
	stopped := make(chan struct{})
	go func() {
		server.GracefulStop()
		close(stopped)
	}()
	select {
	case <-stopped:
	case <-time.After(s.Grace + answerTimeout):
		s.Log.Warn("leaving calls unfinished; their retries will finish them")
	}
	return nil
}

func (s Server) register(calls context.Context) *grpc.Server {
	options := []grpc.ServerOption{
		grpc.ChainUnaryInterceptor(newRecorder(s.Log, s.Metrics).intercept, withDeadlineMargin(calls), recoverPanics(s.Log)),
		grpc.UnknownServiceHandler(unknownCall),
	}
	if s.Traced {
		options = append(options, grpc.StatsHandler(otelgrpc.NewServerHandler()))
	}
	server := grpc.NewServer(options...)
	csi.RegisterIdentityServer(server, identity{version: s.Version, controller: s.Controller})
	if s.Controller != nil {
		csi.RegisterControllerServer(server, s.Controller)
		csi.RegisterGroupControllerServer(server, s.Controller)
	}
	if s.Node != nil {
		csi.RegisterNodeServer(server, s.Node)
	}
	return server
}

func unknownCall(_ any, stream grpc.ServerStream) error {
	method, _ := grpc.MethodFromServerStream(stream)
	if strings.HasPrefix(method, "/modify.v1.Modify/") {
		return status.Errorf(codes.Unimplemented, "%v, or a VolumeAttributesClass", parameter.Unsupported("modification by PVC annotation"))
	}
	return status.Errorf(codes.Unimplemented, "%.80q is not served in this mode of berth csi", method)
}

type identity struct {
	csi.UnimplementedIdentityServer

	version    string
	controller Controller // nil on a node
}

func (i identity) GetPluginInfo(context.Context, *csi.GetPluginInfoRequest) (*csi.GetPluginInfoResponse, error) {
	return &csi.GetPluginInfoResponse{Name: volume.CSIDriver, VendorVersion: i.version, Manifest: map[string]string{"implementation": "berth"}}, nil
}

// GetPluginCapabilities describes the whole driver, whichever half is asked, as the spec demands.
func (identity) GetPluginCapabilities(context.Context, *csi.GetPluginCapabilitiesRequest) (*csi.GetPluginCapabilitiesResponse, error) {
	service := func(t csi.PluginCapability_Service_Type) *csi.PluginCapability {
		return &csi.PluginCapability{Type: &csi.PluginCapability_Service_{Service: &csi.PluginCapability_Service{Type: t}}}
	}
	return &csi.GetPluginCapabilitiesResponse{Capabilities: []*csi.PluginCapability{
		service(csi.PluginCapability_Service_CONTROLLER_SERVICE),
		service(csi.PluginCapability_Service_GROUP_CONTROLLER_SERVICE),
		service(csi.PluginCapability_Service_VOLUME_ACCESSIBILITY_CONSTRAINTS),
		{Type: &csi.PluginCapability_VolumeExpansion_{VolumeExpansion: &csi.PluginCapability_VolumeExpansion{Type: csi.PluginCapability_VolumeExpansion_ONLINE}}},
	}}, nil
}

func (i identity) Probe(ctx context.Context, _ *csi.ProbeRequest) (*csi.ProbeResponse, error) {
	if i.controller != nil {
		if err := i.controller.Probe(ctx); err != nil {
			return nil, wire.WithCode(codes.FailedPrecondition, err)
		}
	}
	return &csi.ProbeResponse{Ready: wrapperspb.Bool(true)}, nil
}

const longestMargin = 500 * time.Millisecond

// withDeadlineMargin ends a call just before its caller gives up, so that the event
// on the claim says what was being waited for, and not just "deadline exceeded".
// It also ends the call when the server's calls are cancelled.
func withDeadlineMargin(calls context.Context) grpc.UnaryServerInterceptor {
	return func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(calls, cancel)()
		if deadline, ok := ctx.Deadline(); ok {
			ctx, cancel = context.WithDeadline(ctx, deadline.Add(-min(time.Until(deadline)/10, longestMargin)))
			defer cancel()
		}
		return handle(ctx, request)
	}
}

// recoverPanics keeps one call's bug from ending the work on every other volume.
// What the call had done by then is unknown, so its caller must try again.
func recoverPanics(log *slog.Logger) grpc.UnaryServerInterceptor {
	return func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (response any, err error) {
		defer func() {
			if cause := recover(); cause != nil {
				log.Error("call panicked", "method", info.FullMethod, "panic", fmt.Sprint(cause), "stack", string(debug.Stack()))
				err = problem.Unavailable.Errorf("a bug in Berth ended this call: %v", cause).Remedyf("report it with the stack in the driver's log")
			}
		}()
		return handle(ctx, request)
	}
}
