package store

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
	// ChangeKeys means that the rows of some keys of a state table were written or deleted.
	ChangeKeys ChangeKind = "keys"
	// ChangeRebuild means that a new table took over, whose rows and columns may differ anywhere.
	ChangeRebuild ChangeKind = "rebuild"
)

const (
	// KeptChanges is how far back a reader without a durable cursor can resume.
	KeptChanges = 10000
	trimEvery   = 100
)

// Channel is where each logged change is announced by NOTIFY, as {"stream": …, "sequence": …}.
func (s *Store) Channel() string { return s.book }

// logRange logs a change to events.
func (t *tx) logRange(st *State, kind ChangeKind, r Range) { t.log(st, kind, r.args(), nil) }

// logKeys logs a change to state, with keys as the key column spells them.
func (t *tx) logKeys(st *State, keys []string) {
	if len(keys) > 0 {
		t.log(st, ChangeKeys, make([]any, 4), keys)
	}
}

func (t *tx) log(st *State, kind ChangeKind, bounds []any, keys []string) {
	if st.Rebuilding() {
		return
	}
	st.sequence++
	t.queue(t.sql(`WITH logged AS (
			INSERT INTO book.changes (from_height, from_index, to_height, to_index, stream, sequence, kind, keys) VALUES ($1, $2, $3, $4, $5, $6, $7, $8))
		SELECT pg_notify($9, json_build_object('stream', $5::text, 'sequence', $6::bigint)::text)`),
		append(bounds, st.Stream, st.sequence, string(kind), keys, t.Channel())...)
	if st.sequence%trimEvery == 0 {
		t.queue(t.sql(`DELETE FROM book.changes WHERE stream = $1
			AND sequence < least($2, (SELECT min(sequence) FROM book.cursors WHERE stream = $1))`), st.Stream, st.sequence-KeptChanges)
	}
}
