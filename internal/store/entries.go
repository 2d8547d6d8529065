package store

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/table"
)

// MaxKeyBytes is the longest key of a state record that an index can hold.
const MaxKeyBytes = 2000

// A Put changes keys of a state stream: their raw values, rows and quarantine, in one transaction.
type Put struct {
	// Records have distinct keys. Those older than what is stored are ignored, with their rows.
	Records []source.Raw
	table.Output
	// Pending are keys to read later, and Settled those that have been read.
	Pending, Settled []source.Raw
	Progress
}

// Put commits a put.
func (w *Writer) Put(ctx context.Context, put Put) (result Result, err error) {
	err = w.write(ctx, func(ctx context.Context, t *tx, st *State) (err error) {
		result, err = t.put(ctx, st, w.plan, put, false)
		return err
	})
	return result, err
}

// ReplayEntries adds the rows of stored entries through a key to a new build. A nil key ends the replay.
func (w *Writer) ReplayEntries(ctx context.Context, through *string, out table.Output) (result Result, err error) {
	err = w.write(ctx, func(ctx context.Context, t *tx, st *State) (err error) {
		if st.Active.ReplayKey = through; through == nil {
			st.Active.Height = st.Active.Dataset.Tip
		}
		result, err = t.addRows(ctx, st, w.plan, out)
		return err
	})
	return result, err
}

func rawKey(r source.Raw) []byte { return []byte(r.Key) }

// put applies a put. With force, it rewrites even the keys that are stored as it has them.
func (t *tx) put(ctx context.Context, st *State, plan *table.Plan, put Put, force bool) (Result, error) {
	stored, err := t.entries(ctx, st.Active.Dataset.ID, each(put.Records, rawKey))
	if err != nil {
		return Result{}, err
	}
	versions := make(map[string]source.Raw, len(stored))
	for _, r := range stored {
		versions[r.Key] = r
	}
	var replaced []source.Raw
	fresh := make([]source.Raw, 0, len(put.Records))
	ignored := map[string]bool{}
	for _, r := range put.Records {
		old, existed := versions[r.Key]
		if existed && !supersedes(r, old) && (!force || r.Position != old.Position) {
			ignored[r.Key] = true
			continue
		}
		if fresh = append(fresh, r); existed || force {
			replaced = append(replaced, r)
		}
	}
	put.Rows = slices.DeleteFunc(put.Rows, func(r table.Row) bool { return ignored[r.Key] })
	put.Rejects = slices.DeleteFunc(put.Rejects, func(r table.Reject) bool { return ignored[r.Key] })

	changed, err := t.clearKeys(ctx, st, plan, replaced)
	if err == nil {
		err = t.insertEntries(ctx, st.Active.Dataset.ID, fresh)
	}
	if err != nil {
		return Result{}, err
	}
	result, err := t.addRows(ctx, st, plan, put.Output)
	if err == nil && !st.Rebuilding() {
		err = t.logPut(ctx, st, plan, changed, put.Rows, result)
	}
	t.settle(st, put.Settled)
	t.addPending(st, put.Pending)
	t.advance(st, put.Progress)
	return result, err
}

func supersedes(r, old source.Raw) bool {
	order := r.Compare(old.Position)
	return order > 0 || order == 0 && (r.Deleted != old.Deleted || !bytes.Equal(r.Data, old.Data))
}

// anyKey matches the key column against keys given as text.
func anyKey(def table.Definition) string {
	return quote(def.Key) + " = ANY ($1::text[]::" + typeOf(def.Columns[0]).name + "[])"
}

// clearKeys removes all that is stored for some records' keys, and returns the keys that had rows.
func (t *tx) clearKeys(ctx context.Context, st *State, plan *table.Plan, records []source.Raw) ([]string, error) {
	if len(records) == 0 {
		return nil, nil
	}
	keys := each(records, func(r source.Raw) string { return plan.KeyText(r.Key) })
	t.queue(t.sql("DELETE FROM book.entries WHERE dataset = $1 AND key = ANY ($2)"), st.Active.Dataset.ID, each(records, rawKey))
	if st.Quarantined > 0 {
		t.tally(&st.Quarantined, -1, t.sql("DELETE FROM book.quarantine WHERE build = $1 AND key = ANY (ARRAY(SELECT left(k, 500) FROM unnest($2::text[]) AS k))"), st.Active.ID, keys)
	}
	return collect(ctx, t, pgx.RowTo[string],
		"DELETE FROM "+t.tableOf(st, st.Active)+" WHERE "+anyKey(plan.Definition)+" RETURNING "+quote(plan.Key)+"::text", keys)
}

