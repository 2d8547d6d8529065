package projection

import (
	"fmt"
	"strings"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/sqltext"
	"github.com/indexerd/indexerd/internal/store"
)

// Whether an event is rejected, and with which words, must follow from the rules and the rows alone, and be the same in every build.

// rejecting matches the errors that reject an event, and with them the rest of class 54. Class 20 is a CASE with no branch for a value.
const rejecting = "SQLSTATE 'P0000' OR SQLSTATE '20000' OR SQLSTATE '21000' OR SQLSTATE '22000' OR SQLSTATE '23000' OR SQLSTATE '54000'"

// Rejects reports whether an error in a rule rejects the event, given its SQLSTATE.
func Rejects(code string) bool {
	class := code[:2] + "000"
	return strings.Contains(rejecting, "'"+class+"'") && (class != "54000" || code == class)
}

// plainMessage returns SQL for an error's message with the tables' names in place of their ids.
func (p program) plainMessage() string {
	sql := "SQLERRM"
	for _, t := range p.Tables {
		sql = fmt.Sprintf(`regexp_replace(%s, %s, %s, 'g')`, sql, pg.Literal(store.OwnedName(p.ids[t.Name])+`(?!\d)`), pg.Literal(t.Name))
	}
	return sql
}

// withPlainMessages gives plainMessage to a rule that catches an error, since the rule may store the message.
func (p program) withPlainMessages(body string) string {
	tokens := sqltext.Tokens(body)
	texts := map[int]string{}
	for i, token := range tokens {
		isColumn := tokenAt(tokens, i-1).Is(".") || tokenAt(tokens, i-1).Is("as")
		if token.Is("sqlerrm") && !isColumn {
			texts[i] = p.plainMessage()
		}
	}
	return sqltext.Rewrite(body, tokens, texts)
}

const outsideHint = "A constraint, index or trigger that is not in the config refuses this change, which a replay would make; drop it, and the projection goes on"

// refusedFromOutside returns a condition on the diagnostics of an error. It holds if the error comes from something
// that a user has set on the serving tables, such as another table's foreign key. A replay would not meet that error.
func (p program) refusedFromOutside() string {
	if p.schema == pg.Temporary {
		return "false"
	}
	var tables, required []string
	for _, t := range p.Tables {
		tables = append(tables, p.tables[t.Name])
		for _, c := range t.Columns {
			if c.Required {
				required = append(required, t.Name+"."+c.Name, store.OwnedName(p.ids[t.Name])+"."+c.Name)
			}
		}
	}
	byConstraint := fmt.Sprintf(`refusing_table <> '' AND NOT starts_with(refusing_constraint, 'ixd_') AND refusing_table || '.' || refusing_column NOT IN (%s)`,
		pg.Join(required, ", ", pg.Literal))
	byTrigger := fmt.Sprintf(`EXISTS (SELECT FROM pg_trigger JOIN pg_proc ON pg_proc.oid = tgfoid
		WHERE tgrelid = ANY (ARRAY[%s]::text[]::regclass[]) AND strpos(context, quote_ident(proname) || '()') > 0)`, pg.Join(tables, ", ", pg.Literal))
	return byConstraint + " OR " + byTrigger
}
