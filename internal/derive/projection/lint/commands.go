package lint

import (
	"slices"
	"strings"

	"github.com/indexerd/indexerd/internal/sqltext"
)

// A cursor lives until the transaction ends, so an event could find one that an earlier event left open.
const noCursors = "a rule cannot use a cursor; loop over the query with FOR row IN SELECT … LOOP"

// checkCommand refuses all SQL but that which reads or writes rows.
func (f *flattener) checkCommand(statement tokens) error {
	first := statement.at(0)
	word := strings.ToUpper(first.Text)
	switch first.Value {
	case "select", "insert", "update", "delete", "merge", "with", "values", "table", "(":
		return nil
	case "execute":
		return f.script.Errorf(first.Line, "a rule cannot use EXECUTE, since what it would run cannot be checked; write the statement itself")
	case "commit", "rollback", "savepoint", "release", "abort", "start":
		return f.script.Errorf(first.Line, "a rule cannot use %s, since indexerd commits whole blocks; RAISE undoes the event", word)
	case "open", "fetch", "move", "close":
		return f.script.Errorf(first.Line, noCursors)
	case "truncate":
		return f.script.Errorf(first.Line, "a rule cannot use TRUNCATE, which a reorg could not undo; write DELETE FROM")
	}
	return f.script.Errorf(first.Line, "a rule cannot use %s; its SQL may only be SELECT, INSERT, UPDATE, DELETE and MERGE. "+
		"Tables and their indexes are declared under `tables`", word)
}

// passingClasses are the classes of errors that come from the server's state, and not from the event.
var passingClasses = []string{"08", "25", "40", "53", "55", "57", "58", "72", "XX"}

// passingConditions names those classes, and their errors that a statement can meet.
var passingConditions = []string{
	"others", "connection_exception", "invalid_transaction_state", "read_only_sql_transaction",
	"transaction_rollback", "serialization_failure", "deadlock_detected",
	"insufficient_resources", "disk_full", "out_of_memory", "configuration_limit_exceeded",
	"object_not_in_prerequisite_state", "object_in_use", "lock_not_available",
	"operator_intervention", "query_canceled", "system_error", "io_error", "snapshot_too_old", "internal_error",
}

// checkHandler refuses a condition that catches trouble of the server's, which a replay would not meet again.
func (f *flattener) checkHandler(condition tokens) error {
	last := condition.at(len(condition) - 1)
	passing := slices.Contains(passingConditions, last.Value)
	if last.Kind == sqltext.String {
		passing = slices.ContainsFunc(passingClasses, func(class string) bool { return strings.HasPrefix(last.Value, class) })
	}
	if !passing {
		return nil
	}
	return f.script.Errorf(last.Line, "WHEN %s would catch a passing fault, such as a full disk or a deadlock, and make it part of the tables; "+
		"name the errors that an event can cause, as in WHEN data_exception OR unique_violation OR raise_exception", condition)
}

// checkDiagnostics refuses the items that name a build's tables or functions, which have other names in a replay.
func (f *flattener) checkDiagnostics(statement tokens) error {
	for _, assignment := range statement.split(",") {
		_, item := assignment.cut("=")
		if item.is(0, "message_text", "schema_name", "table_name", "constraint_name", "pg_context", "pg_exception_context", "pg_routine_oid") {
			return f.script.Errorf(item[0].Line, "%s can differ in a replay, whose tables have other names; use SQLERRM or SQLSTATE", item)
		}
	}
	return nil
}
