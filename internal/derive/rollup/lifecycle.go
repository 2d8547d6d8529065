package rollup

import (
	"context"
	"fmt"
	"slices"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store"
)

// Create makes an empty build of a checked definition, beside any that serves, and returns its id.
func Create(ctx context.Context, tx *pg.Tx, name string, def Definition) (id int64, err error) {
	if err := store.ClaimNames(ctx, tx, status.KindRollup, name, []string{name}); err != nil {
		return 0, err
	}
	err = tx.Scan(ctx, tx.SQL("INSERT INTO book.rollups (name, id, definition) VALUES ($1, nextval('book.ids'), $2) RETURNING id"), []any{name, def}, &id)
	if err != nil {
		return 0, fmt.Errorf("recording a new table: %w", err)
	}
	for _, in := range def.Inputs {
		tx.Queue(tx.SQL("INSERT INTO book.inputs (dependant, stream, build) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING"), id, in.Stream, in.Build)
	}
	tx.Queue(tx.SQL("UPDATE book.streams SET next = $2 WHERE name = $1"), name, id)
	statements := def.DDL(tx.DB, store.Aside(tx.DB, id), store.KeyIndex(id))
	if len(def.Keys()) == 0 {
		// An aggregate without GROUP BY has its one row even over no rows.
		totals := slices.Concat(pg.Array(def.columns("sum", "count"), func(c column) string { return c.Name }), []string{"_rows"})
		zeros := pg.Join(totals, ", ", func(string) string { return "0" })
		statements = append(statements, "INSERT INTO "+store.Aside(tx.DB, id)+" ("+pg.QuoteAll(totals)+") VALUES ("+zeros+")")
	}
	if err := tx.Exec(ctx, statements...); err != nil {
		return 0, fmt.Errorf("creating the table: %w", err)
	}
	return id, store.PrepareAside(ctx, tx, id, name)
}

// Adopt gives a locked build a checked definition with the same digest, which may know more about how to keep it.
// The columns keep their order, since the write log spells keys in that order.
func (b *Build) Adopt(tx *pg.Tx, def Definition) {
	place := func(c column) int {
		return slices.IndexFunc(b.Columns, func(stored column) bool { return stored.Name == c.Name })
	}
	def.Columns = slices.SortedFunc(slices.Values(def.Columns), func(x, y column) int { return place(x) - place(y) })
	tx.Queue(tx.SQL("UPDATE book.rollups SET definition = $2 WHERE id = $1"), b.ID, def)
}

// MarkBackfilled notes that a locked build has caught up and has its indexes.
func (b *Build) MarkBackfilled(tx *pg.Tx) {
	tx.Queue(tx.SQL("UPDATE book.rollups SET backfilled = true WHERE id = $1"), b.ID)
	b.Backfilled = true
	b.log(tx, store.Entry{Kind: store.ChangeRebuild})
}

// TakeOver records that a locked build is now the serving one. The caller gives the table its name.
func (b *Build) TakeOver(tx *pg.Tx) {
	tx.Queue(tx.SQL("UPDATE book.streams SET serving = $2, next = NULL WHERE name = $1"), b.Name, b.ID)
	b.Serving = true
	b.log(tx, store.Entry{Kind: store.ChangeRebuild})
}

// Drop drops a locked build, with its table.
func (b *Build) Drop(ctx context.Context, tx *pg.Tx) error {
	tx.Queue(tx.SQL(`WITH
		build AS (DELETE FROM book.rollups WHERE id = $1),
		inputs AS (DELETE FROM book.inputs WHERE dependant = $1)
		UPDATE book.streams SET serving = nullif(serving, $1), next = nullif(next, $1) WHERE name = $2`), b.ID, b.Name)
	return store.DropTable(ctx, tx, b.Name, b.ID)
}

// LockReaders locks and returns all builds of the rollups that read some builds of a stream.
func LockReaders(ctx context.Context, tx *pg.Tx, builds ...int64) ([]*Build, error) {
	return lockAndLoad(ctx, tx, reading, builds)
}

// Readers is LockReaders without the locks.
func Readers(ctx context.Context, tx *pg.Tx, builds ...int64) ([]*Build, error) {
	return load(ctx, tx, reading, builds)
}

// Reads reports whether the build is derived from a certain build of a stream, and is still updated.
func (b *Build) Reads(build int64) bool { return !b.StandingStill && b.streamOf(build) != "" }

// Retire makes those rollups of a stream's builds stand still that have left the config.
func Retire(ctx context.Context, tx *pg.Tx, cfg *config.Config, builds ...int64) error {
	configured := pg.Array(cfg.Rollups, func(r config.Rollup) string { return r.Name })
	removed, err := lockAndLoad(ctx, tx, reading+" AND NOT r.standing_still AND r.name <> ALL ($2)", builds, configured)
	for _, b := range removed {
		b.standStill(tx)
	}
	return err
}
