package changes_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	aleo "github.com/indexerd/indexerd/internal/sim/aleo"
	sim "github.com/indexerd/indexerd/internal/sim/evm"
	thru "github.com/indexerd/indexerd/internal/sim/thru"
	"github.com/indexerd/indexerd/internal/sim/thru/thrutest"
	"github.com/indexerd/indexerd/internal/sim/xl1"
	"github.com/indexerd/indexerd/internal/testkit"
)

// A chainRig is a project with the one source `chain`.
type chainRig struct {
	*testkit.Project
	t      *testing.T
	source string
	// history counts the node's requests for history.
	history func() int
}

func newChainRig(t *testing.T, source string, history func() int) chainRig {
	r := chainRig{testkit.NewProject(t, ""), t, source, history}
	r.CopyDir(filepath.Join(testkit.Root(t), "examples", "thru-token"))
	return r
}

func serve(t *testing.T, node http.Handler) string {
	server := httptest.NewServer(node)
	t.Cleanup(server.Close)
	return server.URL
}

// configure leaves the config with one stream.
func (r chainRig) configure(name, selector string) {
	r.WriteFile("indexerd.yaml", fmt.Sprintf("sources: {chain: {%s}}\nstreams: {%s: {source: chain, %s}}\n", r.source, name, selector))
}

// run returns the requests for history that a single run of one stream makes.
func (r chainRig) run(name, selector string) int {
	r.t.Helper()
	r.configure(name, selector)
	before := r.history()
	r.MustRun("run", "--once")
	return r.history() - before
}

// expectCopy runs a new stream, which must equal a clean run of it, and ask for history no more often than most.
func (r chainRig) expectCopy(name, selector string, most int) {
	r.t.Helper()
	r.configure(name, selector)
	forecast := forecastOf(r.Project)
	if len(forecast) == 0 || !strings.Contains(forecast[0], "copied from") {
		r.t.Errorf("check says of %s: %q", name, forecast)
	}
	copied := r.run(name, selector)
	clean := newChainRig(r.t, r.source, r.history)
	fetched := clean.run(name, selector)
	r.t.Logf("%s made %d requests for history, and a clean run %d", name, copied, fetched)
	if copied > most || fetched <= most {
		r.t.Errorf("want at most %d, and more of a clean run", most)
	}
	if len(r.Rows("SELECT FROM "+name)) == 0 {
		r.t.Errorf("%s is empty", name)
	}
	expectAlike(r.t, r.Project, clean.Project, name)
}

func TestAleoStreamsReuseCallsAndMappings(t *testing.T) {
	t.Parallel()
	node := aleo.NewNode(1)
	aleo.NewGenerator(node, 8).Mine(1000, 0.5)
	r := newChainRig(t, fmt.Sprintf("type: aleo, poll_interval: 1m, url: %q", serve(t, node)+"/v2/testnet"), func() int { return node.Traffic().Requests })
	// The identity, the head, the program's text and two seals are asked for in any case. The history would take twenty more.
	const overhead = 16

	r.run("deposits", "events: {program: money_market.aleo, name: deposit}")
	r.expectCopy("every_call", "events: {program: money_market.aleo, rejected: true}", overhead)

	r.run("with_fees", "events: {program: credits.aleo}")
	r.expectCopy("transfers", "events: {program: credits.aleo, name: transfer_public}", overhead)

	const positions = "state: {program: money_market.aleo, name: positions}"
	r.run("positions", positions)
	r.expectCopy("renamed", positions, overhead)
}

func TestThruStreamsReuseEventsAndAccounts(t *testing.T) {
	t.Parallel()
	token := thrutest.Token(t, 100, 3, 20)
	node := thrutest.Serve(t, token.Chain, thru.Switches{})
	r := newChainRig(t, fmt.Sprintf("type: thru, poll_interval: 20ms, url: %q", node.URL), func() int { return node.Requests("ListEvents") })
	const program = "program: " + thru.TokenProgram + ", abi: token.abi.yaml"
	r.run("everything", "events: {"+program+"}")
	r.expectCopy("transfers", "events: {"+program+", name: transfer}", 0)

	// A mirror lists the accounts at each start, but the copy must go on from the donor's state.
	const accounts = "state: {" + program + ", name: token_account}"
	r.run("accounts", accounts)
	token.Grow(5)
	r.configure("renamed", accounts)
	if forecast := forecastOf(r.Project); len(forecast) == 0 {
		t.Error("check forecasts no copy of the accounts")
	}
	r.run("renamed", accounts)
	clean := newChainRig(t, r.source, r.history)
	clean.run("renamed", accounts)
	expectAlike(t, r.Project, clean.Project, "renamed")
}

