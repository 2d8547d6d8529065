package admin

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	rpc "google.golang.org/grpc/status"

	pb "github.com/indexerd/indexerd/api/gen/indexerdv1"
	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store"
)

// service is AdminService on one listener. REST calls it directly, so its guards are here and not in interceptors.
type service struct {
	pb.UnimplementedAdminServiceServer
	*Admin
	loopback bool
}

func (s *service) ListCheckpoints(ctx context.Context, _ *pb.ListCheckpointsRequest) (*pb.ListCheckpointsResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	stored, err := s.Store.Checkpoints(ctx)
	if err != nil {
		return nil, explain(err)
	}
	return &pb.ListCheckpointsResponse{Checkpoints: convert(s.checkpointed(), func(name string) *pb.Checkpoint { return checkpointOf(name, stored) })}, nil
}

func (s *service) GetCheckpoint(ctx context.Context, request *pb.GetCheckpointRequest) (checkpoint *pb.Checkpoint, err error) {
	err = s.onStream(ctx, request.Stream, readTimeout, func(ctx context.Context) error {
		if err := s.mustHaveCheckpoint(request.Stream); err != nil {
			return err
		}
		stored, err := s.Store.Checkpoints(ctx)
		checkpoint = checkpointOf(request.Stream, stored)
		return err
	})
	return checkpoint, err
}

func checkpointOf(stream string, stored []store.Checkpoint) *pb.Checkpoint {
	for _, c := range stored {
		if c.Stream == stream {
			return &pb.Checkpoint{Stream: stream, Height: c.Height, Hash: c.Hash, Chain: c.Chain, UpdatedAt: timestamp(c.UpdatedAt)}
		}
	}
	return &pb.Checkpoint{Stream: stream, Height: -1}
}

func (s *service) UpdateCheckpoint(ctx context.Context, request *pb.UpdateCheckpointRequest) (*pb.Checkpoint, error) {
	err := s.change(ctx, "set checkpoint", request.Stream, func(ctx context.Context) error {
		if request.Height == nil {
			return rpc.Error(codes.InvalidArgument, "height is required")
		}
		if err := s.mustHaveCheckpoint(request.Stream); err != nil {
			return err
		}
		return s.Store.SetCheckpoint(ctx, request.Stream, request.GetHeight(), request.Skip)
	}, "height", request.GetHeight(), "skip", request.Skip)
	if err != nil {
		return nil, err
	}
	// Reading it back could fail, or find that the stream has moved on.
	return &pb.Checkpoint{Stream: request.Stream, Height: request.GetHeight(), UpdatedAt: timestamp(time.Now())}, nil
}

func (s *service) DeleteCheckpoint(ctx context.Context, request *pb.DeleteCheckpointRequest) (*pb.DeleteCheckpointResponse, error) {
	return &pb.DeleteCheckpointResponse{}, s.change(ctx, "delete checkpoint", request.Stream, func(ctx context.Context) error {
		if err := s.mustHaveCheckpoint(request.Stream); err != nil {
			return err
		}
		return s.Store.DeleteCheckpoint(ctx, request.Stream)
	})
}

func (s *service) RebuildStream(ctx context.Context, request *pb.RebuildStreamRequest) (*pb.RebuildStreamResponse, error) {
	return &pb.RebuildStreamResponse{}, s.change(ctx, "rebuild", request.Stream, func(ctx context.Context) error {
		return s.Store.Rebuild(ctx, request.Stream)
	})
}

// change makes a change to a stream of the config.
func (s *service) change(ctx context.Context, action, stream string, apply func(context.Context) error, details ...any) error {
	return s.audit(ctx, action, stream, func() error { return s.onStream(ctx, stream, ChangeTimeout, apply) }, details...)
}

// audit is the way of every call that changes anything: it is authorized, and then logged whatever comes of it.
func (s *service) audit(ctx context.Context, action, stream string, apply func() error, details ...any) error {
	err := s.authorize(ctx)
	if err == nil {
		err = apply()
	}
	log := slog.With("action", action, "stream", clip(stream)).With(details...)
	if caller, ok := peer.FromContext(ctx); ok {
		log = log.With("caller", caller.Addr.String())
	}
	if err != nil {
		log.Warn("admin change failed", "error", rpc.Convert(err).Message())
		return err
	}
	log.Info("admin change")
	s.Changed()
	return nil
}

// onStream does some work for a stream of the config, within a time limit.
func (s *service) onStream(ctx context.Context, stream string, limit time.Duration, work func(context.Context) error) error {
	if err := s.mustKnow(stream); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return explain(work(ctx))
}

func (s *service) mustKnow(stream string) error {
	for _, st := range s.Engine.Status().Streams {
		if st.Name != stream && slices.Contains(st.Tables, stream) {
			return rpc.Errorf(codes.NotFound, "%s is a table of the projection %s, which is the name to give", stream, st.Name)
		}
	}
	return mustBeAmong(s.streams(), stream)
}

func mustBeAmong(known []string, stream string) error {
	if !slices.Contains(known, stream) {
		return rpc.Errorf(codes.NotFound, "there is no stream %q; %s", clip(stream), config.Suggest(clip(stream), known))
	}
	return nil
}

func (s *service) streams() []string { return names(s.Engine.Status().Streams) }

// checkpointed returns the streams without the derived tables.
func (s *service) checkpointed() []string {
	return names(slices.DeleteFunc(s.Engine.Status().Streams, func(s status.Stream) bool { return !s.Kind.HasCheckpoint() }))
}

func (s *service) mustHaveCheckpoint(name string) error {
	if !slices.Contains(s.checkpointed(), name) {
		return rpc.Errorf(codes.FailedPrecondition, "%s is a rollup or a projection, which follows its streams' checkpoints; `stream rebuild` builds it again", name)
	}
	return nil
}

func names(streams []status.Stream) []string {
	return convert(streams, func(s status.Stream) string { return s.Name })
}

// clip keeps a caller's mistake from flooding the log.
func clip(name string) string { return text(name[:min(len(name), 100)]) }

// explain gives an error of the store its gRPC code.
func explain(err error) error {
	if _, explained := rpc.FromError(err); explained {
		return err
	}
	code := codes.Unavailable
	switch {
	case errors.Is(err, store.ErrUnknownStream):
		code = codes.NotFound
	case errors.Is(err, store.ErrBadHeight):
		code = codes.InvalidArgument
	case errors.Is(err, store.ErrNotNow):
		code = codes.FailedPrecondition
	}
	return rpc.Error(code, text(err.Error()))
}
