package projection

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/store"
)

// Create makes an empty build, beside any that serves, and returns its id.
func Create(ctx context.Context, tx *pg.Tx, name string, def Definition) (id int64, err error) {
	err = tx.Scan(ctx, tx.SQL("INSERT INTO book.projections (name, definition) VALUES ($1, $2) RETURNING id"), []any{name, def}, &id)
	if err != nil {
		return 0, fmt.Errorf("recording a new build: %w", err)
	}
	tx.Queue(tx.SQL(`INSERT INTO book.inputs (dependant, stream, build, sequence)
		SELECT $1, name, coalesce(serving, 0), sequence FROM book.streams WHERE name = ANY ($2)`), id, def.Streams())
	tx.Queue(tx.SQL("UPDATE book.streams SET next = $2 WHERE name = $1"), name, id)
	for _, t := range def.Tables {
		if err := t.create(ctx, tx, id); err != nil {
			return 0, fmt.Errorf("creating the table %s: %w", t.Name, err)
		}
	}
	return id, nil
}

func (t Table) create(ctx context.Context, tx *pg.Tx, build int64) error {
	var id int64
	err := tx.Scan(ctx, tx.SQL("INSERT INTO book.projection_tables (build, name, definition) VALUES ($1, $2, $3) RETURNING id"), []any{build, t.Name, t}, &id)
	if err != nil {
		return err
	}
	aside := store.Aside(tx.DB, id)
	// The guard would run for each statement of each event. It covers all writes once the journal starts.
	if err := tx.Exec(ctx, append(t.DDL(aside, id), store.Guard(tx.DB, aside, store.Truncation))...); err != nil {
		return err
	}
	return store.PrepareAside(ctx, tx, id, t.Name)
}

// Lock keeps a build as it was loaded until the transaction ends. It fails with store.ErrConflict if the build has changed since.
func (b *Build) Lock(ctx context.Context, tx *pg.Tx) error {
	found, err := pg.Collect(ctx, tx, pgx.RowTo[int64], tx.SQL("SELECT id FROM book.projections WHERE id = $1 AND version = $2 FOR UPDATE"), b.ID, b.version)
	if err != nil {
		return fmt.Errorf("locking the build: %w", err)
	}
	if len(found) == 0 {
		return store.ErrConflict
	}
	return nil
}

// StandStill stops all updates of a locked build.
func (b *Build) StandStill(_ context.Context, tx *pg.Tx) error {
	tx.Queue(tx.SQL("UPDATE book.projections SET standing_still = true, version = version + 1 WHERE id = $1"), b.ID)
	return nil
}

// MarkBackfilled notes that a locked build has caught up.
func (b *Build) MarkBackfilled(ctx context.Context, tx *pg.Tx) error {
	if err := b.startJournal(ctx, tx); err != nil {
		return err
	}
	tx.Queue(tx.SQL("UPDATE book.projections SET backfilled = true, version = version + 1 WHERE id = $1"), b.ID)
	if !b.Serving {
		return nil
	}
	for _, t := range b.Tables {
		if err := store.LogNext(ctx, tx, t.Name, store.Entry{Kind: store.ChangeRebuild}); err != nil {
			return err
		}
	}
	return nil
}

// TakeOver records that a locked build is now the serving one, in place of old, which may be nil. The caller gives the tables their names.
func (b *Build) TakeOver(ctx context.Context, tx *pg.Tx, old *Build) error {
	tx.Queue(tx.SQL(`WITH p AS (UPDATE book.projections SET version = version + 1 WHERE id = $2)
		UPDATE book.streams SET serving = $2, next = NULL WHERE name = $1`), b.Name, b.ID)
	if !b.Backfilled {
		return nil
	}
	for _, t := range b.Tables {
		if err := b.logTakeOver(ctx, tx, t, old); err != nil {
			return fmt.Errorf("comparing the old and the new rows of %s: %w", t.Name, err)
		}
	}
	return nil
}

// logTakeOver tells a table's followers of the swap, and then of the keys that differ, if the two tables can be compared.
func (b *Build) logTakeOver(ctx context.Context, tx *pg.Tx, t Table, old *Build) error {
	var differing string
	if old != nil && old.Backfilled {
		i := slices.IndexFunc(old.Tables, func(before Table) bool { return before.Name == t.Name && before.hasKeyOf(t) })
		if i >= 0 {
			differing = differingKeys(old.Tables[i], t, old.Table(t.Name), b.Table(t.Name))
		}
	}
	err := tx.Parse(ctx, differing)
	// Someone may have dropped or altered the serving table, which the swap is about to mend.
	if differing == "" || pg.HasCode(err, pg.CodeBadSQL) {
		return store.LogNext(ctx, tx, t.Name, store.Entry{Kind: store.ChangeRebuild})
	}
	if err != nil {
		return err
	}
	if err := store.LogNext(ctx, tx, t.Name, store.Entry{Kind: store.ChangeSwap}); err != nil {
		return err
	}
	tx.AllowScans()
	store.LogKeys(tx, t.Name, differing)
	return tx.Flush(ctx)
}

// differingKeys returns a query for the keys, as the write log spells them, whose rows differ in the columns that two tables share.
func differingKeys(old, next Table, oldName, nextName string) string {
	shared := slices.DeleteFunc(next.Names(), func(name string) bool { return !slices.Contains(old.Names(), name) })
	return fmt.Sprintf("SELECT to_json(%s)::text FROM %s AS _old FULL JOIN %s AS _new USING (%s) WHERE %s <> %s",
		texts("", next.Key), oldName, nextName, pg.QuoteAll(next.Key), texts("_old.", shared), texts("_new.", shared))
}

// Drop drops a build, with its tables and functions.
func (b *Build) Drop(ctx context.Context, tx *pg.Tx) error {
	tx.Queue(tx.SQL(`WITH
		build AS (DELETE FROM book.projections WHERE id = $1),
		tables AS (DELETE FROM book.projection_tables WHERE build = $1),
		inputs AS (DELETE FROM book.inputs WHERE dependant = $1),
		journal AS (DELETE FROM book.journal WHERE build = $1),
		quarantine AS (DELETE FROM book.quarantine WHERE build = $1)
		UPDATE book.streams SET serving = nullif(serving, $1), next = nullif(next, $1) WHERE name = $2`), b.ID, b.Name)
	for _, t := range b.Tables {
		if err := store.DropTable(ctx, tx, t.Name, b.TableIDs[t.Name]); err != nil {
			return err
		}
	}
	// A table that someone has renamed still has its trigger, which goes with the function.
	statements, err := pg.Collect(ctx, tx, pgx.RowTo[string], `SELECT format('DROP FUNCTION %s CASCADE', oid::regprocedure)
		FROM pg_proc WHERE pronamespace = to_regnamespace($1) AND starts_with(proname, $2)`, pg.Quote(tx.Book), store.OwnedPrefix(b.ID))
	if err == nil {
		err = tx.Exec(ctx, statements...)
	}
	if err != nil {
		return fmt.Errorf("dropping the functions of %s: %w", b.Name, err)
	}
	return nil
}

// DropAll drops every build of a projection, and returns the names that the serving tables had.
func DropAll(ctx context.Context, tx *pg.Tx, name string) (tables []string, err error) {
	builds, err := Builds(ctx, tx, name)
	if err != nil {
		return nil, err
	}
	for _, b := range builds {
		if err := b.Drop(ctx, tx); err != nil {
			return nil, err
		}
		if b.Serving {
			tables = append(tables, pg.Array(b.Tables, func(t Table) string { return t.Name })...)
		}
	}
	return tables, nil
}
