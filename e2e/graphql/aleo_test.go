package graphql

import (
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/indexerd/indexerd/internal/sim/aleo"
	"github.com/indexerd/indexerd/internal/testkit"
)

const lendingYAML = `
sources:
  aleo: {type: aleo, url: "${NODE_URL}"}
streams:
  calls:
    source: aleo
    events: {program: money_market.aleo}
    columns: {id: id, function: function}
  deposits:
    source: aleo
    events: {program: money_market.aleo, name: deposit}
    columns: {amount: inputs.1}
    relations:
      call: {column: [_height, _index], references: [calls._height, calls._index]}
  positions:
    source: aleo
    state: {program: money_market.aleo, name: positions}
    columns: {value: data}
`

// The queries that the API of an Aleo indexer is asked: over transactions, a function's calls, and a mapping whose keys and values are structs.
func TestQueriesOfAnAleoProgram(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var options aleo.Options
	options.Flags(pflag.NewFlagSet("defaults", pflag.PanicOnError))
	options.Blocks, options.Density, options.Live = 100, 2, 0
	go func() { _ = aleo.Serve(t.Context(), listener, options) }() // a failure shows as a node that does not answer
	p := testkit.NewProject(t, lendingYAML)
	p.Env = []string{fmt.Sprintf("NODE_URL=http://%s/v2/testnet", listener.Addr())}
	p.MustRun("run", "--once")
	daemon := p.Start()

	tx, position := p.Rows("SELECT max(_tx) FROM calls")[0], strings.Split(p.Rows("SELECT _height, _index FROM deposits LIMIT 1")[0], "|")
	key := strings.NewReplacer(`"account"`, "account", `"asset"`, "asset").Replace(p.Rows("SELECT key FROM positions ORDER BY key LIMIT 1")[0])
	for query, sql := range map[string]string{
		`calls(where: {function: {_in: ["deposit", "borrow"]}, _height: {_gte: 20}}, order_by: {_time: desc}, limit: 5, offset: 2) {x: id}`: `
			SELECT id FROM calls WHERE function IN ('deposit', 'borrow') AND _height >= 20 ORDER BY _time DESC, _height DESC, _index DESC LIMIT 5 OFFSET 2`,
		`calls(where: {_tx: {_eq: "` + tx + `"}}) {x: function}`: `
			SELECT function FROM calls WHERE _tx = '` + tx + `' ORDER BY _index`,
		`deposits(where: {amount: {_gt: 0, _neq: 7}}, order_by: {_height: desc}, limit: 5) {x: amount}`: `
			SELECT amount FROM deposits WHERE amount > 0 AND amount <> 7 ORDER BY _height DESC, _index DESC LIMIT 5`,
		`deposits_by_pk(_height: ` + position[0] + `, _index: ` + position[1] + `) {call {x: function}}`: `
			SELECT 'deposit'`,
		`positions(where: {_height: {_gt: 0}}, order_by: [{_height: desc}, {key: asc}], limit: 5) {x: value(path: "supplied")}`: `
			SELECT value ->> 'supplied' FROM positions WHERE _height > 0 ORDER BY _height DESC, key LIMIT 5`,
		`positions_by_pk(key: ` + key + `) {x: value(path: "borrowed")}`: `
			SELECT value ->> 'borrowed' FROM positions ORDER BY key LIMIT 1`,
	} {
		answer, want := daemon.Query("{"+query+"}"), p.Rows(sql)
		var got []string
		for _, m := range selected.FindAllStringSubmatch(answer, -1) {
			got = append(got, m[1])
		}
		if len(want) == 0 || !slices.Equal(got, want) {
			t.Errorf("%s\n got %s\nwant %v", query, answer, want)
		}
	}
}

var selected = regexp.MustCompile(`"x":"([^"]*)"`)
