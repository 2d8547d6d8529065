package model_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/template"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/source"
)

// settings are what the model changes in its config.
type settings struct {
	// These rebuild tables from raw records.
	Floor, Scale, RollupFloor, Credit int
	Extra                             bool
	// These may ask the node again.
	Least, Start, PoolFloor int
	Index                   bool
	// Spare adds a stream that only a webhook uses.
	Spare      bool
	SpareFloor int
}

func (s settings) fill(text string) string {
	var filled strings.Builder
	if err := template.Must(template.New("").Parse(text)).Execute(&filled, s); err != nil {
		panic(err)
	}
	return filled.String()
}

const modelConfig = `
streams:
  trades_a:
    source: a
    start: {{.Start}}
    events: {kind: trade, least: {{.Least}}}
    columns:
      account: {path: data.account, index: {{.Index}}}
      other: data.other
      amount: data.amount
      tag: data.tag
      {{if .Extra}}doubled: {sql: amount * 2, type: bigint}{{end}}
    where: amount >= {{.Floor}}
  trades_b:
    source: b
    events: {kind: trade, by: preview, scale: {{.Scale}}}
  fills:
    source: a
    events: {kind: trade}
    each: data.fills
    columns: {account: data.account, fill: item, share: {sql: 100 / fill, type: integer}}
    where: fill <> 7
  pools:
    source: a
    events: {kind: pool}
    extra_columns: {above: {sql: "amount - {{.PoolFloor}}"}}
    where: amount >= {{.PoolFloor}}
  swaps:
    source: a
    events: {kind: swap, factory: pools}
  marks:
    source: a
    events: {kind: trade}
    columns:
      account: data.account
      other: data.other
      theirs: {lookup: trades_a.amount, match: {account: other}}
      share: {lookup: fills.share, match: {account: account}}
      pool: {lookup: pools.above, required: true}
    where: share IS DISTINCT FROM 50
  quotes:
    source: b
    events: {kind: trade, by: preview}
    columns: {other: data.other, theirs: {lookup: trades_b.amount, match: {account: other}}}
  slots:
    source: a
    state: {kind: set, scale: {{.Scale}}}
    where: amount >= {{.Floor}}
  cells:
    source: a
    state: {kind: set, by: trigger}
  accounts:
    source: b
    state: {kind: set, by: mirror, scale: {{.Scale}}}
  {{if .Spare}}spare: {source: a, events: {kind: pool}, where: "amount >= {{.SpareFloor}}"}{{end}}

rollups:
  flows:
    - {from: trades_a, by: {holder: account}, sum: {net: amount}, count: received}
    - {from: trades_a, by: {holder: other}, sum: {net: -amount}}
    - {from: trades_b, by: {holder: account}, sum: {net: amount}, count: received}
  candles:
    - &candle
      from: trades_a
      by: {tag: tag, minute: "date_trunc('minute', _time, 'UTC')"}
      where: amount <> 3
      min: {low: amount}
      max: {high: amount}
      first: {open: amount}
      last: {close: "nullif(amount, 4)"}
    - {<<: *candle, from: trades_b}
  depths:
    - {from: fills, by: {account: account}, min: {low: fill}, first: {open: fill}, last: {close: share}}
  fees:
    - {from: swaps, sum: {fee: 1000 / (amount - 13)}, max: {largest: amount}, count: swaps}
  marked:
    - {from: marks, by: {account: account}, sum: {pools: pool}, last: {theirs: theirs}}
  large:
    - {from: trades_b, by: {account: account}, where: "amount >= {{.RollupFloor}}", count: trades}

projections:
  ledger:
    tables:
      purses: {key: holder, columns: {holder: text, balance: {type: bigint, default: 0}}}
    apply:
      fills: |
        INSERT INTO purses VALUES (event.account, event.fill)
        ON CONFLICT (holder) DO UPDATE SET balance = purses.balance / 2 + event.fill;
      trades_a: |
        INSERT INTO purses AS p VALUES (event.account, event.amount)
        ON CONFLICT (holder) DO UPDATE SET balance = p.balance + event.amount;
        UPDATE purses SET balance = balance - event.amount WHERE holder = event.other AND balance + {{.Credit}} >= event.amount;
        IF NOT FOUND THEN RAISE 'overdraft'; END IF;
        DELETE FROM purses WHERE holder = event.other AND balance <= 0;

views:
  everything: SELECT account, amount FROM trades_a UNION ALL SELECT account, amount FROM trades_b
`

