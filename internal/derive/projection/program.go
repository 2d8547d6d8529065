package projection

import (
	"fmt"
	"strings"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/sqltext"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/table"
)

// A program is a definition as functions in PostgreSQL: one for each rule, and a loop that calls those.
// A session plans a function's statements once, which a DO block would do again in every transaction.
type program struct {
	Definition
	// schema and id name the functions.
	schema string
	id     int64
	// tables holds the qualified names of the projection's tables, and streams the tables that it reads, by plain name.
	tables  map[string]string
	streams map[string]streamTable
	// ids holds the ids of the projection's tables, by name.
	ids map[string]int64
}

type streamTable struct {
	name string
	table.Definition
}

// loopName returns the name of the function that applies the rows above one height and through another. It returns the rejected rows.
func (p program) loopName() string { return pg.Quote(p.schema, store.OwnedPrefix(p.id)+"apply") }

func (p program) ruleName(rule int) string {
	return pg.Quote(p.schema, fmt.Sprint(store.OwnedPrefix(p.id), "rule_", rule))
}

func (p program) ddl() []string {
	var statements []string
	for i, r := range p.Rules {
		signature := p.ruleName(i) + "(event record, OUT " + reasonVariable + " text)"
		statements = append(statements, function(signature, addShortcuts(block(p.withPlainMessages(bind(r.Body, p.tables))))))
	}
	pass := pg.Quote(p.schema, store.OwnedPrefix(p.id)+"pass")
	return append(statements,
		function(pass+"(bigint, bigint, ixd_careful boolean) RETURNS "+rejectionColumns, p.pass()),
		function(p.loopName()+"(bigint, bigint) RETURNS "+rejectionColumns, fmt.Sprintf(loopTemplate, pass)))
}

// commitName returns the name of the function that makes one commit of a stored build.
func (p program) commitName() string { return pg.Quote(p.schema, store.OwnedPrefix(p.id)+"commit") }

// commitTemplate takes the bookkeeping schema, the build's id and the name of the loop.
const commitTemplate = `DECLARE
	rejected bigint;
BEGIN
	INSERT INTO %[1]s.quarantine (build, key, height, index, item, tx, reason) SELECT %[2]d, * FROM %[3]s(above, through);
	GET DIAGNOSTICS rejected = ROW_COUNT;
	PERFORM %[1]s.advance(%[2]d, seen_version, through, undo_above, rejected, replica);
END`

func (p program) commitDDL() string {
	signature := p.commitName() + "(above bigint, through bigint, seen_version bigint, undo_above bigint, replica text) RETURNS void"
	return function(signature, fmt.Sprintf(commitTemplate, pg.Quote(p.schema), p.id, p.loopName()))
}

func function(signature, body string) string {
	return "CREATE OR REPLACE FUNCTION " + signature + " LANGUAGE plpgsql AS " + pg.Literal(body)
}

// block adds no line above the statements, so that PostgreSQL's line numbers are theirs.
func block(statements string) string {
	return "#variable_conflict error BEGIN " + Terminated(statements) + "\nEND"
}

// Terminated returns a rule's statements with the last semicolon, which a rule may leave out.
func Terminated(statements string) string {
	tokens := sqltext.Tokens(statements)
	if len(tokens) > 0 && !tokens[len(tokens)-1].Is(";") {
		return statements + "\n;"
	}
	return statements
}

const rejectionColumns = "TABLE (stream text, height bigint, index bigint, item integer, tx text, reason text)"

// loopTemplate takes the name of the pass. Only if an event has to be undone does a second, careful pass give each a subtransaction.
// Those are dear where many of them update one row by ON CONFLICT, since PostgreSQL then lists all earlier ones as lockers of the row.
// The settings keep a role's or a server's own from changing any result.
const loopTemplate = `BEGIN
	PERFORM set_config('plan_cache_mode', 'force_generic_plan', true), set_config('plpgsql.check_asserts', 'on', true),
		set_config('client_min_messages', 'error', true), set_config('extra_float_digits', '1', true),
		set_config('bytea_output', 'hex', true), set_config('IntervalStyle', 'postgres', true);
	BEGIN
		RETURN QUERY SELECT * FROM %[1]s($1, $2, false);
	EXCEPTION WHEN ` + rejecting + ` THEN
		RETURN QUERY SELECT * FROM %[1]s($1, $2, true);
	END;
	PERFORM set_config('` + heightSetting + `', '', true);
END`

