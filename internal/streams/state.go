package streams

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/table"
)

// A stateTable is the pipeline of a table with a row for each key. It follows only final heights, and so is never rewound.
type stateTable struct {
	*pipeline
	keys store.StateWriter
	// tracer is nil unless the chain names keys by their hashes.
	tracer *tracer
}

func (t *stateTable) workers() ([]worker, error) {
	switch feed := t.feed.Feed.(type) {
	case source.Mirror:
		t.opened()
		return []worker{func(ctx context.Context) error { return t.mirror(ctx, feed) }}, nil
	case source.Fetcher:
		f := &follower{pipeline: t.pipeline}
		t.tracer = newTracer(t.feed, t.db, t.dataset().ID)
		if t.tracer != nil {
			f.atGoal = t.relist
		}
		return []worker{f.run}, nil
	}
	return nil, source.Permanent(errors.New("the feed's state can be neither fetched nor mirrored"))
}

// prepare keeps the records, since only a key's newest is decoded.
func (t *stateTable) prepare(_ context.Context, batch source.Batch) (*piece, error) {
	p := newPiece(batch)
	p.records = batch.Records
	return p, nil
}

func (t *stateTable) commit(ctx context.Context, pieces []*piece, progress store.Progress) error {
	var records []source.Raw
	var writes []source.Write
	for _, p := range pieces {
		records = append(records, p.records...)
		writes = append(writes, p.writes...)
	}
	if t.tracer == nil {
		return t.put(ctx, records, store.Put{Progress: progress})
	}
	written, trace, err := t.tracer.trace(ctx, records, writes)
	if err != nil {
		return err
	}
	return t.put(ctx, append(records, written...), store.Put{Trace: trace, Progress: progress})
}

func (t *stateTable) audit(ctx context.Context, _ source.Head) (bool, error) {
	return false, t.feed.mustNotBeForked(ctx, t.checkpoint())
}

// finalize has nothing to do, since every checkpoint of a state table is final.
func (t *stateTable) finalize(context.Context, int64) error { return nil }

func (t *stateTable) needsPending() bool { return true }

func (t *stateTable) takeDue(ctx context.Context, limit int) ([]source.Raw, error) {
	return t.keys.TakeDue(ctx, limit)
}

func (t *stateTable) commitArrived(ctx context.Context, _, arrived []source.Raw) error {
	defer t.tracker.Advanced()
	return t.put(ctx, arrived, store.Put{Arrived: arrived})
}

func (t *stateTable) replay(ctx context.Context) error {
	if err := t.copyState(ctx); err != nil {
		return err
	}
	for t.writer.Build().ReplayKey != nil {
		t.explain(rebuilding)
		began := time.Now()
		result, keys, err := t.keys.Replay(ctx)
		if err != nil {
			return err
		}
		t.reportCommit(began, keys, 0, result)
		if keys > 0 {
			t.tracker.Advanced()
		}
	}
	return nil
}

// put commits records, together with the rest of a put.
func (t *stateTable) put(ctx context.Context, records []source.Raw, put store.Put) error {
	put, err := t.feed.completePut(ctx, records, put)
	if err != nil {
		return err
	}
	began := time.Now()
	result, err := t.keys.Put(ctx, put)
	if err != nil {
		return err
	}
	t.reportCommit(began, len(put.Records), put.Skips, result)
	return nil
}

// completePut adds records and their rows to a put. Of several for one key, only the newest counts.
func (f *Feed) completePut(ctx context.Context, records []source.Raw, put store.Put) (_ store.Put, err error) {
	put.Records = slices.Grow(put.Records, len(records))
	for _, r := range records {
		// A key that is too long gets no row whatever its value, so it does not wait for one.
		r.Pending = r.Pending && len(r.Key) <= table.MaxKeyBytes
		if r.Pending {
			put.Pending = append(put.Pending, r)
		} else {
			put.Records = append(put.Records, r)
		}
	}
	put.Records = newestByKey(put.Records)
	put.Pending = newestByKey(put.Pending)
	put.Output, err = f.Rows(ctx, put.Records)
	return put, err
}

// newestByKey keeps each key's greatest version, and of equal ones the last, in the order of the keys.
func newestByKey(records []source.Raw) []source.Raw {
	slices.SortStableFunc(records, func(a, b source.Raw) int { return cmp.Or(cmp.Compare(a.Key, b.Key), a.Compare(b.Position)) })
	newest := records[:0]
	for i, r := range records {
		if i+1 == len(records) || records[i+1].Key != r.Key {
			newest = append(newest, r)
		}
	}
	return newest
}
