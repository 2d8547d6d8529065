package graphql

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestEveryTypeIsExact(t *testing.T) {
	a := tokenAPI(t, "")
	a.expect(`{transfers(limit: 1) {_height _time to amount fee memo ok ratio blob data __typename}}`, "",
		`{"transfers": [{"_height": "1", "_time": "2026-01-01T10:00:00+00:00", "to": "0xaa", "amount": "9007199254740993", "fee": 1,
		"memo": "a \"b\"", "ok": true, "ratio": 0.5, "blob": "0x00ff", "data": {"k": {"n": [1, 18446744073709551617]}}, "__typename": "transfers"}]}`)
	a.expect(`{transfers(offset: 2) {_index amount fee ratio blob}}`, "", `{"transfers": [
		{"_index": "0", "amount": "`+maxUint256+`", "fee": null, "ratio": "NaN", "blob": null},
		{"_index": "9223372036854775807", "amount": "1.50", "fee": 4, "ratio": 2, "blob": null}]}`)
	a.expect(`{owners(where: {day: {_eq: "2026-01-31"}, span: {_like: "1%"}}, limit: 1) {parts day span}}`, "",
		`{"owners": [{"parts": ["20", "30"], "day": "2026-01-31", "span": "1 day"}]}`)
	a.expect(`{transfers(limit: 2) {a: data(path: "$.k.n[-1]") b: data(path: "k")}}`, "",
		`{"transfers": [{"a": 18446744073709551617, "b": {"n": [1, 18446744073709551617]}}, {"a": null, "b": "v"}]}`)
}

func TestFilters(t *testing.T) {
	a := tokenAPI(t, "")
	for _, c := range []struct{ where, declared, variables, heights string }{
		{where: `{amount: {_eq: 9007199254740993}}`, heights: "1"},
		{where: `{amount: {_eq: ` + maxUint256 + `}}`, heights: "2"},
		{where: `{amount: {_in: ["` + maxUint256 + `", 1.5, "0x20000000000000"]}}`, heights: "1 2 3"},
		{where: `{amount: {_gt: $n}}`, declared: "$n: numeric", variables: `"n": 9007199254740992`, heights: "1 2"},
		{where: `{amount: {_eq: $n}}`, declared: "$n: numeric = " + maxUint256, heights: "2"},
		{where: `$w`, declared: "$w: transfers_bool_exp", variables: `"w": {"amount": {"_eq": ` + maxUint256 + `}}`, heights: "2"},
		{where: `{fee: {_eq: $unset}}`, declared: "$unset: Int", heights: "1 1 2 3"},
		{where: `{to: {_eq: "0xAA"}}`, heights: "1 2"},
		{where: `{to: {_in: ["0XBb", "taUPPER"]}}`, heights: "1 3"},
		{where: `{to: {_like: "0xA%"}}`, heights: "1 2"},
		{where: `{to: {_eq: "taupper"}}`},
		{where: `{memo: {_eq: "0xAB"}}`, heights: "1"},
		{where: `{memo: {_eq: "x' OR '1' = '1"}}`},
		{where: `{memo: {_in: ["a \"b\"", "NULL", "{,}\\"]}}`, heights: "1"},
		{where: `{memo: {_in: []}}`},
		{where: `{_time: {_gte: "2026-01-02", _lt: "2026-01-03T11:00:00+01:00"}}`, heights: "2"},
		{where: `{_time: {_gt: 1767348000}}`, heights: "3"},
		{where: `{blob: {_in: ["0x00FF", "\\x01"]}}`, heights: "1"},
		{where: `{data: {_contains: {k: {n: [18446744073709551617]}}}}`, heights: "1"},
		{where: `{data: {_contains: {k: {n: [18446744073709551616]}}}}`},
		{where: `{data: {_contains: $j}}`, declared: "$j: jsonb", variables: `"j": {"k": "v"}`, heights: "1"},
		{where: `{data: {_has_key: "k", _has_keys_any: ["k", "l"], _has_keys_all: "k", _contained_in: {k: "v", l: 1}}}`, heights: "1"},
		{where: `{recipient: {owner: {_eq: "zoe"}}}`, heights: "1 2"},
		{where: `{_not: {recipient: {}}}`, heights: "3"},
		{where: `{first_in_tx: {fee: {_eq: 2}}}`},
		{where: `{first_in_tx: {fee: {_eq: 1}}}`, heights: "1 1"},
		{where: `{_or: []}`},
		{where: `{_and: [], _or: {ok: {_is_null: true}}}`, heights: "2"},
	} {
		var rows []string
		for height := range strings.FieldsSeq(c.heights) {
			rows = append(rows, `{"_height": "`+height+`"}`)
		}
		if c.declared != "" {
			c.declared = "(" + c.declared + ")"
		}
		a.expect("query "+c.declared+"{transfers(where: "+c.where+") {_height}}", c.variables, `{"transfers": [`+strings.Join(rows, ",")+`]}`)
	}
}

