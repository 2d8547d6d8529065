// Package graphql tests the GraphQL API through the real program.
package graphql

import (
	"fmt"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	"github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/testkit"
)

const tokenYAML = `
sources:
  chain: {type: evm, url: "${NODE_URL}", poll_interval: 20ms}
rollups:
  balances:
    - {from: transfers, by: {account: to}, sum: {balance: value}, last: {latest: value}}
    - {from: transfers, by: {account: from}, sum: {balance: -value}}
views:
  holders: {sql: "SELECT account, balance FROM balances WHERE balance > 0", key: account}
streams:
  transfers:
    source: chain
    events: {address: "` + evm.Token + `", signature: "Transfer(address indexed from, address indexed to, uint256 value)"}
    relations:
      recipient: {column: to, references: balances.account, reverse: received}
`

// twice is an edit of tokenYAML that rebuilds the table.
const twice = "    extra_columns: {twice: {sql: value * 2}}\n"

const alice, bob = 0xa11ce, 0xb0b

func newToken(t *testing.T) (*testkit.Project, *evm.Node) {
	t.Helper()
	t.Parallel()
	node := evm.New(evm.Behaviour{})
	node.Mine(evm.Transfer(evm.Token, 0, alice, 1<<62+1), evm.Transfer(evm.Token, alice, bob, 5))
	server := httptest.NewServer(node)
	t.Cleanup(server.Close)
	p := testkit.NewProject(t, tokenYAML)
	p.Env = []string{"NODE_URL=" + server.URL}
	return p, node
}

func await(t *testing.T, daemon *testkit.Process, query, data string) {
	t.Helper()
	var got string
	defer func() {
		if t.Failed() {
			t.Log(got)
		}
	}()
	testkit.Eventually(t, data, func() bool {
		got = daemon.Query(query)
		return strings.TrimSpace(got) == `{"data":`+data+`}`
	})
}

func TestStreamsRollupsAndViews(t *testing.T) {
	p, _ := newToken(t)
	daemon := p.Start()
	await(t, daemon, fmt.Sprintf(`{
		transfers(where: {to: {_eq: "0x%040X"}}) {value recipient {balance latest}}
		holders(order_by: {balance: asc}, limit: 1) {balance}
		balances_by_pk(account: "%s") {received_aggregate {aggregate {count}}}
		_meta {stream checkpoint_height head_height}}`, alice, evm.Address(bob)),
		`{"transfers":[{"value":"4611686018427387905","recipient":{"balance":"4611686018427387900","latest":"4611686018427387905"}}],`+
			`"holders":[{"balance":"5"}],"balances_by_pk":{"received_aggregate":{"aggregate":{"count":1}}},`+
			`"_meta":[{"stream":"balances","checkpoint_height":"1","head_height":"1"},{"stream":"transfers","checkpoint_height":"1","head_height":"1"}]}`)
	await(t, daemon, `{__type(name: "balances") {fields {name}}}`, `{"__type":{"fields":[{"name":"account"},{"name":"balance"},{"name":"latest"},`+
		`{"name":"received"},{"name":"received_aggregate"},{"name":"_cursor"}]}}`)
}

func TestColumnsThatCannotBeNullAreNotNullable(t *testing.T) {
	p, _ := newToken(t)
	p.WriteFile("indexerd.yaml", tokenYAML+"    extra_columns: {some: {sql: 'nullif(value, 5)'}, all: {sql: 'nullif(value, 5)', default: 0}}\n")
	printed := p.MustRun("check", "--graphql").Stdout
	for _, want := range []string{
		"_tx: String!", "_time: timestamptz", "from: String!", "value: numeric!", "some: numeric", "all: numeric!",
		"account: String!", "balance: numeric!", "balances_by_pk(account: String): balances",
	} {
		if !strings.Contains(printed, "  "+want+"\n") {
			t.Errorf("the schema lacks %s", want)
		}
	}
	// Only one input feeds latest, so a row that the other has made lacks it.
	await(t, p.Start(), `{__type(name: "balances") {fields {type {kind}}}}`, `{"__type":{"fields":[{"type":{"kind":"NON_NULL"}},{"type":{"kind":"NON_NULL"}},{"type":{"kind":"SCALAR"}},`+
		`{"type":{"kind":"NON_NULL"}},{"type":{"kind":"NON_NULL"}},{"type":{"kind":"NON_NULL"}}]}}`)
}

