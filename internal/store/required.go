package store

import (
	"context"
	"fmt"
	"slices"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/table"
)

// A required lookup may well find nothing for most rows, and halving a batch costs two statements for each row that is refused.
// So one query finds all the rows that lack a required value.

// insertUnlessLacking inserts all rows if it can. Otherwise it returns those that are yet to be tried, and rejects those that lack a required value.
func (in insertion) insertUnlessLacking(ctx context.Context, tx *pg.Tx, rows []table.Row) (added int64, rest []table.Row, lacking []table.Reject, err error) {
	required := slices.DeleteFunc(slices.Clone(in.def.Columns), func(c table.Column) bool { return !c.Required || !c.IsComputed() })
	if len(required) == 0 || len(rows) == 0 || !in.def.HasLookups() {
		return 0, rows, nil, nil
	}
	err = tx.Savepoint(ctx, func() (err error) {
		added, err = in.send(ctx, tx, rows)
		return err
	})
	if !pg.RefusesRow(err) {
		return added, nil, nil, err
	}
	var nullIn map[table.Origin]string
	err = tx.Savepoint(ctx, func() (err error) {
		nullIn, err = in.findNulls(ctx, tx, rows, required)
		return err
	})
	if err != nil && !pg.RefusesRow(err) {
		return 0, nil, nil, err
	}
	for _, row := range rows {
		column, lacks := nullIn[row.Origin]
		if lacks {
			lacking = append(lacking, table.Reject{Origin: row.Origin, Reason: in.reasonForNull(column)})
		} else {
			rest = append(rest, row)
		}
	}
	return 0, rest, lacking, nil
}

// findNulls returns the first of some columns that is NULL, for each row of events that has one.
func (in insertion) findNulls(ctx context.Context, tx *pg.Tx, rows []table.Row, columns []table.Column) (map[table.Origin]string, error) {
	item := "0"
	if in.def.Each != "" {
		item = table.Item
	}
	firstNull := "CASE " + pg.Join(columns, " ", func(c table.Column) string {
		return fmt.Sprintf("WHEN num_nulls(%s) = 1 THEN %s", pg.Quote(c.Name), pg.Literal(c.Name))
	}) + " END"
	defer in.beginComputing(tx)()
	lines, err := tx.QueryBinary(ctx, fmt.Sprintf("SELECT concat_ws(' ', _height, _index, %s, %s) FROM (%s) AS _shaped WHERE %[2]s IS NOT NULL", item, firstNull, in.query()),
		arrays(in.def.Sent(), rows))
	if err != nil {
		return nil, err
	}
	nullIn := make(map[table.Origin]string, len(lines))
	for _, line := range lines {
		var (
			origin table.Origin
			column string
		)
		if _, err := fmt.Sscan(line, &origin.Height, &origin.Index, &origin.Item, &column); err != nil {
			return nil, fmt.Errorf("reading a row that lacks a value: %w", err)
		}
		nullIn[origin] = column
	}
	return nullIn, nil
}

func (in insertion) reasonForNull(name string) string {
	column, _ := in.def.Column(name)
	if column.Lookup != nil {
		return "column " + name + ": it is required, and its lookup found no value in " + column.Lookup.Stream
	}
	return "column " + name + ": it is required, and its SQL gave NULL"
}
