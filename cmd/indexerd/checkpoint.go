package main

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	pb "github.com/indexerd/indexerd/api/gen/indexerdv1"
)

func (a *app) checkpointCommand() *cobra.Command {
	return commandGroup("checkpoint", "Show, move or delete checkpoints, through a running daemon",
		a.checkpointList(), a.checkpointGet(), a.checkpointSet(), a.checkpointDelete())
}

func (a *app) checkpointList() *cobra.Command {
	command := &cobra.Command{Use: "list", Short: "Show every stream's checkpoint", Args: cobra.NoArgs}
	return remote(a, command, func(ctx context.Context, daemon pb.AdminServiceClient, _ []string) (*pb.ListCheckpointsResponse, error) {
		return daemon.ListCheckpoints(ctx, &pb.ListCheckpointsRequest{})
	}, func(out io.Writer, list *pb.ListCheckpointsResponse, _ []string) {
		showCheckpoints(out, list.Checkpoints...)
	})
}

func (a *app) checkpointGet() *cobra.Command {
	command := &cobra.Command{Use: "get STREAM", Short: "Show one stream's checkpoint", Args: cobra.ExactArgs(1)}
	return remote(a, command, func(ctx context.Context, daemon pb.AdminServiceClient, args []string) (*pb.Checkpoint, error) {
		return daemon.GetCheckpoint(ctx, &pb.GetCheckpointRequest{Stream: args[0]})
	}, func(out io.Writer, checkpoint *pb.Checkpoint, _ []string) { showCheckpoints(out, checkpoint) })
}

func (a *app) checkpointSet() *cobra.Command {
	command := &cobra.Command{Use: "set STREAM HEIGHT", Short: "Rewind a stream and its rows to a height, or skip ahead", Args: cobra.ExactArgs(2)}
	skip := command.Flags().Bool("skip", false, "allow a move forwards, which leaves the heights in between unindexed")
	confirm := confirmation(command)
	return remote(a, command, func(ctx context.Context, daemon pb.AdminServiceClient, args []string) (*pb.Checkpoint, error) {
		height, err := strconv.ParseInt(args[1], 10, 64)
		if err != nil {
			return nil, usagef("the height must be a whole number, not %q", args[1])
		}
		now, err := daemon.GetCheckpoint(ctx, &pb.GetCheckpointRequest{Stream: args[0]})
		if err != nil {
			return nil, err
		}
		question := fmt.Sprintf("Remove the rows of %s above %d, and read them from the node again?", args[0], height)
		if height > now.Height && !*skip {
			return nil, fmt.Errorf("%d is above the checkpoint, and what lies between would never be indexed; pass --skip to accept that", height)
		} else if height > now.Height {
			question = fmt.Sprintf("Leave %s without the heights from %d to %d?", args[0], now.Height+1, height)
		}
		if err := confirm(question); err != nil {
			return nil, err
		}
		return daemon.UpdateCheckpoint(ctx, &pb.UpdateCheckpointRequest{Stream: args[0], Height: &height, Skip: *skip})
	}, func(out io.Writer, checkpoint *pb.Checkpoint, args []string) {
		fmt.Fprintf(out, "The checkpoint of %s is now %d.\n", args[0], checkpoint.Height)
	})
}

func (a *app) checkpointDelete() *cobra.Command {
	command := &cobra.Command{Use: "delete STREAM", Short: "Read a whole stream from the node again", Args: cobra.ExactArgs(1)}
	confirm := confirmation(command)
	return remote(a, command, func(ctx context.Context, daemon pb.AdminServiceClient, args []string) (*pb.DeleteCheckpointResponse, error) {
		if _, err := daemon.GetCheckpoint(ctx, &pb.GetCheckpointRequest{Stream: args[0]}); err != nil {
			return nil, err
		}
		if err := confirm(fmt.Sprintf("Read all of %s from the node again, and then replace its table?", args[0])); err != nil {
			return nil, err
		}
		return daemon.DeleteCheckpoint(ctx, &pb.DeleteCheckpointRequest{Stream: args[0]})
	}, say[*pb.DeleteCheckpointResponse]("Deleted the checkpoint of %s. Its table serves until the new one has caught up."))
}

func showCheckpoints(out io.Writer, checkpoints ...*pb.Checkpoint) {
	var rows [][]any
	for _, c := range checkpoints {
		updated := ""
		if c.UpdatedAt != nil {
			updated = c.UpdatedAt.AsTime().Format(time.RFC3339)
		}
		rows = append(rows, []any{c.Stream, heightCell(c.Height), c.Hash, c.Chain, updated})
	}
	printColumns(out, "STREAM HEIGHT HASH CHAIN UPDATED", rows)
}
