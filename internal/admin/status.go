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
		Healthy:       now.Healthy(),
		Synced:        now.Synced(),
		StartedAt:     timestamp(now.StartedAt),
		Replica:       now.Replica,
		Version:       s.Version,
		Streams:       convert(now.Streams, streamMessage),
		Webhooks:      convert(now.Webhooks, streamMessage),
		Sinks:         convert(now.Sinks, streamMessage),
		Sources:       convert(now.Sources, sourceMessage),
		Views:         convert(now.Views, func(name string) *pb.View { return &pb.View{Name: name} }),
		RefusedConfig: errorMessage(now.RefusedConfig),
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

func sourceMessage(s status.Source) *pb.Source {
	return &pb.Source{Name: s.Name, Calls: s.Calls, Bytes: s.Bytes, RateLimit: s.Rate}
}

func streamMessage(s status.Stream) *pb.Stream {
	return &pb.Stream{
		Name:                s.Name,
		Kind:                string(s.Kind),
		State:               string(s.State),
		Owner:               s.Owner,
		Source:              s.Source,
		Inputs:              s.Inputs,
		Detail:              text(s.Detail),
		StartHeight:         s.StartHeight,
		CheckpointHeight:    s.CheckpointHeight,
		LastProcessedHeight: s.LastProcessedHeight,
		FinalHeight:         s.FinalHeight,
		HeadHeight:          s.HeadHeight,
		TargetHeight:        s.TargetHeight,
		LowestPendingHeight: s.LowestPendingHeight,
		Lag:                 s.Lag(),
		LagSeconds:          s.Delay().Round(time.Millisecond).Seconds(),
		CaughtUp:            s.CaughtUp,
		Rebuilding:          s.Rebuilding,
		StandingStill:       s.StandingStill,
		LastRecordAt:        timestamp(s.LastRecordAt),
		Stale:               s.Stale,
		Healthy:             s.Healthy(),
		RestartCount:        s.RestartCount,
		Tables:              s.Tables,
		LastError:           errorMessage(s.LastError),
		Problems:            convert(s.Problems, problemMessage),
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
			SkippedHeights:     s.Counters.SkippedHeights,
			Rewinds:            s.Counters.Rewinds,
		},
	}
}

func problemMessage(p status.Problem) *pb.Problem {
	return &pb.Problem{Cause: string(p.Cause), Message: text(p.Message)}
}

func errorMessage(e *status.Error) *pb.Error {
	if e == nil {
		return nil
	}
	return &pb.Error{
		Summary:     e.Summary,
		Message:     text(e.Message),
		Phase:       string(e.Phase),
		Retryable:   e.Retryable,
		Endpoint:    e.Endpoint,
		Time:        timestamp(e.Time),
		RetryAt:     timestamp(e.RetryAt),
		RecoveredAt: timestamp(e.RecoveredAt),
	}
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
