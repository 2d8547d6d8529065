package deliver

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"golang.org/x/sync/errgroup"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/table"
)

// An eventTable is the EventTable of one Update.
type eventTable struct {
	hub       *Hub
	allowance *allowance
	stream    string
	backlog   backlog
	types     []uint32
	// advanced keeps the job from going stale during a long read.
	advanced func()
}

func (t *eventTable) Definition() table.Definition { return t.backlog.table.definition }
func (t *eventTable) Types() []uint32              { return t.types }
func (t *eventTable) Final() int64                 { return t.backlog.final() }

func (t *eventTable) readTypes(ctx context.Context) error {
	return t.read(ctx, func(ctx context.Context, conn *pgconn.PgConn) error {
		described, err := conn.Prepare(ctx, "", "SELECT "+pg.QuoteAll(t.Definition().Names())+" FROM "+t.backlog.table.name, nil)
		if err != nil {
			return err
		}
		t.types = pg.Array(described.Fields, func(f pgconn.FieldDescription) uint32 { return f.DataTypeOID })
		return nil
	})
}

// read runs a query, and fails with ErrTableReplaced unless the query has seen the table of the Update.
func (t *eventTable) read(ctx context.Context, query func(context.Context, *pgconn.PgConn) error) error {
	var serving int64
	err := t.hub.read(ctx, "reading the rows of "+t.stream, func(ctx context.Context, tx *pg.Tx) error {
		conn, err := pageConn(ctx, tx)
		if err != nil {
			return err
		}
		// The query's lock keeps a swap out until this has been read.
		serves := tx.Queue(tx.Routine("SELECT coalesce(serving, 0) FROM book.streams WHERE name = $1"), t.stream)
		serves.QueryRow(func(row pgx.Row) error { return row.Scan(&serving) })
		return query(ctx, conn.PgConn())
	})
	if pg.IsPermanent(err) && t.hub.wasReplaced(ctx, t.stream, t.backlog.build) {
		return ErrTableReplaced
	}
	if err == nil && serving != t.backlog.build {
		return ErrTableReplaced
	}
	return err
}

// A block is rows as PostgreSQL sent them.
type block struct {
	data []byte
	// sizes has the length of each value in data, or -1 for NULL.
	sizes []int32
	// full says that more rows may follow.
	full bool
}

// Read fetches each block while the one before is being used.
func (t *eventTable) Read(ctx context.Context, heights Heights, formats []int16, each func(values [][]byte) error) error {
	filled := make(chan *block)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(filled)
		return source.Guard(func() error { return t.fetch(ctx, heights, formats, filled) })
	})
	group.Go(func() error {
		return source.Guard(func() error {
			for b := range filled {
				if err := b.forEach(len(formats), each); err != nil {
					return err
				}
				t.advanced()
			}
			return nil
		})
	})
	return group.Wait()
}

// fetch fills two blocks by turns. When one has been taken from the channel, the other is no longer in use.
func (t *eventTable) fetch(ctx context.Context, heights Heights, formats []int16, filled chan<- *block) error {
	blocks := [2]block{{data: []byte{}}, {data: []byte{}}} // an empty value is not nil
	serving := t.backlog.table
	after := offset{Height: heights.From, Index: math.MinInt64}
	sizer := pageSizer{limit: firstLimit}
	for turn := 0; ; turn++ {
		b := &blocks[turn%2]
		budget := t.allowance.nextPage()
		limit := sizer.rowsFor(budget)
		sql := fmt.Sprintf("SELECT %s FROM %s WHERE %s AND _height <= %d %s LIMIT %d",
			pg.QuoteAll(t.Definition().Names()), serving.name, serving.after(after), heights.To, serving.orderBy(), limit)
		rows := 0
		err := t.read(ctx, func(ctx context.Context, conn *pgconn.PgConn) error {
			*b = block{data: b.data[:0], sizes: b.sizes[:0]}
			result := conn.ExecParams(ctx, sql, nil, nil, nil, formats)
			for !b.full && result.NextRow() {
				b.add(result.Values())
				rows++
				b.full = rows == limit || len(b.data) >= 2*budget
				if b.full {
					after = offsetOf(result.FieldDescriptions(), result.Values())
				}
			}
			_, err := result.Close()
			return err
		})
		if err != nil {
			return err
		}
		sizer = sizerAfter(rows, len(b.data)+4*len(b.sizes))
		select {
		case filled <- b:
		case <-ctx.Done():
			return ctx.Err()
		}
		if !b.full {
			return nil
		}
	}
}

func (b *block) add(values [][]byte) {
	for _, value := range values {
		size := int32(len(value))
		if value == nil {
			size = -1
		}
		b.sizes = append(b.sizes, size)
		b.data = append(b.data, value...)
	}
}

func (b *block) forEach(columns int, each func(values [][]byte) error) error {
	values := make([][]byte, columns)
	data := b.data
	for sizes := range slices.Chunk(b.sizes, columns) {
		for i, size := range sizes {
			values[i] = nil
			if size >= 0 {
				values[i] = data[:size:size]
				data = data[size:]
			}
		}
		if err := each(values); err != nil {
			return err
		}
	}
	return nil
}

// offsetOf returns the position of a row in either format.
func offsetOf(fields []pgconn.FieldDescription, values [][]byte) (o offset) {
	targets := map[string]*int64{table.Height: &o.Height, table.Index: &o.Index, table.Item: &o.Item}
	types := pgtype.NewMap()
	for i, field := range fields {
		target := targets[field.Name]
		if target != nil {
			_ = types.Scan(field.DataTypeOID, field.Format, values[i], target) // these columns are integers, and never NULL
		}
	}
	return o
}
