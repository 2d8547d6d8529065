package streams

import (
	"context"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/supervisor"
	"github.com/indexerd/indexerd/internal/table"
)

const rebuilding = "rebuilding from raw records"

// replay gives the active table the rows of all raw records that it lacks.
func (a *attempt) replay(ctx context.Context) error {
	b := a.writer.State().Active
	if b.ReplayKey != nil {
		return a.replayEntries(ctx, b.Dataset.ID, *b.ReplayKey)
	}
	all := span{b.Height + 1, min(b.Dataset.Tip, a.end())}
	if all.length() <= 0 {
		return nil
	}
	a.tracker.Update(func(st *status.Stream) { st.Detail, st.TargetHeight = rebuilding, all.to })
	w := a.newWritingWalk(newCutter(0, source.MaxBatchBytes/2), min(runtime.GOMAXPROCS(0), 4))
	w.load = func(ctx context.Context, asked span) (*piece, error) {
		batch, err := a.db.Events(ctx, b.Dataset.ID, asked.from, asked.to)
		if err != nil {
			return nil, err
		}
		p := newPiece(batch)
		p.out, err = a.feed.Rows(ctx, batch.Records)
		return p, err
	}
	w.commit = func(ctx context.Context, pieces []*piece) error {
		out, records := merge(pieces)
		defer a.tracker.Advanced()
		return a.committed(records, out.Skips, func() (store.Result, error) { return a.writer.Replay(ctx, pieces[len(pieces)-1].to, out) })
	}
	return w.run(ctx, all)
}

// replayEntries fills a state table from the stored values of its keys. It decodes one page while it commits another.
func (a *attempt) replayEntries(ctx context.Context, dataset int64, after string) error {
	const pageKeys = 10000
	type page struct {
		through *string // nil after the last
		records int
		out     table.Output
	}
	a.explain(rebuilding)
	pages := make(chan page)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(supervisor.Guard(func() error {
		defer close(pages)
		for more := true; more; {
			records, err := a.db.EntriesAfter(ctx, dataset, after, pageKeys, true)
			if err != nil {
				return err
			}
			next := page{records: len(records)}
			if more = len(records) > 0; more {
				after = records[len(records)-1].Key
				next.through = new(after)
			}
			if next.out, err = a.feed.Rows(ctx, records); err != nil {
				return err
			}
			select {
			case pages <- next:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return nil
	}))
	group.Go(supervisor.Guard(func() error {
		for p := range pages {
			if err := a.committed(p.records, p.out.Skips, func() (store.Result, error) { return a.writer.ReplayEntries(ctx, p.through, p.out) }); err != nil {
				return err
			}
			if p.records > 0 {
				a.tracker.Advanced()
			}
		}
		return nil
	}))
	return group.Wait()
}
