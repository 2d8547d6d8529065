package source_test

import (
	"context"
	"net"
	"slices"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
)

// Proxies route by the content type, and a codec of our own would add its name to it.
func TestCallsHaveThePlainContentType(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer(grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
		if got := metadata.ValueFromIncomingContext(ctx, "content-type"); !slices.Equal(got, []string{"application/grpc"}) {
			t.Errorf("the content type is %q", got)
		}
		return handle(ctx, request)
	}))
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	var answer *grpc_health_v1.HealthCheckResponse
	err = transportTo(t, config.Source{URL: []string{"http://" + listener.Addr().String()}}).Try(t.Context(), func(e *source.Endpoint) (err error) {
		answer, err = grpc_health_v1.NewHealthClient(e).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{})
		return err
	})
	if err != nil || answer.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
		t.Errorf("the answer is %v, %v", answer, err)
	}
}