func TestAddressesInJSONMatchInAnyCase(t *testing.T) {
	a := tokenAPI(t, "")
	mixed := "0x" + strings.Repeat("aB", 20)
	a.sql(fmt.Sprintf(`UPDATE transfers SET data = to_jsonb(ARRAY[CASE fee WHEN 1 THEN lower('%s') WHEN 2 THEN '%[1]s' END])`, mixed))
	a.expect(`{transfers(where: {data: {_contains: ["`+mixed+`"]}}) {fee}}`, "", `{"transfers": [{"fee": 1}, {"fee": 2}]}`)
}

func TestRelations(t *testing.T) {
	a := tokenAPI(t, "")
	a.expect(`{transfers(order_by: {recipient: {owner: asc_nulls_first}, fee: desc}) {fee recipient {owner} first_in_tx {fee}}}`, "", `{"transfers": [
		{"fee": 4, "recipient": null, "first_in_tx": {"fee": 4}}, {"fee": 2, "recipient": {"owner": "ann"}, "first_in_tx": {"fee": 1}},
		{"fee": null, "recipient": {"owner": "zoe"}, "first_in_tx": {"fee": null}}, {"fee": 1, "recipient": {"owner": "zoe"}, "first_in_tx": {"fee": 1}}]}`)
	a.expect(`{accounts(order_by: {received_aggregate: {count: asc}}) {
		address received(limit: 1, order_by: {_height: desc}) {_height} received_aggregate {aggregate {count}}}}`, "", `{"accounts": [
		{"address": "0xcc", "received": [], "received_aggregate": {"aggregate": {"count": 0}}},
		{"address": "0xbb", "received": [{"_height": "1"}], "received_aggregate": {"aggregate": {"count": 1}}},
		{"address": "0xaa", "received": [{"_height": "2"}], "received_aggregate": {"aggregate": {"count": 2}}}]}`)
	a.expect(`{accounts(where: {received: {ok: {_is_null: false}}}, order_by: {received_aggregate: {sum: {fee: desc}}}) {address}}`, "",
		`{"accounts": [{"address": "0xbb"}, {"address": "0xaa"}]}`)
}

func TestDistinctOn(t *testing.T) {
	a := tokenAPI(t, "")
	a.expect(`{transfers(distinct_on: to, order_by: [{to: desc}, {_height: desc}], where: {to: {_like: "0x%"}}) {to _height}
		transfers_aggregate(distinct_on: [_tx, _tx]) {aggregate {count sum {fee}}}
		accounts(limit: 1) {received(distinct_on: to, order_by: {amount: desc}) {_height}}}`, "",
		`{"transfers": [{"to": "0xbb", "_height": "1"}, {"to": "0xaa", "_height": "2"}],
		"transfers_aggregate": {"aggregate": {"count": 3, "sum": {"fee": "5"}}}, "accounts": [{"received": [{"_height": "2"}]}]}`)

	// A page begins after the rows have been picked, so that no value comes back.
	const page = `query ($after: String) {transfers(distinct_on: to, limit: 2, after: $after) {%s}}`
	var first struct {
		Transfers []struct {
			Cursor json.RawMessage `json:"_cursor"`
		}
	}
	must(t, json.Unmarshal(a.ask(fmt.Sprintf(page, "_cursor"), "").Data, &first))
	a.expect(fmt.Sprintf(page, "to"), `"after": `+string(first.Transfers[1].Cursor), `{"transfers": [{"to": "taUPPER"}]}`)
}

