package admin

import (
	"context"
	"strings"
	"time"

	"github.com/prometheus/common/expfmt"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/indexerd/indexerd/api/gen/indexerdv1"
	"github.com/indexerd/indexerd/internal/status"
)

func (s *service) GetStatus(context.Context, *pb.GetStatusRequest) (*pb.Status, error) {
	now := s.Engine.Status()
	return &pb.Status{
		Healthy:   now.Healthy(),
		Synced:    now.Synced(),
		StartedAt: timestamp(now.StartedAt),
		Replica:   now.Replica,
		Version:   s.Version,
		Streams:   convert(now.Streams, streamMessage),
		Webhooks:  convert(now.Webhooks, streamMessage),
	}, nil
}

func (s *service) GetMetrics(context.Context, *pb.GetMetricsRequest) (*pb.Metrics, error) {
	families, err := s.Metrics.Gather()
	if err != nil {
		return nil, err
	}
	var out strings.Builder
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(&out, family); err != nil {
			return nil, err
		}
	}
	return &pb.Metrics{Text: out.String()}, nil
}

func streamMessage(s status.Stream) *pb.Stream {
	return &pb.Stream{
		Name:                s.Name,
		Kind:                string(s.Kind),
		State:               string(s.State),
		Owner:               s.Owner,
		Detail:              text(s.Detail),
		StartHeight:         s.StartHeight,
		CheckpointHeight:    s.CheckpointHeight,
		LastProcessedHeight: s.LastProcessedHeight,
		FinalHeight:         s.FinalHeight,
		HeadHeight:          s.HeadHeight,
		TargetHeight:        s.TargetHeight,
		Lag:                 s.Lag(),
		LagSeconds:          s.Delay().Round(time.Millisecond).Seconds(),
		CaughtUp:            s.CaughtUp,
		Rebuilding:          s.Rebuilding,
		LastRecordAt:        timestamp(s.LastRecordAt),
		Stale:               s.Stale,
		Healthy:             s.Healthy(),
		RestartCount:        s.RestartCount,
		LastError:           errorMessage(s.LastError),
		Warnings:            convert(s.Warnings, text),
		Counters: &pb.Counters{
			Records:            s.Counters.Records,
			Commits:            s.Counters.Commits,
			ParserSkips:        s.Counters.ParserSkips,
			ValidationFailures: s.Counters.ValidationFailures,
			HookFailures:       s.Counters.HookFailures,
			Quarantined:        s.Counters.Quarantined,
			Pending:            s.Counters.Pending,
			Untraced:           s.Counters.Untraced,
			Rewinds:            s.Counters.Rewinds,
		},
	}
}

func errorMessage(e *status.Error) *pb.Error {
	if e == nil {
		return nil
	}
	return &pb.Error{Message: text(e.Message), Phase: string(e.Phase), Retryable: e.Retryable, Endpoint: e.Endpoint, Time: timestamp(e.Time)}
}

// text makes a node's words fit for a message: one invalid byte would fail the whole answer.
func text(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }

func timestamp(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}

func convert[From, To any](items []From, to func(From) To) []To {
	out := make([]To, len(items))
	for i, item := range items {
		out[i] = to(item)
	}
	return out
}
