package model_test

import (
	"encoding/json"

	"github.com/jackc/pgx/v5"
)

// ledgerEvents gives the true rows of the projection's streams, in the order in which it must apply them.
const ledgerEvents = `SELECT height, index, 0 AS rule, n, account, '', fill FROM truth.fills, unnest(fills) WITH ORDINALITY AS f(fill, n)
		WHERE NOT junk AND fill NOT IN (0, 7)
	UNION ALL SELECT height, index, 1, 0, account, other, amount FROM truth.trades_a WHERE NOT junk AND amount >= {{.Floor}}
	ORDER BY 1, 2, 3, 4`

// loadLedger adds to the schema truth what the projection must come to, by its rules written in Go.
func (w *world) loadLedger(s settings) {
	type ledgerEvent struct {
		Height, Index, Rule, Item int64
		Account, Other            string
		Amount                    int64
	}
	rows, err := w.checker.Query(w.t.Context(), s.fill(ledgerEvents))
	must(w.t, err)
	events, err := pgx.CollectRows(rows, pgx.RowToStructByPos[ledgerEvent])
	must(w.t, err)

	purses := map[string]int64{}
	overdrafts := [][2]int64{}
	for _, e := range events {
		if e.Rule == 0 {
			purses[e.Account] = purses[e.Account]/2 + e.Amount
			continue
		}
		available, known := purses[e.Other]
		if e.Other == e.Account {
			available, known = available+e.Amount, true
		}
		if !known || available+int64(s.Credit) < e.Amount {
			overdrafts = append(overdrafts, [2]int64{e.Height, e.Index})
			continue
		}
		purses[e.Account] += e.Amount
		purses[e.Other] -= e.Amount
		if purses[e.Other] <= 0 {
			delete(purses, e.Other)
		}
	}
	text, err := json.Marshal([]any{purses, overdrafts})
	must(w.t, err)
	replay := "'" + string(text) + "'::jsonb"
	w.rows("CREATE TABLE truth.purses AS SELECT key, value::bigint FROM jsonb_each(" + replay + " -> 0);" +
		"CREATE TABLE truth.overdrafts AS SELECT (e -> 0)::bigint AS height, (e -> 1)::bigint AS index FROM jsonb_array_elements(" + replay + " -> 1) AS e")
}
