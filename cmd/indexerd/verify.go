package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/streams"
)

func (a *app) verifyCommand() *cobra.Command {
	var (
		within heights
		repair bool
	)
	command := &cobra.Command{
		Use:   "verify STREAM",
		Short: "Read the node again, and name each difference from the raw records, the table and the rollups",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			ctx, out := command.Context(), command.OutOrStdout()
			return a.withStream(ctx, args[0], func(stream *streams.Stream, db *store.Store) error {
				found := 0
				from, to, err := stream.Verify(ctx, db, streams.Verification{From: within.from, To: within.to, Repair: repair, Report: func(where, what string) {
					found++
					fmt.Fprintln(out, printable(where+": "+what))
				}})
				switch {
				case err != nil:
					return err
				case from > to && found == 0:
					return fmt.Errorf("%s has no final heights in that range, so nothing was compared", args[0])
				case found == 0:
					fmt.Fprintf(out, "%s is as the node has it, in heights %d to %d\n", args[0], from, to)
				case repair:
					fmt.Fprintf(out, "differences repaired in heights %d to %d: %d\n", from, to, found)
				default:
					return fmt.Errorf("differences in heights %d to %d: %d; --repair mends them", from, to, found)
				}
				return nil
			})
		},
	}
	within.addTo(command)
	command.Flags().BoolVar(&repair, "repair", false, "mend the raw records, the table and the rollups")
	return command
}
