package main

import (
	"fmt"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/indexerd/indexerd/internal/publish"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/streams"
)

func (a *app) pruneCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "prune",
		Short: "List the retired data that the config no longer uses, and drop it",
		Args:  cobra.NoArgs,
	}
	confirm := confirmation(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		ctx, out := command.Context(), command.OutOrStdout()
		return a.withStored(ctx, func(deployment *streams.Deployment, db *store.Store) error {
			leftovers, err := publish.Leftovers(ctx, db.DB, deployment.Config)
			if err != nil {
				return err
			}
			if len(leftovers) == 0 {
				fmt.Fprintln(out, "There is nothing to prune.")
				return nil
			}
			w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
			fmt.Fprintln(w, "KIND\tNAME\tSIZE\tWHAT")
			for _, l := range leftovers {
				fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", l.Kind, printable(l.Name), humanize.Bytes(uint64(l.Bytes)), printable(l.Detail))
			}
			if err := w.Flush(); err != nil {
				return err
			}
			if err := confirm("Drop all of this? Only the node can give it back."); err != nil {
				return err
			}
			if err := publish.Prune(ctx, db, deployment.Config, leftovers); err != nil {
				return err
			}
			fmt.Fprintln(out, "Dropped.")
			return nil
		})
	}
	return command
}
