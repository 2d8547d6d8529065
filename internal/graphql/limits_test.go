package graphql

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/indexerd/indexerd/internal/testkit"
)

// numbered repeats a format that holds a number.
func numbered(n int, format string) string {
	var b strings.Builder
	for i := range n {
		fmt.Fprintf(&b, format+" ", i)
	}
	return b.String()
}

func TestLimitsRefuseClearly(t *testing.T) {
	a := tokenAPI(t, "graphql: {max_rows: 3, max_depth: 6}")
	a.expect(`{transfers(offset: 1) {fee} transfers_aggregate {aggregate {count}}}`, "",
		`{"transfers": [{"fee": 2}, {"fee": null}, {"fee": 4}], "transfers_aggregate": {"aggregate": {"count": 4}}}`)

	doubling := "{transfers(limit: 1) {...F0}} fragment F30 on transfers {fee}"
	for i := range 30 {
		doubling += fmt.Sprintf(" fragment F%d on transfers {a: first_in_tx {...F%[2]d} b: first_in_tx {...F%[2]d}}", i, i+1)
	}
	nested := func(n int, open, inner string) string {
		return strings.Repeat(open, n) + inner + strings.Repeat("}", n*strings.Count(open, "{"))
	}
	wide := "received(limit: 3) {recipient {" + numbered(11, "a%d: received(limit: 3) {fee}") + "}}"
	for _, c := range [][3]string{
		{`{transfers(limit: 4) {fee}}`, "", "LIMIT_EXCEEDED: limit 4 is above the maximum of 3"},
		{`{transfers {fee}}`, "", "transfers has more than 3 rows here: add `limit: 3` to its arguments"},
		{`{transfers_aggregate {nodes {fee}}}`, "", "transfers has more than 3 rows"},
		{"{accounts {" + wide + "}}", "", "could hold more than 300 rows"},
		{"{transfers {" + nested(6, "first_in_tx {", "fee") + "}}", "", "more than 6 levels"},
		{"{transfers(where: " + nested(6, "{first_in_tx: ", "{}") + ") {fee}}", "", "more than 6 levels"},
		{"{transfers(where: " + nested(100, "{_not: ", "{}") + ") {fee}}", "", "more than 64 brackets"},
		{"query ($w: transfers_bool_exp) {transfers(where: $w) {fee}}", `"w":` + nested(100, `{"_not":`, "{}"), "more than 64 brackets"},
		{"{" + numbered(51, "a%d: totals {transfers}") + "}", "", "more than 50 times"},
		{"{transfers {" + strings.Repeat("fee ", 20000) + "}}", "", "more than 1000 fields"},
		{doubling, "", codeLimit},
		{"{" + strings.Repeat("a", 300) + ": __typename}", "", "longer than 256"},
		{"{" + numbered(100, "a%d: __schema {...S}") + "} fragment S on __Schema {types {" + strings.Repeat("a", 250) + ": name}}", "", "the introspection takes"},
		{"{transfers(where: {_or: [" + numbered(1100, "{fee: {_eq: %d}}") + "]}) {fee}}", "", "more than 1000 conditions"},
		{"{transfers(where: {fee: {_in: [" + numbered(60000, "%d") + "]}}) {fee}}", "", "pass long lists as variables"},
		{"{transfers(order_by: [" + strings.Repeat("{fee: asc}", 9) + "]) {fee}}", "", "more than 8 columns"},
	} {
		a.expectError(c[0], c[1], c[2])
	}
	a.expect(`query ($in: [Int!]) {transfers(where: {fee: {_in: $in}}, limit: 1) {fee}}`, `"in": [`+numbered(100000, "%d,")+`0]`, `{"transfers": [{"fee": 1}]}`)

	if status, _, _ := a.send(http.MethodPost, strings.Repeat(" ", maxRequestBytes+1)); status != http.StatusRequestEntityTooLarge {
		t.Errorf("a large body got status %d", status)
	}
	if _, _, body := a.send(http.MethodPost, "["+payload("{__typename}", "")+"]"); !strings.Contains(string(body), "batching") {
		t.Errorf("a batch got %s", body)
	}
	a.sql(`UPDATE transfers SET memo = repeat('x', 1 << 20)`)
	a.expectError("{transfers(limit: 3) {"+numbered(22, "a%d: memo")+"}}", "", "larger than 64 MiB")
}

