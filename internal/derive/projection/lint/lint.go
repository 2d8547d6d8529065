// Package lint finds the mistakes in a projection's rules before any event meets them.
//
// PostgreSQL compiles PL/pgSQL without looking up a table, column or function, and finds those mistakes only in a statement
// that runs. So a rule is flattened into steps with no branches or loops, and every step is tried once, on an event of NULLs
// and on empty temporary tables. PostgreSQL thus resolves each name exactly as it will for a real event.
package lint

import (
	"context"
	"fmt"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/sqltext"
	"github.com/indexerd/indexerd/internal/value"
)

// A Projection is what the check needs to know of one.
type Projection struct {
	Name   string
	Tables []Table
	Rules  []Rule
}

func (p Projection) tableNames() []string {
	return pg.Array(p.Tables, func(t Table) string { return t.Name })
}

// A Table is one of a projection's own.
type Table struct {
	Name    string
	Key     []string
	Columns []Column
}

// A Column has a type as SQL spells it.
type Column struct{ Name, Type string }

// A Rule is the statements for the rows of one stream.
type Rule struct {
	config.Script
	Stream string
	// Event is the stream's columns, and IDs is how its addresses and hashes are spelled.
	Event []Column
	IDs   value.IDSpelling
}

// Check returns the first mistake in a projection's rules, or else what is doubtful in them. Each is a *config.Error.
// It needs a transaction that has used no table, and that is rolled back afterwards.
func Check(ctx context.Context, tx *pg.Tx, p Projection) (warnings []error, err error) {
	if err := prepare(ctx, tx, p); err != nil {
		return nil, err
	}
	for i, rule := range p.Rules {
		c := checker{tx: tx, projection: p, Rule: rule, eventType: pg.Quote(pg.Temporary, fmt.Sprint("ixd_event_", i))}
		if err := c.check(ctx); err != nil {
			return nil, err
		}
		warnings = append(warnings, c.warnings...)
	}
	return warnings, nil
}

// prepare makes tables that take a row of NULLs, so that few steps fail for want of real values.
func prepare(ctx context.Context, tx *pg.Tx, p Projection) error {
	tx.Set("check_function_bodies", "on")
	statements := []string{guardFunction}
	for _, t := range p.Tables {
		statements = append(statements, fmt.Sprintf("CREATE TABLE %s (%s, UNIQUE (%s))",
			pg.Quote(pg.Temporary, t.Name), spellColumns(t.Columns), pg.QuoteAll(t.Key)))
	}
	return tx.Exec(ctx, statements...)
}

func spellColumns(columns []Column) string {
	return pg.Join(columns, ", ", func(c Column) string { return pg.Quote(c.Name) + " " + c.Type })
}

func namesOf(columns []Column) []string {
	return pg.Array(columns, func(c Column) string { return c.Name })
}

// A checker checks one rule.
type checker struct {
	Rule
	tx         *pg.Tx
	projection Projection
	eventType  string
	warnings   []error
}

func (c *checker) check(ctx context.Context) error {
	if err := c.tx.Exec(ctx, "CREATE TYPE "+c.eventType+" AS ("+spellColumns(c.Event)+")"); err != nil {
		return err
	}
	if err := c.compile(ctx); err != nil {
		return err
	}
	steps, err := flatten(c.Script, sqltext.Tokens(c.SQL))
	if err != nil {
		return err
	}
	// Calls are checked before any step runs, since a function such as pg_sleep() or nextval() leaves a mark that no rollback undoes.
	if err := c.checkCalls(ctx, steps); err != nil {
		return err
	}
	steps, err = c.trySteps(ctx, steps)
	if err != nil {
		return err
	}
	c.warnOfTies(steps)
	return c.checkLiterals(ctx, steps)
}

func (c *checker) warnf(line int, format string, args ...any) {
	c.warnings = append(c.warnings, c.Errorf(line, format, args...))
}