func TestAggregates(t *testing.T) {
	a := tokenAPI(t, "")
	a.expect(`{transfers_aggregate(where: {_height: {_eq: 1}}) {
		aggregate {count txs: count(columns: _tx, distinct: true) count2: count(columns: [ratio])
			sum {amount fee ratio} avg {amount} min {_time to} max {fee _index}}
		nodes {fee}}}`, "", `{"transfers_aggregate": {"aggregate": {"count": 2, "txs": 1, "count2": 1,
		"sum": {"amount": "18014398509481985", "fee": "3", "ratio": 0.5}, "avg": {"amount": "9007199254740992.5"},
		"min": {"_time": "2026-01-01T10:00:00+00:00", "to": "0xaa"}, "max": {"fee": 2, "_index": "5"}}, "nodes": [{"fee": 1}, {"fee": 2}]}}`)
	a.expect(`{none: transfers_aggregate(limit: 0) {aggregate {count sum {fee}} nodes {fee}} transfers_aggregate {__typename}}`, "",
		`{"none": {"aggregate": {"count": 0, "sum": {"fee": null}}, "nodes": []}, "transfers_aggregate": {"__typename": "transfers_aggregate"}}`)
}

func TestKeysRollupsViewsAndMeta(t *testing.T) {
	a := tokenAPI(t, "")
	a.expect(`{transfers_by_pk(_height: 1, _index: "5") {fee} accounts_by_pk(address: "0xAA") {owner} gone: accounts_by_pk(address: "") {owner}
		by_memo_by_pk(memo: null) {total} owners_by_pk(owner: "ann") {balance} totals {transfers} __typename}`, "",
		`{"transfers_by_pk": {"fee": 2}, "accounts_by_pk": {"owner": "zoe"}, "gone": null,
		"by_memo_by_pk": {"total": "7"}, "owners_by_pk": {"balance": "50"}, "totals": [{"transfers": "4"}], "__typename": "query_root"}`)
	a.expect(`{_meta {stream checkpoint_height head_height}}`, "", `{"_meta": [
		{"stream": "accounts", "checkpoint_height": null, "head_height": "5"}, {"stream": "totals", "checkpoint_height": "2", "head_height": "5"},
		{"stream": "transfers", "checkpoint_height": "3", "head_height": "5"}]}`)
	a.expectError(`{secrets {_height}}`, "", `Cannot query field "secrets"`)
	a.expectError(`{totals {_rows}}`, "", `Cannot query field "_rows"`)
	a.expectError(`{totals {_cursor}}`, "", `Cannot query field "_cursor"`)
	a.expectError(`{owners_by_pk {balance}}`, "", "needs the argument owner")
}

func TestSelections(t *testing.T) {
	a := tokenAPI(t, "")
	a.expect(`query ($no: Boolean!) {transfers(limit: 1) {...F ... on transfers {recipient {balance}} memo @include(if: $no) ok @skip(if: true)}}
		fragment F on transfers {fee recipient {owner}}`, `"no": false`, `{"transfers": [{"fee": 1, "recipient": {"owner": "zoe", "balance": "10"}}]}`)

	var fields, members []string
	for i := range 200 {
		alias := fmt.Sprint(strings.Repeat("long", 20), i)
		fields, members = append(fields, alias+": fee"), append(members, `"`+alias+`": 1`)
	}
	a.expect("{transfers(limit: 1) {"+strings.Join(fields, " ")+"}}", "", `{"transfers": [{`+strings.Join(members, ",")+`}]}`)
}

