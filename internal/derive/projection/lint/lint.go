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
	"github.com/indexerd/indexerd/internal/derive/projection"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/sqltext"
	"github.com/indexerd/indexerd/internal/value"
)

// An Event is a row of one stream. Types has the type of each name, and IDs is how its addresses and hashes are spelled.
type Event struct {
	Names, Types []string
	IDs          value.IDSpelling
}

// Check returns the first mistake in a projection's rules, or else what is doubtful in them. Each is a *config.Error.
// It checks the rules whose streams are among events. It needs a transaction that has used no table, and that is rolled back afterwards.
func Check(ctx context.Context, tx *pg.Tx, wanted config.Projection, events map[string]Event) (warnings []error, err error) {
	tables := pg.Array(wanted.Tables, projection.DefineTable)
	if err := prepare(ctx, tx, tables); err != nil {
		return nil, err
	}
	for i, rule := range wanted.Rules {
		event, known := events[rule.Name]
		if !known {
			continue
		}
		c := checker{
			Script: rule.Body, tx: tx, projection: wanted, tables: tables,
			stream: rule.Name, event: event, eventType: pg.Quote(pg.Temporary, fmt.Sprint("ixd_event_", i)),
		}
		if err := c.check(ctx); err != nil {
			return nil, err
		}
		warnings = append(warnings, c.warnings...)
	}
	return warnings, nil
}

// prepare makes tables that take a row of NULLs, so that few steps fail for want of real values.
func prepare(ctx context.Context, tx *pg.Tx, tables []projection.Table) error {
	tx.Set("check_function_bodies", "on")
	tx.Set("client_min_messages", "error")
	statements := []string{guardFunction}
	for _, t := range tables {
		columns := pg.Join(t.Columns, ", ", func(c projection.Column) string { return pg.Quote(c.Name) + " " + c.Type })
		statements = append(statements, fmt.Sprintf("CREATE TABLE %s (%s, UNIQUE (%s))", pg.Quote(pg.Temporary, t.Name), columns, pg.QuoteAll(t.Key)))
	}
	return tx.Exec(ctx, statements...)
}

// A checker checks one rule.
type checker struct {
	config.Script
	tx         *pg.Tx
	projection config.Projection
	tables     []projection.Table
	stream     string
	event      Event
	// eventType is the temporary table whose row type the event has.
	eventType string
	warnings  []error
}

func (c *checker) check(ctx context.Context) error {
	if err := c.tx.Exec(ctx, "CREATE TABLE "+c.eventType+" AS "+pg.NullRow(c.event.Names, c.event.Types)+" WITH NO DATA"); err != nil {
		return err
	}
	if err := c.compile(ctx); err != nil {
		return err
	}
	rule := sqltext.Tokens(c.SQL)
	steps, err := flatten(c.Script, rule)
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
	c.warnOfRowTests(steps)
	if err := c.warnOfStops(ctx, rule); err != nil {
		return err
	}
	return c.checkLiterals(ctx, steps)
}

func (c *checker) warnf(line int, format string, args ...any) {
	c.warnings = append(c.warnings, c.Errorf(line, format, args...))
}