// A law says that some columns of a rollup are the plain recomputation from its event tables.
type law struct{ rollup, columns, want string }

func (l law) got() string { return "SELECT " + l.columns + " FROM " + l.rollup }

var laws = []law{
	{"flows", "holder, net, received", `SELECT holder, sum(net), sum(received) FROM (
		SELECT account, amount, 1 FROM trades_a UNION ALL SELECT other, -amount, 0 FROM trades_a UNION ALL SELECT account, amount, 1 FROM trades_b
	) AS sides(holder, net, received) GROUP BY 1`},
	{"candles", "tag, minute, low, high, open, close", `SELECT tag, date_trunc('minute', _time, 'UTC'), min(amount), max(amount),
		(array_agg(amount ORDER BY _time, chain, _index))[1], (array_agg(amount ORDER BY _time DESC, chain DESC, _index DESC) FILTER (WHERE amount <> 4))[1]
		FROM (SELECT 'a' AS chain, _time, _index, tag, amount FROM trades_a UNION ALL SELECT 'b', _time, _index, tag, amount FROM trades_b) AS trades
		WHERE amount <> 3 GROUP BY 1, 2`},
	{"depths", "account, low, open, close", `SELECT account, min(fill),
		(array_agg(fill ORDER BY _height, _index, _item))[1], (array_agg(share ORDER BY _height DESC, _index DESC, _item DESC))[1] FROM fills GROUP BY 1`},
	{"marked", "account, pools, theirs", `SELECT account, sum(pool),
		(array_agg(theirs ORDER BY _height DESC, _index DESC) FILTER (WHERE theirs IS NOT NULL))[1] FROM marks GROUP BY 1`},
	// The rows that divide by zero are in this rollup's quarantine.
	{"fees", "fee, largest, swaps", `SELECT coalesce(sum(1000 / (amount - 13)), 0), max(amount), count(*) FROM swaps WHERE amount <> 13`},
}

func lawsWhenCaughtUp() map[string]string {
	pairs := map[string]string{}
	for _, l := range laws {
		pairs[l.got()] = l.want
	}
	return pairs
}

// lawsAtEachHeight hold at every moment: a rollup that does not stand still has exactly the rows up to its height in each stream.
func lawsAtEachHeight() map[string]string {
	pairs := map[string]string{}
	for _, l := range laws {
		var held []string
		for _, stream := range eventStreams {
			held = append(held, fmt.Sprintf(`%s AS (SELECT * FROM public.%[1]s WHERE _height <= (SELECT CASE WHEN live THEN 1e9 ELSE height END
				FROM public_indexerd.inputs JOIN public_indexerd.streams ON dependant = serving WHERE name = '%s' AND stream = '%[1]s'))`, stream, l.rollup))
		}
		moving := fmt.Sprintf(" WHERE NOT (SELECT standing_still FROM public_indexerd.heights WHERE stream = '%s')", l.rollup)
		pairs[l.got()+moving] = "WITH " + strings.Join(held, ", ") + " SELECT * FROM (" + l.want + ") AS groups" + moving
	}
	return pairs
}

