package deliver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/rowjson"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/table"
)

// A changeLog reads the write log, and the rows that it points to.
type changeLog struct{ db *pg.DB }

// A Change is an entry of the write log, without its keys.
type Change struct {
	Sequence int64
	Kind     store.ChangeKind
	store.Range
}

// A Log is a stretch of a stream's write log, and the serving table, as of one moment.
type Log struct {
	Changes []Change
	// Latest is the sequence of the stream's last change.
	Latest int64
	// Definition has no columns, and Height is -1, while the stream has no table.
	Definition table.Definition
	Height     int64
}

// ReadLog returns up to limit of the changes that are kept after a sequence.
func (s changeLog) ReadLog(ctx context.Context, stream string, after int64, limit int) (log Log, err error) {
	err = s.db.InTx(ctx, "reading the write log of "+stream, func(ctx context.Context, tx *pg.Tx) error {
		err := tx.Scan(ctx, tx.SQL(`SELECT s.sequence, coalesce(b.definition, '{}'), coalesce(b.height, -1), (
				SELECT json_agg(json_build_object('Sequence', sequence, 'Kind', kind,
					'From', json_build_object('Height', from_height, 'Index', from_index),
					'To', json_build_object('Height', to_height, 'Index', to_index)) ORDER BY sequence)
				FROM book.changes WHERE stream = $1 AND sequence > $2 AND sequence <= $2 + $3)
			FROM book.streams s LEFT JOIN book.builds b ON b.id = s.serving WHERE s.name = $1`),
			[]any{stream, after, limit}, &log.Latest, &log.Definition, &log.Height, &log.Changes)
		if errors.Is(err, pgx.ErrNoRows) {
			return fmt.Errorf("%w %q", store.ErrUnknownStream, stream)
		}
		return err
	})
	return log, err
}

// A Place is how far a reader has come within one change, or within the table.
type Place struct {
	// Height, Index and Item are those of the last row. Item is 0 without `each`.
	Height int64 `json:"h,omitzero"`
	Index  int64 `json:"i,omitzero"`
	Item   int64 `json:"n,omitzero"`
	// Keys counts the keys of a change, and Key is the last one of a state table.
	Keys int64  `json:"c,omitzero"`
	Key  string `json:"k,omitzero"`
}

// A ChangedRow is what the table now holds at one place of a change.
type ChangedRow struct {
	Sequence int64
	Place
	// JSON is the row. It is nil if there is none, or if the reader does not want it.
	JSON []byte
	// Deleted is an object with only the key, if the reader must drop the rows that it has for that key.
	Deleted []byte
}

// A RowQuery says which rows a reader wants, and how many at once.
type RowQuery struct {
	Stream     string
	Definition table.Definition
	// Where is the user's SQL, or empty. Above is the height at and below which no row is wanted.
	Where string
	Above int64
	// After is where the last read of the first change ended, if there was one.
	After *Place
	// A read ends at Limit rows, or with the row that brings their JSON to Bytes.
	Limit, Bytes int
}

func (q RowQuery) wanted() string {
	return fmt.Sprintf("(_height > %d AND (\n%s\n))", q.Above, cmp.Or(q.Where, "true"))
}

// item returns SQL for what tells apart the rows of one record.
func (q RowQuery) item() string {
	if q.Definition.Each == "" {
		return "0"
	}
	return table.Item
}

// lookahead is how many later changes RowsInRanges takes into account. Beyond them a row may come twice.
const lookahead = 1000

