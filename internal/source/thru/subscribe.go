package thru

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/indexerd/indexerd/internal/source"
)

// A subscription is a stream of the node's that is opened again whenever it ends. None replays history.
type subscription[M any] struct {
	open func(context.Context, *node) (grpc.ServerStreamingClient[M], error)
	// silence is how long a stream may say nothing before it is given up.
	silence time.Duration
	// receive gets each message, and nil where some may have been missed.
	receive func(*M)
}

// run returns when ctx ends, or when the node refuses the request itself.
func (s subscription[M]) run(ctx context.Context, c *chain) error {
	for {
		err := c.try(ctx, func(n *node) error { return s.listen(ctx, n) })
		if source.Classify(err).Permanent {
			return err
		}
		if err := source.Sleep(ctx, c.poll); err != nil {
			return err
		}
	}
}

func (s subscription[M]) listen(ctx context.Context, n *node) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer s.receive(nil)
	stream, err := s.open(ctx, n)
	if err != nil {
		return err
	}
	// The opening may have waited for the rate limit, which is no silence.
	watchdog := time.AfterFunc(s.silence, cancel)
	defer watchdog.Stop()
	for heard := false; ; heard = true {
		message, err := stream.Recv()
		code := status.Code(err)
		switch {
		case code == codes.InvalidArgument || code == codes.Unimplemented || code == codes.Unauthenticated || code == codes.PermissionDenied:
			return source.Permanent(fmt.Errorf("the node refuses to stream: %w", err))
		case err != nil && (heard || ctx.Err() != nil || errors.Is(err, io.EOF)):
			return nil // Streams end in ordinary service, which says nothing against the endpoint.
		case err != nil:
			return err
		}
		watchdog.Stop()
		s.receive(message)
		watchdog.Reset(s.silence)
	}
}
