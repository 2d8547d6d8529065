package rollup

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/table"
)

// item returns SQL for what tells apart the rows of one record.
func (in input) item() string {
	if in.Each {
		return table.Item
	}
	return "0"
}

func (in input) value(c column) string {
	return cmp.Or(in.Widened[c.Name], in.Values[c.Name], "NULL") + "::" + c.Type
}

// counts returns the condition that an input's row must meet to count, or "" if every row does.
// CASE keeps the input's own filter from running on a row that is known to make it fail.
func (b *Build) counts(in input) string {
	if b.Quarantined == 0 {
		return in.Where
	}
	return fmt.Sprintf(`CASE WHEN EXISTS (SELECT FROM %s AS _refused WHERE _refused.build = %d AND _refused.key = %s
		AND _refused.height = _height AND _refused.index = _index AND _refused.item = %s) THEN false ELSE %s END`,
		pg.Quote(b.db.Book, "quarantine"), b.ID, pg.Literal(in.Stream), in.item(), cmp.Or(in.Where, "true"))
}

// rowsOf returns the FROM and WHERE of an input's rows that count, and meet a condition.
func (b *Build) rowsOf(in input, condition string) string {
	return " FROM " + b.inputTable(in) + " AS " + pg.Quote(in.Table) + " WHERE " + condition + " AND " + cmp.Or(b.counts(in), "true")
}

// position is an array that sorts rows by chain position; across chains, by time and then stream name.
func (d Definition) position(in input) string {
	stream := slices.Index(d.streams(), in.Stream)
	// Two inputs can give the same row to one group. The later input counts as the later value.
	entry := slices.IndexFunc(d.Inputs, func(other input) bool { return table.Digest(other.selection) == table.Digest(in.selection) })
	if d.ByTime {
		return fmt.Sprintf("ARRAY[coalesce(extract(epoch FROM _time) * 1e6, -9e18), %d, _height, _index, %s, %d]::bigint[]", stream, in.item(), entry)
	}
	return fmt.Sprintf("ARRAY[_height, _index, %s, %d, %d]::bigint[]", in.item(), stream, entry)
}

// values returns a query for what each row of some inputs gives the rollup. condition selects the rows of an input.
func (b *Build) values(inputs []input, condition func(input) string) string {
	return pg.Join(inputs, " UNION ALL ", func(in input) string {
		values := pg.Join(b.Columns, ", ", func(c column) string { return in.value(c) + " AS " + pg.Quote(c.Name) })
		return "SELECT " + values + ", _height AS _since, " + b.position(in) + " AS _at" + b.rowsOf(in, condition(in))
	})
}

// groups aggregates a query of values.
func (b *Build) groups(values string) string {
	aggregates := pg.Join(b.slots(b.db), ", ", func(s slot) string { return s.aggregate + " AS " + s.name })
	return "SELECT " + aggregates + " FROM (" + values + ") AS _rows GROUP BY " + cmp.Or(pg.QuoteAll(b.Keys()), "()")
}

// groupsFrom aggregates the rows of one stream that meet a condition.
func (b *Build) groupsFrom(stream, condition string) string {
	return b.groups(b.values(b.inputsFrom(stream), func(input) string { return condition }))
}

// mergeSQL merges groups into the rollup's table. In the order of their keys, they touch each page of its index once.
func (b *Build) mergeSQL(groups string) string {
	slots := b.slots(b.db)
	merged := slices.DeleteFunc(slices.Clone(slots), func(s slot) bool { return s.merge == "" })
	if len(b.Keys()) > 0 {
		groups += " ORDER BY " + pg.QuoteAll(b.Keys())
	}
	return fmt.Sprintf("INSERT INTO %s AS _kept (%s) %s ON CONFLICT (%s) DO UPDATE SET %s",
		b.Table(), pg.Join(slots, ", ", func(s slot) string { return s.name }), groups,
		b.conflictTarget(), pg.Join(merged, ", ", func(s slot) string { return s.name + " = " + s.merge }))
}

// keyText returns SQL for a row's key as the write log spells it.
func (d Definition) keyText() string {
	return "to_json(ARRAY[" + pg.Join(d.Keys(), ", ", func(key string) string { return pg.Quote(key) + "::text" }) + "]::text[])::text"
}
