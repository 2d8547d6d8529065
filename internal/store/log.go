package store

import "github.com/indexerd/indexerd/internal/pg"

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
	// ChangeRebuild means that a new table took over, whose rows and columns may differ anywhere.
	ChangeRebuild ChangeKind = "rebuild"
)

const (
	// KeptChanges is how far back a reader without a durable cursor can resume.
	KeptChanges = 10000
	trimEvery   = 100
)

// An Entry is one change in the write log.
type Entry struct {
	Kind ChangeKind
	// Range is set for an insert or a replace.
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
			AND sequence < least($2, (SELECT min(sequence) FROM book.cursors WHERE stream = $1))`), name, sequence-KeptChanges)
	}
}

// log logs a change to a table, if that is the serving one.
func (c change) log(b *Build, entry Entry) {
	if b.ID == c.stream.Serving.ID {
		c.stream.sequence++
		Log(c.tx, c.stream.Stream, c.stream.sequence, entry)
	}
}

func (c change) logKeys(b *Build, keys []string) {
	if len(keys) > 0 {
		c.log(b, Entry{Kind: ChangeKeys, Keys: keys})
	}
}
