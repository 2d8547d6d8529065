package aleo

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	sim "github.com/indexerd/indexerd/internal/sim/aleo"
	"github.com/indexerd/indexerd/internal/testkit"
)

func example(t *testing.T, node *sim.Node, name string) *testkit.Project {
	p := project(t, node, "")
	p.CopyDir(filepath.Join(testkit.Root(t), "examples", name))
	return p
}

func TestRealTestnetBlocks(t *testing.T) {
	node, err := sim.Replay(testkit.Shared(t, "data/aleo/blocks"), "testnet")
	if err != nil {
		t.Fatal(err)
	}
	p := project(t, node, sources+`
streams:
  signed: {source: aleo, start: 12529863, events: {program: credits.aleo, name: transfer_public_as_signer}}
  public: {source: aleo, start: 12529863, events: {program: credits.aleo, name: transfer_public}}
  fees: {source: aleo, start: 12640900, events: {program: credits.aleo, name: fee_public}}
  attempts:
    source: aleo
    start: 12640900
    events: {program: test_hyp_native.aleo, rejected: true}
    extra_columns:
      first: {path: "transaction.execution.transitions[0].outputs[-1].value.program_id", type: text}
`)
	for range 2 {
		p.MustRun("run", "--once")
		wantRows(t, p, "SELECT _height, _index, input_1, finalize_2 FROM signed ORDER BY 1, 2", "12529863|1|0|0", "12529863|3|0|0", "12529863|6|1000000|1000000")
		wantRows(t, p, "SELECT _height, _index, input_1, extract(epoch FROM _time)::bigint FROM public", "12618649|2|100|1763454589")
		wantRows(t, p, "SELECT _height, _index, finalize_1 FROM fees", "12640906|8|393338")
		wantRows(t, p, "SELECT status, function, first FROM attempts", "rejected|transfer_remote|test_mailbox.aleo")
	}
}

func TestCreditsExample(t *testing.T) {
	node, _ := generated(300)
	p := example(t, node, "aleo-credits")
	p.MustRun("run", "--once")
	wantRows(t, p, "SELECT sender, recipient, amount || 'u64' FROM transfers ORDER BY _height, _index", arguments(node, "credits.aleo", "transfer_public")...)
	wantRows(t, p, sorted("key || '=' || microcredits || 'u64'", "balances"), entries(node, "credits.aleo", "account")...)
}

func TestMoneyMarketExampleUnderFaultsAndKills(t *testing.T) {
	node, generator := generated(200)
	node.SetFaults(sim.Faults{ThrottleEvery: 29, TruncateEvery: 17})
	p := example(t, node, "aleo-money-market")
	for range 2 {
		reads := node.Requests("mapping")
		daemon := p.Start()
		testkit.Eventually(t, "a read of a mapping", func() bool { return node.Requests("mapping") > reads })
		daemon.Kill()
		generator.Mine(100, 1)
	}
	p.MustRun("run", "--once")

	const holding = `'={supplied:' || supplied || 'u128,borrowed:' || borrowed || 'u128}'`
	for table, function := range map[string]string{"deposits": "deposit", "loans": "borrow"} {
		wantRows(t, p, "SELECT account, asset || 'field', amount || 'u128' FROM "+table+" ORDER BY _height, _index", arguments(node, sim.MoneyMarket, function)...)
	}
	wantRows(t, p, sorted("key || 'field' || "+holding, "reserves"), entries(node, sim.MoneyMarket, "reserves")...)
	wantRows(t, p, sorted("'{account:' || account || ',asset:' || asset || 'field}' || "+holding, "positions"), entries(node, sim.MoneyMarket, "positions")...)
	wantRows(t, p, "SELECT sum(deposited) FROM daily", p.Rows("SELECT sum(amount) FROM deposits")...)
}

func TestInitRunsUnedited(t *testing.T) {
	node, _ := generated(60)
	p := project(t, node, "")
	p.MustRun("init", "aleo", "--url", nodeURL(p), "--program", sim.MoneyMarket)
	p.MustRun("run", "--once")
	wantRows(t, p, "SELECT finalize_0, input_0 || 'field', input_1 || 'u128' FROM deposit ORDER BY _height, _index", arguments(node, sim.MoneyMarket, "deposit")...)
	wantRows(t, p, "SELECT count(*) FROM positions", fmt.Sprint(len(node.Mapping(sim.MoneyMarket, "positions"))))
}

func TestMigrationPage(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(testkit.Root(t), "docs/migrating/aleo-indexer-service.md"))
	if err != nil {
		t.Fatal(err)
	}
	blocks := regexp.MustCompile("(?s)```(?:yaml|graphql)\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	node, _ := generated(100)
	p := project(t, node, blocks[0][1])
	p.MustRun("run", "--once")
	last := strings.Split(p.Rows("SELECT id, transaction_id, amount, _height FROM deposits ORDER BY id DESC LIMIT 1")[0], "|")
	id, transaction, amount, height := last[0], last[1], last[2], last[3]
	supplied := regexp.MustCompile(`\d+`).FindString(node.Mapping(sim.MoneyMarket, "reserves")["1field"])
	wants := []string{
		`{"transactions":[{"id":"` + transaction + `","block_height":"` + height,
		`{"function_name":"deposit","raw":{"id":"` + transaction,
		`"amount":"` + amount + `","transaction":{"block_height":"` + height,
		`{"deposits":[{"amount":"` + amount + `"}]}`,
		`"supplied":"` + supplied,
		`"supplied":"` + supplied,
	}
	if len(blocks) != 1+len(wants) {
		t.Fatalf("the page has %d queries", len(blocks)-1)
	}
	daemon := p.Start()
	daemon.WaitSynced()
	// Variables get their values as defaults.
	defaults := strings.NewReplacer("String!", `String! = "`+transaction+`"`, "bigint!", `bigint! = "`+id+`"`)
	for i, want := range wants {
		if got := strings.Join(strings.Fields(daemon.Query(defaults.Replace(blocks[i+1][1]))), ""); !strings.Contains(got, want) {
			t.Errorf("%s\ngave %.600s\nwant %s", blocks[i+1][1], got, want)
		}
	}
}
