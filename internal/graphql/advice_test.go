package graphql

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
)

func TestAdviceNamesTheMissingIndex(t *testing.T) {
	a := tokenAPI(t, "")
	a.sql(`CREATE INDEX ON transfers (ok, fee, amount)`)
	for query, want := range map[string]string{
		`transfers`: "",
		`transfers(order_by: {_height: desc}, where: {_height: {_gt: 1}})`:             "",
		`transfers(where: {_height: {_eq: 1}, _index: {_eq: 1}, memo: {_eq: "a"}})`:    "",
		`transfers(where: {fee: {_eq: 1}, ok: {_eq: true}}, order_by: {amount: desc})`: "",
		`transfers(where: {_not: {_tx: {_eq: "a"}}, memo: {_like: "%a"}})`:             "",
		`owners(where: {balance: {_eq: 1}})`:                                           "",
		`transfers(where: {_tx: {_eq: "a"}})`:                                          "[[_tx]] to streams.transfers",
		`transfers(where: {to: {_in: ["a"]}}, order_by: {_height: desc})`:              "[[to, _height]] to streams.transfers",
		`transfers(where: {amount: {_gt: 1}}, order_by: {_height: desc})`:              "[[amount]] to streams.transfers",
		`transfers(where: {_or: [{to: {_eq: "a"}}, {memo: {_eq: "a"}}]})`:              "[[to]] to streams.transfers, and [[memo]] to streams.transfers",
		`accounts(where: {received: {}})`:                                              "[[to]] to streams.transfers",
		`by_memo(order_by: {total: desc})`:                                             "[[total]] to rollups.by_memo",
	} {
		st, errs := a.server.engine.prepare(t.Context(), request{Query: "{" + query + " {__typename}}"})
		if errs != nil {
			t.Fatal(query, errs)
		}
		if got := strings.NewReplacer("in the config, add ", "", "`indexes: ", "", "`", "").Replace(st.advice); got != want {
			t.Errorf("%s: got %q, want %q", query, got, want)
		}
	}
}

func TestSlowQueryNamesTheMissingIndex(t *testing.T) {
	a := tokenAPI(t, "graphql: {timeout: 2s}")
	conn, err := pgx.Connect(t.Context(), a.database)
	must(t, err)
	defer func() { must(t, conn.Close(t.Context())) }()
	_, err = conn.Exec(t.Context(), "BEGIN; LOCK shop.transfers") // which makes any query slow
	must(t, err)
	const advice = "in the config, add `indexes: [[_tx]]` to streams.transfers"
	a.expectError(`{transfers(where: {_tx: {_eq: "0xt1"}}) {fee}}`, "", "TIMEOUT: the query took longer than 2s: "+advice)
	a.expectLog("a GraphQL query was slow: " + advice)
}
