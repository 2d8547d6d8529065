package store

import (
	"fmt"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/table"
)

// filterOf returns a definition's `where` as a condition, or "".
func filterOf(def table.Definition) string {
	if def.Where == "" {
		return ""
	}
	return pg.Expression(def.Where, def.Names())
}

// filter returns the condition that a new row of a build must meet, or "".
// A `where` may read users' tables, whose past is not stored. So a table that is being built under
// the same `where` takes over what the serving table has decided, unless the rebuild was asked for.
func (c change) filter(b *Build, def table.Definition) string {
	serving := c.stream.Serving
	startsAfresh := serving.ID == 0 || serving.Outdated == RebuildAsked || serving.Dataset.Abandoned
	if b.ID == serving.ID || startsAfresh || !def.FilterMayLookOutside() || !def.FiltersLike(serving.Definition) {
		return filterOf(def)
	}
	// The serving table has seen the same records only if they are replayed, and decoded as they were.
	// During a replay, each write goes to the serving table first.
	sawTheSame := b.Dataset.ID == serving.Dataset.ID && !b.InStep() && serving.ReplayKey == nil && def.Decoder == serving.Definition.Decoder
	if !sawTheSame {
		return keptOrMeetsFilter(def, c.table(&serving))
	}
	row := pg.Quote(def.Table)
	seen := fmt.Sprintf("%s._height BETWEEN %d AND %d", row, serving.Definition.Start, serving.Height)
	if def.IsState() && serving.InStep() {
		seen = "true" // a key may be newer than the checkpoint
	} else if def.IsState() {
		seen = fmt.Sprintf("%s._height <= %d", row, serving.Height)
	}
	return fmt.Sprintf("CASE WHEN %s THEN true WHEN %s AND NOT %s THEN false ELSE %s END",
		isKept(def, c.table(&serving)), seen, isQuarantined(c.tx.DB, serving.ID, def, row), filterOf(def))
}

// keptOrMeetsFilter is a definition's `where`, widened to the rows that a table already has.
func keptOrMeetsFilter(def table.Definition, kept string) string {
	return "CASE WHEN " + isKept(def, kept) + " THEN true ELSE " + filterOf(def) + " END"
}

// isKept returns SQL that says whether a table has a row from the same record as the new row.
func isKept(def table.Definition, kept string) string {
	row := pg.Quote(def.Table)
	same := pg.Join(def.PrimaryKey(), " AND ", func(name string) string {
		return fmt.Sprintf("_kept.%s = %s.%[1]s", pg.Quote(name), row)
	})
	version := table.Tx
	if def.IsState() {
		version = table.Height
	}
	// OFFSET keeps PostgreSQL from hashing the whole table for each batch.
	return fmt.Sprintf("EXISTS (SELECT FROM %s AS _kept WHERE %s AND _kept.%s IS NOT DISTINCT FROM %s.%[3]s OFFSET 0)", kept, same, version, row)
}

// isQuarantined returns SQL that says whether the row under an alias is in a build's quarantine.
func isQuarantined(db *pg.DB, build int64, def table.Definition, alias string) string {
	same := fmt.Sprintf("_refused.key = '' AND _refused.height = %s._height AND _refused.index = %[1]s._index", alias)
	if def.IsState() {
		same = fmt.Sprintf("_refused.key = left(%s.%s::text, 500)", alias, pg.Quote(def.Key))
	}
	if def.Each != "" {
		same += " AND _refused.item = " + alias + "._item"
	}
	return fmt.Sprintf("EXISTS (SELECT FROM %s AS _refused WHERE _refused.build = %d AND %s)", pg.Quote(db.Book, "quarantine"), build, same)
}
