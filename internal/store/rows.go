package store

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/table"
	"github.com/indexerd/indexerd/internal/value"
)

// insertRows puts rows into a table, and returns how many passed its filter.
func (t *tx) insertRows(ctx context.Context, name string, def table.Definition, rows []table.Row) (int64, error) {
	if err := t.flush(ctx); err != nil || len(rows) == 0 {
		return 0, err
	}
	columns := quoteAll(def.Names())
	if !def.UsesSQL() {
		return t.copyIn(ctx, name+" ("+columns+")", each(rows, func(r table.Row) []byte { return r.Tuple }))
	}
	// COPY cannot compute. Arrays take the place of a staging table, and leave nothing to vacuum.
	var fields []string
	for i, c := range def.Sent() {
		fields = append(fields, fmt.Sprintf("unnest($%d::%s[])%s AS %s", i+1, typeOf(c).name, typeOf(c).collate, quote(c.Name)))
	}
	sql := "INSERT INTO " + name + " (" + columns + ") " + shapeRows(def, "SELECT "+strings.Join(fields, ", "))
	return t.execArrays(ctx, sql, arrays(def.Sent(), rows))
}

// refusesRow reports whether an error comes from a row's values: a subquery that gives it several rows,
// bad data, a NULL or failed check, a value too large, or an exception in a user's function.
func refusesRow(err error) bool { return hasCode(err, "21", "22", "23502", "23514", "54", "P0") }

// sift applies work to rows. Where the database refuses some, it halves its way to them, and applies work to all others.
func sift(ctx context.Context, t *tx, rows []table.Row, work func([]table.Row) error) ([]table.Reject, error) {
	if len(rows) == 0 {
		return nil, nil
	}
	err := t.try(ctx, func() error { return work(rows) })
	if !refusesRow(err) {
		return nil, err
	}
	if len(rows) == 1 {
		return []table.Reject{{Origin: rows[0].Origin, Reason: refusal(err)}}, nil
	}
	first, err := sift(ctx, t, rows[:len(rows)/2], work)
	if err != nil {
		return nil, err
	}
	second, err := sift(ctx, t, rows[len(rows)/2:], work)
	return append(first, second...), err
}

func refusal(err error) string {
	pg := pgError(err)
	switch {
	case strings.HasSuffix(pg.ConstraintName, fitSuffix):
		return tooLongForIndex
	case pg.Code == "23502":
		return "column " + pg.ColumnName + ": it is required, and its SQL gave NULL"
	}
	return pg.Message
}

// addRows inserts a write's rows, counts them in the rollups, and quarantines its rejects and the rows that the database refuses.
func (t *tx) addRows(ctx context.Context, st *State, plan *table.Plan, out table.Output) (Result, error) {
	var result Result
	name, def := t.tableOf(st, st.Active), plan.Definition
	refused, err := sift(ctx, t, out.Rows, func(rows []table.Row) error {
		added, err := t.insertRows(ctx, name, def, rows)
		if err == nil && added > 0 {
			t.addToRollups(st, between(def, rows[0].Origin, rows[len(rows)-1].Origin))
			err = t.flush(ctx)
		}
		if err == nil {
			result.Rows += added
		}
		return err
	})
	if err != nil {
		return result, err
	}
	rejects := slices.Concat(out.Rejects, refused)
	result.Rejects = int64(len(rejects))
	if plan.Key != "" {
		for i := range rejects {
			rejects[i].Key = plan.KeyText(rejects[i].Key)
		}
	}
	return result, t.quarantine(st, plan.Stream, rejects)
}

// An InvalidRecord stops a stream that has `on_invalid: stop`.
type InvalidRecord table.Reject

func (e *InvalidRecord) Error() string {
	return fmt.Sprintf("the record at height %d, index %d is invalid, and on_invalid is stop: %s", e.Height, e.Index, value.Clean(e.Reason))
}

// quarantine stores rejects, whose keys are spelled as in their column.
func (t *tx) quarantine(st *State, stream config.Stream, rejects []table.Reject) error {
	if len(rejects) == 0 {
		return nil
	}
	if stream.OnInvalid == "stop" {
		return &Error{Err: (*InvalidRecord)(&rejects[0]), Permanent: true}
	}
	t.tally(&st.Quarantined, 1, t.sql(`INSERT INTO book.quarantine (build, key, height, index, item, tx, reason)
		SELECT $1, left(key, 500), height, index, item, tx, left(reason, 1000)
		FROM unnest($2::text[], $3::bigint[], $4::bigint[], $5::integer[], $6::text[], $7::text[]) AS r(key, height, index, item, tx, reason)
		ON CONFLICT DO NOTHING`), st.Active.ID,
		each(rejects, func(r table.Reject) string { return r.Key }),
		each(rejects, func(r table.Reject) int64 { return r.Height }),
		each(rejects, func(r table.Reject) int64 { return r.Index }),
		each(rejects, func(r table.Reject) int32 { return r.Item }),
		each(rejects, func(r table.Reject) string { return value.Clean(r.Tx) }),
		each(rejects, func(r table.Reject) string { return value.Clean(r.Reason) }))
	return nil
}

// A selection is a condition on the rows of an event table.
type selection struct {
	sql  string
	args []any
}

// inRange selects by position. The heights stand apart so that the planner sees how few rows that is.
func inRange(r Range) selection {
	return selection{"(_height BETWEEN $1 AND $3 AND (_height, _index) >= ($1, $2) AND (_height, _index) <= ($3, $4))", r.args()}
}

// between selects the rows from one to another.
func between(def table.Definition, first, last table.Origin) selection {
	rows := inRange(Range{first.Position, last.Position})
	if def.Each != "" {
		rows.sql = "(" + rows.sql + " AND (_height, _index, _item) >= ($1, $2, $5) AND (_height, _index, _item) <= ($3, $4, $6))"
		rows.args = append(rows.args, first.Item, last.Item)
	}
	return rows
}

// removeRows deletes events from the active table and from the rollups, and returns how many.
func (t *tx) removeRows(ctx context.Context, st *State, rows selection) (removed int64, err error) {
	t.subtractFromRollups(st, rows)
	t.tally(&removed, 1, "DELETE FROM "+t.tableOf(st, st.Active)+" WHERE "+rows.sql, rows.args...)
	err = t.flush(ctx)
	return removed, err
}
