package admin

import (
	"context"

	"google.golang.org/grpc"

	"github.com/indexerd/indexerd/internal/source"
)

// Unlike net/http, grpc-go lets a handler's panic end the process. These interceptors make it fail only its call.

func containUnaryPanic(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (answer any, err error) {
	err = source.Guard(func() (err error) {
		answer, err = handle(ctx, request)
		return err
	})
	return answer, err
}

func containStreamPanic(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	return source.Guard(func() error { return handle(server, stream) })
}
