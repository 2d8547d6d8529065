package graphql

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// randomRows have many ties and many NULLs.
const randomRows = `
TRUNCATE transfers;
SELECT setseed(0.7);
INSERT INTO transfers (_height, _index, _time, "to", amount, fee, memo, ok, ratio)
SELECT i / 3, i % 3, '2026-01-01Z'::timestamptz + i / 20 * interval '1.000001 s',
	(ARRAY['0xaa', '0xbb', '0xcc', '0xdd'])[ceil(random() * 5)], 1e30 + nullif(floor(random() * 4), 0)::numeric,
	nullif(floor(random() * 5), 0), (ARRAY['', 'a', 'Ab', 'b"\'])[ceil(random() * 5)],
	(ARRAY[true, false])[ceil(random() * 3)], nullif(floor(random() * 4), 0) / 3
FROM generate_series(0, 89) i;`

// A dual is one thing said in GraphQL and in plain SQL.
type dual struct{ graphql, sql string }

type sample struct {
	name   string
	values []dual
}

var samples = []sample{
	{"_height", []dual{{"3", "3"}, {`"17"`, "17"}}},
	{"_index", []dual{{"1", "1"}}},
	{"_time", []dual{{`"2026-01-01T00:00:02.000002Z"`, "'2026-01-01 00:00:02.000002Z'"}}},
	{"to", []dual{{`"0xAA"`, "'0xaa'"}, {`"0xcc"`, "'0xcc'"}}},
	{"amount", []dual{{"1000000000000000000000000000002", "1e30 + 2"}, {`"1e30"`, "1e30"}}},
	{"fee", []dual{{"2", "2"}, {"4", "4"}}},
	{"memo", []dual{{`""`, "''"}, {`"Ab"`, "'Ab'"}, {`"b\"\\"`, `'b"\'`}}},
	{"ok", []dual{{"true", "true"}, {"false", "false"}}},
	{"ratio", []dual{{"0.5", "0.5"}, {"1", "1"}}},
}

func pick[T any](r *rand.Rand, items ...T) T { return items[r.IntN(len(items))] }

func randomFilter(r *rand.Rand, depth int) dual {
	if depth > 0 && r.IntN(3) > 0 {
		a, b := randomFilter(r, depth-1), randomFilter(r, depth-1)
		return pick(r,
			dual{"{_and: [" + a.graphql + b.graphql + "]}", "(" + a.sql + " AND " + b.sql + ")"},
			dual{"{_or: [" + a.graphql + b.graphql + "]}", "(" + a.sql + " OR " + b.sql + ")"},
			dual{"{_not: " + a.graphql + "}", "(NOT " + a.sql + ")"})
	}
	if r.IntN(6) == 0 {
		return pick(r,
			dual{`{memo: {_like: "a%"}}`, "(memo LIKE 'a%')"},
			dual{`{memo: {_ilike: "a_"}}`, "(memo ILIKE 'a_')"},
			dual{`{memo: {_nilike: "%B%"}}`, "(memo NOT ILIKE '%B%')"},
			dual{`{recipient: {owner: {_eq: "ann"}}}`, "(owner IS NOT DISTINCT FROM 'ann')"})
	}
	s := pick(r, samples...)
	v, w := pick(r, s.values...), pick(r, s.values...)
	op := pick(r,
		dual{"_eq: " + v.graphql, "= " + v.sql}, dual{"_neq: " + v.graphql, "<> " + v.sql},
		dual{"_gt: " + v.graphql, "> " + v.sql}, dual{"_gte: " + v.graphql, ">= " + v.sql},
		dual{"_lt: " + v.graphql, "< " + v.sql}, dual{"_lte: " + v.graphql, "<= " + v.sql},
		dual{"_in: [" + v.graphql + " " + w.graphql + "]", "IN (" + v.sql + ", " + w.sql + ")"},
		dual{"_nin: [" + v.graphql + "]", "NOT IN (" + v.sql + ")"},
		dual{"_is_null: true", "IS NULL"}, dual{"_is_null: false", "IS NOT NULL"})
	return dual{"{" + s.name + ": {" + op.graphql + "}}", `(t."` + s.name + `" ` + op.sql + ")"}
}

