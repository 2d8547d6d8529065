package deliver

import (
	"context"
	"fmt"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/rowjson"
	"github.com/indexerd/indexerd/internal/table"
)

// A page ends at maxRows, or with the row that brings it to maxBytes, which is under what common web servers accept.
const (
	maxRows  = 1000
	maxBytes = 90_000
)

// A page is the rows for one message.
type page struct {
	rows []row
	// full says that more rows may follow.
	full  bool
	bytes int
}

// A row is what the table now holds at one position or key.
type row struct {
	// sequence is that of the change which names the row.
	sequence int64
	offset
	// json is nil if there is no row, or if the receiver does not want it.
	json []byte
	// deleted is an object with only the key, if the receiver has to delete what it holds for that key.
	deleted []byte
}

// A pageQuery says which rows to read.
type pageQuery struct {
	tx     *pg.Tx
	stream string
	table  *servingTable
	filter filter
	// after is where the last page ended, or nil.
	after *offset
	limit int
}

// Every query for a page gives these columns, then those of the table's key, then whether the row is wanted, and then the row.
const (
	sequenceColumn = iota
	keysColumn
	keyTextColumn
	deletedColumn
	firstKeyColumn
)

func (q pageQuery) read(ctx context.Context, sql string, args ...any) (page, error) {
	// Each page must come straight off the unique index, or reading a large range would take quadratic time.
	q.tx.Set("enable_sort", "off")
	q.tx.Set("enable_bitmapscan", "off")
	// The filter is a user's SQL.
	q.tx.Set("transaction_read_only", "on")
	q.tx.Queue(rowjson.SettingsQuery)
	conn, err := q.tx.Conn(ctx)
	if err != nil {
		return page{}, err
	}
	// This mode gives text, and remembers no columns, which a swap can change.
	rows, _ := conn.Query(ctx, sql, append([]any{pgx.QueryExecModeExec}, args...)...) // rows.Err has any error
	var p page
	for !p.full && rows.Next() {
		r := q.scan(rows.FieldDescriptions(), rows.RawValues())
		p.rows = append(p.rows, r)
		p.bytes += len(r.json) + len(r.deleted)
		p.full = len(p.rows) == q.limit || p.bytes >= maxBytes
	}
	rows.Close()
	if err := rows.Err(); err != nil {
		return page{}, fmt.Errorf("reading rows: %w", err)
	}
	return p, nil
}

func (q pageQuery) scan(fields []pgconn.FieldDescription, texts [][]byte) row {
	number := func(column int) int64 {
		n, _ := strconv.ParseInt(string(texts[column]), 10, 64) // NULL gives 0
		return n
	}
	r := row{sequence: number(sequenceColumn), offset: offset{Keys: number(keysColumn), Key: string(texts[keyTextColumn])}}
	wantedColumn := firstKeyColumn + len(q.table.key)
	firstSent := wantedColumn + 1
	for column := firstSent; column < len(fields); column++ {
		switch fields[column].Name {
		case table.Height:
			r.Height = number(column)
		case table.Index:
			r.Index = number(column)
		case table.Item:
			r.Item = number(column)
		}
	}
	if string(texts[wantedColumn]) == "t" {
		r.json = rowjson.Object(fields[firstSent:], texts[firstSent:])
	}
	if string(texts[deletedColumn]) == "t" {
		r.deleted = rowjson.Object(fields[firstKeyColumn:wantedColumn], texts[firstKeyColumn:wantedColumn])
	}
	return r
}