func TestSmallRequestsCannotCostMuch(t *testing.T) {
	a := tokenAPI(t, "")
	long, empties := `"v": "`+strings.Repeat("x", 100_000)+`"`, `"v": [`+strings.Repeat(`"",`, 100_000)+`""]`
	for _, c := range [][2]string{
		{"query ($v: String) {transfers(where: {data: {_contains: [" + strings.Repeat("$v ", 100) + "]}}) {fee}}", long},
		{"query ($v: String) {transfers {" + numbered(100, "a%d: data(path: $v)") + "}}", long},
		{"query ($v: [String!]) {transfers(where: {_or: [" + strings.Repeat("{memo: {_in: $v}}", 100) + "]}) {fee}}", empties},
	} {
		a.expectError(c[0], c[1], "counting each use of a variable")
	}
	a.expectError("{accounts {received {"+numbered(20, strings.Repeat("a", 200)+"%d: fee")+"}}}", "", "could be far larger")
}

func TestAdviceOnNestedListsWorks(t *testing.T) {
	a := tokenAPI(t, "")
	a.sql(`INSERT INTO transfers (_height, _index, "to") SELECT 9, i, '0xcc' FROM generate_series(1, 101) i`)
	a.expectError("{accounts(limit: 1000) {received {fee}}}", "", "add `limit: 100` to its arguments, or give the lists around it lower limits")
	for _, query := range []string{"{accounts(limit: 1000) {received(limit: 100) {fee}}}", "{accounts(limit: 100) {received {fee}}}"} {
		if got := a.ask(query, ""); got.Errors != nil {
			t.Errorf("%s: %s", query, got.text())
		}
	}
}

func TestDatabaseErrorsStayInside(t *testing.T) {
	a := tokenAPI(t, "  slow: SELECT 1\n  writing: SELECT 1\n  failing: SELECT 1\n")
	a.sql(`CREATE SEQUENCE hidden_counter;
		CREATE VIEW slow AS SELECT pg_sleep(60)::text AS x;
		CREATE VIEW writing AS SELECT nextval('hidden_counter') AS x;
		CREATE VIEW failing AS SELECT owner::int AS x FROM accounts`)
	for query, want := range map[string]string{
		"{writing {x}}": "UNAVAILABLE: the database could not answer: try again",
		"{failing {x}}": codeInvalid + ": a value, pattern or cursor is not valid for its column, or a view failed to compute one",
	} {
		if got := a.ask(query, "").text(); got != want {
			t.Errorf("%s: %s", query, got)
		}
	}
	if called := a.sql("SELECT is_called FROM hidden_counter"); called[0] != "f" {
		t.Error("a query wrote to the database")
	}
	a.server.Apply(parse(t, tokenYAML+"  slow: SELECT 1\ngraphql: {timeout: 1s}"))
	a.expectError("{slow {x}}", "", "TIMEOUT: the query took longer than 1s")

	down := serve(t, "postgres://user:hunter2@"+testkit.FreeAddress(t)+"/db", tokenYAML)
	if got := down.ask("{totals {transfers}}", "").text(); got != "UNAVAILABLE: the database could not answer: try again" {
		t.Error(got)
	}
}

func TestBehindPgBouncer(t *testing.T) {
	direct := tokenAPI(t, "")
	pooled := serve(t, testkit.PgBouncer(t, direct.database, 4), tokenYAML)
	var clients sync.WaitGroup
	for range 12 {
		clients.Go(func() {
			for range 5 {
				pooled.expect(`{transfers(limit: 1) {_time}}`, "", `{"transfers": [{"_time": "2026-01-01T10:00:00+00:00"}]}`)
				pooled.expectError(`{transfers(where: {memo: {_like: "\\"}}) {fee}}`, "", "pattern")
			}
		})
	}
	clients.Wait()
	for range 4 {
		if left := testkit.Rows(t, pooled.database, "SELECT current_setting('statement_timeout'), current_setting('transaction_read_only')"); left[0] != "0|off" {
			t.Errorf("a session kept %s", left)
		}
	}
}
