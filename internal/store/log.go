package store

import (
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

// Log appends an entry to the write log of a stream or derived table, whose row in book.streams the caller holds and updates.
// The entry is announced by NOTIFY on the channel that has the bookkeeping schema's name, as {"stream": …, "sequence": …}.
func Log(tx *pg.Tx, name string, sequence int64, entry Entry) {
	bounds := make([]any, 4)
	if entry.Range != nil {
		bounds = entry.Range.args()
	}
	tx.Queue(tx.SQL(`WITH logged AS (
			INSERT INTO book.changes (from_height, from_index, to_height, to_index, stream, sequence, kind, keys) VALUES ($1, $2, $3, $4, $5, $6, $7, $8))
		SELECT pg_notify($9, json_build_object('stream', $5::text, 'sequence', $6::bigint)::text)`),
		append(bounds, name, sequence, string(entry.Kind), entry.Keys, tx.Book)...)
	if sequence%trimEvery == 0 {
		tx.Queue(tx.SQL(`DELETE FROM book.changes WHERE stream = $1
			AND sequence < least($2, (SELECT min(sequence) FROM book.cursors WHERE stream = $1))`), name, sequence-keptChanges)
	}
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