// logPut logs the keys that lost rows, and those that gained some.
func (t *tx) logPut(ctx context.Context, st *State, plan *table.Plan, keys []string, rows []table.Row, result Result) (err error) {
	gained := slices.Compact(each(rows, func(r table.Row) string { return plan.KeyText(r.Key) }))
	if result.Rows < int64(len(rows)) {
		gained, err = collect(ctx, t, pgx.RowTo[string],
			"SELECT "+quote(plan.Key)+"::text FROM "+t.tableOf(st, st.Active)+" WHERE "+anyKey(plan.Definition), gained)
	}
	keys = append(keys, gained...)
	slices.Sort(keys)
	t.logKeys(st, slices.Compact(keys))
	return err
}

func (t *tx) insertEntries(ctx context.Context, dataset int64, records []source.Raw) error {
	if len(records) == 0 {
		return nil
	}
	const columns, usualHead = 5, 80
	pieces, heads := make([][]byte, 0, 2*len(records)), make([]byte, 0, usualHead*len(records))
	for _, r := range records {
		head := binary.BigEndian.AppendUint16(heads, columns)
		head = table.AppendInt64(table.AppendInt64(table.AppendInt64(head, dataset), r.Height), r.Index)
		head = append(table.AppendLength(head, len(r.Key)), r.Key...)
		length := len(r.Data)
		if r.Deleted {
			length, r.Data = -1, nil
		}
		head = table.AppendLength(head, length)
		pieces, heads = append(pieces, head, r.Data), head[len(head):]
	}
	_, err := t.copyIn(ctx, t.sql("book.entries (dataset, height, index, key, data)"), pieces)
	return err
}

func scanEntry(row pgx.CollectableRow) (r source.Raw, err error) {
	var key []byte
	err = row.Scan(&key, &r.Height, &r.Index, &r.Data)
	r.Key, r.Deleted = string(key), r.Data == nil
	return r, err
}

func (t *tx) entries(ctx context.Context, dataset int64, keys [][]byte) ([]source.Raw, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	// One probe a key: statistics lag far behind a table that is being loaded, and would suggest a scan.
	// A first listing comes in the order of its keys, so one look at their range spares it all the probes.
	return collect(ctx, t, scanEntry, t.sql(`SELECT e.* FROM unnest($2::bytea[]) AS k,
		LATERAL (SELECT key, height, index, data FROM book.entries WHERE dataset = $1 AND key = k LIMIT 1) AS e
		WHERE EXISTS (SELECT FROM book.entries WHERE dataset = $1 AND key BETWEEN $3 AND $4)`),
		dataset, keys, slices.MinFunc(keys, bytes.Compare), slices.MaxFunc(keys, bytes.Compare))
}

// Entries returns the stored records of those keys that have one, deleted ones included.
func (s *Store) Entries(ctx context.Context, dataset int64, keys []string) (records []source.Raw, err error) {
	err = s.inTx(ctx, "", func(ctx context.Context, t *tx) (err error) {
		records, err = t.entries(ctx, dataset, each(keys, func(key string) []byte { return []byte(key) }))
		return err
	})
	return records, err
}

// EntriesAfter returns the next records that are not deleted, in the order of their keys: up to limit,
// and with data no more than make a batch. Without it, their Data is empty.
func (s *Store) EntriesAfter(ctx context.Context, dataset int64, after string, limit int, withData bool) (records []source.Raw, err error) {
	err = s.inTx(ctx, "", func(ctx context.Context, t *tx) (err error) {
		// With stale statistics, PostgreSQL would rather fetch and sort all later keys than stop at the limit.
		t.queue("SELECT set_config('enable_sort', 'off', true)")
		records, err = collect(ctx, t, scanEntry, t.sql(`SELECT key, height, index, data FROM (
				SELECT *, sum(length(data)) OVER (ORDER BY key) - length(data) AS before FROM (
					SELECT key, height, index, CASE WHEN $4 THEN data ELSE '' END AS data FROM book.entries
					WHERE dataset = $1 AND key > $2 AND data IS NOT NULL ORDER BY key LIMIT $3) AS page
			) AS sized WHERE before < $5 ORDER BY key`), dataset, append([]byte{}, after...), limit, withData, source.MaxBatchBytes)
		return err
	})
	return records, err
}
