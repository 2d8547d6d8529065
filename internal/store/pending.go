package store

import (
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/source"
)

// A pending record is asked for again after a second, and then at doubling intervals, up to this.
const longestPendingWait = 10 * time.Minute

// positionKey sorts as positions do.
func positionKey(p source.Position) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(p.Height)), uint64(p.Index))
}

// A pending event is stored under its position, and a pending state record under its own key.
func keyByPosition(r source.Raw) []byte { return positionKey(r.Position) }
func rawKey(r source.Raw) []byte        { return []byte(r.Key) }

func rawHeight(r source.Raw) int64 { return r.Height }
func rawIndex(r source.Raw) int64  { return r.Index }
func rawData(r source.Raw) []byte  { return r.Data }

func rawTime(r source.Raw) *time.Time {
	if r.Time.IsZero() {
		return nil
	}
	return &r.Time
}

// addPending stores records with distinct keys. A state key that is pending already moves to its newer trigger.
func (c change) addPending(records []source.Raw, key func(source.Raw) []byte) {
	if len(records) == 0 {
		return
	}
	c.removePending(records, key)
	c.tx.Tally(&c.dataset().Pending, 1, c.tx.SQL(`INSERT INTO book.pending (dataset, key, height, index, time, data)
		SELECT $1, * FROM unnest($2::bytea[], $3::bigint[], $4::bigint[], $5::timestamptz[], $6::bytea[]) ON CONFLICT DO NOTHING`),
		c.dataset().ID, pg.Array(records, key), pg.Array(records, rawHeight), pg.Array(records, rawIndex), pg.Array(records, rawTime), pg.Array(records, rawData))
}

// removePending removes records that have arrived, unless a newer trigger has come while they were read.
func (c change) removePending(records []source.Raw, key func(source.Raw) []byte) {
	if len(records) == 0 {
		return
	}
	c.tx.Tally(&c.dataset().Pending, -1, c.tx.SQL(`DELETE FROM book.pending p USING unnest($2::bytea[], $3::bigint[], $4::bigint[]) AS n(key, height, index)
		WHERE p.dataset = $1 AND p.key = n.key AND (p.height, p.index) <= (n.height, n.index)`),
		c.dataset().ID, pg.Array(records, key), pg.Array(records, rawHeight), pg.Array(records, rawIndex))
}

func scanPendingKey(row pgx.CollectableRow) (source.Raw, error) {
	r := source.Raw{Pending: true}
	var (
		key []byte
		at  *time.Time
	)
	err := row.Scan(&key, &r.Height, &r.Index, &at, &r.Data)
	r.Key = string(key)
	if at != nil {
		r.Time = *at
	}
	return r, err
}

func scanPendingEvent(row pgx.CollectableRow) (source.Raw, error) {
	r, err := scanPendingKey(row)
	r.Key = ""
	return r, err
}

func pendingIn(ctx context.Context, tx *pg.Tx, dataset int64, r Range) ([]source.Raw, error) {
	pending, err := pg.Collect(ctx, tx, scanPendingEvent,
		tx.SQL("SELECT key, height, index, time, data FROM book.pending WHERE dataset = $1 AND key BETWEEN $2 AND $3"),
		dataset, positionKey(r.From), positionKey(r.To))
	if err != nil {
		return nil, fmt.Errorf("reading pending records: %w", err)
	}
	return pending, nil
}

// TakeDue returns pending events whose turn has come, and puts off their next turn.
func (w EventWriter) TakeDue(ctx context.Context, limit int) ([]source.Raw, error) {
	return w.takeDue(ctx, limit, scanPendingEvent)
}

// TakeDue returns pending keys whose turn has come, and puts off their next turn.
func (w StateWriter) TakeDue(ctx context.Context, limit int) ([]source.Raw, error) {
	return w.takeDue(ctx, limit, scanPendingKey)
}

func (w Writer) takeDue(ctx context.Context, limit int, scan pgx.RowToFunc[source.Raw]) (due []source.Raw, err error) {
	err = w.write(ctx, "taking the pending records", func(ctx context.Context, c change) (err error) {
		due, err = pg.CollectPage(ctx, c.tx, scan, c.tx.SQL(`UPDATE book.pending
			SET tries = tries + 1, due = now() + least(interval '1 second' * 2 ^ least(tries, 20), $3)
			WHERE dataset = $1 AND key = ANY (ARRAY(SELECT key FROM book.pending WHERE dataset = $1 AND due <= now() ORDER BY due LIMIT $2))
			RETURNING key, height, index, time, data`), c.dataset().ID, limit, longestPendingWait)
		return err
	})
	return due, err
}

// MakeDue gives every pending record a turn now.
func (w Writer) MakeDue(ctx context.Context) error {
	return w.write(ctx, "waking the pending records", func(_ context.Context, c change) error {
		c.tx.Queue(c.tx.SQL("UPDATE book.pending SET due = now() WHERE dataset = $1 AND due > now()"), c.dataset().ID)
		return nil
	})
}
