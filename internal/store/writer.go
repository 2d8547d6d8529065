package store

import (
	"context"
	"errors"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/table"
)

// A Writer writes one stream, for as long as nobody else does. It is safe for concurrent use.
// After a failed write its outcome is unknown: claim the stream again.
type Writer struct {
	store *Store
	plan  *table.Plan

	writing sync.Mutex   // held for a whole write
	mu      sync.RWMutex // guards state
	state   State
}

// Result counts what a write did.
type Result struct{ Rows, Rejects int64 }

// State returns the stream as of its last write.
func (w *Writer) State() State {
	w.mu.RLock()
	defer w.mu.RUnlock()
	return w.state
}

type change func(ctx context.Context, t *tx, st *State) error

// write applies a change behind the fence.
func (w *Writer) write(ctx context.Context, apply change) error { return w.transact(ctx, false, apply) }

// rearrange is write for a change to the deployment's tables, rollups or views.
func (w *Writer) rearrange(ctx context.Context, apply change) error {
	return w.transact(ctx, true, apply)
}

func (w *Writer) transact(ctx context.Context, layout bool, apply change) error {
	w.writing.Lock()
	defer w.writing.Unlock()
	st := w.State()
	err := w.store.inTx(ctx, st.Stream, func(ctx context.Context, t *tx) error {
		if layout {
			t.lockLayout()
		}
		if err := t.raiseFence(ctx, &st); err != nil {
			return err
		}
		if err := apply(ctx, t, &st); err != nil {
			return err
		}
		t.save(&st)
		return nil
	})
	if err == nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.state = st
	}
	return err
}

// raiseFence locks the stream, if it is still as st has it. A height would not do as the fence, since a rewind can bring one back.
func (t *tx) raiseFence(ctx context.Context, st *State) error {
	known := st.layout
	err := t.scan(ctx, t.sql("UPDATE book.streams SET fence = fence + 1 WHERE name = $1 AND fence = $2 RETURNING fence, layout"),
		[]any{st.Stream, st.fence}, &st.fence, &st.layout)
	if errors.Is(err, pgx.ErrNoRows) {
		return ErrConflict
	}
	if err == nil && st.layout != known {
		st.rollups, err = t.rollupsFedBy(ctx, st.Stream)
	}
	return err
}

// intervene applies a change to a stream that some replica may be running. That replica starts afresh.
func (s *Store) intervene(ctx context.Context, stream string, apply change) error {
	return s.inTx(ctx, "", func(ctx context.Context, t *tx) error {
		t.queue(t.sql("UPDATE book.streams SET fence = fence + 1, epoch = epoch + 1 WHERE name = $1"), stream)
		st, err := t.loadForWriting(ctx, stream)
		if err != nil {
			return err
		}
		if err := apply(ctx, t, &st); err != nil {
			return err
		}
		t.save(&st)
		return nil
	})
}

// Identify binds the stream to the node's chain. It fails, and changes nothing, if the stream's data is from another.
func (w *Writer) Identify(ctx context.Context, chain string) error {
	st := w.State()
	for _, b := range []Build{st.Active, st.Serving} {
		// A mirror stores keys long before its first checkpoint.
		d := b.Dataset
		if used := d.Tip >= d.Start || b.Definition.Key != ""; used && d.Chain != "" && d.Chain != chain && !d.Abandoned {
			return &WrongChain{Stored: d.Chain, Node: chain}
		}
	}
	if st.Active.Dataset.Chain == chain {
		return nil
	}
	return w.write(ctx, func(_ context.Context, _ *tx, st *State) error {
		st.Active.Dataset.Chain = chain
		return nil
	})
}

// WrongChain is the error of Identify.
type WrongChain struct{ Stored, Node string }

func (e *WrongChain) Error() string {
	return "the node is on the chain " + e.Node + ", but the stream's data is from " + e.Stored +
		"; correct the source's url, or run `indexerd checkpoint delete` to index this chain instead"
}
