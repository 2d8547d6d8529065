package store

import (
	"context"

	"github.com/indexerd/indexerd/internal/pg"
)

// ErrBehind means that the next table does not yet have all that the serving one has.
const ErrBehind pg.Answer = "the new table is behind the serving one"

// SwapHeight returns the height from which the next table of a stream that ends at end has all that the serving one has.
func (st State) SwapHeight(end int64) int64 {
	serving := st.Serving
	if !st.Rebuilding() || serving.ID == 0 || serving.Dataset.Abandoned {
		return -1
	}
	return min(serving.Height, serving.Dataset.Checkpoint.Height, end)
}

// isBehind reports whether the next table lacks heights of the serving one.
// A table of the same dataset has been replayed, and has kept in step since unless its Shaper has no Rows.
func (st State) isBehind(end int64) bool {
	if st.Next.Dataset.ID == st.Serving.Dataset.ID {
		return !st.Next.Definition.IsState() && st.Next.Height < min(st.Next.Dataset.Tip, end) || st.Next.IsStale()
	}
	return st.Next.Height < st.SwapHeight(end)
}

// TakeOver makes the next build the serving one. exchange has to give the table its name, in the same transaction.
// Unless Compare has been called, the write log says that every row may differ.
func (c *Claim) TakeOver(ctx context.Context, turn pg.Turn, end int64, exchange func(ctx context.Context, tx *pg.Tx, old, next Build) error) error {
	return c.write(ctx, c.State().Next.ID, "swapping the table", turn.Wrap, func(ctx context.Context, c change) error {
		st := c.stream
		old, next := st.Serving, st.Next
		if st.isBehind(end) {
			return ErrBehind
		}
		excludeLookups(c.tx, st.Stream)
		entry, err := c.swapEntry(ctx)
		if err != nil {
			return err
		}
		st.Serving = next
		st.Next = Build{}
		st.revision++
		c.tx.Queue(c.tx.SQL("UPDATE book.streams SET serving = next, next = NULL WHERE name = $1"), st.Stream)
		c.log(&next, entry)
		c.logKeys(&next, st.comparison.lostKeys)
		st.comparison = comparison{}
		if err := exchange(ctx, c.tx, old, next); err != nil {
			return err
		}
		// Raw records can give a table back, so only one whose dataset is retired with it is kept.
		if old.Dataset.ID == next.Dataset.ID {
			return c.store.dropBuild(ctx, c.tx, old)
		}
		return nil
	})
}

// swapEntry returns the write log's entry for the swap. It compares only the rows that have changed since Compare, and one page at most.
func (c change) swapEntry(ctx context.Context) (Entry, error) {
	st := *c.stream
	old, next := st.Serving, st.Next
	switch {
	case !st.keepsPrimaryKey():
		return Entry{Kind: ChangeRebuild}, nil
	case next.Definition.IsState():
		return Entry{Kind: ChangeSwap}, nil
	}
	var from int64
	if st.comparison.done {
		var err error
		from, _, err = st.comparePage(ctx, c.tx, st.comparison.differsFrom)
		if err != nil {
			return Entry{}, err
		}
	}
	entry := Entry{Kind: ChangeSwap, Range: new(Heights(from, old.Height))}
	shared := len(st.sharedColumns())
	if shared != len(old.Definition.Columns) || shared != len(next.Definition.Columns) {
		entry.Kind = ChangeReshape
	}
	return entry, nil
}
