package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	rpc "google.golang.org/grpc/status"

	pb "github.com/indexerd/indexerd/api/gen/indexerdv1"
	"github.com/indexerd/indexerd/internal/status"
)

const healthInterval = 500 * time.Millisecond

func ready(ctx context.Context, engine Engine) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	return engine.Ready(ctx)
}

// serveLiveness fails only by not answering, as when the engine is deadlocked.
func (a *Admin) serveLiveness(w http.ResponseWriter, _ *http.Request) {
	a.Engine.Status()
	fmt.Fprintln(w, "ok")
}

func (a *Admin) serveReadiness(w http.ResponseWriter, r *http.Request) {
	err := ready(r.Context(), a.Engine)
	if err == nil && r.URL.Query().Has("synced") {
		err = a.synced(r.Context())
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

// synced returns nil if every stream is healthy and caught up. It asks the database too,
// so that whoever has waited for this finds the same in _meta, which may follow the status by a commit.
func (a *Admin) synced(ctx context.Context) error {
	now := a.Engine.Status()
	if !now.Synced() {
		return unsynced(now)
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	behind, err := a.Store.Behind(ctx, names(now.Streams))
	if err != nil || len(behind) == 0 {
		return err
	}
	return fmt.Errorf("not yet level with the other tables: %s", strings.Join(behind, ", "))
}

// unsynced names the streams that are not healthy and caught up.
func unsynced(now status.Status) error {
	var lines []string
	for _, s := range now.Streams {
		if !s.Healthy() || !s.CaughtUp {
			line := fmt.Sprintf("%s: state=%s stale=%t lag=%d %s", s.Name, s.State, s.Stale, s.Lag(), cmp.Or(s.Trouble(), s.Detail))
			lines = append(lines, strings.Join(strings.Fields(line), " "))
		}
	}
	return errors.New(strings.Join(lines, "\n"))
}

// health is grpc.health.v1. The empty service name is the whole deployment,
// AdminService serves whenever it answers, and the other names are jobs.
type health struct {
	healthpb.UnimplementedHealthServer
	engine Engine
}

func (h health) List(ctx context.Context, _ *healthpb.HealthListRequest) (*healthpb.HealthListResponse, error) {
	statuses := map[string]*healthpb.HealthCheckResponse{}
	for _, name := range append(names(h.engine.Status().All()), "", pb.AdminService_ServiceDesc.ServiceName) {
		if answer, err := h.Check(ctx, &healthpb.HealthCheckRequest{Service: name}); err == nil {
			statuses[name] = answer
		}
	}
	return &healthpb.HealthListResponse{Statuses: statuses}, nil
}

func (h health) Check(ctx context.Context, request *healthpb.HealthCheckRequest) (*healthpb.HealthCheckResponse, error) {
	now := h.engine.Status()
	switch request.Service {
	case "":
		return serving(now.Healthy() && ready(ctx, h.engine) == nil), nil
	case pb.AdminService_ServiceDesc.ServiceName:
		return serving(true), nil
	}
	for _, s := range now.All() {
		if s.Name == request.Service {
			return serving(s.Healthy()), nil
		}
	}
	return nil, rpc.Errorf(codes.NotFound, "there is no stream %q", request.Service)
}

func (h health) Watch(request *healthpb.HealthCheckRequest, stream healthpb.Health_WatchServer) error {
	ctx, sent := stream.Context(), healthpb.HealthCheckResponse_UNKNOWN
	for {
		answer, err := h.Check(ctx, request)
		if err != nil {
			answer = &healthpb.HealthCheckResponse{Status: healthpb.HealthCheckResponse_SERVICE_UNKNOWN}
		}
		if answer.Status != sent {
			if err := stream.Send(answer); err != nil {
				return err
			}
			sent = answer.Status
		}
		select {
		case <-time.After(healthInterval):
		case <-ctx.Done():
			return rpc.FromContextError(ctx.Err()).Err()
		}
	}
}

func serving(healthy bool) *healthpb.HealthCheckResponse {
	if healthy {
		return &healthpb.HealthCheckResponse{Status: healthpb.HealthCheckResponse_SERVING}
	}
	return &healthpb.HealthCheckResponse{Status: healthpb.HealthCheckResponse_NOT_SERVING}
}