// passTemplate takes the query of the events, the calls of the rules, the reason for a rejection, and the test for an outside refusal.
const passTemplate = `#variable_conflict use_column
DECLARE
	ixd_row record;
	began timestamptz;
	context text;
	hint text;
	refusing_table text;
	refusing_constraint text;
	refusing_column text;
BEGIN
	FOR ixd_row IN %[1]s LOOP
		IF height IS DISTINCT FROM ixd_row.height THEN
			height := set_config('` + heightSetting + `', ixd_row.height::text, true);
		END IF;
		began := clock_timestamp();
		IF ixd_careful THEN
			BEGIN
				%[2]s
			EXCEPTION WHEN ` + rejecting + ` THEN
				IF starts_with(SQLSTATE, '54') AND SQLSTATE <> '54000' THEN
					RAISE;
				END IF;
				GET STACKED DIAGNOSTICS context = PG_EXCEPTION_CONTEXT,
					refusing_table = TABLE_NAME, refusing_constraint = CONSTRAINT_NAME, refusing_column = COLUMN_NAME;
				IF %[4]s THEN
					hint := '` + outsideHint + `';
					RAISE;
				END IF;
				reason := %[3]s;
			END;
		ELSE
			%[2]s
		END IF;
		IF reason IS NOT NULL THEN
			stream := ixd_row.stream;
			index := ixd_row.index;
			item := ixd_row.item;
			tx := ixd_row.tx;
			reason := left(reason, 1000);
			RETURN NEXT;
		END IF;
	END LOOP;
EXCEPTION WHEN OTHERS OR query_canceled THEN
	IF began IS NULL THEN
		RAISE;
	END IF;
	IF hint IS NULL THEN
		GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
	END IF;
	GET STACKED DIAGNOSTICS context = PG_EXCEPTION_CONTEXT;
	RAISE USING ERRCODE = SQLSTATE, MESSAGE = SQLERRM, HINT = hint, CONSTRAINT = '` + failureMark + `', DETAIL = json_build_object(
		'Stream', ixd_row.stream, 'Height', height, 'Index', ixd_row.index,
		'Context', context, 'Seconds', extract(epoch FROM clock_timestamp() - began));
END`

func (p program) pass() string {
	var events, calls []string
	for i := range p.Rules {
		events = append(events, p.events(i))
		calls = append(calls, fmt.Sprintf("ixd_row.rule = %d THEN reason := %s(ixd_row.event_%[1]d);", i, p.ruleName(i)))
	}
	return fmt.Sprintf(passTemplate,
		strings.Join(events, " UNION ALL ")+" ORDER BY 1, 2, 3, 4, 5",
		"IF "+strings.Join(calls, " ELSIF ")+" END IF;",
		p.plainMessage(),
		p.refusedFromOutside())
}

// events selects a rule's rows. Each rule has a column of its own, since the streams' rows differ in type.
func (p program) events(rule int) string {
	r := p.Rules[rule]
	stream := p.streams[r.Stream]
	item := "0"
	if stream.Each != "" {
		item = table.Item
	}
	columns := []string{
		"_height AS height", r.Place + "::bigint AS place", fmt.Sprint(rule, " AS rule"), "_index AS index", item + " AS item",
		pg.Literal(r.Stream) + "::text AS stream", "coalesce(_tx, '') AS tx",
	}
	for i, other := range p.Rules {
		row := "NULL"
		if i == rule {
			row = "ixd_event.*"
		}
		columns = append(columns, fmt.Sprintf("%s::%s AS event_%d", row, p.streams[other.Stream].name, i))
	}
	return "SELECT " + strings.Join(columns, ", ") + " FROM " + stream.name + " AS ixd_event WHERE _height > $1 AND _height <= $2"
}