func TestQueriesGoOnThroughARebuild(t *testing.T) {
	p, _ := newToken(t)
	daemon := p.Start()
	const query, data = `{transfers(offset: 1) {value recipient {balance}}}`, `{"transfers":[{"value":"5","recipient":{"balance":"5"}}]}`
	daemon.WaitSynced() // only tables that have caught up are replaced whole
	await(t, daemon, query, data)
	p.WriteFile("indexerd.yaml", tokenYAML+twice)
	daemon.Signal(syscall.SIGHUP)
	testkit.Eventually(t, "the new column", func() bool {
		if got := daemon.Query(query); !strings.Contains(got, data) {
			t.Fatalf("during the rebuild: %s", got)
		}
		return strings.Contains(daemon.Query(`{transfers(offset: 1) {twice}}`), `"twice":"10"`)
	})
}

func TestSubscriptionSeesANewBlockAfterARebuild(t *testing.T) {
	testkit.NodeModule(t, "graphql-ws")
	p, node := newToken(t)
	daemon := p.Start()
	daemon.WaitSynced()
	await(t, daemon, `{holders_aggregate {aggregate {count}}}`, `{"holders_aggregate":{"aggregate":{"count":2}}}`)

	balances := subscribe(t, daemon, fmt.Sprintf(`subscription {balances_by_pk(account: "%s") {balance}}`, evm.Address(bob)))
	for _, want := range []string{"5", "12"} {
		expectBalance(t, balances, want)
		p.WriteFile("indexerd.yaml", tokenYAML+twice)
		daemon.Signal(syscall.SIGHUP)
		await(t, daemon, `{transfers(offset: 1, limit: 1) {twice}}`, `{"transfers":[{"twice":"10"}]}`)
		node.Mine(evm.Transfer(evm.Token, alice, bob, 7))
	}
}

func TestASlowQueryCannotHoldUpARebuild(t *testing.T) {
	p, _ := newToken(t)
	const slowUntilRebuilt = "SELECT pg_sleep(CASE WHEN to_jsonb(t) ? 'twice' THEN 0 ELSE 600 END)::text AS x FROM transfers t"
	yaml := "graphql: {timeout: 10m}" + strings.Replace(tokenYAML, "views:", "views:\n  slow: "+slowUntilRebuilt, 1)
	p.WriteFile("indexerd.yaml", yaml)
	daemon := p.Start()
	await(t, daemon, `{slow(limit: 0) {x} transfers(offset: 1) {value}}`, `{"slow":[],"transfers":[{"value":"5"}]}`)
	answer := make(chan string, 1)
	go func() {
		defer close(answer)
		answer <- daemon.Query(`{slow {x}}`)
	}()
	testkit.Eventually(t, "the query to run", func() bool {
		return len(p.Rows("SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'")) > 0
	})
	p.WriteFile("indexerd.yaml", yaml+twice)
	daemon.Signal(syscall.SIGHUP)
	await(t, daemon, `{transfers(offset: 1) {twice}}`, `{"transfers":[{"twice":"10"}]}`)
	if got := <-answer; got != `{"data":{"slow":[{"x":""},{"x":""}]}}` {
		t.Errorf("the slow query got %s", got)
	}
}

func TestAUsersOwnTableIsNotPublished(t *testing.T) {
	p, _ := newToken(t)
	p.Exec("CREATE TABLE transfers AS SELECT 'private' AS note; CREATE VIEW holders AS TABLE transfers")
	daemon := p.Start()
	testkit.Eventually(t, "the stream to fail", func() bool { return daemon.Stream("transfers").State == status.Failed })
	await(t, daemon, `{__type(name: "query_root") {fields {name}}}`, `{"__type":{"fields":[{"name":"_meta"}]}}`)
}

func TestCheck(t *testing.T) {
	p, _ := newToken(t)
	schema := p.MustRun("check", "--graphql").Stdout
	for _, want := range []string{"schema {", "  value: numeric", "  recipient: balances\n", "holders_by_pk(account: String): holders"} {
		if !strings.Contains(schema, want) {
			t.Errorf("the schema lacks %q", want)
		}
	}
	if tables := p.Rows("SELECT tablename FROM pg_tables WHERE schemaname LIKE 'public%'"); len(tables) > 0 {
		t.Errorf("check left %v", tables)
	}
	for _, c := range [][3]string{
		{"column: to,", "column: too,", `indexerd.yaml:15: streams.transfers.relations.recipient: transfers has no column "too"`},
		{"column: to,", "column: value,", "value is numeric, and balances.account is String"},
		{"holders:", "balances_by_pk:", "indexerd.yaml:9: views.balances_by_pk"},
	} {
		p.WriteFile("indexerd.yaml", strings.Replace(tokenYAML, c[0], c[1], 1))
		for _, command := range [][]string{{"check"}, {"run", "--once"}} {
			if got := p.Run(command...); got.Code != 2 || !strings.Contains(got.Stderr, c[2]) {
				t.Errorf("%s with %s: %+v", command, c[1], got)
			}
		}
	}
}
