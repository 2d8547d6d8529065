package admin

import (
	"strings"
	"testing"

	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/indexerd/indexerd/internal/status"
)

type panickingEngine struct{ fixedEngine }

func (panickingEngine) Status() status.Status { panic("boom") }

func TestAPanicFailsOnlyItsCall(t *testing.T) {
	admin := newAdmin("")
	admin.Engine = panickingEngine{}
	client := healthpb.NewHealthClient(connect(t, admin.GRPC(onLoopback)))
	request := &healthpb.HealthCheckRequest{}
	_, unaryErr := client.Check(t.Context(), request)
	stream, streamErr := client.Watch(t.Context(), request)
	if streamErr == nil {
		_, streamErr = stream.Recv()
	}
	for _, err := range []error{unaryErr, streamErr} {
		if err == nil || !strings.Contains(err.Error(), "a bug in indexerd") {
			t.Errorf("got %v", err)
		}
	}
}
