package store

import (
	"context"
	"slices"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/sqltext"
	"github.com/indexerd/indexerd/internal/table"
)

// Findings are what PostgreSQL has found out about a plan's expressions.
type Findings struct {
	// Types completes DeclaredTypes.
	Types []string
	// Unrepeatable are the columns that depend on the clock or on chance.
	Unrepeatable []string
	// FilterLooksOutside says that `where` may give another answer for the same row, since it reads a user's table or calls a user's function.
	FilterLooksOutside bool
}

// ColumnTypes returns the types that Examine finds.
func ColumnTypes(ctx context.Context, tx *pg.Tx, plan *table.Plan, managed []string) ([]string, error) {
	found, err := Examine(ctx, tx, plan, managed)
	return found.Types, err
}

// Examine has PostgreSQL check a plan's expressions. They may not read the managed tables.
func Examine(ctx context.Context, tx *pg.Tx, plan *table.Plan, managed []string) (Findings, error) {
	e := examination{tx: tx, plan: plan, managed: managed, Findings: Findings{Types: DeclaredTypes(plan.Definition)}}
	for i := len(plan.Sent()); i < len(plan.Columns); i++ {
		if err := e.column(ctx, i); err != nil {
			return Findings{}, err
		}
	}
	err := e.filter(ctx)
	return e.Findings, err
}

// An examination takes one expression at a time, so that an error can be pinned on it.
type examination struct {
	Findings
	tx      *pg.Tx
	plan    *table.Plan
	managed []string
	// lookingOutside are the columns that read a user's table or call a user's function.
	lookingOutside []string
}

func (e *examination) column(ctx context.Context, i int) error {
	column := e.plan.Columns[i]
	def := e.plan.Definition
	def.Where = ""
	def.Columns = def.Columns[:i+1]
	own, whole, err := e.expression(ctx, def, column.SQL, i, e.plan.Place(column.Name))
	if err != nil {
		return err
	}
	e.Types[i] = whole.Types[i]
	if own.Unrepeatable || mentionsAny(column.SQL, e.Unrepeatable) {
		e.Unrepeatable = append(e.Unrepeatable, column.Name)
	}
	if own.LooksOutside() || mentionsAny(column.SQL, e.lookingOutside) {
		e.lookingOutside = append(e.lookingOutside, column.Name)
	}
	return nil
}

func (e *examination) filter(ctx context.Context) error {
	def := e.plan.Definition
	if def.Where == "" {
		return nil
	}
	at := e.plan.Stream.At.Get("where")
	own, _, err := e.expression(ctx, def, def.Where, len(def.Columns), at)
	if err != nil {
		return err
	}
	if own.Unrepeatable || mentionsAny(def.Where, e.Unrepeatable) {
		return at.Errorf("a stream's where cannot depend on the clock or on chance, since every run would keep other rows; " +
			"compare _time with a fixed time, or pick the recent rows in a view")
	}
	e.FilterLooksOutside = own.LooksOutside() || mentionsAny(def.Where, e.lookingOutside)
	return nil
}

// expression checks the last expression of a definition, which sees some leading columns.
// It returns the shape of a query with that expression alone, and the columns of the definition's rows.
func (e *examination) expression(ctx context.Context, def table.Definition, sql string, visible int, at config.Section) (own pg.Shape, whole pg.Columns, err error) {
	names := def.Names()[:visible]
	sql = pg.Expression(sql, names)
	own, err = e.tx.ProbeValue(ctx, sql, pg.NullRow(names, e.Types), def.Table, at)
	if err != nil {
		return own, whole, err
	}
	for _, name := range own.Reads {
		if slices.Contains(e.managed, name) {
			return own, whole, at.Errorf("it reads %s, which indexerd fills, so the result would depend on which ran ahead; join the two in a view instead", name)
		}
	}
	query := shapeRows(def, pg.NullRow(names[:len(def.Sent())], e.Types), filterOf(def))
	whole, err = e.tx.Describe(ctx, query)
	if err != nil {
		return own, whole, pg.Misconfigured(at, err)
	}
	columns := slices.Concat(names, own.ReadColumns)
	return own, whole, e.tx.RefuseTraps(ctx, pg.UserSQL{At: at, Text: sql, Query: query, Columns: columns, IDs: e.plan.IDs})
}

func mentionsAny(sql string, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return sqltext.Mentions(sql, name) })
}