// truthViews restate what each stream selects, over a table of all events.
const truthViews = `
CREATE VIEW truth.trades_a AS SELECT * FROM truth.events WHERE chain = 'a' AND kind = 'trade' AND amount >= {{.Least}} AND height >= {{.Start}};
CREATE VIEW truth.trades_b AS SELECT * FROM truth.events WHERE chain = 'b' AND kind = 'trade';
CREATE VIEW truth.fills AS SELECT * FROM truth.events WHERE chain = 'a' AND kind = 'trade';
CREATE VIEW truth.pools AS SELECT * FROM truth.events WHERE chain = 'a' AND kind = 'pool';
CREATE VIEW truth.swaps AS SELECT * FROM truth.events s WHERE chain = 'a' AND kind = 'swap' AND EXISTS (
	SELECT FROM truth.pools p WHERE p.account = s.account AND p.height <= s.height AND NOT p.junk AND p.amount >= {{.PoolFloor}});
CREATE VIEW truth.marks AS TABLE truth.fills;
CREATE VIEW truth.quotes AS TABLE truth.trades_b;
CREATE VIEW truth.state AS SELECT * FROM (
	SELECT DISTINCT ON (chain, account) * FROM truth.events WHERE kind = 'set' AND final ORDER BY chain, account, height DESC, index DESC) AS newest WHERE NOT deleted;
CREATE VIEW truth.slots AS SELECT * FROM truth.state WHERE chain = 'a';
CREATE VIEW truth.cells AS SELECT * FROM truth.state WHERE chain = 'a';
CREATE VIEW truth.accounts AS SELECT * FROM truth.state WHERE chain = 'b';`

var (
	eventStreams = []string{"trades_a", "trades_b", "fills", "pools", "swaps", "marks", "quotes"}
	allStreams   = slices.Concat(eventStreams, []string{"slots", "cells", "accounts"})
	allDerived   = []string{"flows", "candles", "depths", "fees", "marked", "large", "ledger"}
)

// asOf restates a lookup, by the row r, in a table that the truths check too. item breaks ties between the rows of one record.
func asOf(table, column, match, item string) string {
	return fmt.Sprintf(`(SELECT %s FROM %s WHERE %s AND _height <= r.height
		ORDER BY (_height, _index) <= (r.height, r.index) DESC,
			CASE WHEN (_height, _index) <= (r.height, r.index) THEN -1 ELSE 1 END * (_height * 1e6 + _index * 1e3 + %s) LIMIT 1)`, column, table, match, item)
}

// trueMarks still has the rows without a pool, which are quarantined.
var trueMarks = `(SELECT * FROM (SELECT height, index, ` + asOf("trades_a", "amount", "account = r.other", "0") + ` AS theirs, ` +
	asOf("fills", "share", "account = r.account", "_item") + ` AS share, ` + asOf("pools", "above", "true", "0") + ` AS pool
	FROM truth.marks r WHERE NOT junk) AS found WHERE share IS DISTINCT FROM 50) AS marks`

// truths hold once the daemon has caught up.
var truths = map[string]string{
	"SELECT _height, _index, _time, _tx, account, other, amount, tag, to_jsonb(t) ->> 'doubled' FROM trades_a t": `SELECT height, index, time, 'tx' || index,
		account, other, amount, tag, CASE WHEN {{.Extra}} THEN (2 * amount)::text END FROM truth.trades_a WHERE NOT junk AND amount >= {{.Floor}}`,
	"SELECT _height, _index, _time, account, amount, tag FROM trades_b": `SELECT height, index, time, account, amount * {{.Scale}}, tag FROM truth.trades_b WHERE NOT junk`,
	"SELECT _height, _index, _item, account, fill, share FROM fills": `SELECT height, index, n - 1, account, fill, 100 / fill
		FROM truth.fills, unnest(fills) WITH ORDINALITY AS f(fill, n) WHERE NOT junk AND fill NOT IN (0, 7)`,
	"SELECT _height, _index, account FROM pools":             `SELECT height, index, account FROM truth.pools WHERE NOT junk AND amount >= {{.PoolFloor}}`,
	"SELECT _height, _index, account, amount FROM swaps":     `SELECT height, index, account, amount FROM truth.swaps WHERE NOT junk`,
	"SELECT key, _height, amount FROM slots":                 `SELECT account, height, amount * {{.Scale}} FROM truth.slots WHERE NOT junk AND amount * {{.Scale}} >= {{.Floor}}`,
	"SELECT key, _height, amount FROM cells":                 `SELECT account, height, amount FROM truth.cells WHERE NOT junk`,
	"SELECT key, _height, amount FROM accounts":              `SELECT account, height, amount * {{.Scale}} FROM truth.accounts WHERE NOT junk`,
	"SELECT account, trades FROM large":                      `SELECT account, count(*) FROM trades_b WHERE amount >= {{.RollupFloor}} GROUP BY 1`,
	"SELECT holder, balance FROM purses":                     "TABLE truth.purses",
	"SELECT * FROM everything":                               `SELECT account, amount FROM trades_a UNION ALL SELECT account, amount FROM trades_b`,
	quarantineOf("public", "stream, height, index"):          trueQuarantine(),
	"SELECT _height, _index, theirs, share, pool FROM marks": "SELECT * FROM " + trueMarks + " WHERE pool IS NOT NULL",
	"SELECT _height, _index, theirs FROM quotes":             "SELECT height, index, " + asOf("trades_b", "amount", "account = r.other", "0") + " FROM truth.quotes r WHERE NOT junk",
	"SELECT count(*) FROM public_indexerd.pending p WHERE dataset IN (SELECT dataset FROM public_indexerd.builds JOIN public_indexerd.streams ON serving = id)": "SELECT 0",
}

