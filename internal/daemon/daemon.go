// Package daemon puts the parts together: the database, the streams and their supervisor, and the servers.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/deliver"
	"github.com/indexerd/indexerd/internal/embedded"
	"github.com/indexerd/indexerd/internal/graphql"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/publish"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/streams"
	"github.com/indexerd/indexerd/internal/supervisor"
)

// resolveTimeout is how long a start waits for a node to complete the check of the config.
const resolveTimeout = 3 * time.Second

// Options are what a daemon needs beyond its config.
type Options struct {
	Drivers []source.Driver
	Version string
	// Once ends the daemon when every stream has reached its end, or the head seen at the start.
	Once bool
}

// A Daemon runs one config at a time.
type Daemon struct {
	*Database
	Supervisor *supervisor.Supervisor
	Metrics    *status.Metrics
	Hub        *deliver.Hub
	GraphQL    *graphql.Server

	version    string
	options    streams.Options
	deployment atomic.Pointer[streams.Deployment]
	reloads    chan *config.Config
	started    atomic.Bool
	// refusal, unless nil, is why the last edit of the config was not applied.
	refusal atomic.Pointer[status.Error]
}

// New checks a config, and only then opens its database. The caller closes the daemon.
func New(ctx context.Context, cfg *config.Config, options Options) (*Daemon, error) {
	d := &Daemon{version: options.Version, reloads: make(chan *config.Config)}
	d.Metrics = status.NewMetrics(options.Version, d.Status)
	d.options = streams.Options{Drivers: options.Drivers, Once: options.Once, ObserveRequest: d.Metrics.ObserveRequest, ObserveCommit: d.Metrics.ObserveCommit}
	if options.Once {
		d.options.Finished = func(stream string) bool { return d.Supervisor.HasFinished(stream) }
	}
	deployment, err := Compile(ctx, cfg, d.options, nil)
	if err != nil {
		return nil, err
	}
	d.Database, err = openDatabase(ctx, cfg, embedded.Start)
	if err != nil {
		deployment.Close()
		return nil, err
	}
	d.logLocation()
	d.GraphQL, err = graphql.New(ctx, d.Settings, cfg, slog.Default())
	if err != nil {
		deployment.Close()
		return nil, errors.Join(err, d.Database.Close())
	}
	d.Supervisor = supervisor.New(d.DB, d.Metrics.ObserveError)
	d.Hub = deliver.NewHub(d.DB, cfg.Memory)
	d.assign(deployment)
	return d, nil
}

// Close closes the sources and the database.
func (d *Daemon) Close() error {
	d.deployment.Load().Close()
	d.GraphQL.Close()
	return d.Database.Close()
}

// Config returns the config in force.
func (d *Daemon) Config() *config.Config { return d.deployment.Load().Config }

// Status returns the status of every stream, whichever replica runs it. It does no I/O.
func (d *Daemon) Status() status.Status {
	deployment := d.deployment.Load()
	now := d.Supervisor.Status()
	now.Sources = deployment.Sources()
	now.Views = pg.Array(deployment.Config.Views, func(v config.View) string { return v.Name })
	now.RefusedConfig = d.refusal.Load()
	return now
}

// Ready returns nil if the database answers and the tables can be used. It needs no lease, so that a rolling update cannot deadlock.
func (d *Daemon) Ready(ctx context.Context) error {
	faults, err := publish.FindFaults(ctx, d.DB, d.Config())
	switch {
	case err != nil:
		return err
	case !d.started.Load():
		return errors.New("starting")
	case faults.NoBookkeeping:
		return fmt.Errorf("the schema %s is gone; restore it, or drop the tables too and restart", d.DB.Book)
	case len(faults.Missing) > 0 && !d.Supervisor.Superseded():
		return fmt.Errorf("not created yet: %s", strings.Join(faults.Missing, ", "))
	case len(faults.Hidden) > 0:
		return fmt.Errorf("row-level security hides rows from indexerd, which needs NO FORCE ROW LEVEL SECURITY or BYPASSRLS: %s", strings.Join(faults.Hidden, ", "))
	}
	return nil
}

