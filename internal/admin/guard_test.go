package admin

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	rpc "google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/emptypb"

	pb "github.com/indexerd/indexerd/api/gen/indexerdv1"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/testkit"
)

// The addresses that a server is told it has. No test listens on any but loopback.
var (
	onLoopback   = &net.TCPAddr{IP: net.IPv6loopback}
	onEverything = &net.TCPAddr{IP: net.IPv4zero}
)

type fixedEngine status.Status

func (e fixedEngine) Status() status.Status     { return status.Status(e) }
func (fixedEngine) Ready(context.Context) error { return nil }

func newAdmin(token string, streams ...status.Stream) *Admin {
	engine := fixedEngine{Streams: streams}
	return &Admin{Engine: engine, Metrics: status.NewMetrics("test", engine.Status), Token: token}
}

func connect(t *testing.T, server *grpc.Server) *grpc.ClientConn {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// The calls name no stream, so one that passes the guard ends in NotFound. A new call is guarded unless it is listed as open.
func TestRowsAndChangesAreGuarded(t *testing.T) {
	open := []protoreflect.Name{"GetStatus", "GetMetrics", "ListCheckpoints", "GetCheckpoint"}
	methods := pb.File_indexerd_v1_admin_proto.Services().Get(0).Methods()
	for _, tc := range []struct {
		address       net.Addr
		token, header string
		want          codes.Code
		wantHTTP      int
	}{
		{onLoopback, "", "", codes.NotFound, 404},
		{onEverything, "", "", codes.PermissionDenied, 403},
		{onEverything, "", "Bearer ", codes.PermissionDenied, 403},
		{onLoopback, "key", "", codes.Unauthenticated, 401},
		{onEverything, "key", "Bearer ke", codes.Unauthenticated, 401},
		{onEverything, "key", "Basic key", codes.Unauthenticated, 401},
		{onEverything, "key", "bearer key", codes.NotFound, 404},
	} {
		admin := newAdmin(tc.token)
		conn := connect(t, admin.GRPC(tc.address))
		ctx := metadata.AppendToOutgoingContext(t.Context(), "authorization", tc.header)
		for i := range methods.Len() {
			method := methods.Get(i)
			if slices.Contains(open, method.Name()) {
				continue
			}
			err := conn.Invoke(ctx, fmt.Sprintf("/%s/%s", method.Parent().FullName(), method.Name()), &emptypb.Empty{}, &emptypb.Empty{})
			if rpc.Code(err) != tc.want {
				t.Errorf("%s with %+v: %v", method.Name(), tc, err)
			}
		}
		for route, want := range map[string]int{
			"DELETE /v1/checkpoints/x": tc.wantHTTP, "GET /v1/streams/x/rows": tc.wantHTTP,
			"GET /v1/streams/x/quarantine": tc.wantHTTP, "GET /v1/streams/x/watch": tc.wantHTTP,
			"GET /v1/status": 200, "GET /metrics": 200, "GET /healthz": 200, "GET /readyz": 200, "GET /": 200,
		} {
			if got := serve(admin, tc.address, strings.Replace(route, " ", " http://localhost", 1), "Authorization", tc.header); got.Code != want {
				t.Errorf("%s with %+v: %d %s", route, tc, got.Code, got.Body)
			}
		}
	}
}

func serve(admin *Admin, address net.Addr, route, header, value string) *httptest.ResponseRecorder {
	method, url, _ := strings.Cut(route, " ")
	request, recorder := httptest.NewRequest(method, url, nil), httptest.NewRecorder()
	request.Header.Set(header, value)
	admin.HTTP(address).ServeHTTP(recorder, request)
	return recorder
}

func TestOtherSitesAreKeptOut(t *testing.T) {
	for _, tc := range []struct {
		address       net.Addr
		route, origin string
		want          int
	}{
		{onLoopback, "GET http://LocalHost:8080/", "", 200},
		{onLoopback, "GET http://[::1]:8080/v1/status", "http://[::1]:8080", 200},
		{onLoopback, "GET http://127.0.0.1/metrics", "", 200},
		{onLoopback, "GET http://site.example:8080/v1/status", "", 403},
		{onLoopback, "GET http://localhost.site.example/", "", 403},
		{onLoopback, "POST http://site.example/v1/streams/x:pause", "http://site.example", 403},
		{onLoopback, "POST http://localhost:8080/v1/streams/x:pause", "http://site.example", 403},
		{onLoopback, "POST http://localhost:8080/v1/streams/x:pause", "http://localhost:3000", 403},
		{onLoopback, "POST http://localhost:8080/v1/streams/x:pause", "null", 403},
		{onEverything, "GET http://indexerd.example/v1/status", "", 200},
		{onEverything, "GET http://indexerd.example/v1/status", "http://site.example", 403},
	} {
		if got := serve(newAdmin(""), tc.address, tc.route, "Origin", tc.origin); got.Code != tc.want {
			t.Errorf("%+v: %d %s", tc, got.Code, got.Body)
		}
	}
}

func TestStatusSurvivesInvalidText(t *testing.T) {
	admin := newAdmin("", status.Stream{Name: "a", Detail: "\xff", Warnings: []string{"\xff"}, LastError: &status.Error{Message: "bad \xff"}})
	if got := serve(admin, onLoopback, "GET http://localhost/v1/status", "Accept", "*/*"); got.Code != http.StatusOK || !strings.Contains(got.Body.String(), "bad \uFFFD") {
		t.Errorf("%d %s", got.Code, got.Body)
	}
}

func TestHealthWatch(t *testing.T) {
	admin := newAdmin("", status.Stream{Name: "good", State: status.Running}, status.Stream{Name: "stuck", State: status.Running, Stale: true})
	client := healthpb.NewHealthClient(connect(t, admin.GRPC(onLoopback)))
	for service, want := range map[string]string{"good": "SERVING", "stuck": "NOT_SERVING", "": "NOT_SERVING", "other": "SERVICE_UNKNOWN"} {
		watch, err := client.Watch(t.Context(), &healthpb.HealthCheckRequest{Service: service})
		if err != nil {
			t.Fatal(err)
		}
		if got, err := watch.Recv(); got.GetStatus().String() != want {
			t.Errorf("%q is %v, %v", service, got, err)
		}
	}
}

func TestCallsAreLimitedOverAllConnections(t *testing.T) {
	server := newAdmin("").GRPC(onLoopback)
	var client healthpb.HealthClient
	watch := func(ctx context.Context) error {
		stream, err := client.Watch(ctx, &healthpb.HealthCheckRequest{})
		if err == nil {
			_, err = stream.Recv()
		}
		return err
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for i := range maxCalls {
		if i%200 == 0 {
			client = healthpb.NewHealthClient(connect(t, server))
		}
		if err := watch(ctx); err != nil {
			t.Fatal(i, err)
		}
	}
	if err := watch(ctx); rpc.Code(err) != codes.ResourceExhausted {
		t.Errorf("a call too many got %v", err)
	}
	cancel()
	testkit.Eventually(t, "room for a call", func() bool { return watch(t.Context()) == nil })
}