func quarantineOf(schema, columns string) string {
	return fmt.Sprintf("SELECT %s FROM %s_indexerd.quarantine JOIN (SELECT name AS stream, serving AS build FROM %[2]s_indexerd.streams WHERE name <> 'spare') AS s USING (build)", columns, schema)
}

func trueQuarantine() string {
	queries := []string{
		"SELECT 'fills', height, index FROM truth.fills, unnest(fills) AS fill WHERE NOT junk AND fill = 0",
		"SELECT 'ledger', height, index FROM truth.overdrafts",
		"SELECT 'marks', height, index FROM " + trueMarks + " WHERE pool IS NULL",
		"SELECT 'fees', height, index FROM truth.swaps WHERE NOT junk AND amount = 13",
	}
	for _, stream := range allStreams {
		queries = append(queries, fmt.Sprintf("SELECT '%s', height, index FROM truth.%[1]s WHERE junk", stream))
	}
	return strings.Join(queries, " UNION ALL ")
}

// loadTruth copies the chains into the schema truth, without any of indexerd's code.
func (w *world) loadTruth(s settings) {
	type row struct {
		event
		source.Position
		Chain string
		Time  int64
		Final bool
	}
	var rows []row
	for _, c := range []*chain{w.a, w.b} {
		v := c.view()
		v.each(0, v.head(), func(r source.Raw, e event) {
			rows = append(rows, row{e, r.Position, c.name, r.Time.Unix(), r.Height <= v.final})
		})
	}
	text, err := json.Marshal(rows)
	must(w.t, err)
	w.rows(`DROP SCHEMA IF EXISTS truth CASCADE; CREATE SCHEMA truth;
		CREATE TABLE truth.events AS SELECT chain, height, index, to_timestamp(time) AS time, final, kind, account, other, amount, tag, fills,
			deleted IS TRUE AS deleted, junk IS TRUE AS junk
		FROM jsonb_to_recordset(lower('` + string(text) + `')::jsonb) AS e(chain text, height bigint, index bigint, time bigint, final boolean,
			kind text, account text, other text, amount bigint, tag text, fills integer[], deleted boolean, junk boolean);` + s.fill(truthViews))
	w.loadLedger(s)
}

// differences compares pairs of queries, each pair in one snapshot, and returns some of the rows that only one side has.
func (w *world) differences(s settings, pairs map[string]string) (found []string) {
	for _, got := range slices.Sorted(maps.Keys(pairs)) {
		query := fmt.Sprintf(`WITH got AS (%s), want AS (%s)
			(SELECT 'surplus ' || r::text FROM (TABLE got EXCEPT ALL TABLE want) r LIMIT 5) UNION ALL
			(SELECT 'missing ' || r::text FROM (TABLE want EXCEPT ALL TABLE got) r LIMIT 5)`, got, s.fill(pairs[got]))
		rows, err := w.checker.Query(w.t.Context(), query)
		must(w.t, err)
		odd, err := pgx.CollectRows(rows, pgx.RowTo[string])
		must(w.t, err)
		for _, row := range odd {
			found = append(found, got+": "+row)
		}
	}
	return found
}