// Run indexes and serves until ctx ends, or with Once until the work is done.
func (d *Daemon) Run(ctx context.Context) error {
	serving, stop := context.WithCancel(ctx)
	defer stop()
	group, serving := errgroup.WithContext(serving)
	// A single run takes no ports, so that it can go on beside a daemon.
	if !d.options.Once {
		if err := d.serve(serving, group); err != nil {
			return err
		}
	}
	group.Go(func() error {
		defer stop()
		return d.index(serving)
	})
	err := group.Wait()
	if ctx.Err() != nil && d.options.Once {
		return errors.New("interrupted before every stream was done; the next run goes on from here")
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (d *Daemon) index(ctx context.Context) error {
	if err := d.start(ctx); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	var supervising sync.WaitGroup
	supervising.Go(func() { d.Supervisor.Run(ctx) })
	supervising.Go(func() { d.Hub.Run(ctx, d.GraphQL.Wake) })
	defer supervising.Wait()
	defer stop()
	if d.options.Once {
		if err := d.Supervisor.Await(ctx); err != nil {
			return err
		}
		return d.Ready(ctx)
	}
	supervising.Go(func() { d.watchTables(ctx) })
	for {
		select {
		case cfg := <-d.reloads:
			d.reload(ctx, cfg)
		case <-ctx.Done():
			return nil
		}
	}
}

// start waits for the database, checks the config's SQL there, and only then changes anything.
func (d *Daemon) start(ctx context.Context) error {
	for {
		deployment := d.deployment.Load()
		err := d.check(ctx, deployment)
		d.GraphQL.Apply(deployment.Config, deployment.Plans()...) // the check has completed the plans that need a node
		if err == nil {
			err = d.Store.Migrate(ctx)
		}
		failure, fromDatabase := errors.AsType[*pg.Error](err)
		isOutage := fromDatabase && !failure.Permanent
		if !isOutage || ctx.Err() != nil {
			d.started.Store(err == nil)
			return err
		}
		d.Supervisor.SetOutage(err)
		if err := source.Sleep(ctx, min(d.Config().Supervisor.InitialBackoff, time.Second)); err != nil {
			return err
		}
	}
}

// check finds the mistakes in a config that only its nodes or PostgreSQL can show.
func (d *Daemon) check(ctx context.Context, deployment *streams.Deployment) error {
	stored, err := d.Stored(ctx)
	if err != nil {
		return err
	}
	resolving, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	if _, err := deployment.Resolve(resolving, stored); err != nil {
		return err
	}
	if !NeedsRehearsal(deployment) {
		return nil
	}
	rehearsal, err := d.Rehearse(ctx, deployment)
	for _, warning := range rehearsal.Warnings {
		slog.Warn("a projection's rule is doubtful", "warning", warning)
	}
	return err
}

func (d *Daemon) assign(deployment *streams.Deployment) {
	d.deployment.Store(deployment)
	d.GraphQL.Apply(deployment.Config, deployment.Plans()...)
	jobs := slices.Concat(deployment.Launch(d.Store), d.derivedJobs(deployment), d.webhookJobs(deployment), d.sinkJobs(deployment.Config))
	d.Supervisor.Assign(supervisor.Assignment{Digest: deployment.Digest(), Jobs: jobs, Pace: deployment.Config.Supervisor})
}

// Reload hands a running daemon a new config. If the new config has a mistake, the daemon says so and keeps the config in force.
func (d *Daemon) Reload(ctx context.Context, cfg *config.Config) {
	select {
	case d.reloads <- cfg:
	case <-ctx.Done():
	}
}

// Refuse says in the log and in status why an edit of the config is not applied.
func (d *Daemon) Refuse(err error) {
	slog.Error("the config was not applied, and the old one stays", "error", err)
	d.refusal.Store(&status.Error{
		Summary: "The last edit of the config was not applied",
		Message: err.Error(),
		Phase:   status.PhaseStart,
		Time:    time.Now(),
	})
}

func (d *Daemon) reload(ctx context.Context, cfg *config.Config) {
	old := d.deployment.Load()
	sameDatabases := cfg.Database == old.Config.Database && cfg.GraphQL.DatabaseURL == old.Config.GraphQL.DatabaseURL
	if !sameDatabases || cfg.Listen != old.Config.Listen || cfg.Memory != old.Config.Memory {
		d.Refuse(errors.New("a change to database, graphql.database_url, listen or memory needs a restart"))
		return
	}
	next, err := Compile(ctx, cfg, d.options, old)
	if err != nil {
		d.Refuse(err)
		return
	}
	if err := d.check(ctx, next); err != nil {
		next.Close()
		d.Refuse(err)
		return
	}
	d.assign(next)
	old.Close()
	d.refusal.Store(nil)
	slog.Info("the new config is applied")
}
