package streams

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/indexerd/indexerd/internal/backoff"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/supervisor"
	"github.com/indexerd/indexerd/internal/table"
)

// keepServingTable has the table in use go on taking blocks, by its stored definition, while the next one is built.
// Where that cannot be done, the table stands still, and status says so.
func (l *life) keepServingTable(ctx context.Context) {
	serving := l.claim.State().Serving
	// A table that has never caught up would only compete with its successor, and a single run is about to replace it.
	if l.stream.deployment.options.Once || !serving.Backfilled || !serving.InStep() || serving.Dataset.Abandoned {
		l.setStandingStill(true)
		return
	}
	feed, err := l.stream.reopen(ctx, l.publisher.Store, serving, l.table.feed)
	if err != nil {
		l.log.Info("the table in use stands still until the new one takes over", "why", err)
		l.setStandingStill(true)
		return
	}
	l.keeping = startTask(ctx, func(ctx context.Context) error { return l.keep(ctx, serving.ID, feed) })
}

// keep runs the serving table's pipeline until the table is replaced. Its failures are no failures of the stream.
func (l *life) keep(ctx context.Context, build int64, feed *Feed) error {
	pace := l.stream.deployment.Config.Supervisor
	waits := backoff.Doubling(pace.InitialBackoff, pace.MaxBackoff)
	for failures := uint64(0); ; failures++ {
		// Status tells of the table that is being built, so this pipeline reports to a tracker that nobody reads.
		p := l.stream.newPipeline(l.publisher.Store, l.claim, build, feed, status.NewTracker(status.Stream{}))
		running := startTask(ctx, p.run)
		select {
		case <-p.caughtUp:
			failures = 0
			l.setStandingStill(false)
		case <-running.ended():
		}
		<-running.ended()
		err := running.err
		replaced := p.writer.Build().ID == 0
		if err == nil || ctx.Err() != nil || replaced {
			return err
		}
		if supervisor.IsConflict(err) {
			l.abort(err)
			return err
		}
		l.setStandingStill(true)
		l.log.Warn("the table in use cannot take blocks", "error", err)
		wait, _ := waits(failures)
		if err := source.Sleep(ctx, wait); err != nil {
			return err
		}
	}
}

func (l *life) setStandingStill(still bool) {
	l.attempt.Update(func(st *status.Stream) { st.StandingStill = still })
}

// reopen returns the feed and plan that a table was made with. current is the feed of the config.
func (s *Stream) reopen(ctx context.Context, db *store.Store, b store.Build, current *Feed) (*Feed, error) {
	made := func(f *Feed) bool {
		return f.FetchKey == b.Dataset.FetchKey && f.Info.DecodeKey == b.Definition.Decoder
	}
	feed := *current.asOutgoing(b)
	if !made(&feed) {
		stored, err := s.openStored(ctx, db, b, current)
		if err != nil {
			return nil, err
		}
		feed = *stored.asOutgoing(b)
		if !made(&feed) {
			return nil, errors.New("its decoder or its factory has left the config")
		}
	}
	plan, err := table.RestorePlan(s.Config, b.Definition, feed.Info)
	if err != nil {
		return nil, fmt.Errorf("its columns cannot be made as they were: %w", err)
	}
	plan.Inputs, err = s.planInputs(plan.Definition, plannerWith(ctx, db))
	if err != nil {
		return nil, fmt.Errorf("its lookups cannot be made as they were: %w", err)
	}
	feed.Plan = plan
	return &feed, nil
}

// openStored opens the selector that the config had for a table. The feed has no plan.
func (s *Stream) openStored(ctx context.Context, db *store.Store, b store.Build, current *Feed) (*Feed, error) {
	if b.Selector == nil {
		return nil, errors.New("what it asked of the node was not stored")
	}
	section, err := s.Config.Selector().Restore(b.Selector)
	if err != nil {
		return nil, err
	}
	feed, err := s.openSelector(ctx, source.Selector{State: b.Definition.IsState(), Section: section, HasStart: true, Each: b.Definition.Each, Recall: db.Recall(s.Config.Name, false)})
	if err != nil {
		return nil, fmt.Errorf("its selector no longer opens: %w", err)
	}
	factory := feed.Info.Factory
	if factory != nil && slices.Equal(factory, current.Info.Factory) {
		feed.bindTo(s.ancestry)
	}
	if factory != nil && feed.parents == nil {
		return nil, errors.New("its factory has left the config")
	}
	return feed, nil
}