// RowsInRanges returns the rows in the ranges of changes that ascend, and whether there may be more. It leaves out
// those in the range of a later change, which will bring them: so after a fork the new rows come once.
func (s changeLog) RowsInRanges(ctx context.Context, q RowQuery, changes []Change) (rows []ChangedRow, more bool, err error) {
	var sequences, fromHeights, fromIndexes, afterItems, toHeights, toIndexes []int64
	for i, c := range changes {
		afterItem := int64(-1)
		if i == 0 && q.After != nil {
			c.From, afterItem = source.Position{Height: q.After.Height, Index: q.After.Index}, q.After.Item
		}
		if c.From.Height <= q.Above {
			c.From, afterItem = source.Position{Height: q.Above + 1}, -1
		}
		sequences, afterItems = append(sequences, c.Sequence), append(afterItems, afterItem)
		fromHeights, fromIndexes = append(fromHeights, c.From.Height), append(fromIndexes, c.From.Index)
		toHeights, toIndexes = append(toHeights, c.To.Height), append(toIndexes, c.To.Index)
	}
	last := changes[len(changes)-1]
	// The lateral join keeps the order of the changes, and stops when the limit is reached.
	sql := s.db.SQL(`WITH _later AS MATERIALIZED (
			SELECT from_height AS _from_height, from_index AS _from_index, to_height AS _to_height, to_index AS _to_index FROM book.changes
			WHERE stream = $7 AND sequence > $8 AND sequence <= $9 AND to_height >= $10 AND from_height <= $11)`) + `
		SELECT _c._sequence, 0, NULL, NULL, true, _r.*
		FROM unnest($1::bigint[], $2::bigint[], $3::bigint[], $4::bigint[], $5::bigint[], $6::bigint[])
			AS _c (_sequence, _from_height, _from_index, _after_item, _to_height, _to_index),
		LATERAL (SELECT * FROM ` + s.db.Public(q.Definition.Table) + `
			WHERE (_height, _index) >= (_from_height, _from_index) AND (_height, _index) <= (_to_height, _to_index)
				AND (_height, _index, ` + q.item() + `) > (_from_height, _from_index, _after_item) AND ` + q.wanted() + `
				AND NOT EXISTS (SELECT FROM _later WHERE (_height, _index) >= (_from_height, _from_index) AND (_height, _index) <= (_to_height, _to_index))
			ORDER BY ` + pg.QuoteAll(q.Definition.PrimaryKey()) + ` LIMIT $12) AS _r
		LIMIT $12`
	return s.changedRows(ctx, q, sql, sequences, fromHeights, fromIndexes, afterItems, toHeights, toIndexes,
		q.Stream, last.Sequence, last.Sequence+lookahead, fromHeights[0], last.To.Height, q.Limit)
}

// RowsOfKeys returns the rows of the keys of the changes from one sequence to another, and whether there may be more.
// A key without rows is Deleted. With `each` so is any other, in the read that has its first row, since it may have lost items.
func (s changeLog) RowsOfKeys(ctx context.Context, q RowQuery, first, last int64) (rows []ChangedRow, more bool, err error) {
	key, after := "_k._key::"+store.KeyType(q.Definition), cmp.Or(q.After, &Place{})
	// The read begins with the key at which the last one ended, which may or may not have more items.
	const resumed = "(_sequence = $2 AND _skipped + _count = $4)"
	deleted := "_r._wanted IS NULL"
	if q.Definition.Each != "" {
		deleted += fmt.Sprintf(" OR NOT %s AND _r._height > %d", resumed, q.Above)
	}
	sql := `SELECT _c._sequence, _c._skipped + _k._count, _k._key, CASE WHEN ` + deleted + ` THEN ` + key + ` END, _r.* FROM ` + s.db.SQL(`(
			SELECT sequence AS _sequence, keys AS _keys, CASE WHEN sequence = $2 THEN greatest($4::int - 1, 0) ELSE 0 END AS _skipped
			FROM book.changes WHERE stream = $1 AND sequence BETWEEN $2 AND $3 ORDER BY sequence) AS _c`) + `
		CROSS JOIN LATERAL unnest(_keys[_skipped + 1 : _skipped + 1 + $5::int]) WITH ORDINALITY AS _k (_key, _count)
		LEFT JOIN LATERAL (SELECT ` + q.wanted() + ` IS TRUE AS _wanted, * FROM ` + s.db.Public(q.Definition.Table) + `
			WHERE ` + pg.Quote(q.Definition.Key) + ` = ` + key + ` AND ` + q.item() + ` > CASE WHEN ` + resumed + ` THEN $6::bigint ELSE -1 END
			ORDER BY ` + pg.QuoteAll(q.Definition.PrimaryKey()) + ` LIMIT $5) AS _r ON true
		WHERE _r._wanted IS NOT NULL OR NOT ` + resumed + `
		LIMIT $5`
	return s.changedRows(ctx, q, sql, q.Stream, first, last, after.Keys, q.Limit, after.Item)
}

