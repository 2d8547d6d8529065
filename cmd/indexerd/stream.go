package main

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	pb "github.com/indexerd/indexerd/api/gen/indexerdv1"
)

func (a *app) streamCommand() *cobra.Command {
	on := func(verb, summary string) *cobra.Command {
		return &cobra.Command{Use: verb + " STREAM", Short: summary, Args: cobra.ExactArgs(1)}
	}
	return commandGroup("stream", "Pause, resume or rebuild a stream, through a running daemon",
		remote(a, on("pause", "Stop a stream until it is resumed, across restarts"),
			func(ctx context.Context, daemon pb.AdminServiceClient, args []string) (*pb.PauseStreamResponse, error) {
				return daemon.PauseStream(ctx, &pb.PauseStreamRequest{Stream: args[0]})
			}, say[*pb.PauseStreamResponse]("Paused %s.")),
		remote(a, on("resume", "Let a paused stream go on"),
			func(ctx context.Context, daemon pb.AdminServiceClient, args []string) (*pb.ResumeStreamResponse, error) {
				return daemon.ResumeStream(ctx, &pb.ResumeStreamRequest{Stream: args[0]})
			}, say[*pb.ResumeStreamResponse]("Resumed %s.")),
		remote(a, on("rebuild", "Build a stream's table again from its raw records"),
			func(ctx context.Context, daemon pb.AdminServiceClient, args []string) (*pb.RebuildStreamResponse, error) {
				return daemon.RebuildStream(ctx, &pb.RebuildStreamRequest{Stream: args[0]})
			}, say[*pb.RebuildStreamResponse]("Rebuilding %s. Its table serves until the new one has caught up.")),
	)
}

// say shows an empty answer as a sentence about the stream.
func say[Answer any](sentence string) func(io.Writer, Answer, []string) {
	return func(out io.Writer, _ Answer, args []string) { fmt.Fprintf(out, sentence+"\n", args[0]) }
}