// randomOrder ends, in SQL, with the key in the direction of the last column.
func randomOrder(r *rand.Rand) dual {
	var order dual
	last := "ASC"
	for range r.IntN(4) {
		d := pick(r, dual{"asc", "ASC"}, dual{"desc", "DESC"}, dual{"asc_nulls_first", "ASC NULLS FIRST"}, dual{"desc_nulls_last", "DESC NULLS LAST"})
		name := pick(r, samples...).name
		term := dual{"{" + name + ": " + d.graphql + "}", `t."` + name + `" `}
		if r.IntN(6) == 0 {
			term = dual{"{recipient: {owner: " + d.graphql + "}}", "owner "}
		}
		order, last = dual{order.graphql + term.graphql, order.sql + term.sql + d.sql + ", "}, strings.Fields(d.sql)[0]
	}
	return dual{"[" + order.graphql + "]", order.sql + "t._height " + last + ", _index " + last}
}

// page returns the keys of some transfers, and the last one's cursor as JSON.
func (a *api) page(args, cursor string) (keys []string, last string) {
	a.t.Helper()
	got := a.ask("query ($after: String) {transfers("+args+", after: $after) {h: _height i: _index c: _cursor}}", `"after":`+cursor)
	if len(got.Errors) > 0 {
		a.t.Fatalf("%s: %s", args, got.text())
	}
	var data struct{ Transfers []struct{ H, I, C string } }
	must(a.t, json.Unmarshal(got.Data, &data))
	for _, row := range data.Transfers {
		keys, last = append(keys, row.H+"|"+row.I), `"`+row.C+`"`
	}
	return keys, last
}

// pages reads to the end, and calls between after each page.
func (a *api) pages(args string, between func()) (all []string) {
	a.t.Helper()
	for keys, cursor := a.page(args, "null"); len(keys) > 0 && len(all) < 1000; keys, cursor = a.page(args, cursor) {
		all = append(all, keys...)
		between()
	}
	return all
}

func TestRandomQueriesMatchPlainSQL(t *testing.T) {
	a := tokenAPI(t, "")
	a.sql(randomRows)
	rows := 0
	for seed := range uint64(150) {
		r := rand.New(rand.NewPCG(seed, 7))
		filter, order, limit, offset := randomFilter(r, 3), randomOrder(r), 3+r.IntN(20), r.IntN(10)
		want := a.sql(`SELECT t._height, _index FROM transfers t LEFT JOIN accounts ON address = "to" WHERE ` + filter.sql + " ORDER BY " + order.sql)
		args := fmt.Sprintf("where: %s, order_by: %s, limit: %d", filter.graphql, order.graphql, limit)
		check := func(how string, got, want []string) {
			if !slices.Equal(got, want) {
				t.Fatalf("seed %d, %s, %s\n got %v\nwant %v", seed, how, args, got, want)
			}
		}
		window := func(from int) []string { return want[min(from, len(want)):min(from+limit, len(want))] }

		check("by cursor", a.pages(args, func() {}), want)
		skipping := fmt.Sprint(args, ", offset: ", offset)
		got, cursor := a.page(skipping, "null")
		check("by offset", got, window(offset))
		if len(got) > 0 {
			next, _ := a.page(skipping, cursor)
			check("by both", next, window(2*offset+len(got)))
		}
		a.expect("{a: transfers_aggregate(where: "+filter.graphql+") {aggregate {count}}}", "", fmt.Sprintf(`{"a": {"aggregate": {"count": %d}}}`, len(want)))
		rows += len(want)
	}
	if rows < 3000 {
		t.Errorf("the filters matched only %d rows, which proves little", rows)
	}
}

