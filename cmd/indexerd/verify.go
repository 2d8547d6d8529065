package main

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/derive/projection"
	"github.com/indexerd/indexerd/internal/derive/rollup"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/streams"
)

func (a *app) verifyCommand() *cobra.Command {
	var (
		within heights
		repair bool
	)
	command := &cobra.Command{
		Use:   "verify STREAM|ROLLUP|PROJECTION",
		Short: "Read the node again, and name each difference from the raw records, the table and the rollups",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			ctx, name := command.Context(), args[0]
			v := verifier{out: command.OutOrStdout(), within: within, repair: repair}
			return a.withStored(ctx, func(deployment *streams.Deployment, db *store.Store) error {
				if isRollup(deployment.Config, name) {
					return v.verifyRollup(ctx, db, name)
				}
				if isProjection(deployment.Config, name) {
					return v.verifyProjection(ctx, db, deployment.Config, name)
				}
				stream, err := deployment.Stream(name)
				if err != nil {
					return usageError{err}
				}
				return v.verifyStream(ctx, db, stream)
			})
		},
	}
	within.addTo(command)
	command.Flags().BoolVar(&repair, "repair", false, "mend the raw records, the table and the rollups")
	return command
}

type verifier struct {
	out    io.Writer
	within heights
	repair bool
	found  int
}

func (v *verifier) report(where, what string) {
	v.found++
	fmt.Fprintln(v.out, printable(where+": "+what))
}

func (v *verifier) verifyStream(ctx context.Context, db *store.Store, stream *streams.Stream) error {
	name := stream.Config.Name
	from, to, err := stream.Verify(ctx, db, streams.Verification{From: v.within.from, To: v.within.to, Repair: v.repair, Report: v.report})
	switch {
	case err != nil:
		return err
	case from > to && v.found == 0:
		return fmt.Errorf("%s has no final heights in that range, so nothing was compared", name)
	case v.found == 0:
		fmt.Fprintf(v.out, "%s is as the node has it, in heights %d to %d\n", name, from, to)
	case v.repair:
		fmt.Fprintf(v.out, "differences repaired in heights %d to %d: %d\n", from, to, v.found)
	default:
		return fmt.Errorf("differences in heights %d to %d: %d; --repair mends them", from, to, v.found)
	}
	return nil
}

func (v *verifier) verifyRollup(ctx context.Context, db *store.Store, name string) error {
	compared, err := rollup.Verify(ctx, db.DB, name, v.repair, v.report)
	switch {
	case err != nil:
		return err
	case compared == 0:
		return fmt.Errorf("%s is yet to be built, so nothing was compared; let `indexerd run` finish that first", name)
	case v.found == 0:
		fmt.Fprintf(v.out, "%s is what its tables add up to\n", name)
	case v.repair:
		fmt.Fprintf(v.out, "%s is repaired\n", name)
	default:
		return fmt.Errorf("%s differs from its tables; --repair mends it", name)
	}
	return nil
}

func (v *verifier) verifyProjection(ctx context.Context, db *store.Store, cfg *config.Config, name string) error {
	height, err := projection.Verify(ctx, db.DB, cfg, name, v.report)
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", name, err)
	case v.found == 0:
		fmt.Fprintf(v.out, "%s is what a replay of its streams gives, through height %d\n", name, height)
		return nil
	case !v.repair:
		return fmt.Errorf("%s differs from a replay of its streams; --repair has it built again", name)
	}
	if err := db.Rebuild(ctx, name); err != nil {
		return err
	}
	fmt.Fprintf(v.out, "%s is to be built again, which the daemon does now or at its next start\n", name)
	return nil
}
