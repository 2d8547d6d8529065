package graphql

import (
	"fmt"
	"strings"
	"testing"

	"github.com/indexerd/indexerd/internal/config"
)

const fuzzCatalog = `{"shapes": {
	"transfers": {"namespace": "s", "key": ["_height"], "columns": [
		{"name": "_height", "type": "int8", "not_null": true}, {"name": "_tx", "type": "text"},
		{"name": "to", "type": "text", "address": true}, {"name": "data", "type": "jsonb"}]},
	"accounts": {"namespace": "s", "key": ["address"], "columns": [{"name": "address", "type": "text"}]}}}`

// FuzzPrepare checks that no request panics, and that a statement uses each of its parameters.
func FuzzPrepare(f *testing.F) {
	cfg, err := config.Parse("indexerd.yaml", []byte(tokenYAML))
	must(f, err)
	s, err := newSchema(&setup{Config: cfg}, []byte(fuzzCatalog))
	must(f, err)
	f.Add(`query ($w: transfers_bool_exp, $n: Int) {transfers(where: {_or: [{data: {_contains: {a: [$n]}}}], _not: $w}, limit: $n) {_cursor recipient {address}}}`,
		`{"w": {"to": {"_in": ["0xA"]}}}`)
	f.Add(`query ($o: [accounts_order_by!]) {accounts(order_by: $o) {received_aggregate {aggregate {count(columns: [to]) max {to}}}}}`,
		`{"o": {"received_aggregate": {"count": "asc"}}}`)
	f.Add(`{...F transfers_by_pk(_height: 1) {data(path: "a") @skip(if: false)}} fragment F on query_root {__type(name: "Int") {name}}`, `{}`)
	f.Fuzz(func(t *testing.T, query, variablesJSON string) {
		st, errs := s.prepare(request{Query: query, Variables: []byte(variablesJSON)})
		if errs != nil {
			return
		}
		for i := range st.query.args {
			if !strings.Contains(st.query.sql, fmt.Sprintf("$%d::", i+1)) {
				t.Errorf("parameter %d is not in %s", i+1, st.query.sql)
			}
		}
	})
}
