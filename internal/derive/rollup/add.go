package rollup

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/table"
)

// MostToSift is how many rows a transaction searches for those that a rollup refuses, if it has the choice. Each costs milliseconds.
const MostToSift = 2000

// ErrTooManyToSift means that a rollup refuses some of more than MostToSift rows. Add them in smaller ranges.
const ErrTooManyToSift pg.Answer = "the rollup refuses some of many rows"

// queueAdd merges the rows of a stream that meet a condition into the table, and gathers the keys that change if they are to be logged.
func (b *Build) queueAdd(tx *pg.Tx, stream string, rows pg.Condition, keys *[]string) {
	sql := b.mergeSQL(b.groupsFrom(stream, rows.SQL))
	if !b.isFollowed() {
		tx.Queue(sql, rows.Args...)
		return
	}
	pg.Gather(tx.Queue(sql+" RETURNING "+b.keyText(), rows.Args...), keys, pgx.RowTo[string])
}

// add counts a range of a stream's rows in a locked build, and quarantines the rows that it refuses. If it fails,
// the transaction goes on as if add had not been called. With mayDecline, it can fail with ErrTooManyToSift.
func (b *Build) add(ctx context.Context, tx *pg.Tx, stream string, r store.Range, mayDecline bool) error {
	var keys []string
	err := tx.Savepoint(ctx, func() error {
		b.queueAdd(tx, stream, r.Rows(), &keys)
		return nil
	})
	if pg.RefusesRow(err) {
		err = tx.Savepoint(ctx, func() (err error) {
			keys, err = b.sift(ctx, tx, stream, r, mayDecline)
			return err
		})
	}
	if err != nil {
		return err
	}
	b.logKeys(tx, keys)
	return nil
}

// sift adds the rows of a range that the rollup can take, quarantines the others, and returns the keys that change.
func (b *Build) sift(ctx context.Context, tx *pg.Tx, stream string, r store.Range, mayDecline bool) (keys []string, err error) {
	in := b.inputsFrom(stream)[0]
	rows, err := b.listRows(ctx, tx, in, r, mayDecline)
	if err != nil {
		return nil, err
	}
	refusals, err := pg.Sift(ctx, tx, rows, func(rows []table.Reject) error {
		var changed []string
		b.queueAdd(tx, stream, between(in, rows[0].Origin, rows[len(rows)-1].Origin), &changed)
		err := tx.Flush(ctx)
		keys = append(keys, changed...)
		return err
	})
	if err != nil || len(refusals) == 0 {
		return keys, err
	}
	rejects := pg.Array(refusals, func(refusal pg.Refusal[table.Reject]) table.Reject {
		reject := refusal.Row
		reject.Key = stream
		reject.Reason = pg.ServerError(refusal.Err).Message
		return reject
	})
	if in.Stop {
		return nil, pg.Permanent("%w", (*store.InvalidRecord)(&rejects[0]))
	}
	store.Quarantine(tx, &b.Quarantined, b.ID, rejects)
	return keys, b.saveQuarantined(ctx, tx)
}

// listRows returns the origins and transactions of an input's rows in a range.
func (b *Build) listRows(ctx context.Context, tx *pg.Tx, in input, r store.Range, mayDecline bool) ([]table.Reject, error) {
	limit := "ALL"
	if mayDecline {
		limit = fmt.Sprint(MostToSift + 1)
	}
	condition := r.Rows()
	rows, err := pg.CollectPage(ctx, tx, func(row pgx.CollectableRow) (r table.Reject, err error) {
		err = row.Scan(&r.Height, &r.Index, &r.Item, &r.Tx)
		return r, err
	}, fmt.Sprintf("SELECT _height, _index, %s, coalesce(_tx, '') FROM %s WHERE %s ORDER BY 1, 2, 3 LIMIT %s",
		in.item(), b.inputTable(in), condition.SQL, limit), condition.Args...)
	if err != nil {
		return nil, fmt.Errorf("listing the rows of %s: %w", in.Stream, err)
	}
	if mayDecline && len(rows) > MostToSift {
		return nil, ErrTooManyToSift
	}
	return rows, nil
}

// between selects an input's rows from one to another.
func between(in input, first, last table.Origin) pg.Condition {
	rows := store.Range{From: first.Position, To: last.Position}.Rows()
	if in.Each {
		rows.SQL = "(" + rows.SQL + " AND (_height, _index, _item) >= ($1, $2, $5) AND (_height, _index, _item) <= ($3, $4, $6))"
		rows.Args = append(rows.Args, first.Item, last.Item)
	}
	return rows
}

// subtract takes a range of a stream's rows out of a locked build, and out of its quarantine. It fails as add does.
func (b *Build) subtract(ctx context.Context, tx *pg.Tx, stream string, r store.Range) error {
	var keys []string
	rows := r.Rows()
	err := tx.Savepoint(ctx, func() error {
		byIndex, err := b.findsGroupsByIndex(ctx, tx)
		if err != nil {
			return err
		}
		if b.isFollowed() {
			gone := "SELECT " + b.keyText() + " FROM (" + b.groupsFrom(stream, rows.SQL) + ") AS _gone WHERE _rows > 0"
			pg.Gather(tx.Queue(gone, rows.Args...), &keys, pgx.RowTo[string])
		}
		// PostgreSQL expects a group to be small, and would rather read it all than stop at its nearest row.
		tx.Set("enable_bitmapscan", "off")
		for _, sql := range b.subtractSQL(stream, rows.SQL, byIndex) {
			tx.Queue(sql, rows.Args...)
		}
		tx.Set("enable_bitmapscan", "on")
		return nil
	})
	if err != nil {
		return err
	}
	b.logKeys(tx, keys)
	if b.Quarantined == 0 {
		return nil
	}
	store.Unquarantine(tx, &b.Quarantined, b.ID, stream, r)
	return b.saveQuarantined(ctx, tx)
}

// saveQuarantined stores the size of the quarantine, which is known once the queued statements have run.
func (b *Build) saveQuarantined(ctx context.Context, tx *pg.Tx) error {
	if err := tx.Flush(ctx); err != nil {
		return errors.New("updating the quarantine: " + err.Error()) // not the fault of a row, so it must not look like one
	}
	tx.Queue(tx.SQL("UPDATE book.rollups SET quarantined = $2 WHERE id = $1"), b.ID, b.Quarantined)
	return nil
}
