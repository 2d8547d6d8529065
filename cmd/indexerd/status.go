package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	pb "github.com/indexerd/indexerd/api/gen/indexerdv1"
	"github.com/indexerd/indexerd/internal/status"
)

func (a *app) statusCommand() *cobra.Command {
	command := &cobra.Command{Use: "status", Short: "Ask a running daemon how its streams are doing", Args: cobra.NoArgs}
	return remote(a, command, func(ctx context.Context, daemon pb.AdminServiceClient, _ []string) (*pb.Status, error) {
		return daemon.GetStatus(ctx, &pb.GetStatusRequest{})
	}, showStatus)
}

func showStatus(out io.Writer, now *pb.Status, _ []string) {
	var (
		jobs, sources [][]any
		notes         []string
	)
	if now.RefusedConfig != nil {
		notes = append(notes, "the last edit of the config was not applied: "+now.RefusedConfig.Message)
	}
	for _, s := range slices.Concat(now.Streams, now.Webhooks, now.Sinks) {
		name := s.Name
		if !status.Kind(s.Kind).HasCheckpoint() {
			name += " (" + s.Kind + ")"
		}
		jobs = append(jobs, []any{
			name, stateCell(s), heightCell(s.LastProcessedHeight), heightCell(s.HeadHeight), s.Lag,
			s.Counters.GetRecords(), s.Counters.GetQuarantined(), s.RestartCount, s.Owner,
		})
		for _, note := range notesOn(s) {
			notes = append(notes, name+": "+note)
		}
	}
	for _, s := range now.Sources {
		sources = append(sources, []any{s.Name, s.Calls, s.Bytes, rateCell(s.RateLimit)})
	}
	printColumns(out, "STREAM STATE HEIGHT HEAD LAG RECORDS QUARANTINED RESTARTS OWNER", jobs)
	fmt.Fprintln(out)
	printColumns(out, "SOURCE CALLS BYTES LIMIT", sources)
	if len(notes) > 0 {
		fmt.Fprintln(out)
	}
	for _, note := range notes {
		fmt.Fprintln(out, oneLine(note))
	}
}

func stateCell(s *pb.Stream) string {
	words := []string{s.State}
	add := func(holds bool, word string) {
		if holds {
			words = append(words, word)
		}
	}
	add(s.CaughtUp && s.State != string(status.Done), "caught up")
	add(s.Rebuilding, "rebuilding")
	add(s.StandingStill, "standing still")
	add(s.Stale, "stale")
	add(len(s.Problems) > 0, "unhealthy")
	return strings.Join(words, ", ")
}

func rateCell(limit float64) string {
	if limit == 0 {
		return "-"
	}
	return humanize.FtoaWithDigits(limit, 1) + "/s"
}

func notesOn(s *pb.Stream) []string {
	var notes []string
	for _, problem := range s.Problems {
		notes = append(notes, problem.Message)
	}
	notes = append(notes, s.Warnings...)
	if s.Detail != "" {
		notes = append(notes, s.Detail)
	}
	if s.Counters.GetPending() > 0 {
		notes = append(notes, fmt.Sprintf("%d pending, from height %d", s.Counters.Pending, s.LowestPendingHeight))
	}
	if s.Counters.GetSkippedHeights() > 0 {
		notes = append(notes, fmt.Sprintf("incomplete: %d heights were skipped; `indexerd verify --repair` fills them", s.Counters.SkippedHeights))
	}
	if s.Counters.GetUntraced() > 0 {
		notes = append(notes, fmt.Sprintf("incomplete: %d keys are untraced, and have no rows", s.Counters.Untraced))
	}
	if s.LastError != nil {
		notes = append(notes, errorNote(s.LastError))
	}
	return notes
}

// errorNote gives the details only of an error that still holds.
func errorNote(e *pb.Error) string {
	if e.RecoveredAt != nil {
		return fmt.Sprintf("recovered %s from: %s", humanize.Time(e.RecoveredAt.AsTime()), e.Summary)
	}
	when := humanize.Time(e.Time.AsTime())
	if wait := time.Until(e.RetryAt.AsTime()); wait > 0 {
		when += ", next try in " + wait.Round(time.Second).String()
	}
	return fmt.Sprintf("%s (%s, %s): %s", e.Summary, strings.TrimSpace(e.Phase+" "+e.Endpoint), when, e.Message)
}
