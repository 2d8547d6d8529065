package publish

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/table"
)

// A stream's indexes are built after its backfill, which is then twice as fast. From the start, a check constraint
// guards each index: it sends a row whose values are too long to the quarantine. So the guards decide some of the
// table's rows, and a table whose guards change is rebuilt if its rows would differ.

// A guard is a check constraint that a table should have.
type guard struct {
	index
	// size is SQL for the uncompressed size of the indexed values.
	size string
	// exists says that the table has the guard, and validated that no row of the table breaks it.
	exists, validated bool
}

func (g guard) constraint() string { return g.name + store.GuardSuffix }

// compareGuards returns the guards that a table should have, and the names of those that it should not.
func compareGuards(ctx context.Context, tx *pg.Tx, t Table) (wanted []guard, surplus []string, err error) {
	type present struct {
		Name      string
		Validated bool
	}
	var existing []present
	pg.Gather(tx.Queue("SELECT conname::text, convalidated FROM pg_constraint WHERE conrelid = to_regclass($1) AND contype = 'c' AND starts_with(conname, $2)",
		t.Name, store.OwnedPrefix(t.ID)), &existing, pgx.RowToStructByPos[present])
	wanted = pg.Array(t.indexes(), func(i index) guard { return guard{index: i} })
	for i := range wanted {
		tx.Queue(`SELECT coalesce(string_agg(format('coalesce(' || CASE atttypid
				WHEN 'bytea'::regtype THEN 'octet_length(%I)'
				WHEN 'numeric'::regtype THEN 'pg_column_size(%I)'
				WHEN 'jsonb'::regtype THEN 'pg_column_size(jsonb_build_array(%I))'
				ELSE 'octet_length(%I::text)' END || ', 0)', attname), ' + '), '')
			FROM pg_attribute WHERE attrelid = to_regclass($1) AND attname = ANY ($2) AND attlen < 0`, t.Name, wanted[i].columns).
			QueryRow(func(row pgx.Row) error { return row.Scan(&wanted[i].size) })
	}
	if err := tx.Flush(ctx); err != nil {
		return nil, nil, fmt.Errorf("listing the constraints: %w", err)
	}
	wanted = slices.DeleteFunc(wanted, func(g guard) bool { return g.size == "" })
	for _, p := range existing {
		i := slices.IndexFunc(wanted, func(g guard) bool { return g.constraint() == p.Name })
		if i < 0 {
			surplus = append(surplus, p.Name)
			continue
		}
		wanted[i].exists = true
		wanted[i].validated = p.Validated
	}
	return wanted, surplus, nil
}

// countTooLong returns how many rows the guards of a build have sent to its quarantine.
func countTooLong(ctx context.Context, tx *pg.Tx, build int64) (rows int64, err error) {
	err = tx.Scan(ctx, tx.SQL("SELECT count(*) FROM book.quarantine WHERE build = $1 AND reason = $2"), []any{build, store.TooLongForIndex}, &rows)
	return rows, err
}

// GuardIndexes gives a stream's table the guards of its indexes. If the table's rows are then not
// those that the guards allow, it marks the table to be rebuilt, and fails with store.ErrConflict.
func (p Publisher) GuardIndexes(ctx context.Context, t Table) error {
	var (
		wanted  []guard
		surplus []string
	)
	err := p.Store.DB.InJobTx(ctx, t.Job, "checking the indexes of "+t.Job, func(ctx context.Context, tx *pg.Tx) (err error) {
		wanted, surplus, err = compareGuards(ctx, tx, t)
		return err
	})
	if err != nil {
		return err
	}
	if err := p.changeGuards(ctx, t, wanted, surplus); err != nil {
		return err
	}
	for _, g := range wanted {
		if g.validated {
			continue
		}
		if err := p.validate(ctx, t, g); err != nil {
			return err
		}
	}
	return nil
}