func TestXL1StreamsReuseRecordsAndPendingOnesStayPending(t *testing.T) {
	t.Parallel()
	node := &xl1.Node{}
	player := func(n int) string { return fmt.Sprintf("%040x", 0xa0+n%2) }
	move := func(n int) {
		node.Mine(xl1.Transaction{From: player(n), OffChain: []string{fmt.Sprintf(`{"schema":"com.example.move","n":%d}`, n)}})
	}
	for n := range 600 {
		move(n)
	}
	url := serve(t, node)
	r := newChainRig(t, fmt.Sprintf("type: xl1, url: %q, datalake: %q", url+"/rpc", url+"/dataLake"), func() int { return node.Requests("blockViewer_blocksByNumber") })
	const moves = "events: {schema: com.example.move}"
	r.run("moves", moves)
	move(600)
	node.SetFaults(xl1.Faults{LakeStatus: http.StatusNotFound})
	r.run("moves", moves)

	ofOnePlayer := fmt.Sprintf("events: {schema: com.example.move, from: %q}", player(0))
	r.run("waiting", ofOnePlayer)
	if got := r.Rows("SELECT count(*), (SELECT count(*) FROM public_indexerd.pending) FROM waiting"); !slices.Equal(got, []string{"300|2"}) {
		t.Errorf("rows, and pending records of both streams: %q", got)
	}
	node.SetFaults(xl1.Faults{})
	r.expectCopy("arrived", ofOnePlayer, 4)
}

func TestAnHTTPStreamIsRenamedWithinItsSource(t *testing.T) {
	t.Parallel()
	node := sim.New(sim.Behaviour{})
	node.MineEmpty(100)
	source := fmt.Sprintf(`type: http, poll_interval: 1m, url: %q, head: {method: eth_getBlockByNumber, params: '["latest", false]', path: number},
  block: {method: eth_getBlockByNumber, params: '["{height:hex}", false]', height: number, hash: hash, parent: parentHash, time: timestamp}`, serve(t, node))
	r := newChainRig(t, source, func() int { return node.Calls("eth_getBlockByNumber") })
	const hashes = "events: {records: hash}"
	r.run("hashes", hashes)
	r.expectCopy("renamed", hashes, 10)

	// Another source may mean something else by the same selector.
	r.WriteFile("indexerd.yaml", strings.ReplaceAll(strings.ReplaceAll(r.ReadFile("indexerd.yaml"), "chain", "other"), "renamed", "third"))
	if forecast := forecastOf(r.Project); forecast != nil {
		t.Errorf("check says %q", forecast)
	}
}

func TestAChainWithoutHashesIsKnownByItsLastRecords(t *testing.T) {
	t.Parallel()
	node := sim.New(sim.Behaviour{})
	node.MineEmpty(100)
	source := fmt.Sprintf(`type: http, poll_interval: 1m, url: %q, final: 0, head: {method: eth_getBlockByNumber, params: '["latest", false]', path: number},
  block: {method: eth_getBlockByNumber, params: '["{height:hex}", false]', height: number}`, serve(t, node))
	r := newChainRig(t, source, func() int { return node.Calls("eth_getBlockByNumber") })
	const hashes = "events: {records: hash}"
	r.run("hashes", hashes)
	r.expectCopy("renamed", hashes, 10)

	node.Reorg(100)
	node.MineEmpty(100)
	if calls := r.run("after_reset", hashes); calls < 100 {
		t.Errorf("%d blocks were read", calls)
	}
	if shared := r.Rows("SELECT _height FROM after_reset JOIN renamed USING (_height, data)"); !slices.Equal(shared, []string{"0"}) {
		t.Errorf("the two chains share the blocks %q", shared)
	}
}
