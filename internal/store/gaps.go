package store

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/table"
	"github.com/indexerd/indexerd/internal/value"
)

// Gaps say where a table lacks rows below its checkpoint, and why an empty table is empty. Every write brings them up to date.
type Gaps struct {
	// LowestPending is the first height with a pending record, or -1.
	LowestPending int64
	// Skipped counts the heights that SetCheckpoint has passed over.
	Skipped int64
	// QuarantinedRecords counts a record once however many rows it has, and stops at status.RowlessLimit. It is 0 once a record has fitted.
	QuarantinedRecords int64
	Intake             Intake
}

// An Intake is what a table remembers of its records until one of them fits. It is stored as JSON.
type Intake struct {
	// Fitted says that a record was good, even if `where` or an empty `each` left it without a row.
	Fitted bool `json:"fitted"`
	// Misfits counts the records that were skipped as a source.Misfit, and Reason is that of the first.
	Misfits int64  `json:"misfits,omitzero"`
	Reason  string `json:"reason,omitzero"`
	// Last is the position of the last misfit, so that reading a height again does not count its records again.
	Last source.Position `json:"last,omitzero"`
}

// quarantinedRecordsSQL counts the records in the quarantine of the build $1, up to $2.
const quarantinedRecordsSQL = "SELECT count(*) FROM (SELECT DISTINCT key, height, index FROM book.quarantine WHERE build = $1 LIMIT $2) AS records"

// queueGaps has a build's gaps read with the next flush, and so after the statements that are queued.
func queueGaps(tx *pg.Tx, b *Build) {
	if b.ID == 0 {
		return
	}
	limit := status.RowlessLimit
	if b.Gaps.Intake.Fitted {
		limit = 0
	}
	query := tx.Queue(tx.Routine(`SELECT coalesce(lowest_pending_height, -1), skipped_heights, (`+quarantinedRecordsSQL+`)
		FROM book.gaps WHERE build = $1`), b.ID, limit)
	query.QueryRow(func(row pgx.Row) error {
		return row.Scan(&b.Gaps.LowestPending, &b.Gaps.Skipped, &b.Gaps.QuarantinedRecords)
	})
}

// noteIntake records what became of an output's records, of whose rows PostgreSQL has refused some.
func (c change) noteIntake(b *Build, out table.Output, refused int) {
	intake := b.Gaps.Intake
	if intake.Fitted {
		return
	}
	for _, misfit := range out.Misfits {
		if intake.Misfits == 0 {
			intake.Reason = value.Clean(misfit.Reason)
		}
		if intake.Misfits == 0 || misfit.Compare(intake.Last) > 0 {
			intake.Misfits++
			intake.Last = misfit.Position
		}
	}
	if len(out.Rows) > refused || out.Itemless > 0 {
		intake = Intake{Fitted: true}
	}
	if intake != b.Gaps.Intake {
		b.Gaps.Intake = intake
		c.tx.Queue(c.tx.SQL("UPDATE book.builds SET intake = $2 WHERE id = $1"), b.ID, intake)
	}
}

// adoptIntake gives an intake to a table of format 1, which kept none. Only the table's rows can tell that a record has fitted.
func adoptIntake(ctx context.Context, tx *pg.Tx, stream string) error {
	st, err := Load(ctx, tx, stream)
	if err != nil {
		return err
	}
	b := st.Active()
	var lacksIntake bool
	if err := tx.Scan(ctx, tx.SQL("SELECT intake IS NULL FROM book.builds WHERE id = $1"), []any{b.ID}, &lacksIntake); err != nil {
		return fmt.Errorf("reading the table's intake: %w", err)
	}
	if lacksIntake {
		hasRows := "EXISTS (SELECT FROM " + st.Table(tx.DB, b) + ")"
		tx.Queue(tx.SQL("UPDATE book.builds")+" SET intake = jsonb_build_object('fitted', "+hasRows+") WHERE id = $1", b.ID)
	}
	return nil
}

// Rowless counts the records of a table that has never had a good one.
func (b Build) Rowless() status.Rowless {
	intake := b.Gaps.Intake
	if intake.Fitted {
		return status.Rowless{}
	}
	return status.Rowless{Quarantined: b.Gaps.QuarantinedRecords, Pending: b.Dataset.Pending, Misfits: intake.Misfits, Misfit: intake.Reason}
}

// RowlessDerived counts the records that the build of a derived table has quarantined, if its table is empty.
func RowlessDerived(ctx context.Context, tx *pg.Tx, build int64, table string) (status.Rowless, error) {
	var rowless status.Rowless
	sql := tx.SQL(quarantinedRecordsSQL) + " WHERE NOT EXISTS (SELECT FROM " + table + ")"
	if err := tx.Scan(ctx, sql, []any{build, status.RowlessLimit}, &rowless.Quarantined); err != nil {
		return rowless, fmt.Errorf("counting the quarantined records: %w", err)
	}
	return rowless, nil
}

// CountedState is State with the counts and gaps that otherwise only a claim loads.
func (s *Store) CountedState(ctx context.Context, stream string) (State, error) {
	return pg.Read(ctx, s.DB, "reading the stream "+stream, func(ctx context.Context, tx *pg.Tx) (State, error) {
		return loadForWriting(ctx, tx, stream)
	})
}

// PendingSinceLastRow counts the pending events that come after every row of the table, up to status.RowlessLimit.
func (w Writer) PendingSinceLastRow(ctx context.Context) (int64, error) {
	db, b := w.claim.store.DB, w.Build()
	if b.ID == 0 {
		return 0, ErrRetired
	}
	name := w.claim.State().Table(db, b)
	return pg.Read(ctx, db, "counting the newest pending records", func(ctx context.Context, tx *pg.Tx) (count int64, err error) {
		sql := tx.SQL("SELECT count(*) FROM (SELECT FROM book.pending WHERE dataset = $1") +
			" AND height > coalesce((SELECT max(_height) FROM " + name + "), -1) LIMIT $2) AS newest"
		err = tx.Scan(ctx, sql, []any{b.Dataset.ID, status.RowlessLimit}, &count)
		return count, err
	})
}

// markSkipped records that a range of heights was never read.
func (c change) markSkipped(from, through int64) {
	c.tx.Queue(c.tx.SQL("UPDATE book.datasets SET skipped = skipped + int8multirange(int8range($2, $3, '[]')) WHERE id = $1"),
		c.dataset().ID, from, through)
}

// unmarkSkipped records that a range of heights has been read, or is going to be.
func (c change) unmarkSkipped(from, through int64) {
	if from <= through {
		c.tx.Queue(c.tx.SQL("UPDATE book.datasets SET skipped = skipped - int8multirange(int8range($2, $3, '[]')) WHERE id = $1"),
			c.dataset().ID, from, through)
	}
}

// UnmarkSkipped ends a repair that has compared a range of heights with the node, and mended all of it.
func (c Comparison) UnmarkSkipped(ctx context.Context, from, through int64) error {
	return c.repair(ctx, func(_ context.Context, change change) error {
		change.unmarkSkipped(from, through)
		return nil
	})
}
