package store

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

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

// TakeOver makes the next build the serving one. exchange has to give the table its name, in the same transaction.
func (c *Claim) TakeOver(ctx context.Context, turn pg.Turn, end int64, exchange func(ctx context.Context, tx *pg.Tx, old, next Build) error) error {
	return c.write(ctx, c.State().Next.ID, "swapping the table", turn.Wrap, func(ctx context.Context, c change) error {
		st := c.stream
		old, next := st.Serving, st.Next
		// A table of the same dataset has been replayed, and has kept in step since.
		if next.Dataset.ID != old.Dataset.ID && next.Height < st.SwapHeight(end) {
			return ErrBehind
		}
		oldTable, nextTable := c.table(&old), c.table(&next)
		st.Serving = next
		st.Next = Build{}
		st.revision++
		c.tx.Queue(c.tx.SQL("UPDATE book.streams SET serving = next, next = NULL WHERE name = $1"), st.Stream)
		if err := c.logTakeOver(ctx, old, oldTable, nextTable); err != nil {
			return err
		}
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

// logTakeOver tells the readers of the log, and gives them only what the old table never had.
func (c change) logTakeOver(ctx context.Context, old Build, oldTable, nextTable string) error {
	const keysPerChange = 10000
	next := &c.stream.Serving
	c.log(next, Entry{Kind: ChangeRebuild})
	key := next.Definition.Key
	switch {
	case old.ID == 0 || key != old.Definition.Key:
	case !next.Definition.IsState() && next.Height > old.Height:
		c.log(next, Entry{Kind: ChangeInsert, Range: new(Heights(old.Height+1, next.Height))})
	case next.Definition.IsState() && old.Dataset.ID != next.Dataset.ID:
		c.tx.AllowScans()
		keys, err := pg.Collect(ctx, c.tx, pgx.RowTo[string], fmt.Sprintf(
			"(SELECT %s::text FROM %s EXCEPT SELECT %[1]s::text FROM %[3]s) UNION SELECT %[1]s::text FROM %[3]s WHERE _height > $1",
			pg.Quote(key), oldTable, nextTable), old.Height)
		if err != nil {
			return fmt.Errorf("comparing the keys of the old and the new table: %w", err)
		}
		for chunk := range slices.Chunk(keys, keysPerChange) {
			c.logKeys(next, chunk)
		}
	}
	return nil
}
