package graphql

import (
	"net/http"
	"strings"
	"testing"

	"github.com/indexerd/indexerd/internal/testkit"
)

// fill takes a budget's shared room, as slow clients do. It fails the test unless all earlier requests have given theirs back.
func fill(t *testing.T, b budget, bytes int64) (release func()) {
	t.Helper()
	testkit.Eventually(t, "the reserve to be whole", func() bool { return b.reserve.TryAcquire(reserveBytes) })
	b.reserve.Release(reserveBytes)
	testkit.Eventually(t, "the room to be whole", func() bool { return b.shared.TryAcquire(bytes) })
	return func() { b.shared.Release(bytes) }
}

func TestSmallRequestsPassWhileBudgetsAreFull(t *testing.T) {
	a := tokenAPI(t, "")
	a.sql(`UPDATE transfers SET memo = repeat('x', 1 << 20)`)
	const large = "query ($v: String) {transfers(limit: 1, where: {_tx: {_neq: $v}}) {memo}}"
	variables := `"v": "` + strings.Repeat("x", 100_000) + `"`
	e := a.server.engine
	for b, bytes := range map[budget]int64{e.requests: requestsBytes, e.statements: statementsBytes, e.answers: answersBytes} {
		release := fill(t, b, bytes)
		// A request waits its whole timeout for room, except for its answer's. Nothing else here may run out of time.
		if b != e.answers {
			a.server.Apply(parse(t, tokenYAML+"graphql: {timeout: 3s}"))
		}
		a.expectError(large, variables, "UNAVAILABLE: the server is busy")
		a.server.Apply(parse(t, tokenYAML+"graphql: {timeout: 1m}"))
		a.expect("{totals {transfers}}", "", `{"totals": [{"transfers": "4"}]}`)
		release()
		if got := a.ask(large, variables); len(got.Data) < 1<<20 {
			t.Errorf("%.300s", got.text())
		}
	}
}

func TestEveryOutcomeGivesItsRoomBack(t *testing.T) {
	a := tokenAPI(t, "graphql: {max_rows: 3}")
	a.sql(`UPDATE transfers SET memo = repeat('x', 1 << 20)`)
	s := a.dial()
	for query, kind := range map[string]string{
		"{transfers(limit: 1) {memo}}": "next", "{transfers {memo}}": "next", "{__typename}": "next", "{nope}": "error",
		`{transfers(where: {memo: {_like: "\\"}}) {fee}}`: "next",
	} {
		query += strings.Repeat(" ", smallRequestBytes)
		a.ask(query, "")
		s.subscribe("1", query).expect(kind, "")
		if kind == "next" {
			s.expect("complete", "")
		}
	}
	a.send(http.MethodPost, strings.Repeat(" ", maxRequestBytes+1))
	a.send(http.MethodPost, "{")
	s.subscribe("1", "subscription {transfers(limit: 1) {memo}}").expect("next", "xxx")
	a.sql(`UPDATE transfers SET memo = repeat('y', 1 << 20)`)
	a.server.Wake("transfers")
	s.expect("next", "yyy")
	must(t, s.conn.CloseNow())

	e := a.server.engine
	fill(t, e.requests, requestsBytes)
	fill(t, e.statements, statementsBytes)
	fill(t, e.answers, answersBytes)
	fill(t, a.server.hub.room, liveBytes)
}

func TestKeptAnswersAreBounded(t *testing.T) {
	a := tokenAPI(t, "")
	a.sql(`UPDATE transfers SET memo = repeat('x', 1 << 20)`)
	fill(t, a.server.hub.room, liveBytes-3<<19) // which leaves room for one answer
	s := a.dial().subscribe("1", "subscription {transfers(limit: 1) {memo}}")
	s.expect("next", "xxx")
	second := a.dial().subscribe("1", "subscription {transfers(limit: 1) {other: memo}}")
	second.expect("next", "MiB together")
	a.dial().subscribe("1", "subscription {totals {transfers}}"+strings.Repeat(" ", 600_000)).expect("error", "MiB together")
	must(t, s.conn.CloseNow())
	second.expect("next", "xxx")
}

// Each of these answers would take a gigabyte or more.
func TestPostgreSQLStopsBeforeItCopiesTooMuch(t *testing.T) {
	a := tokenAPI(t, "")
	a.sql(`UPDATE transfers SET memo = repeat('x', 2 << 20), blob = repeat('x', 1 << 20)::bytea, data = jsonb_build_object('big', repeat('x', 2 << 20), 'small', 1);
		UPDATE accounts SET owner = repeat('x', 2 << 20) WHERE address = '0xcc';
		INSERT INTO transfers (_height, _index, "to") SELECT 9, i, '0xcc' FROM generate_series(1, 900) i`)
	for _, query := range []string{
		"{transfers(limit: 1) {" + numbered(480, "a%d: memo") + "}}",
		"{transfers(limit: 1) {" + numbered(480, "a%d: blob") + "}}",
		"{transfers(limit: 1) {" + numbered(480, "a%d: data") + "}}",
		"{transfers(limit: 1) {" + numbered(480, `a%d: data(path: "big")`) + "}}",
		"{transfers(limit: 1, order_by: {memo: asc}) {" + numbered(480, "a%d: _cursor") + "}}",
		"{transfers_aggregate {aggregate {max {" + numbered(480, "a%d: memo") + "}}}}",
		"{transfers {recipient {owner}}}",
	} {
		st, errs := a.server.engine.prepare(t.Context(), request{Query: query})
		if errs != nil {
			t.Fatal(errs)
		}
		if _, err := a.server.engine.run(t.Context(), st.statement); !outgrown(err) {
			t.Errorf("%.80s: %v", query, err)
		}
		st.release()
	}
	a.expectError("{transfers {recipient {owner}}}", "", "LIMIT_EXCEEDED: the answer is larger than 64 MiB")
	if got := a.ask("{transfers(limit: 4) {"+numbered(480, `a%d: data(path: "small")`)+"}}", ""); got.Errors != nil {
		t.Error(got.text())
	}
}

func TestCachesKeepToTheirSize(t *testing.T) {
	var c cache[int, int]
	for i := range 100 {
		c.add(i, i, cacheBytes/20)
		if got, found := c.get(i); !found || got != i || len(c.entries) > 20 {
			t.Fatalf("entry %d: %d, %t, among %d", i, got, found, len(c.entries))
		}
	}
}
