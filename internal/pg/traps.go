package pg

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/sqltext"
	"github.com/indexerd/indexerd/internal/value"
)

const (
	codeBadTime           = "22007"
	codeCollationMismatch = "42P21"
)

// UserSQL is an expression or a statement of the config's, which PostgreSQL has accepted.
type UserSQL struct {
	At config.Section
	// Text is what the user wrote, and Query a SELECT that holds it.
	Text, Query string
	// Columns are those that the text can name, and IDs is how their addresses and hashes are spelled.
	Columns []string
	IDs     value.IDSpelling
}

// RefuseTraps refuses SQL that PostgreSQL would run without a word, but not as its writer means it.
func (tx *Tx) RefuseTraps(ctx context.Context, sql UserSQL) error {
	if err := refuseKeywordsAsColumns(sql); err != nil {
		return err
	}
	if err := tx.refuseClockLiterals(ctx, sql); err != nil {
		return err
	}
	return tx.refuseMisspeltIDs(ctx, sql)
}

// valueKeywords are the words that PostgreSQL reads as values of its own, each with another way to get that value.
var valueKeywords = map[string]string{
	"user": "current_user", "current_user": "current_role", "current_role": "current_user",
	"session_user": `"session_user"()`, "system_user": `"system_user"()`,
	"current_catalog": "current_database()", "current_schema": `"current_schema"()`,
	"current_date": "now()::date", "current_time": "now()::timetz", "current_timestamp": "now()",
	"localtime": "now()::time", "localtimestamp": "now()::timestamp",
}

func refuseKeywordsAsColumns(sql UserSQL) error {
	tokens := sqltext.Tokens(sql.Text)
	for i, token := range tokens {
		otherWay, isKeyword := valueKeywords[token.Value]
		takenAsName := i > 0 && (tokens[i-1].Is(".") || tokens[i-1].Is("as"))
		// `user` is so common a name that it may as well mean an alias, or a column that was left out.
		meansColumn := token.Is("user") || slices.Contains(sql.Columns, token.Value)
		if token.Kind == sqltext.Word && isKeyword && meansColumn && !takenAsName {
			return sql.At.Errorf("without quotes, %s%s is a value of PostgreSQL's own, and not a column; write %s for the column, or %s for that value",
				token.Text, placeOf(token), Quote(token.Value), otherWay)
		}
	}
	return nil
}

// placeOf helps to find a token in SQL of several lines.
func placeOf(token sqltext.Token) string {
	if token.Line == 1 {
		return ""
	}
	return fmt.Sprintf(" in line %d of the SQL", token.Line)
}

// refuseClockLiterals finds a time such as 'today', which PostgreSQL fixes when it reads the SQL.
// A literal is a time if PostgreSQL wants one in its place.
func (tx *Tx) refuseClockLiterals(ctx context.Context, sql UserSQL) error {
	tokens := sqltext.Tokens(sql.Query)
	for i, token := range tokens {
		firstWord, _, _ := strings.Cut(strings.ToLower(strings.TrimSpace(token.Value)), " ")
		if token.Kind != sqltext.String || !slices.Contains([]string{"now", "today", "tomorrow", "yesterday"}, firstWord) {
			continue
		}
		err := tx.Parse(ctx, sqltext.Rewrite(sql.Query, tokens, map[int]string{i: "'no time'"}))
		if HasCode(err, codeBadTime) {
			return sql.At.Errorf("the time %s is taken from the clock whenever PostgreSQL happens to read this SQL; write a fixed time, or now() in a view", token.Text)
		}
		if err != nil && !IsPermanent(err) {
			return err
		}
	}
	return nil
}

