package rollup

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/pg"
)

// Check has PostgreSQL check a rollup's expressions against its streams' tables, given by
// their qualified names. It fills in the columns' types, and what follows from the types.
func (d *Definition) Check(ctx context.Context, tx *pg.Tx, wanted config.Rollup, tables map[string]string) error {
	checkers := make([]inputChecker, len(d.Inputs))
	values := map[string][]string{}
	for i := range d.Inputs {
		in := &d.Inputs[i]
		checkers[i] = inputChecker{tx: tx, input: in, entry: wanted.Inputs[i], table: tables[in.Stream]}
		if err := checkers[i].check(ctx); err != nil {
			return err
		}
		for name, sql := range in.Values {
			values[name] = append(values[name], checkers[i].valuesOf(sql))
		}
	}
	for i, c := range d.Columns {
		columns, err := tx.Describe(ctx, typeQuery(c.Func, values[c.Name]))
		if err != nil {
			return pg.Misconfigured(wanted.At, fmt.Errorf("column %s: %w", c.Name, err))
		}
		d.Columns[i].Type = columns.Types[0]
	}
	for _, checker := range checkers {
		checker.Hashed = checker.hashedKeys(d.Columns)
	}
	return nil
}

// An inputChecker makes sure that a row counts the same when it is subtracted as when it was added.
type inputChecker struct {
	*input
	tx    *pg.Tx
	entry config.RollupInput
	table string
	// row has the columns of the stream's table.
	row pg.Columns
}

func (c *inputChecker) valuesOf(sql string) string {
	return "SELECT " + sql + " AS v FROM " + c.table + " AS " + pg.Quote(c.Table)
}

func (c *inputChecker) check(ctx context.Context) (err error) {
	all := "SELECT * FROM " + c.table + " AS " + pg.Quote(c.Table)
	if c.Where != "" {
		all += " WHERE " + c.Where
	}
	c.row, err = c.tx.Describe(ctx, all)
	if err != nil {
		return pg.Misconfigured(c.entry.At.Get("where"), err)
	}
	if c.Where != "" {
		if err := c.checkPure(ctx, c.Where, c.entry.At.Get("where")); err != nil {
			return err
		}
	}
	for _, group := range expressionsOf(c.entry) {
		for _, e := range group.expressions {
			if err := c.checkValue(ctx, group.function, e); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *inputChecker) checkValue(ctx context.Context, function string, e config.Expression) error {
	sql := c.Values[e.Name]
	if err := c.checkPure(ctx, sql, e.At); err != nil {
		return err
	}
	if err := c.tx.Parse(ctx, typeQuery(function, []string{c.valuesOf(sql)})); err != nil {
		return pg.Misconfigured(e.At, err)
	}
	if function == "sum" {
		return c.widen(ctx, e.Name)
	}
	return nil
}

// checkPure tries an expression over a row that comes from no table, so that any table that is read is one too many.
func (c *inputChecker) checkPure(ctx context.Context, sql string, at config.Section) error {
	shape, err := c.tx.ProbeValue(ctx, sql, pg.NullRow(c.row.Names, c.row.Types), c.Table, at)
	if err != nil {
		return err
	}
	query := "SELECT FROM (" + c.valuesOf(sql) + ") AS _values"
	if err := c.tx.RefuseTraps(ctx, pg.UserSQL{At: at, Text: sql, Query: query, Columns: c.row.Names, IDs: c.ids}); err != nil {
		return err
	}
	switch {
	case len(shape.Reads) > 0:
		return at.Errorf("a rollup may read only its own stream's row; filter by other tables in the stream's where, or join them in a view")
	case shape.Unrepeatable || shape.CallsOwn:
		return at.Errorf("a rollup cannot depend on the clock or on chance; group it by time, and pick the recent groups in a view. " +
			"A function of your own must be declared IMMUTABLE")
	}
	return nil
}

func isInteger(sqlType string) bool {
	return sqlType == "smallint" || sqlType == "integer" || sqlType == "bigint"
}

// widen has a sum's arithmetic done in numeric, as the sum itself is, where that gives the same numbers and
// no overflow. Division would stop rounding, and an expression that needs its integers is refused by PostgreSQL.
func (c *inputChecker) widen(ctx context.Context, name string) error {
	sql := c.Values[name]
	var columns []string
	for i, column := range c.row.Names {
		if isInteger(c.row.Types[i]) {
			columns = append(columns, fmt.Sprintf("%s::numeric AS %[1]s", pg.Quote(column)))
		}
	}
	if !strings.ContainsAny(sql, "+-*") || strings.Contains(sql, "/") {
		return nil
	}
	written, err := c.tx.Describe(ctx, c.valuesOf(sql))
	if err != nil || !isInteger(written.Types[0]) {
		return err
	}
	widened := "(SELECT " + sql + " FROM (SELECT " + strings.Join(columns, ", ") + ") AS _wide)"
	err = c.tx.Parse(ctx, c.valuesOf(widened))
	if pg.HasCode(err, pg.CodeBadSQL) {
		return nil
	}
	if c.Widened == nil {
		c.Widened = map[string]string{}
	}
	c.Widened[name] = widened
	return err
}

// hashedKeys returns the keys of the stream's index, unless another input has widened one: its hash would differ.
func (c *inputChecker) hashedKeys(columns []column) (keys []hashedKey) {
	for _, key := range plainKeys(c.entry, c.row.Names) {
		name := strings.TrimSpace(key.SQL)
		own := c.row.Types[slices.Index(c.row.Names, name)]
		kept := columns[slices.IndexFunc(columns, func(c column) bool { return c.Name == key.Name })].Type
		if withoutCollation(own) != withoutCollation(kept) {
			return nil
		}
		keys = append(keys, hashedKey{Key: key.Name, Column: name})
	}
	return keys
}

func withoutCollation(sqlType string) string {
	name, _, _ := strings.Cut(sqlType, " COLLATE ")
	return name
}

// typeQuery is a query that has a column's type, and that PostgreSQL accepts only if the values suit their aggregate.
func typeQuery(function string, values []string) string {
	from := " FROM (" + strings.Join(values, " UNION ALL ") + ") AS _rows"
	switch function {
	case "by":
		return "SELECT v" + from + " GROUP BY v ORDER BY v"
	case "sum":
		return "SELECT sum(v)::numeric" + from
	case "first", "last":
		return "SELECT v" + from
	}
	return "SELECT " + function + "(v)" + from
}
