package graphql

import (
	"fmt"
	"slices"
)

// For a range of _time in the order of _height, PostgreSQL would walk the key from the table's end until it met the range.
// So the range's least and greatest heights are found first, in the index on (_time, _height).
//
// Times may go backwards, so the earliest row need not have the least height. The search steps on to each later row
// with a smaller height. Where times are in order there is none, and PostgreSQL learns that from the index alone.
const edgeSQL = `(WITH RECURSIVE edge AS (
	(SELECT _time, _height FROM %[1]s ORDER BY _time %[2]s, _height %[2]s LIMIT 1)
	UNION ALL
	SELECT next.* FROM edge, LATERAL (
		SELECT _time, _height FROM %[1]s AND _time %[3]s edge._time AND edge._height %[3]s _height
		ORDER BY _time %[2]s, _height %[2]s LIMIT 1) next
) SELECT %[4]s(_height) FROM edge)`

// heightsOfTimes returns conditions on _height that follow from a list's range of _time, where they make it faster.
func heightsOfTimes(row scope) []string {
	l, height := row.lookup, row.table.column("_height")
	hasIndex := slices.ContainsFunc(row.table.indexes, func(index []*column) bool {
		return len(index) > 1 && index[0].name == "_time" && index[1] == height
	})
	if !hasIndex || row.depth > 1 || len(l.equal) > 0 || len(row.order) == 0 || row.order[0].name != height.name {
		return nil
	}
	rows := row.table.sql + " " + row.alias + where(slices.Concat(l.since, l.until))
	var conditions []string
	if l.since != nil {
		conditions = append(conditions, height.of(row.alias)+" >= "+fmt.Sprintf(edgeSQL, rows, "ASC", ">", "min"))
	}
	if l.until != nil {
		conditions = append(conditions, height.of(row.alias)+" <= "+fmt.Sprintf(edgeSQL, rows, "DESC", "<", "max"))
	}
	return conditions
}