// refuseMisspeltIDs finds an address or hash that is compared with a column which never spells one that way.
func (tx *Tx) refuseMisspeltIDs(ctx context.Context, sql UserSQL) error {
	tokens := sqltext.Tokens(sql.Query)
	ids := sql.IDs
	addsPrefix := slices.ContainsFunc(tokens, func(t sqltext.Token) bool { return t.Kind == sqltext.String && t.Value == "0x" })
	if ids == value.BareLowerHex && addsPrefix {
		ids = value.LowerHex
	}
	var suspects []int
	for i, token := range tokens {
		if token.Kind == sqltext.String && ids.Respell(token.Value) != token.Value {
			suspects = append(suspects, i)
		}
	}
	if len(suspects) == 0 {
		return nil
	}
	search := idSearch{tx: tx, query: sql.Query, tokens: tokens, ids: ids}
	found, err := search.firstCompared(ctx, suspects)
	if found < 0 || err != nil {
		return err
	}
	literal := tokens[found].Text
	if ids == value.BareLowerHex {
		return sql.At.Errorf("%.200s matches nothing, since this chain's addresses and hashes are stored in lower case and without 0x; write %.200s", literal, ids.Respell(literal))
	}
	return sql.At.Errorf("%.200s matches nothing, since this chain's addresses and hashes are stored in lower case; write %.200s, or put lower() around it", literal, ids.Respell(literal))
}

// An idSearch has PostgreSQL work out which literals a query compares with an address or hash, through any alias, list or subquery.
// Such columns have the collation "C", and so have their comparisons, unless the other side is given another.
type idSearch struct {
	tx     *Tx
	query  string
	tokens []sqltext.Token
	ids    value.IDSpelling
}

// firstCompared returns the first of some literals, given by their tokens' indexes, that is so compared, or -1.
func (s idSearch) firstCompared(ctx context.Context, literals []int) (int, error) {
	before, err := s.countComparisons(ctx, nil)
	if err != nil {
		return -1, ignorePermanent(err)
	}
	after, err := s.countComparisons(ctx, literals)
	compared := err == nil && after < before || HasCode(err, codeCollationMismatch)
	if !compared {
		return -1, ignorePermanent(err)
	}
	if len(literals) == 1 {
		return literals[0], nil
	}
	half := len(literals) / 2
	found, err := s.firstCompared(ctx, literals[:half])
	if found >= 0 || err != nil {
		return found, err
	}
	return s.firstCompared(ctx, literals[half:])
}

// ignorePermanent drops PostgreSQL's complaint about a rewritten query, which is no mistake of the user's.
func ignorePermanent(err error) error {
	if IsPermanent(err) {
		return nil
	}
	return err
}

// countComparisons counts the comparisons that heed letter case in the collation "C", once some literals have another collation.
func (s idSearch) countComparisons(ctx context.Context, literals []int) (count int, err error) {
	texts := map[int]string{}
	for _, i := range literals {
		texts[i] = "(" + s.tokens[i].Text + ` COLLATE "POSIX")`
	}
	var casts []string // for each open parenthesis
	for i, token := range s.tokens {
		switch {
		case token.Is(";"):
			texts[i] = ""
		case token.Is("("):
			casts = append(casts, s.castAfter(s.tokens[max(i-1, 0)]))
		case token.Is(")") && len(casts) > 0:
			last := len(casts) - 1
			texts[i] = ")" + casts[last]
			casts = casts[:last]
		}
	}
	query := "SELECT FROM (" + sqltext.Rewrite(s.query, s.tokens, texts) + "\n) AS _query"
	err = s.tx.withProbe(ctx, query, func() error {
		return s.tx.Scan(ctx, `SELECT count(*) FROM pg_rewrite, regexp_matches(ev_action::text, ':opno (\d+) [^{]*:inputcollid (\d+)', 'g') AS used
			WHERE ev_class = to_regclass('pg_temp.ixd_probe') AND used[2]::oid = '"C"'::regcollation
				AND (SELECT oprname FROM pg_operator WHERE oid = used[1]::oid) IN ('=', '<>', '<', '<=', '>', '>=', '~~', '!~~', '^@')`, nil, &count)
	})
	return count, err
}

// castAfter returns the casts for the result of a function that changes letter case, which is no longer spelled as its argument was.
// The cast to json drops the argument's collation, and the cast to name gives "C", since lower() spells any text as an ID is spelled.
func (s idSearch) castAfter(function sqltext.Token) string {
	switch {
	case function.Is("lower") && s.ids == value.LowerHex:
		return "::json::name::text"
	case function.Is("lower") || function.Is("upper"):
		return "::json::text"
	}
	return ""
}
