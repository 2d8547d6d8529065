package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/streams"
)

const nothingToReset = "There is nothing to reset."

// A reset is a source whose streams are to start afresh, and the reason.
type reset struct {
	streams.History
	reason string
}

func (a *app) resetCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "reset",
		Short: "Start all streams afresh after a development node has lost its chain",
		Args:  cobra.NoArgs,
	}
	forced := command.Flags().StringSlice("force", nil, "reset this `source` and no other, whatever its chain and without asking its node; repeatable")
	confirm := confirmation(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		ctx, out := command.Context(), command.OutOrStdout()
		err := a.withStored(ctx, func(deployment *streams.Deployment, db *store.Store) error {
			resets, err := planResets(ctx, deployment, db, *forced)
			if err != nil {
				return err
			}
			if len(resets) == 0 {
				fmt.Fprintln(out, nothingToReset)
				return nil
			}
			for _, r := range resets {
				r.describe(out)
			}
			if err := confirm("Give up all that these streams have stored, and read the node's chain in its place?"); err != nil {
				return err
			}
			for _, r := range resets {
				if err := db.DeleteCheckpoints(ctx, r.Streams...); err != nil {
					return err
				}
				fmt.Fprintf(out, "The streams of %s start afresh. Their tables are replaced once indexerd has read the new chain.\n", r.Source)
			}
			return nil
		})
		// A script may reset before every run, including the first.
		if errors.Is(err, errNothingStored) {
			fmt.Fprintln(out, nothingToReset)
			return nil
		}
		return err
	}
	return command
}

func planResets(ctx context.Context, deployment *streams.Deployment, db *store.Store, forced []string) ([]reset, error) {
	histories, err := deployment.Histories(ctx, db)
	if err != nil {
		return nil, err
	}
	if len(forced) > 0 {
		return forcedResets(deployment.Config, histories, forced)
	}
	var resets []reset
	for _, history := range histories {
		reason, err := lossOf(ctx, db, history)
		if err != nil {
			return nil, fmt.Errorf("nothing was changed: source %s: %w", history.Source, err)
		}
		if reason != "" {
			resets = append(resets, reset{history, reason})
		}
	}
	return resets, nil
}

// lossOf says how a development node has lost a history, or returns "" if the node has not.
// A real chain's history looks just as lost behind a wrong URL or a node that lags, so that loss is an error.
func lossOf(ctx context.Context, db *store.Store, history streams.History) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	loss, err := history.Loss(ctx, db)
	if err != nil || loss == "" || history.Development {
		return loss, err
	}
	return "", fmt.Errorf("%s, but the streams hold %s through height %d, which is not known to be a development chain. "+
		"Check the source's url, and whether its node lags. If that chain is gone for good, run `indexerd reset --force %s`",
		loss, history.Chain, history.Height, history.Source)
}

func forcedResets(cfg *config.Config, histories []streams.History, forced []string) ([]reset, error) {
	var sources []string
	for _, source := range cfg.Sources {
		sources = append(sources, source.Name)
	}
	for _, name := range forced {
		if !slices.Contains(sources, name) {
			return nil, usagef("there is no source %q; %s", name, config.Suggest(name, sources))
		}
	}
	var resets []reset
	for _, history := range histories {
		if slices.Contains(forced, history.Source) {
			resets = append(resets, reset{history, "--force names the source"})
		}
	}
	return resets, nil
}

func (r reset) describe(out io.Writer) {
	fmt.Fprintf(out, "Source:  %s\nStored:  %s, through height %d\nStreams: %s\nReason:  %s\n\n",
		r.Source, oneLine(r.Chain), r.Height, strings.Join(r.Streams, ", "), oneLine(r.reason))
}