func TestPagingWhileRowsArrive(t *testing.T) {
	a := tokenAPI(t, "")
	for name := range directions {
		a.sql(randomRows)
		earlier := a.sql("SELECT _height, _index FROM transfers")
		got := a.pages("limit: 11, order_by: {fee: "+name+"}", func() {
			a.sql(`INSERT INTO transfers (_height, _index, fee) SELECT top + 1, i, nullif(i, 0)
				FROM (SELECT max(_height) top FROM transfers) t, generate_series(0, 4) i WHERE top < 40`)
		})
		times := map[string]int{}
		for _, key := range got {
			times[key]++
		}
		if len(times) != len(got) || slices.ContainsFunc(earlier, func(key string) bool { return times[key] != 1 }) {
			t.Errorf("%s: a row came twice or never: %v", name, got)
		}
	}
}

func TestCursorBelongsToItsOrder(t *testing.T) {
	a := tokenAPI(t, "")
	_, cursor := a.page("limit: 1, order_by: {fee: asc}", "null")
	a.expectError(`{transfers(order_by: {fee: desc}, after: `+cursor+`) {fee}}`, "", "the same order_by")
}

// planNode is a step in the output of EXPLAIN.
type planNode struct {
	Relation string     `json:"Relation Name"`
	Rows     float64    `json:"Actual Rows"`
	Removed  float64    `json:"Rows Removed by Filter"`
	Plans    []planNode `json:"Plans"`
}

func (n planNode) rowsRead() (rows float64) {
	if n.Relation != "" {
		rows = n.Rows + n.Removed
	}
	for _, child := range n.Plans {
		rows += child.rowsRead()
	}
	return rows
}

// rowsRead runs a query, and counts the rows that PostgreSQL took from tables.
func (a *api) rowsRead(query string) float64 {
	t := a.t
	t.Helper()
	st, errs := a.server.engine.prepare(t.Context(), request{Query: query})
	if errs != nil {
		t.Fatal(errs)
	}
	defer st.release()
	st.query.sql = "EXPLAIN (ANALYZE, FORMAT JSON) " + st.query.sql
	var plans []struct{ Plan planNode }
	_, err := a.server.engine.db.query(t.Context(), a.server.engine.config.Load().Config, st.query, func(columns [][]byte) error {
		return json.Unmarshal(columns[0], &plans)
	})
	must(t, err)
	return plans[0].Plan.rowsRead()
}

func TestLatePagesReadFewRows(t *testing.T) {
	a := tokenAPI(t, "")
	a.sql(`TRUNCATE transfers;
		INSERT INTO transfers (_height, _index, "to", amount)
		SELECT i / 4, i % 4, '0xa' || i % 5, CASE WHEN i % 1000 > 0 THEN i * 7919 % 20011 END FROM generate_series(1, 40000) i;
		UPDATE transfers SET _time = _time + (_height # 1) * interval '1 second'; CREATE INDEX ON transfers (_time, _height);
		CREATE INDEX ON transfers (amount); CREATE INDEX ON transfers ("to", _height); ANALYZE transfers`)
	for args, offset := range map[string]int{
		"order_by: []": 35000, "order_by: {_height: desc}": 35000, "order_by: {amount: asc}": 35000, "order_by: {amount: desc}": 35000,
		"order_by: {_time: desc}": 35000, `where: {_time: {_lt: "2026-01-01T01:00:00Z"}}, order_by: {_time: desc}`: 10000,
		"order_by: [{_height: desc}, {_index: asc}]":            35000,
		`where: {to: {_eq: "0xa1"}}, order_by: {_height: desc}`: 7000,
	} {
		_, cursor := a.page(fmt.Sprint(args, ", limit: 1, offset: ", offset), "null")
		if rows := a.rowsRead("{transfers(" + args + ", limit: 20, after: " + cursor + ") {amount}}"); rows < 20 || rows > 200 {
			t.Errorf("%s: read %.0f rows for a page of 20", args, rows)
		}
	}
}
