package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	pb "github.com/indexerd/indexerd/api/gen/indexerdv1"
)

func (a *app) statusCommand() *cobra.Command {
	command := &cobra.Command{Use: "status", Short: "Ask a running daemon how its streams are doing", Args: cobra.NoArgs}
	return remote(a, command, func(ctx context.Context, daemon pb.AdminServiceClient, _ []string) (*pb.Status, error) {
		return daemon.GetStatus(ctx, &pb.GetStatusRequest{})
	}, showStatus)
}

func showStatus(out io.Writer, status *pb.Status, _ []string) {
	var (
		rows  [][]any
		notes []string
	)
	for _, s := range slices.Concat(status.Streams, status.Webhooks) {
		name, state := s.Name, s.State
		if slices.Contains(status.Webhooks, s) {
			name += " (webhook)"
		}
		if s.Rebuilding {
			state += ", rebuilding"
		}
		if s.Stale {
			state += ", stale"
		}
		rows = append(rows, []any{
			name, state, heightCell(s.LastProcessedHeight), heightCell(s.HeadHeight), s.Lag,
			s.Counters.GetRecords(), s.Counters.GetQuarantined(), s.RestartCount, s.Owner,
		})
		for _, note := range notesOn(s) {
			notes = append(notes, oneLine(name+": "+note))
		}
	}
	printColumns(out, "STREAM STATE HEIGHT HEAD LAG RECORDS QUARANTINED RESTARTS OWNER", rows)
	if len(notes) > 0 {
		fmt.Fprintln(out)
	}
	for _, note := range notes {
		fmt.Fprintln(out, note)
	}
}

func notesOn(s *pb.Stream) []string {
	notes := slices.Clone(s.Warnings)
	if s.Detail != "" {
		notes = append(notes, s.Detail)
	}
	if pending := s.Counters.GetPending(); pending > 0 {
		notes = append(notes, fmt.Sprintf("%d pending", pending))
	}
	if untraced := s.Counters.GetUntraced(); untraced > 0 {
		notes = append(notes, fmt.Sprintf("incomplete: %d keys are untraced, and have no rows", untraced))
	}
	if e := s.LastError; e != nil {
		notes = append(notes, fmt.Sprintf("last error, %s (%s): %s", humanize.Time(e.Time.AsTime()), strings.TrimSpace(e.Phase+" "+e.Endpoint), e.Message))
	}
	return notes
}
