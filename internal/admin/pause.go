package admin

import (
	"context"
	"slices"
	"strings"

	pb "github.com/indexerd/indexerd/api/gen/indexerdv1"
	"github.com/indexerd/indexerd/internal/supervisor"
)

func (s *service) PauseStream(ctx context.Context, request *pb.PauseStreamRequest) (*pb.PauseStreamResponse, error) {
	return &pb.PauseStreamResponse{}, s.setPaused(ctx, "pause", request.Stream, true)
}

func (s *service) ResumeStream(ctx context.Context, request *pb.ResumeStreamRequest) (*pb.ResumeStreamResponse, error) {
	return &pb.ResumeStreamResponse{}, s.setPaused(ctx, "resume", request.Stream, false)
}

// setPaused takes the name of a stream, of a derived table, of a sink, or of one job of a sink.
func (s *service) setPaused(ctx context.Context, action, name string, paused bool) error {
	jobs := slices.DeleteFunc(names(s.Engine.Status().Sinks), func(job string) bool {
		sink := job[:strings.LastIndexByte(job, '.')]
		return name != job && name != sink
	})
	if len(jobs) == 0 {
		return s.change(ctx, action, name, func(ctx context.Context) error { return s.Store.SetPaused(ctx, name, paused) })
	}
	return s.audit(ctx, action, name, func() error { return explain(supervisor.SetSinksPaused(ctx, s.Store.DB, jobs, paused)) })
}