func (p Publisher) changeGuards(ctx context.Context, t Table, wanted []guard, surplus []string) error {
	changes := pg.Array(surplus, func(name string) string { return "DROP CONSTRAINT IF EXISTS " + pg.Quote(name) })
	for _, g := range wanted {
		if !g.exists {
			changes = append(changes, fmt.Sprintf("ADD CONSTRAINT %s CHECK (%s <= %d) NOT VALID", pg.Quote(g.constraint()), g.size, store.MaxIndexedBytes))
		}
	}
	if len(changes) == 0 {
		return nil
	}
	if len(surplus) > 0 {
		// An index must go before its guard, or the index itself would refuse rows.
		if _, err := p.dropSurplusIndexes(ctx, t); err != nil {
			return err
		}
	}
	var quarantined int64
	err := p.rearrange(ctx, t.Job, "guarding the indexes of "+t.Job, []string{t.Name}, func(ctx context.Context, tx *pg.Tx) (err error) {
		if err := store.MustOwn(ctx, tx, t.Job); err != nil {
			return err
		}
		err = tx.Exec(ctx, "ALTER TABLE "+t.Name+" "+strings.Join(changes, ", "))
		if err != nil || len(surplus) == 0 {
			return err
		}
		quarantined, err = countTooLong(ctx, tx, t.ID)
		if quarantined > 0 {
			markOutdated(tx, t.ID, tooLongNoMore(quarantined))
		}
		return err
	})
	if err != nil || quarantined == 0 {
		return err
	}
	return store.ErrConflict
}

// validate reads the whole table, while its commits go on.
func (p Publisher) validate(ctx context.Context, t Table, g guard) error {
	db, step := p.Store.DB, "checking that the rows of "+t.Job+" fit an index"
	err := db.InJobTx(ctx, t.Job, step, func(ctx context.Context, tx *pg.Tx) error {
		return tx.Exec(ctx, "ALTER TABLE "+t.Name+" VALIDATE CONSTRAINT "+pg.Quote(g.constraint()))
	})
	if !pg.HasCode(err, pg.CodeCheck) {
		return err
	}
	err = db.InJobTx(ctx, t.Job, step, func(_ context.Context, tx *pg.Tx) error {
		markOutdated(tx, t.ID, g.refuses())
		return nil
	})
	if err != nil {
		return err
	}
	return store.ErrConflict
}

func markOutdated(tx *pg.Tx, build int64, why string) {
	tx.Queue(tx.SQL("UPDATE book.builds SET outdated = $2 WHERE id = $1"), build, why)
}

func (g guard) refuses() string {
	return fmt.Sprintf("rows that are too long for the index on (%s) go to the quarantine", g.keys)
}

func tooLongNoMore(rows int64) string {
	return fmt.Sprintf("an index is gone, so rows that were too long are tried again: %d", rows)
}

// Decide says what running a plan would do to its stream's table and indexes, and changes nothing.
func Decide(ctx context.Context, s *store.Store, plan *table.Plan, fetchKey string) (decision store.Decision, err error) {
	err = s.Preview(ctx, "planning the stream "+plan.Stream.Name, func(ctx context.Context, tx *pg.Tx) (err error) {
		decision, err = store.Decide(ctx, tx, plan, fetchKey)
		if err != nil || decision.Action != store.Unchanged {
			return err
		}
		t := StreamTable(tx.DB, store.State{Stream: plan.Stream.Name, Serving: decision.Build}, decision.Build, plan)
		decision.Reasons, err = rowsChangedByGuards(ctx, tx, t)
		if err != nil || len(decision.Reasons) > 0 {
			decision.Action = store.Rebuilt
			return err
		}
		missing, surplus, err := compareIndexes(ctx, tx, t)
		if len(missing)+len(surplus) > 0 {
			decision.Action = store.Reindexed
			decision.Reasons = []string{fmt.Sprintf("%d to build, %d to drop", len(missing), len(surplus))}
		}
		return err
	})
	return decision, err
}

func rowsChangedByGuards(ctx context.Context, tx *pg.Tx, t Table) (reasons []string, err error) {
	wanted, surplus, err := compareGuards(ctx, tx, t)
	if err != nil {
		return nil, err
	}
	tx.AllowScans()
	for _, g := range slices.DeleteFunc(wanted, func(g guard) bool { return g.exists }) {
		var rows int64
		if err := tx.Scan(ctx, fmt.Sprintf("SELECT count(*) FROM %s WHERE %s > %d", t.Name, g.size, store.MaxIndexedBytes), nil, &rows); err != nil {
			return nil, fmt.Errorf("measuring the values for an index: %w", err)
		}
		if rows > 0 {
			reasons = append(reasons, fmt.Sprintf("%s: %d", g.refuses(), rows))
		}
	}
	if len(surplus) == 0 {
		return reasons, nil
	}
	rows, err := countTooLong(ctx, tx, t.ID)
	if rows > 0 {
		reasons = append(reasons, tooLongNoMore(rows))
	}
	return reasons, err
}
