package deliver

import (
	"context"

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
	later := q.tx.SQL(`SELECT from_height, from_index, to_height, to_index FROM book.changes
		WHERE stream = $7 AND sequence > $8 AND sequence <= $9 AND kind IN ('insert', 'replace') AND to_height >= $10 AND from_height <= $11`)
	// The lateral join keeps the order of the changes, and stops when the limit is reached.
	sql := `WITH _later (_from_height, _from_index, _to_height, _to_index) AS MATERIALIZED (` + later + `)
		SELECT _sequence, _row.*
		FROM unnest($1::bigint[], $2::bigint[], $3::bigint[], $4::bigint[], $5::bigint[], $6::bigint[])
			AS _span (_sequence, _from_height, _from_index, _after_item, _to_height, _to_index),
		LATERAL (SELECT ` + q.table.columns + ` FROM ` + q.table.name + `
			WHERE ` + inRange + ` AND (_height, _index, ` + q.table.item() + `) > (_from_height, _from_index, _after_item)
				AND ` + q.filter.sql() + ` AND NOT EXISTS (SELECT FROM _later WHERE ` + inRange + `)
			` + q.table.orderBy() + ` LIMIT $12) AS _row
		LIMIT $12`
	last := spans[len(spans)-1]
	return q.read(ctx, sql,
		pg.Array(spans, func(s span) int64 { return s.Sequence }),
		pg.Array(spans, func(s span) int64 { return s.From.Height }),
		pg.Array(spans, func(s span) int64 { return s.From.Index }),
		pg.Array(spans, func(s span) int64 { return s.afterItem }),
		pg.Array(spans, func(s span) int64 { return s.To.Height }),
		pg.Array(spans, func(s span) int64 { return s.To.Index }),
		q.stream, last.Sequence, last.Sequence+lookahead, spans[0].From.Height, last.To.Height, q.limit)
}
