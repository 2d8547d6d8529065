package store

import (
	"context"
	"fmt"
	"slices"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/table"
)

// BeginRefresh comes before raw records are read for Refresh.
func (w EventWriter) BeginRefresh() { w.claim.beginPass(pass{build: w.build, refreshes: true}) }

// Refresh derives a table's first stale heights again, from the rows of their raw records.
// Only what differs is rewritten, so readers and dependants learn of nothing if the inputs' change has meant nothing.
func (w EventWriter) Refresh(ctx context.Context, from, through int64, out table.Output) (result Result, err error) {
	err = w.write(ctx, "deriving rows again", func(ctx context.Context, c *eventChange) (err error) {
		if err := c.readLookups(ctx); err != nil {
			return err
		}
		b, heights := c.build, Heights(from, through)
		isNext := b.IsStale() && *b.Derivation.StaleFrom == from && through <= b.Height
		if !isNext || !c.canDerive(heights) || w.claim.changedFrom[pass{build: w.build, refreshes: true}] <= through {
			return ErrStale
		}
		result, err = c.refresh(ctx, heights, out)
		c.setStale(b, through+1)
		return err
	})
	return result, err
}

func (c *eventChange) refresh(ctx context.Context, heights Range, out table.Output) (Result, error) {
	b := c.build
	differing, refused, err := c.findDifferences(ctx, heights, out.Rows)
	if err != nil {
		return Result{}, err
	}
	Unquarantine(c.tx, &b.Quarantined, b.ID, "", heights)
	if err := c.quarantine(b, slices.Concat(out.Rejects, refused)); err != nil {
		return Result{}, err
	}
	c.noteIntake(b, out, len(refused))
	if differing == nil {
		return Result{}, nil
	}
	c.revise(b)
	return c.replaceRows(ctx, b, *differing, table.Output{
		Rows:    slices.DeleteFunc(out.Rows, func(r table.Row) bool { return !differing.Has(r.Position) }),
		Rejects: slices.DeleteFunc(out.Rejects, func(r table.Reject) bool { return !differing.Has(r.Position) }),
	})
}

// findDifferences returns the range from the first to the last position at which the table is not as some rows would make it, or nil.
// It also returns the rows that PostgreSQL refuses.
func (c *eventChange) findDifferences(ctx context.Context, heights Range, rows []table.Row) (*Range, []table.Reject, error) {
	wanted := c.insertion(c.build)
	stored := wanted.table
	wanted.table = pg.Quote(pg.Temporary, "ixd_wanted")
	if err := c.tx.Exec(ctx, "CREATE TABLE "+wanted.table+" (LIKE "+stored+" INCLUDING CONSTRAINTS) ON COMMIT DROP"); err != nil {
		return nil, nil, fmt.Errorf("making room for the new rows: %w", err)
	}
	_, refused, err := wanted.insert(ctx, c.tx, rows)
	if err != nil {
		return nil, nil, err
	}
	var first, last []int64
	within := heights.Rows()
	err = c.tx.Scan(ctx, fmt.Sprintf(`SELECT min(ARRAY[_height, _index]), max(ARRAY[_height, _index])
		FROM (SELECT %[4]s, record_send(ROW(%[3]s)) AS _old FROM %[1]s WHERE %[5]s) AS _stored
		FULL JOIN (SELECT %[4]s, record_send(ROW(%[3]s)) AS _new FROM %[2]s) AS _wanted USING (%[4]s)
		WHERE _old IS DISTINCT FROM _new`, stored, wanted.table, pg.QuoteAll(wanted.def.Names()), pg.QuoteAll(wanted.def.PrimaryKey()), within.SQL),
		within.Args, &first, &last)
	if err != nil {
		return nil, nil, fmt.Errorf("comparing the old and the new rows: %w", err)
	}
	if first == nil {
		return nil, refused, nil
	}
	return &Range{source.Position{Height: first[0], Index: first[1]}, source.Position{Height: last[0], Index: last[1]}}, refused, nil
}
