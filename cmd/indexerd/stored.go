package main

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/spf13/cobra"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/daemon"
	"github.com/indexerd/indexerd/internal/embedded"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/streams"
)

var errNothingStored = errors.New("nothing is indexed in this database yet; start with `indexerd run`")

// withStored runs a command that works on the database itself, whether or not a daemon is running.
func (a *app) withStored(ctx context.Context, work func(*streams.Deployment, *store.Store) error) error {
	cfg, err := a.load()
	if err != nil {
		return err
	}
	deployment, err := streams.Compile(ctx, cfg, streams.Options{Drivers: drivers}, nil)
	if err != nil {
		return err
	}
	defer deployment.Close()
	if cfg.Database.URL == "" && !embedded.Exists(cfg.File()) {
		return errNothingStored
	}
	db, err := daemon.Attach(ctx, cfg)
	if err != nil {
		return err
	}
	stored, err := db.Stored(ctx)
	if err == nil && stored == nil {
		err = errNothingStored
	}
	if err == nil {
		err = db.Upgrade(ctx)
	}
	if err == nil {
		err = work(deployment, stored)
	}
	return errors.Join(err, db.Close())
}

// withStream is withStored for one stream.
func (a *app) withStream(ctx context.Context, name string, work func(*streams.Stream, *store.Store) error) error {
	return a.withStored(ctx, func(deployment *streams.Deployment, db *store.Store) error {
		stream, err := deployment.Stream(name)
		if err != nil {
			return usageError{err}
		}
		return work(stream, db)
	})
}

func isRollup(cfg *config.Config, name string) bool {
	return slices.ContainsFunc(cfg.Rollups, func(r config.Rollup) bool { return r.Name == name })
}

func isProjection(cfg *config.Config, name string) bool {
	return slices.ContainsFunc(cfg.Projections, func(p config.Projection) bool { return p.Name == name })
}

// heights are the flags --from and --to.
type heights struct{ from, to int64 }

func (h *heights) addTo(command *cobra.Command) {
	command.Flags().Int64Var(&h.from, "from", 0, "the first `height`")
	command.Flags().Int64Var(&h.to, "to", 0, "the last `height` (default: the newest)")
	command.PreRunE = func(command *cobra.Command, _ []string) error {
		if !command.Flags().Changed("to") {
			h.to = math.MaxInt64
		}
		if h.from < 0 || h.to < h.from {
			return usagef("--from must be between 0 and --to")
		}
		return nil
	}
}
