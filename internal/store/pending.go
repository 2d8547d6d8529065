package store

import (
	"context"
	"encoding/binary"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/source"
)

// A pending record is asked for again after a second, and then at doubling intervals, up to this.
const longestPendingWait = 10 * time.Minute

// positionKey sorts as positions do.
func positionKey(p source.Position) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(p.Height)), uint64(p.Index))
}

func (st *State) pendingKey(r source.Raw) []byte {
	if st.Active.Definition.Key != "" {
		return []byte(r.Key)
	}
	return positionKey(r.Position)
}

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
func (t *tx) addPending(st *State, records []source.Raw) {
	if len(records) == 0 {
		return
	}
	t.settle(st, records)
	t.tally(&st.Pending, 1, t.sql(`INSERT INTO book.pending (dataset, key, height, index, time, data)
		SELECT $1, * FROM unnest($2::bytea[], $3::bigint[], $4::bigint[], $5::timestamptz[], $6::bytea[]) ON CONFLICT DO NOTHING`),
		st.Active.Dataset.ID, each(records, st.pendingKey), each(records, rawHeight), each(records, rawIndex), each(records, rawTime), each(records, rawData))
}

// settle removes records that have arrived, unless a newer trigger has come while they were read.
func (t *tx) settle(st *State, records []source.Raw) {
	if len(records) == 0 {
		return
	}
	t.tally(&st.Pending, -1, t.sql(`DELETE FROM book.pending p USING unnest($2::bytea[], $3::bigint[], $4::bigint[]) AS n(key, height, index)
		WHERE p.dataset = $1 AND p.key = n.key AND (p.height, p.index) <= (n.height, n.index)`),
		st.Active.Dataset.ID, each(records, st.pendingKey), each(records, rawHeight), each(records, rawIndex))
}

func scanPending(keyed bool) pgx.RowToFunc[source.Raw] {
	return func(row pgx.CollectableRow) (source.Raw, error) {
		r := source.Raw{Pending: true}
		var (
			key []byte
			at  *time.Time
		)
		err := row.Scan(&key, &r.Height, &r.Index, &at, &r.Data)
		if keyed {
			r.Key = string(key)
		}
		if at != nil {
			r.Time = *at
		}
		return r, err
	}
}

func (t *tx) pendingIn(ctx context.Context, dataset int64, r Range) ([]source.Raw, error) {
	return collect(ctx, t, scanPending(false), t.sql("SELECT key, height, index, time, data FROM book.pending WHERE dataset = $1 AND key BETWEEN $2 AND $3"),
		dataset, positionKey(r.From), positionKey(r.To))
}

// TakeDue returns pending records whose turn has come, and puts off their next turn.
func (w *Writer) TakeDue(ctx context.Context, limit int) (due []source.Raw, err error) {
	err = w.write(ctx, func(ctx context.Context, t *tx, st *State) (err error) {
		due, err = collect(ctx, t, scanPending(w.plan.Key != ""), t.sql(`UPDATE book.pending
			SET tries = tries + 1, due = now() + least(interval '1 second' * 2 ^ least(tries, 20), $3)
			WHERE dataset = $1 AND key = ANY (ARRAY(SELECT key FROM book.pending WHERE dataset = $1 AND due <= now() ORDER BY due LIMIT $2))
			RETURNING key, height, index, time, data`), st.Active.Dataset.ID, limit, longestPendingWait)
		return err
	})
	return due, err
}

// MakeDue gives every pending record a turn now.
func (w *Writer) MakeDue(ctx context.Context) error {
	return w.write(ctx, func(_ context.Context, t *tx, st *State) error {
		t.queue(t.sql("UPDATE book.pending SET due = now() WHERE dataset = $1 AND due > now()"), st.Active.Dataset.ID)
		return nil
	})
}
