package lint

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/indexerd/indexerd/internal/derive/projection"
	"github.com/indexerd/indexerd/internal/pg"
)

// trialTimeout ends a step that NULLs have sent into an endless loop, as in a user's function.
const trialTimeout = "3s"

const codeForeignTable = "IXD01"

// guardFunction fails if a statement has used a table that is not temporary. PostgreSQL locks each table whose name it resolves,
// so the locks tell a table from an alias, a column or a WITH query of the same name.
const guardFunction = `CREATE FUNCTION pg_temp.ixd_guard(names name[]) RETURNS void LANGUAGE plpgsql AS $$
	DECLARE
		used name := (SELECT min(relname) FROM pg_catalog.pg_class WHERE relname = ANY (names) AND relnamespace <> pg_my_temp_schema()
			AND oid = ANY (ARRAY(SELECT relation FROM pg_lock_status() WHERE pid = pg_backend_pid())));
	BEGIN
		IF used IS NOT NULL THEN RAISE SQLSTATE '` + codeForeignTable + `' USING MESSAGE = used; END IF;
	END $$`

// A failure is PostgreSQL's error in a trial.
type failure struct {
	*pgconn.PgError
	// line counts the lines of the code from 1. It is 0 if PostgreSQL names none.
	line int
}

// try runs PL/pgSQL, and undoes it. It returns PostgreSQL's error as a failure, and any other as an error.
func (c *checker) try(ctx context.Context, code string) (*failure, error) {
	const errUndo pg.Answer = "undo"
	quote := "$rule$"
	for strings.Contains(code, quote) {
		quote = "$_" + quote[1:]
	}
	statement := fmt.Sprintf("DO %sDECLARE event %s; ixd_plan text; BEGIN %s\nEND %[1]s", quote, c.eventType, code)
	err := c.tx.Savepoint(ctx, func() error {
		c.tx.Set("statement_timeout", trialTimeout)
		if err := c.tx.Exec(ctx, statement); err != nil {
			return err
		}
		return errUndo
	})
	server := pg.ServerError(err)
	switch {
	case errors.Is(err, errUndo):
		return nil, nil
	case server == nil || ctx.Err() != nil:
		return nil, err
	}
	return &failure{PgError: server, line: lineOf(server, statement)}, nil
}

// contextLine finds the line in an error's context, in any of the server's languages.
var contextLine = regexp.MustCompile(`inline_code_block\D*(\d+)[^\n]*$`)

func lineOf(e *pgconn.PgError, statement string) int {
	if e.Position > 0 {
		return 1 + linesBefore(statement, e.Position)
	}
	found := contextLine.FindStringSubmatch(e.Where)
	if found == nil {
		return 0
	}
	line, _ := strconv.Atoi(found[1]) // digits
	return line + linesBefore(e.InternalQuery, e.InternalPosition)
}

// linesBefore counts the line breaks before one of PostgreSQL's positions, which counts characters from 1.
func linesBefore(text string, position int32) int {
	characters := []rune(text)
	return strings.Count(string(characters[:min(max(int(position)-1, 0), len(characters))]), "\n")
}

// compile has PostgreSQL check the rule's syntax. RETURN keeps the rule from running.
func (c *checker) compile(ctx context.Context) error {
	failed, err := c.try(ctx, "RETURN; "+projection.Terminated(c.SQL))
	if failed == nil {
		return err
	}
	if !pg.IsPermanent(failed.PgError) {
		return failed.PgError
	}
	return c.explainSyntax(failed)
}

// trySteps returns the steps that ran. A step that fails only because its values are NULL is left out, and the others are tried again.
func (c *checker) trySteps(ctx context.Context, steps []step) ([]step, error) {
	all := steps
	for {
		failed, at, err := c.tryOnce(ctx, steps)
		if failed == nil {
			return steps, err
		}
		if at < 0 {
			return nil, failed.PgError
		}
		if isMistake(failed) {
			certain, mistake := c.explain(failed, steps[at], all)
			if certain {
				return nil, mistake
			}
			c.warnings = append(c.warnings, mistake)
		}
		if steps[at].kind == framing {
			return nil, nil // a variable cannot be NULL, as by its domain
		}
		steps = without(steps, at)
	}
}

// without leaves a step out. A statement that could not be planned must not run, since the guard has not seen its tables.
func without(steps []step, at int) []step {
	end := at + 1
	if steps[at].kind == planning && end < len(steps) && steps[end].kind == running {
		end++
	}
	return slices.Concat(steps[:at], steps[end:])
}

// tryOnce also returns the index of the step that failed, or -1. The failure's line is then the rule's.
func (c *checker) tryOnce(ctx context.Context, steps []step) (_ *failure, at int, _ error) {
	codes := pg.Array(steps, step.guarded)
	failed, err := c.try(ctx, "DECLARE sqlstate text; sqlerrm text; BEGIN "+strings.Join(codes, "\n")+"\nEND;")
	if failed == nil || failed.line == 0 {
		return failed, -1, err
	}
	for i, code := range codes {
		lines := 1 + strings.Count(code, "\n")
		if failed.line <= lines {
			failed.line += steps[i].source.at(0).Line - 1
			return failed, i, nil
		}
		failed.line -= lines
	}
	return failed, -1, nil
}

func (s step) guarded() string {
	if s.kind != planning {
		return s.code
	}
	names := strings.ReplaceAll(pg.Join(s.source.names(), ", ", pg.Literal), "\n", `\n`)
	return s.code + " PERFORM pg_temp.ixd_guard(ARRAY[" + names + "]::name[]);"
}

// isMistake reports whether a step would fail for any event. Bad data has a position only if it is a literal.
func isMistake(f *failure) bool {
	badLiteral := pg.HasCode(f.PgError, pg.CodeBadData) && f.InternalPosition > 0
	return badLiteral || pg.HasCode(f.PgError, codeForeignTable, pg.CodeBadSQL, pg.CodeUnsupported, pg.CodeNoSchema)
}
