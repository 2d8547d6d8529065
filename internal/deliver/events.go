package deliver

import (
	"context"
	"fmt"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/source"
)

// lookahead is how many later changes a page of events takes into account. Beyond them a row may come twice.
const lookahead = 1000

// events reads the rows in the ranges of some changes, which ascend.
// It leaves out the rows that a later change will bring, so that after a fork the new rows come once.
func (q pageQuery) events(ctx context.Context, changes []change) (page, error) {
	// A span is what is left to read of a change.
	type span struct {
		change
		afterItem int64
	}
	spans := pg.Array(changes, func(c change) span { return span{change: c, afterItem: -1} })
	if q.after != nil {
		spans[0].From = source.Position{Height: q.after.Height, Index: q.after.Index}
		spans[0].afterItem = q.after.Item
	}
	for i := range spans {
		if spans[i].From.Height < q.filter.from {
			spans[i].From = source.Position{Height: q.filter.from}
			spans[i].afterItem = -1
		}
	}
	const inRange = "(_height, _index) >= (_from_height, _from_index) AND (_height, _index) <= (_to_height, _to_index)"
	first, last := spans[0], spans[len(spans)-1]
	args := []any{q.stream, last.Sequence, last.Sequence + lookahead, first.From.Height, last.To.Height, q.limit}
	later := q.tx.SQL(`WITH _later (_from_height, _from_index, _to_height, _to_index) AS MATERIALIZED (
		SELECT from_height, from_index, to_height, to_index FROM book.changes
		WHERE stream = $1 AND sequence > $2 AND sequence <= $3 AND kind IN ('insert', 'replace') AND to_height >= $4 AND from_height <= $5) `)
	// Nearly always there is no later change, which is then found out once and not for each row.
	wanted := q.filter.sql() + " AND (NOT EXISTS (TABLE _later) OR NOT EXISTS (SELECT FROM _later WHERE " + inRange + "))"

	// History is one long span, whose rows would cost half as much again in the join below.
	if len(spans) == 1 {
		after := offset{Height: first.From.Height, Index: first.From.Index, Item: first.afterItem}
		if !q.table.items && first.afterItem < 0 {
			after.Index--
		}
		q.sequence = &first.Sequence
		return q.read(ctx, later+fmt.Sprintf("SELECT %s FROM %s WHERE %s AND (_height, _index) <= (%d, %d) AND %s %s LIMIT $6",
			q.table.columns, q.table.name, q.table.after(after), first.To.Height, first.To.Index, wanted, q.table.orderBy()), args...)
	}
	// The lateral join keeps the order of the changes, and stops when the limit is reached.
	sql := later + `SELECT _sequence, _row.*
		FROM unnest($7::bigint[], $8::bigint[], $9::bigint[], $10::bigint[], $11::bigint[], $12::bigint[])
			AS _span (_sequence, _from_height, _from_index, _after_item, _to_height, _to_index),
		LATERAL (SELECT ` + q.table.columns + ` FROM ` + q.table.name + `
			WHERE ` + inRange + ` AND (_height, _index, ` + q.table.item() + `) > (_from_height, _from_index, _after_item) AND ` + wanted + `
			` + q.table.orderBy() + ` LIMIT $6) AS _row
		LIMIT $6`
	return q.read(ctx, sql, append(args,
		pg.Array(spans, func(s span) int64 { return s.Sequence }),
		pg.Array(spans, func(s span) int64 { return s.From.Height }),
		pg.Array(spans, func(s span) int64 { return s.From.Index }),
		pg.Array(spans, func(s span) int64 { return s.afterItem }),
		pg.Array(spans, func(s span) int64 { return s.To.Height }),
		pg.Array(spans, func(s span) int64 { return s.To.Index }))...)
}
