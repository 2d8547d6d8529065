package store

import (
	"context"
	"fmt"
	"slices"

	"github.com/indexerd/indexerd/internal/pg"
)

// The write log says where a serving table changed, and holds no rows: readers read those as they stand.
// So a reader that lags may see a row early or twice, and always ends with what the table holds.

// A ChangeKind says how to read an entry of the write log.
type ChangeKind string

// The kinds of change.
const (
	// ChangeInsert means that rows were added in a range of positions, and none removed.
	ChangeInsert ChangeKind = "insert"
	// ChangeReplace means that a range of positions lost its rows, and may have new ones: a rewind or a repair.
	ChangeReplace ChangeKind = "replace"
	// ChangeKeys means that the rows of some keys of a state table or a rollup were written or deleted.
	ChangeKeys ChangeKind = "keys"
	// ChangeSwap means that a stream's new table took over, with the same primary key.
	// An event table has the old table's rows below the range, which ends at the old table's height. State may differ anywhere.
	ChangeSwap ChangeKind = "swap"
	// ChangeReshape is a ChangeSwap to an event table with other columns. Only the columns that both tables have were compared.
	ChangeReshape ChangeKind = "reshape"
	// ChangeRebuild means that anything may differ, even the table's key or kind. Earlier entries no longer apply.
	ChangeRebuild ChangeKind = "rebuild"
)

const (
	// keptChanges is how far back a reader without a stored cursor can resume.
	keptChanges = 10000
	trimEvery   = 100
	// keysPerChange bounds an entry, since a reader loads all of its keys for each message.
	keysPerChange = 10000
)

// An Entry is one change in the write log.
type Entry struct {
	Kind ChangeKind
	// Range is set for the changes to an event table, except a rebuild.
	Range *Range
	// Keys of a state table are spelled as in its key column. Each key of a rollup is a JSON array of such texts and nulls.
	Keys []string
}

// Microseconds returns SQL for the microseconds from 1970 to a time. Notifications and cursors give a change's time in this form.
func Microseconds(time string) string { return "(extract(epoch FROM " + time + ") * 1000000)::bigint" }

// announce returns SQL that notifies a channel of a change in this transaction.
func announce(channel, stream, sequence string) string {
	return fmt.Sprintf("pg_notify(%s, json_build_object('stream', %s::text, 'sequence', %s::bigint, 'time', %s)::text)", channel, stream, sequence, Microseconds("now()"))
}

// Log appends an entry to the write log of a stream or derived table, whose row in book.streams the caller holds and updates.
// The entry is announced by NOTIFY on the channel that has the bookkeeping schema's name.
func Log(tx *pg.Tx, name string, sequence int64, entry Entry) {
	bounds := make([]any, 4)
	if entry.Range != nil {
		bounds = entry.Range.args()
	}
	tx.Queue(tx.Routine(`WITH logged AS (
			INSERT INTO book.changes (from_height, from_index, to_height, to_index, stream, sequence, kind, keys) VALUES ($1, $2, $3, $4, $5, $6, $7, $8))
		SELECT `+announce("$9", "$5", "$6")),
		append(bounds, name, sequence, string(entry.Kind), entry.Keys, tx.Book)...)
	if sequence%trimEvery == 0 {
		tx.Queue(tx.SQL("DELETE FROM book.changes WHERE stream = $1 AND sequence < least($2, "+oldestPlace+")"), name, sequence-keptChanges)
	}
}

// oldestPlace is SQL for how far the slowest webhook or sink has read the log of $1. A projection holds no entry back, since it can be replayed.
const oldestPlace = "(SELECT min(sequence) FROM book.cursors WHERE stream = $1)"

// LogNext is Log for a caller that does not hold the row in book.streams yet.
func LogNext(ctx context.Context, tx *pg.Tx, name string, entry Entry) error {
	var sequence int64
	if err := tx.Scan(ctx, tx.SQL("UPDATE book.streams SET sequence = sequence + 1 WHERE name = $1 RETURNING sequence"), []any{name}, &sequence); err != nil {
		return fmt.Errorf("logging a change of %s: %w", name, err)
	}
	Log(tx, name, sequence, entry)
	return nil
}

// LogKeys queues the logging of the keys that a query gives, if any. The keys stay in the database, however many they are.
// The query's parameters begin at $2.
func LogKeys(tx *pg.Tx, name, query string, args ...any) {
	rest := fmt.Sprintf(`) AS _keys (key)),
		chunks AS (SELECT (number - 1) / %d AS chunk, array_agg(key) AS keys FROM numbered GROUP BY 1),
		raised AS (UPDATE book.streams SET sequence = sequence + added FROM (SELECT count(*) FROM chunks) AS counted (added)
			WHERE name = $1 AND added > 0 RETURNING sequence AS latest, added),
		logged AS (INSERT INTO book.changes (stream, sequence, kind, keys) SELECT $1, latest - added + 1 + chunk, 'keys', keys FROM raised, chunks),
		trimmed AS (DELETE FROM book.changes WHERE stream = $1 AND sequence < (SELECT least(latest - %d, %s) FROM raised WHERE latest %% %d < added))
		`, keysPerChange, keptChanges, oldestPlace, trimEvery)
	logging := "WITH numbered AS (SELECT key, row_number() OVER () AS number FROM (" + query + tx.SQL(rest)
	announcing := "SELECT " + announce(pg.Literal(tx.Book), "$1", "latest") + " FROM raised"
	tx.Queue(logging+announcing, append([]any{name}, args...)...)
}

// log logs a change to a table, if that is the serving one. Either way the changed rows have to be compared again before a swap.
func (c change) log(b *Build, entry Entry) {
	if entry.Range != nil {
		compared := &c.stream.comparison
		compared.differsFrom = min(compared.differsFrom, entry.Range.From.Height)
	}
	if b.ID == c.stream.Serving.ID {
		c.stream.sequence++
		Log(c.tx, c.stream.Stream, c.stream.sequence, entry)
	}
}

func (c change) logKeys(b *Build, keys []string) {
	for chunk := range slices.Chunk(keys, keysPerChange) {
		c.log(b, Entry{Kind: ChangeKeys, Keys: chunk})
	}
}

// logFirstTable tells the readers of a name that has had another table, such as a pruned rollup's, that their rows are void.
func logFirstTable(tx *pg.Tx, st State) {
	if st.sequence == 0 {
		return
	}
	Log(tx, st.Stream, st.sequence+1, Entry{Kind: ChangeRebuild})
	tx.Queue(tx.SQL("UPDATE book.streams SET sequence = $2 WHERE name = $1"), st.Stream, st.sequence+1)
}
