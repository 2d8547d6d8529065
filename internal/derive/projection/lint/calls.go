package lint

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/pg"
)

const blockTime = "the block's time is event._time"

var (
	clockKeywords   = []string{"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}
	sessionKeywords = []string{"user", "current_user", "current_role", "session_user", "system_user", "current_catalog", "current_schema"}
)

// A call is a name with arguments in parentheses. It may turn out to be a keyword or a type, which is then no function's name.
type call struct {
	schema, name    string
	arguments, line int
}

// unrepeatableCall finds the first call of which every function that it could mean may give another result in a replay.
// Most of PostgreSQL's own STABLE functions depend only on settings that indexerd fixes, such as the time zone.
// The functions of extensions, which are written in C, count as PostgreSQL's own.
const unrepeatableCall = `SELECT n - 1, bool_and(built_in)
	FROM unnest($1::text[], $2::name[], $3::integer[]) WITH ORDINALITY AS call(schema, name, arguments, n)
	JOIN pg_proc p ON proname = name AND arguments >= pronargs - pronargdefaults AND (arguments <= pronargs OR provariadic <> 0)
		AND CASE schema WHEN '' THEN pg_function_is_visible(p.oid) ELSE pronamespace = to_regnamespace(quote_ident(schema)) END,
	LATERAL (SELECT pronamespace = 'pg_catalog'::regnamespace OR probin IS NOT NULL AS built_in) AS origin
	GROUP BY n
	HAVING bool_and(provolatile = 'v' OR provolatile = 's' AND (NOT built_in
		OR pronargs = 0 AND proname !~ '^json'
		OR (proname, pronargs) = ('age', 1)
		OR proname ~ '^(pg_|current_|has_|to_reg|txid_)|_to_xml' AND proname !~ '^pg_(typeof|input_)'))
	ORDER BY n LIMIT 1`

// checkCalls refuses what depends on the clock, on chance or on the server.
func (c *checker) checkCalls(ctx context.Context, steps []step) error {
	var calls []call
	for _, s := range steps {
		if s.kind != planning {
			continue
		}
		if err := c.checkWords(s.source); err != nil {
			return err
		}
		calls = append(calls, callsIn(s.source)...)
	}
	type finding struct {
		Index   int
		BuiltIn bool
	}
	found, err := pg.Collect(ctx, c.tx, pgx.RowToStructByPos[finding], unrepeatableCall,
		pg.Array(calls, func(c call) string { return c.schema }),
		pg.Array(calls, func(c call) string { return c.name }),
		pg.Array(calls, func(c call) int { return c.arguments }))
	if err != nil || len(found) == 0 {
		return err
	}
	refused := calls[found[0].Index]
	if found[0].BuiltIn {
		return c.Errorf(refused.line, "%s() depends on the clock, on chance or on the server, so a replay would give other tables; %s", refused.name, blockTime)
	}
	return c.Errorf(refused.line, "%s() may read a table or the clock, so a replay could give other tables; "+
		"a function of your own must be declared IMMUTABLE", refused.name)
}

// checkWords refuses what shows in the words alone.
func (c *checker) checkWords(sql tokens) error {
	for i, token := range sql {
		switch {
		case sql.is(i-1, "as"):
		case sql.is(i, "constraint") && sql.is(i-1, "on"):
			return c.Errorf(token.Line, "a table's constraints have no fixed names; list the key's columns, as in ON CONFLICT (holder)")
		case namesQuery(sql, i) && slices.Contains(c.projection.TableNames(), token.Value):
			return c.Errorf(token.Line, "%s is one of the projection's tables; give this WITH query another name", token.Text)
		case sql.is(i, clockKeywords...):
			return c.Errorf(token.Line, "%s is the server's clock, so a replay would give other tables; %s", token.Text, blockTime)
		case sql.is(i, sessionKeywords...):
			return c.Errorf(token.Line, "without quotes, %s is a value of PostgreSQL's own, which depends on the server; write %s for a column or variable",
				token.Text, pg.Quote(token.Value))
		}
	}
	return nil
}

func callsIn(sql tokens) (calls []call) {
	for i, token := range sql {
		if !token.IsName() || !sql.is(i+1, "(") || sql.is(i-1, "into", "as") || namesQuery(sql, i) {
			continue
		}
		arguments, _ := sql.inside(i + 1).cut("order") // an aggregate's order has commas too
		found := call{name: token.Value, arguments: len(arguments.split(",")), line: token.Line}
		if sql.is(i-1, ".") {
			found.schema = sql.at(i - 2).Value
		}
		calls = append(calls, found)
	}
	return calls
}

// namesQuery reports whether a token is the name that WITH gives a query.
func namesQuery(sql tokens, i int) bool {
	next := i + 1
	if sql.is(next, "(") {
		next = sql.after(next)
	}
	return sql.is(i-1, "with", "recursive", ",") && sql.is(next, "as") && sql.is(next+1, "(", "not", "materialized")
}
