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
	return examine(ctx, tx, plan, managed, LookupTables{})
}

// examine adds a stand-in to inputs for each stream that the plan's lookups lead to.
func examine(ctx context.Context, tx *pg.Tx, plan *table.Plan, managed []string, inputs LookupTables) (Findings, error) {
	for _, input := range plan.Inputs {
		_, known := inputs[input.Stream.Name]
		if known {
			continue
		}
		found, err := examine(ctx, tx, input, managed, inputs)
		if err != nil {
			return Findings{}, err
		}
		inputs[input.Stream.Name] = standInFor(input.Definition, found.Types)
	}
	e := examination{tx: tx, plan: plan, managed: managed, inputs: inputs, Findings: Findings{Types: DeclaredTypes(plan.Definition)}}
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
	inputs  LookupTables
	// lookingOutside are the columns that read a user's table or call a user's function.
	lookingOutside []string
}

func (e *examination) column(ctx context.Context, i int) error {
	column := e.plan.Columns[i]
	def := e.plan.Definition
	def.Where = ""
	def.Columns = def.Columns[:i+1]
	at := e.plan.Place(column.Name)
	expressions := []expression{{column.SQL, at}}
	if column.Lookup != nil {
		expressions = pg.Array(column.Lookup.Match, func(m table.Match) expression { return expression{m.SQL, at.Get("match").Get(m.Column)} })
		if err := e.lookupKeys(ctx, column.Lookup, at); err != nil {
			return err
		}
	}
	found, err := e.last(ctx, def, i, at, expressions...)
	if err != nil {
		return err
	}
	e.Types[i] = found.types[i]
	if found.unrepeatable {
		e.Unrepeatable = append(e.Unrepeatable, column.Name)
	}
	if found.looksOutside {
		e.lookingOutside = append(e.lookingOutside, column.Name)
	}
	return nil
}

// lookupKeys refuses a key that PostgreSQL cannot hash, for which the index would refuse every row of the input.
func (e *examination) lookupKeys(ctx context.Context, l *table.Lookup, at config.Section) error {
	for _, key := range l.Keys() {
		sqlType := e.inputs[l.Stream].types[key]
		err := e.tx.Savepoint(ctx, func() error { return e.tx.Exec(ctx, "SELECT "+HashSQL("NULL::"+sqlType)) })
		if pg.HasCode(err, pg.CodeBadSQL) {
			return at.Get("match").Get(key).Errorf("a value of the type %s cannot be a key; give that column of %s another type, such as text", sqlType, l.Stream)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (e *examination) filter(ctx context.Context) error {
	def := e.plan.Definition
	if def.Where == "" {
		return nil
	}
	at := e.plan.Stream.At.Get("where")
	found, err := e.last(ctx, def, len(def.Columns), at, expression{def.Where, at})
	if err != nil {
		return err
	}
	if found.unrepeatable {
		return at.Errorf("a stream's where cannot depend on the clock or on chance, since every run would keep other rows; " +
			"compare _time with a fixed time, or pick the recent rows in a view")
	}
	e.FilterLooksOutside = found.looksOutside
	return nil
}

// An expression is SQL of the user's, with its place in the config.
type expression struct {
	sql string
	at  config.Section
}

// A verdict is what has been found about a column or a filter.
type verdict struct {
	// types are those of the definition's rows.
	types                      []string
	unrepeatable, looksOutside bool
}

// last checks the last column of a definition, or its filter, whose expressions see some leading columns.
func (e *examination) last(ctx context.Context, def table.Definition, visible int, at config.Section, expressions ...expression) (found verdict, err error) {
	names := def.Names()[:visible]
	columns := slices.Clone(names)
	for _, x := range expressions {
		own, err := e.tx.ProbeValue(ctx, pg.Expression(x.sql, names), pg.NullRow(names, e.Types), def.Table, x.at)
		if err != nil {
			return found, err
		}
		for _, name := range own.Reads {
			if slices.Contains(e.managed, name) {
				return found, x.at.Errorf("it reads %s, which indexerd fills, so the result would depend on which ran ahead; use a lookup, or join the two in a view instead", name)
			}
		}
		columns = append(columns, own.ReadColumns...)
		found.unrepeatable = found.unrepeatable || own.Unrepeatable || mentionsAny(x.sql, e.Unrepeatable)
		found.looksOutside = found.looksOutside || own.LooksOutside() || mentionsAny(x.sql, e.lookingOutside)
	}
	query := shapeRows(def, e.inputs, pg.NullRow(names[:len(def.Sent())], e.Types), filterOf(def))
	whole, err := e.tx.Describe(ctx, query)
	if err != nil {
		return found, pg.Misconfigured(at, err)
	}
	found.types = whole.Types
	for _, x := range expressions {
		if err := e.tx.RefuseTraps(ctx, pg.UserSQL{At: x.at, Text: pg.Expression(x.sql, names), Query: query, Columns: columns, IDs: e.plan.IDs}); err != nil {
			return found, err
		}
	}
	return found, nil
}

func mentionsAny(sql string, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return sqltext.Mentions(sql, name) })
}
