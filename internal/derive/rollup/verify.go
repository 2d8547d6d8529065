package rollup

import (
	"context"
	"fmt"
	"slices"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/store"
)

// Verify recomputes the serving rollups that have a name, or read a stream of that name, and reports those that differ.
// With repair, it refills them. It returns how many rollups it compared.
func Verify(ctx context.Context, db *pg.DB, name string, repair bool, report func(where, what string)) (compared int, err error) {
	err = db.InTx(ctx, "verifying the rollups of "+name, func(ctx context.Context, tx *pg.Tx) error {
		tx.AllowScans()
		builds, err := load(ctx, tx, "(r.name = $1 OR r.id IN (SELECT dependant FROM book.inputs WHERE stream = $1))", name)
		if err != nil {
			return err
		}
		for _, b := range slices.DeleteFunc(builds, func(b *Build) bool { return !b.Serving || b.StandingStill }) {
			differing, err := b.countDifferences(ctx, tx)
			if err != nil {
				return fmt.Errorf("recomputing %s: %w", b.Name, err)
			}
			compared++
			if differing == 0 {
				continue
			}
			report("rollup "+b.Name, fmt.Sprintf("%d rows differ from what its tables add up to", differing))
			if !repair {
				continue
			}
			if err := refill(ctx, tx, b.ID); err != nil {
				return fmt.Errorf("refilling %s: %w", b.Name, err)
			}
		}
		return nil
	})
	return compared, err
}

// allGroups aggregates the rows that the build holds. It reads the build's progress and
// quarantine in the same snapshot as the rows, so that it needs no lock.
func (b *Build) allGroups() string {
	wary := *b
	wary.Quarantined = max(b.Quarantined, 1)
	return b.groups(wary.values(b.Inputs, func(in input) string {
		return fmt.Sprintf("_height <= (SELECT CASE WHEN live THEN 9e18::bigint ELSE height END FROM %s WHERE dependant = %d AND stream = %s)",
			pg.Quote(b.db.Book, "inputs"), b.ID, pg.Literal(in.Stream))
	}))
}

func (b *Build) countDifferences(ctx context.Context, tx *pg.Tx) (rows int64, err error) {
	columns := pg.Join(b.Columns, ", ", func(c column) string { return pg.Quote(c.Name) })
	err = tx.Scan(ctx, fmt.Sprintf(`WITH _want AS (SELECT %s, _rows FROM (%s) AS _groups), _got AS (SELECT %[1]s, _rows FROM %[3]s)
		SELECT count(*) FROM ((TABLE _want EXCEPT TABLE _got) UNION ALL (TABLE _got EXCEPT TABLE _want)) AS _differing`,
		columns, b.allGroups(), b.Table()), nil, &rows)
	return rows, err
}

func refill(ctx context.Context, tx *pg.Tx, id int64) error {
	b, err := Lock(ctx, tx, id)
	if err != nil {
		return err
	}
	b.log(tx, store.Entry{Kind: store.ChangeRebuild})
	return tx.Exec(ctx, "DELETE FROM "+b.Table(), b.mergeSQL(b.allGroups()))
}