// RowsByKey returns the next rows of a whole state table, and whether there may be more.
func (s changeLog) RowsByKey(ctx context.Context, q RowQuery) (rows []ChangedRow, more bool, err error) {
	key := pg.Quote(q.Definition.Key)
	after, args := "true", []any{q.Limit}
	if q.After != nil {
		after = fmt.Sprintf("(%s, %s) > ($2::%s, $3::bigint)", key, q.item(), store.KeyType(q.Definition))
		args = append(args, q.After.Key, q.After.Item)
	}
	return s.changedRows(ctx, q, fmt.Sprintf(`SELECT 0, 0, %s::text AS _key, NULL, true, * FROM %s WHERE %s AND %s ORDER BY %s LIMIT $1`,
		key, s.db.Public(q.Definition.Table), after, q.wanted(), pg.QuoteAll(q.Definition.PrimaryKey())), args...)
}

// The columns of the queries above. The table's own follow.
const (
	sequenceColumn = iota
	countColumn
	keyTextColumn
	deletedColumn // the key, or NULL
	wantedColumn  // NULL if there is no row
	firstTableColumn
)

func (s changeLog) changedRows(ctx context.Context, q RowQuery, sql string, args ...any) (found []ChangedRow, more bool, err error) {
	err = s.db.InTx(ctx, "reading the changed rows of "+q.Stream, func(ctx context.Context, tx *pg.Tx) error {
		// Each page must come straight off the primary key, or reading a large range would take quadratic time.
		tx.Queue("SELECT set_config('enable_sort', 'off', true), set_config('enable_bitmapscan', 'off', true), set_config('transaction_read_only', 'on', true)")
		tx.Queue(rowjson.SettingsQuery)
		conn, err := tx.Conn(ctx)
		if err != nil {
			return err
		}
		// This mode gives text, and remembers no columns, which a swap can change.
		rows, _ := conn.Query(ctx, sql, append([]any{pgx.QueryExecModeExec}, args...)...)
		defer rows.Close()
		for size := 0; !more && rows.Next(); {
			row := changedRow(q.Definition.Key, rows.FieldDescriptions(), rows.RawValues())
			found, size = append(found, row), size+len(row.JSON)+len(row.Deleted)
			more = len(found) == q.Limit || size >= q.Bytes
		}
		rows.Close()
		return rows.Err()
	})
	return found, more, err
}

func changedRow(key string, fields []pgconn.FieldDescription, texts [][]byte) ChangedRow {
	number := func(i int) int64 {
		n, _ := strconv.ParseInt(string(texts[i]), 10, 64) // NULL gives 0
		return n
	}
	row := ChangedRow{Sequence: number(sequenceColumn), Place: Place{Keys: number(countColumn), Key: string(texts[keyTextColumn])}}
	for i, field := range fields {
		switch field.Name {
		case table.Height:
			row.Height = number(i)
		case table.Index:
			row.Index = number(i)
		case table.Item:
			row.Item = number(i)
		}
	}
	if string(texts[wantedColumn]) == "t" {
		row.JSON = rowjson.Object(fields[firstTableColumn:], texts[firstTableColumn:])
	}
	if texts[deletedColumn] != nil {
		field := pgconn.FieldDescription{Name: key, DataTypeOID: fields[deletedColumn].DataTypeOID}
		row.Deleted = rowjson.Object([]pgconn.FieldDescription{field}, texts[deletedColumn:deletedColumn+1])
	}
	return row
}
