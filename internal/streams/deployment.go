// Package streams is the pipeline: it learns a chain's head, fetches ranges in parallel, and commits them in order.
// Backfill, live indexing and rebuilds are all that one loop.
package streams

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/derive/rollup"
	"github.com/indexerd/indexerd/internal/publish"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/sqltext"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/supervisor"
	"github.com/indexerd/indexerd/internal/table"
)

// Options are what a deployment needs beyond its config.
type Options struct {
	Drivers []source.Driver
	// Once ends each stream at the head that its source first saw.
	Once bool
	// Finished, set with Once, reports whether the run has nothing more to expect of a stream.
	Finished func(stream string) bool
	// The observers may be nil.
	ObserveRequest source.Observer
	ObserveCommit  func(stream string, took time.Duration)
}

// A Deployment is a config whose sources are made, and whose streams are checked as far as is possible offline.
type Deployment struct {
	Config  *config.Config
	Streams []*Stream

	options Options
	nodes   map[string]*node
	room    *room
	// inForce is the config that runs now. A stream that a reload has not changed outlives its deployment.
	inForce *atomic.Pointer[config.Config]
}

// Compile checks a config without the network or the database. Sources that are as they were in
// a previous deployment, which may be nil, are shared with it.
func Compile(ctx context.Context, cfg *config.Config, options Options, previous *Deployment) (*Deployment, error) {
	d := &Deployment{Config: cfg, options: options, nodes: map[string]*node{}, room: newRoom(), inForce: new(atomic.Pointer[config.Config])}
	if previous != nil {
		d.room = previous.room
		d.inForce = previous.inForce
	}
	err := d.compile(ctx, previous)
	if err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

func (d *Deployment) compile(ctx context.Context, previous *Deployment) error {
	for _, cfg := range d.Config.Sources {
		n, err := d.nodeFor(cfg, previous)
		if err != nil {
			return err
		}
		n.users.Add(1)
		d.nodes[cfg.Name] = n
	}
	for _, cfg := range d.Config.Streams {
		d.Streams = append(d.Streams, &Stream{Config: cfg, deployment: d, node: d.nodes[cfg.Source]})
	}
	var errs []error
	failures := map[*Stream]error{}
	for _, s := range d.Streams {
		_, err := s.planOffline(ctx, failures)
		if !errors.Is(err, source.ErrOffline) {
			errs = append(errs, err)
		}
	}
	if err := joinDistinct(errs); err != nil {
		return err
	}
	for _, s := range d.Streams {
		errs = append(errs, s.traceAncestry(nil))
	}
	return joinDistinct(errs)
}

// planOffline opens the stream's feed without its node, after those that its lookups read. failures keeps each stream's error.
func (s *Stream) planOffline(ctx context.Context, failures map[*Stream]error) (*table.Plan, error) {
	if s.offline == nil && failures[s] == nil {
		noNode := func(context.Context, string, func(context.Context) ([]byte, error)) ([]byte, error) {
			return nil, source.ErrOffline
		}
		s.offline, failures[s] = s.open(ctx, noNode, func(input *Stream) (*table.Plan, error) { return input.planOffline(ctx, failures) })
		s.planned = s.offline
	}
	if s.offline == nil {
		return nil, failures[s]
	}
	return s.offline.Plan, nil
}

// joinDistinct reports a mistake once, though several sources or children of a stream have met it.
func joinDistinct(errs []error) error {
	told := map[string]bool{}
	var distinct []error
	for _, err := range errs {
		if err != nil && !told[err.Error()] {
			told[err.Error()] = true
			distinct = append(distinct, err)
		}
	}
	return errors.Join(distinct...)
}

func (d *Deployment) nodeFor(cfg config.Source, previous *Deployment) (*node, error) {
	if previous != nil {
		old := previous.nodes[cfg.Name]
		if old != nil && old.cfg.At.Digest() == cfg.At.Digest() {
			return old, nil
		}
	}
	return newNode(cfg, d.options)
}

// Close closes the sources that no other deployment shares.
func (d *Deployment) Close() {
	for _, n := range d.nodes {
		if n.users.Add(-1) == 0 {
			n.close()
		}
	}
}

// Stream finds a stream by name.
func (d *Deployment) Stream(name string) (*Stream, error) {
	var names []string
	for _, s := range d.Streams {
		if s.Config.Name == name {
			return s, nil
		}
		names = append(names, s.Config.Name)
	}
	return nil, fmt.Errorf("%w %q; %s", store.ErrUnknownStream, name, config.Suggest(name, names))
}

// Resolve plans the streams that need something from their node, such as a program's text, unless db has that stored.
// db may be nil. Resolve fails on a mistake in the config, and returns why each other stream is still unplanned.
func (d *Deployment) Resolve(ctx context.Context, db *store.Store) (unplanned map[string]error, err error) {
	failures := make([]error, len(d.Streams))
	var wg sync.WaitGroup
	for i, s := range d.Streams {
		if s.planned == nil {
			wg.Go(func() {
				failures[i] = source.Guard(func() (err error) {
					s.planned, err = s.Open(ctx, db)
					return err
				})
			})
		}
	}
	wg.Wait()
	unplanned = map[string]error{}
	for i, failure := range failures {
		_, mistake := errors.AsType[*config.Error](failure)
		if mistake {
			err = errors.Join(err, failure)
		} else if failure != nil {
			unplanned[d.Streams[i].Config.Name] = failure
		}
	}
	return unplanned, err
}

// Plans returns the plans of the streams that have one so far.
func (d *Deployment) Plans() []*table.Plan {
	var plans []*table.Plan
	for _, s := range d.Streams {
		if s.planned != nil {
			plans = append(plans, s.planned.Plan)
		}
	}
	return plans
}

// Digest covers all that replicas must agree on, and so not their URLs, limits or listeners.
func (d *Deployment) Digest() string {
	parts := map[string]string{}
	for _, s := range d.Streams {
		parts["stream "+s.Config.Name] = s.digest()
	}
	for _, key := range []string{"rollups", "views", "webhooks", "sinks"} {
		parts[key] = d.Config.At.Get(key).Digest()
	}
	for _, p := range d.Config.Projections {
		parts["projection "+p.Name] = p.Digest()
	}
	return table.Digest(parts)
}

// Publisher returns what changes the deployment's tables and views.
func (d *Deployment) Publisher(db *store.Store) publish.Publisher {
	return publish.Publisher{Store: db, InForce: d.inForce.Load}
}

// Launch makes the deployment's config the one in force, and returns a job for each stream.
func (d *Deployment) Launch(db *store.Store) []supervisor.Job {
	d.inForce.Store(d.Config)
	jobs := make([]supervisor.Job, len(d.Streams))
	for i, s := range d.Streams {
		jobs[i] = supervisor.Job{
			Name: s.Config.Name, Kind: status.KindEvents, Source: s.Config.Source, Fingerprint: s.fingerprint(),
			Run:       func(ctx context.Context, attempt *supervisor.Attempt) error { return s.run(ctx, db, attempt) },
			Watch:     func(ctx context.Context, tracker *status.Tracker) error { return s.watch(ctx, db, tracker) },
			WatchHead: s.watchTarget,
		}
		if s.Config.State.Present() {
			jobs[i].Kind = status.KindState
		}
	}
	return jobs
}

func (s *Stream) digest() string {
	parts := []string{s.Config.At.Digest(), s.Config.Start}
	if s.offline != nil {
		parts = append(parts, s.offline.Info.FetchKey, s.offline.Info.DecodeKey)
	} else {
		parts = append(parts, s.node.cfg.Type)
	}
	return table.Digest(parts)
}

// fingerprint covers what a stream's attempt acts on: itself, its source and inputs, the lookups and rollups that read it, and the views that may read them.
func (s *Stream) fingerprint() string {
	cfg := s.deployment.Config
	parts := []string{s.digest(), s.node.cfg.At.Digest(), table.Digest(s.ancestors), table.Digest(cfg.LookupKeys(s.Config.Name))}
	ownTables := []string{s.Config.Table}
	var allTables []string
	for _, other := range cfg.Streams {
		allTables = append(allTables, other.Table)
	}
	for _, r := range cfg.Rollups {
		allTables = append(allTables, r.Name)
		if rollup.Reads(r, s.Config.Name) {
			parts = append(parts, r.Name, r.At.Digest())
			ownTables = append(ownTables, r.Name)
		}
	}
	for _, view := range cfg.Views {
		named := func(name string) bool { return sqltext.Mentions(view.SQL, name) }
		if slices.ContainsFunc(ownTables, named) || !slices.ContainsFunc(allTables, named) {
			parts = append(parts, view.Name, view.SQL)
		}
	}
	return table.Digest(parts)
}