func TestBadInputIsNamed(t *testing.T) {
	a := tokenAPI(t, "")
	for _, c := range [][3]string{
		{`{transfers(where: {amount: {_eq: "ten"}}) {fee}}`, "", `amount: text "ten" is not a number`},
		{`{transfers(where: {amount: {_eq: {a: 1}}}) {fee}}`, "", `is not a number`},
		{`{transfers(where: {_height: {_eq: 9223372036854775808}}) {fee}}`, "", "not within 64 bits"},
		{`{transfers(where: {_time: {_eq: "today"}}) {fee}}`, "", "is not a time"},
		{`{transfers(where: {blob: {_eq: "0x1"}}) {fee}}`, "", "pairs of hex digits"},
		{`{transfers(where: {memo: {_eq: "\u0000"}}) {fee}}`, "", "holds NUL"},
		{`{transfers(where: {memo: {_eq: null}}) {fee}}`, "", "use _is_null"},
		{`{transfers(where: {memo: {_like: "\\"}}) {fee}}`, "", "pattern"},
		{`{transfers(limit: -1) {fee}}`, "", "limit must be from 0"},
		{`{transfers(offset: 99999999999999999999) {fee}}`, "", "Int cannot represent"},
		{`{transfers(after: "junk") {fee}}`, "", "not a _cursor of transfers"},
		{`{transfers {data(path: "a[")}}`, "", "path:"},
		{`query ($n: Int) {transfers(limit: $n) {fee}}`, `"n": "1"`, `"1" is not a valid Int`},
		{`query ($n: Int!) {transfers(limit: $n) {fee}}`, "", "$n: it is required"},
		{`query ($w: transfers_bool_exp) {transfers(where: $w) {fee}}`, `"w": {"nope": {}}`, `has no field "nope"`},
		{`query ($w: transfers_bool_exp) {transfers(where: $w) {fee}}`, `"w": {"_and": [null]}`, `null is not a valid`},
		{`query ($o: [transfers_order_by!]) {transfers(order_by: $o) {fee}}`, `"o": {"fee": "ASC"}`, "not a valid order_by"},
		{`query ($o: [transfers_order_by!]) {transfers(order_by: $o) {fee}}`, `"o": {"ok": "asc", "fee": "asc"}`, "needs a list"},
		{`mutation {transfers {fee}}`, "", "does not support operation type"},
		{`query A {__typename} query B {__typename}`, "", "operationName"},
		{`{transfers {`, "", codeUnparsable},
		{``, "", "needs a query"},
	} {
		a.expectError(c[0], c[1], c[2])
	}
}

func TestArraysAreSpelledLikeTheirElements(t *testing.T) {
	a := tokenAPI(t, "  lists: SELECT 1\n")
	a.sql(`CREATE DOMAIN wide AS bigint;
		CREATE VIEW lists AS SELECT ARRAY['\x00ff'::bytea] AS b, ARRAY[1::bigint, NULL] AS n, ARRAY['2026-01-31Z'::timestamptz] AS t, 0.1::real AS r, 7::wide AS w`)
	a.expect(`{lists(where: {r: {_eq: 0.1}}) {b n t r w} __typename}`, "",
		`{"lists": [{"b": ["0x00ff"], "n": ["1", null], "t": ["2026-01-31T00:00:00+00:00"], "r": 0.1, "w": "7"}], "__typename": "query_root"}`)
	a.sql(`UPDATE transfers SET memo = '\",{NULL' WHERE fee = 1`)
	a.expect(`query ($in: [String!]) {transfers(where: {memo: {_in: $in}}) {fee}}`, `"in": ["\\\",{NULL", "NULL", ""]`, `{"transfers": [{"fee": 1}]}`)
}
