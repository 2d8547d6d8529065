package streams

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/table"
)

const rebuilding = "rebuilding from raw records"

// An eventTable is the pipeline of a table with a row for each event.
type eventTable struct {
	*pipeline
	events store.EventWriter
	tip    sync.Mutex // makes previews and their confirmation take turns
	// cohort is the one that the store has been told the table is written with, or nil.
	cohort *string
}

func (t *eventTable) workers() ([]worker, error) {
	_, fetches := t.feed.Feed.(source.Fetcher)
	if !fetches {
		return nil, source.Permanent(errors.New("the feed's events cannot be fetched by height"))
	}
	f := &follower{pipeline: t.pipeline, factory: t.newFactory(), lookups: t.newLookups(), together: t.followTogether}
	workers := []worker{t.copying(f)}
	if f.lookups != nil {
		workers = append(workers, f.lookups.keepRefreshing)
	}
	// A table with lookups has no previews, and neither has the table that it is to replace.
	looksUp := f.lookups != nil || len(t.stream.Config.Lookups()) > 0
	previewer, previews := t.feed.Feed.(source.Previewer)
	if previews && !looksUp && t.node.cfg.Follow.Tip && !t.isSingleRun() {
		workers = append(workers, func(ctx context.Context) error { return t.preview(ctx, previewer) })
	}
	return workers, nil
}

func (t *eventTable) prepare(ctx context.Context, batch source.Batch) (p *piece, err error) {
	p = newPiece(batch)
	p.raw, p.rawOwners = t.pooled.pack(batch)
	p.out, err = t.feed.Rows(ctx, batch.Records)
	return p, err
}

func (t *eventTable) commit(ctx context.Context, pieces []*piece, progress store.Progress) error {
	t.tip.Lock()
	defer t.tip.Unlock()
	write, records, err := t.planWrite(ctx, pieces, progress)
	if err != nil {
		return err
	}
	return t.write(ctx, write, records)
}

// planWrite returns the write that stores some pieces, and how many records that has. The caller keeps previews out until it is committed.
func (t *eventTable) planWrite(ctx context.Context, pieces []*piece, progress store.Progress) (write store.Write, records int, err error) {
	if err := t.copier.checkJoins(ctx, pieces); err != nil {
		return write, 0, err
	}
	all := store.Heights(pieces[0].from, pieces[len(pieces)-1].to)
	write = store.Write{Range: &all, Progress: progress}
	for _, p := range pieces {
		write.Raw.Add(p.raw)
	}
	previewed := all.From.Height <= t.dataset().Tip
	if !previewed {
		write.Output, records = merge(pieces)
		return write, records, nil
	}
	events, err := write.Raw.Unpack()
	if err != nil {
		return write, 0, err
	}
	return t.reconcile(ctx, all, events, progress)
}

func (t *eventTable) finalize(ctx context.Context, height int64) error {
	_, err := t.events.Write(ctx, store.Write{Progress: store.Progress{FinalThrough: &height}})
	return err
}

func (t *eventTable) write(ctx context.Context, write store.Write, records int) error {
	began := time.Now()
	result, err := t.events.Write(ctx, write)
	if err != nil {
		return err
	}
	t.reportCommit(began, records, write.Skips, result)
	return nil
}

func (t *eventTable) needsPending() bool { return false }

func (t *eventTable) takeDue(ctx context.Context, limit int) ([]source.Raw, error) {
	return t.events.TakeDue(ctx, limit)
}

// commitArrived has each event join the table at its own position.
func (t *eventTable) commitArrived(ctx context.Context, due, arrived []source.Raw) error {
	late := make([]store.Late, len(arrived))
	skips := 0
	for i, record := range arrived {
		asked := slices.IndexFunc(due, func(r source.Raw) bool { return r.Position == record.Position })
		if asked < 0 || record.Pending {
			return fmt.Errorf("the source completed a record at height %d, index %d that it was not asked for", record.Height, record.Index)
		}
		out, err := t.feed.Rows(ctx, arrived[i:i+1])
		if err != nil {
			return err
		}
		write := store.Write{Range: &store.Range{From: record.Position, To: record.Position}, Raw: store.Pack(arrived[i : i+1]), Output: out}
		late[i] = store.Late{Write: write, Asked: due[asked]}
		skips += out.Skips
	}
	began := time.Now()
	result, err := t.events.WriteLate(ctx, late)
	if err != nil {
		return err
	}
	t.reportCommit(began, 0, skips, result)
	return nil
}

// replay reads the final heights in parallel. The table in use may be adding and changing the newest meanwhile, so those are read in turn with it.
func (t *eventTable) replay(ctx context.Context) error {
	for {
		t.events.BeginReplay()
		b := t.writer.Build()
		through := min(b.Dataset.Tip, t.stream.end())
		if b.Height >= through {
			return nil
		}
		t.tracker.Update(func(st *status.Stream) {
			st.Detail = rebuilding
			st.TargetHeight = through
		})
		// An inquiry may need the node, which no transaction may wait for.
		asks := t.feed.Info.Inquiry != nil
		if !asks {
			through = min(through, b.Dataset.Final.Height)
		}
		err := t.walkStored(ctx, span{b.Height + 1, through}, t.events.Replay)
		if err != nil && !errors.Is(err, store.ErrStale) {
			return err
		}
		if asks {
			continue
		}
		began := time.Now()
		result, records, err := t.events.ReplayRest(ctx, t.stream.end())
		if err != nil {
			return err
		}
		t.reportCommit(began, records, 0, result)
		t.tracker.Advanced()
	}
}

// A rowWriter commits the rows of the raw records in some heights.
type rowWriter func(ctx context.Context, from, through int64, out table.Output) (store.Result, error)

// walkStored reads and decodes raw records in parallel, and writes their rows in order.
func (t *eventTable) walkStored(ctx context.Context, all span, write rowWriter) error {
	if all.length() <= 0 {
		return nil
	}
	const mostWorkers = 4
	dataset := t.dataset().ID
	w := t.stream.newWalk(newCutter(0, source.MaxBatchBytes/2), min(runtime.GOMAXPROCS(0), mostWorkers))
	w.load = func(ctx context.Context, asked span) (*piece, error) {
		batch, err := t.db.Events(ctx, dataset, asked.from, asked.to)
		if err != nil {
			return nil, err
		}
		p := newPiece(batch)
		p.out, err = t.feed.Rows(ctx, batch.Records)
		return p, err
	}
	w.commit = func(ctx context.Context, pieces []*piece) error {
		began := time.Now()
		out, records := merge(pieces)
		result, err := write(ctx, pieces[0].from, pieces[len(pieces)-1].to, out)
		if err != nil {
			return err
		}
		t.reportCommit(began, records, out.Skips, result)
		t.tracker.Advanced()
		return nil
	}
	return w.run(ctx, all)
}
