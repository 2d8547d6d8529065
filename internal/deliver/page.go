package deliver

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/rowjson"
	"github.com/indexerd/indexerd/internal/table"
)

// A message ends at maxRows, or with the row that brings it to maxBytes, which is under what common web servers accept.
const (
	maxRows  = 1000
	maxBytes = 90_000
)

// firstLimit is how many rows are asked for while their size is unknown.
const firstLimit = 100

// rowOverhead is what a row takes in memory beside its text.
const rowOverhead = 128

// A pageSizer says how many rows to ask for, from the last full page.
type pageSizer struct {
	// limit is the most rows, whatever the budget.
	limit int
	// rowBytes is the mean size of a row, or 0 while that is unknown.
	rowBytes int
}

// sizerAfter lets pages grow by steps, so that little is read for a receiver that fails at once.
func sizerAfter(rows, bytes int) pageSizer {
	const growth = 10
	return pageSizer{limit: 1 + growth*rows, rowBytes: bytes / max(1, rows)}
}

// rowsFor returns how many rows are likely to fill a budget of bytes.
func (s pageSizer) rowsFor(budget int) int { return min(s.limit, 1+budget/max(1, s.rowBytes)) }

// A page is the rows of one query.
type page struct {
	rows []row
	// full says that more rows may follow. Otherwise the rows are all of the changes through a sequence.
	full    bool
	through int64
	bytes   int
}

// cut returns the rows for one message, and the others.
func (p page) cut() (first, rest page) {
	bytes := 0
	for i, r := range p.rows[:max(0, len(p.rows)-1)] {
		bytes += r.size()
		if i+1 == maxRows || bytes >= maxBytes {
			first = page{rows: p.rows[:i+1], full: true}
			p.rows = p.rows[i+1:]
			return first, p
		}
	}
	return p, page{}
}

// A row is what the table now holds at one position or key.
type row struct {
	// sequence is that of the change which names the row.
	sequence int64
	offset
	// json is nil if there is no row, or if the receiver does not want it. key is its primary key, for a topic.
	json, key []byte
	// deleted is an object with only the key, if the receiver has to delete what it holds for that key.
	deleted []byte
}

func (r *row) size() int { return len(r.json) + len(r.key) + len(r.deleted) }

// A pageQuery says which rows to read.
type pageQuery struct {
	tx     *pg.Tx
	stream string
	table  *servingTable
	filter filter
	// after is where the last page ended, or nil.
	after *offset
	// limit is the most rows, and budget about the most bytes.
	limit, budget int
	// withKeys has each row's primary key spelled too.
	withKeys bool
	// sequence, unless nil, is the sequence of every row, and the query has no column for it.
	// PostgreSQL sends rows faster when it need not add a column to them.
	sequence *int64
}

// A query for a page of a keyed table gives these columns, then those of the table's key, then whether the row is wanted, and then the row.
// One for events gives the sequence, unless pageQuery has it, and then the row.
const (
	sequenceColumn = iota
	keysColumn
	keyTextColumn
	deletedColumn
	firstKeyColumn
)

// pageConn readies a transaction for the query of a page.
func pageConn(ctx context.Context, tx *pg.Tx) (*pgx.Conn, error) {
	// Each page must come straight off the unique index, or reading a large range would take quadratic time.
	// The transaction is read-only since a filter is a user's SQL.
	tx.Queue(tx.Routine(`SELECT set_config('enable_sort', 'off', true), set_config('enable_bitmapscan', 'off', true),
		set_config('transaction_read_only', 'on', true)`))
	tx.Queue(tx.Routine(rowjson.SettingsQuery))
	return tx.Conn(ctx)
}

// queryText runs a query in the mode that gives text, and remembers no columns, which a swap can change. rows.Err has any error.
func queryText(ctx context.Context, conn *pgx.Conn, sql string, args ...any) pgx.Rows {
	rows, _ := conn.Query(ctx, sql, append([]any{pgx.QueryExecModeExec}, args...)...)
	return rows
}

func (q pageQuery) read(ctx context.Context, sql string, args ...any) (page, error) {
	conn, err := pageConn(ctx, q.tx)
	if err != nil {
		return page{}, err
	}
	rows := queryText(ctx, conn, sql, args...)
	var (
		p page
		s *scanner
	)
	for !p.full && rows.Next() {
		if s == nil {
			s = q.newScanner(rows.FieldDescriptions())
		}
		// A page that follows a full one is likely to be full too.
		if len(p.rows) == firstLimit && q.after != nil {
			p.rows = slices.Grow(p.rows, q.limit-firstLimit)
		}
		r := s.scan(rows.RawValues())
		p.rows = append(p.rows, r)
		p.bytes += r.size() + rowOverhead
		// The limit aims at the budget. Rows that have come are dropped only if they are far larger than expected.
		p.full = len(p.rows) == q.limit || p.bytes >= 2*q.budget
	}
	rows.Close()
	if err := rows.Err(); err != nil {
		return page{}, fmt.Errorf("reading rows: %w", err)
	}
	return p, nil
}

// A scanner makes rows of what one query gives.
type scanner struct {
	keyed    bool
	sequence *int64
	// These number columns. Each of the last three is -1 if the table has no such column.
	firstSent, height, index, item int
	// key is nil unless rows are to have their keys.
	row, key, deleted *rowjson.Encoder
}

func (q pageQuery) newScanner(fields []pgconn.FieldDescription) *scanner {
	s := &scanner{keyed: q.table.keyed, sequence: q.sequence}
	if s.sequence == nil {
		s.firstSent = sequenceColumn + 1
	}
	if s.keyed {
		wantedColumn := firstKeyColumn + len(q.table.key)
		s.firstSent = wantedColumn + 1
		s.deleted = rowjson.NewEncoder(fields, columnRange(firstKeyColumn, wantedColumn))
	}
	find := func(name string) int {
		i := slices.IndexFunc(fields[s.firstSent:], func(f pgconn.FieldDescription) bool { return f.Name == name })
		if i < 0 {
			return -1
		}
		return s.firstSent + i
	}
	s.height = find(table.Height)
	s.index = find(table.Index)
	s.item = find(table.Item)
	s.row = rowjson.NewEncoder(fields, columnRange(s.firstSent, len(fields)))
	keyColumns := pg.Array(q.table.uniqueKey(), func(c keyColumn) int { return find(c.name) })
	// A key column is missing only if another table has just taken over, whose rows all come again.
	if q.withKeys && !slices.Contains(keyColumns, -1) {
		s.key = rowjson.NewEncoder(fields, keyColumns)
	}
	return s
}

func columnRange(from, before int) (columns []int) {
	for i := from; i < before; i++ {
		columns = append(columns, i)
	}
	return columns
}

func (s *scanner) scan(texts [][]byte) row {
	number := func(column int) int64 {
		if column < 0 || texts[column] == nil {
			return 0
		}
		n, _ := strconv.ParseInt(string(texts[column]), 10, 64) // these columns are integers
		return n
	}
	r := row{offset: offset{Height: number(s.height), Index: number(s.index), Item: number(s.item)}}
	if s.sequence != nil {
		r.sequence = *s.sequence
	} else {
		r.sequence = number(sequenceColumn)
	}
	if s.keyed {
		r.Keys = number(keysColumn)
		r.Key = string(texts[keyTextColumn])
		if string(texts[deletedColumn]) == "t" {
			r.deleted = s.deleted.Object(texts)
		}
		if string(texts[s.firstSent-1]) != "t" {
			return r
		}
	}
	r.json = s.row.Object(texts)
	if s.key != nil {
		r.key = s.key.Object(texts)
	}
	return r
}
