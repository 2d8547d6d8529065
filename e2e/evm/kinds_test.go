package evm

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"math/big"
	"net/http"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	sim "github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/source/conformance"
	"github.com/indexerd/indexerd/internal/source/evm"
	"github.com/indexerd/indexerd/internal/testkit"
	"github.com/indexerd/indexerd/internal/testkit/evmkit"
)

const friend = "0x00000000000000000000000000000000abcdef01"

// A courierChain is a node with two contracts that pass ether on.
type courierChain struct {
	evmkit.Node
	first, second string
}

func newCourierChain(t *testing.T, start func(*testing.T) evmkit.Node) courierChain {
	t.Parallel()
	a := start(t)
	return courierChain{a, a.Deploy("Courier"), a.Deploy("Courier")}
}

// errand calls the first courier with some wei. All arguments are addresses.
func (c courierChain) errand(wei int, function string, addresses ...string) evmkit.Transaction {
	tx := evmkit.Invoke(c.first, function+"("+strings.TrimSuffix(strings.Repeat("address,", len(addresses)), ",")+")")
	for _, address := range addresses {
		tx.Data += fmt.Sprintf("%064s", address[2:])
	}
	tx.Value = fmt.Sprintf("%#x", wei)
	return tx
}

// runErrands sends ether to an address in every way. Each amount is its own digit, so a sum shows which ones count.
func (c courierChain) runErrands(to string) {
	c.Send(evmkit.Transaction{To: to, Data: "0x", Value: "0x1"})
	c.Send(c.errand(10, "pay", to))
	c.Send(c.errand(200, "relay", c.second, to))
	c.Attempt(c.errand(1_000, "regret", to))
	c.Send(c.errand(10_000, "forgive", c.second, to))
	c.Send(c.errand(100_000, "borrow", c.second, to))
	c.Send(c.errand(1_000_000, "hashAndPay", to))
	c.Send(c.errand(10_000_000, "bequeath", to))
	c.Send(c.errand(100_000_000, "miscarry", to))
}

func balanceAt(a evmkit.Node, address string, block any) *big.Int {
	n, _ := new(big.Int).SetString(evmkit.Call[string](a, "eth_getBalance", address, block), 0)
	return n
}

// transactions returns the node's own list, with each one's outcome.
func transactionsOf(a evmkit.Node) (rows []string) {
	for height := range a.Head() + 1 {
		block := fmt.Sprintf("%#x", height)
		listed := evmkit.Call[struct {
			Transactions []map[string]any `json:"transactions"`
		}](a, "eth_getBlockByNumber", block, true).Transactions
		for i, tx := range listed {
			receipt := evmkit.Call[map[string]any](a, "eth_getTransactionReceipt", tx["hash"])
			status := map[any]string{"0x0": "failed", "0x1": "succeeded"}[receipt["status"]]
			to, _ := tx["to"].(string)
			rows = append(rows, fmt.Sprintf("%d|%d|%s|%s|%s|%s", height, i, tx["hash"], to, evmkit.Number(tx["value"].(string)), status))
		}
	}
	return rows
}

const sentRows = "SELECT _height, _index, _tx, coalesce(tx_to, ''), tx_value, status FROM sent ORDER BY 1, 2"

func netOf(table, address string) string {
	return fmt.Sprintf("SELECT sum(call_value * ((call_to = '%s')::int - (call_from = '%[1]s')::int)) FROM %s", address, table)
}

// A gateway stands before a node. It counts methods, and denies those with some prefixes.
type gateway struct {
	url    string
	mu     sync.Mutex // guards counts
	counts map[string]int
}

func newGateway(t *testing.T, node evmkit.Node, denied ...string) *gateway {
	target, err := url.Parse(node.URL)
	must(t, err)
	g, proxy := &gateway{counts: map[string]int{}}, httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = log.New(io.Discard, "", 0) // a daemon that stops breaks its requests off
	g.url = serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // the node refuses a request that was cut
		for _, prefix := range denied {
			body = bytes.ReplaceAll(body, []byte(`"method":"`+prefix), []byte(`"method":"no_`+prefix))
		}
		g.mu.Lock()
		for _, rest := range strings.Split(string(body), `"method":"`)[1:] {
			method, _, _ := strings.Cut(rest, `"`)
			g.counts[method]++
		}
		g.mu.Unlock()
		r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		proxy.ServeHTTP(w, r)
	}))
	return g
}

func (g *gateway) count(method string) int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.counts[method]
}

func TestCallsAddUpToBalancesByEitherTracer(t *testing.T) {
	c := newCourierChain(t, evmkit.Start)
	c.runErrands(friend)
	c.Mine(32) // streams do not wait for each other to begin a shorter backfill
	c.Finalize()
	const streams = `
  moved: {source: chain, events: {kind: call}}
  tried: {source: chain, events: {kind: call, failed: true}, extra_columns: {type: call_type, depth: call_depth, input: input}}
  paid: {source: chain, events: {kind: call, signature: "pay(address to)"}}
  sent: {source: chain, events: {kind: transaction, failed: true}}`
	nested := newGateway(t, c.Node)
	p := project(t, nested.url, streams)
	p.MustRun("run", "--once")
	wantRows(t, p, netOf("moved", friend), "11100111")
	for _, address := range []string{friend, c.first, c.second} {
		wantRows(t, p, netOf("moved", address), balanceAt(c.Node, address, "latest").String())
	}
	wantRows(t, p, "SELECT call_value, depth FROM tried WHERE status = 'failed' AND call_to = '"+friend+"' ORDER BY 1", "1000|1", "10000|2")
	wantRows(t, p, "SELECT call_value, call_to IS NULL FROM tried WHERE status = 'failed' AND type = 'create'", "100000000|t")
	wantRows(t, p, `SELECT call_to, call_value, "to" FROM paid ORDER BY _height`, c.first+"|10|"+friend, c.second+"|100|"+friend)
	sent := transactionsOf(c.Node)
	wantRows(t, p, sentRows, sent...)
	traced := nested.count("debug_traceBlockByHash")
	t.Logf("%d traces for %d blocks with a transaction", traced, len(sent))
	if traced < len(sent) || traced > 2*len(sent) {
		t.Errorf("three streams had %d blocks traced %d times", len(sent), traced)
	}

	// verify compares the stored bytes and indexes with those that the other methods give.
	other := newGateway(t, c.Node, "debug_", "eth_getBlockReceipts")
	p.WriteFile("indexerd.yaml", strings.Replace(p.ReadFile("indexerd.yaml"), nested.url, other.url, 1))
	p.MustRun("verify", "tried")
	p.MustRun("verify", "sent")
	if other.count("trace_block") == 0 || other.count("eth_getTransactionReceipt") == 0 {
		t.Errorf("the other methods were not used: %v", other.counts)
	}
}

func TestFailedTransactionsAreAddedWithoutTheNode(t *testing.T) {
	c := newCourierChain(t, evmkit.Start)
	c.Send(c.errand(5, "pay", friend))
	c.Attempt(c.errand(6, "pay", c.Deploy("Token")))
	cut := c.errand(7, "pay", friend)
	cut.Data = cut.Data[:20]
	c.Attempt(cut)
	c.Send(c.errand(8, "hashAndPay", friend))
	g := newGateway(t, c.Node)
	p := project(t, g.url, fmt.Sprintf("\n  paid: {source: chain, events: {kind: transaction, address: %s, signature: 'pay(address payee)', failed: false}}", c.first))
	p.MustRun("run", "--once")
	wantRows(t, p, "SELECT tx_from, tx_to, tx_value, payee FROM paid", c.Account+"|"+c.first+"|5|"+friend)

	before := g.count("eth_getBlockReceipts")
	p.WriteFile("indexerd.yaml", strings.Replace(p.ReadFile("indexerd.yaml"), "failed: false", "failed: true", 1))
	p.MustRun("run", "--once")
	wantRows(t, p, "SELECT tx_value, status FROM paid ORDER BY 1", "5|succeeded", "6|failed")
	wantText(t, p.MustRun("quarantine", "paid").Stdout, "needs 36 bytes of input")
	if after := g.count("eth_getBlockReceipts"); before != 3 || after != before {
		t.Errorf("three blocks' receipts were read %d times, and %d after the rebuild", before, after)
	}
}

func wantText(t *testing.T, text, want string) {
	t.Helper()
	if !strings.Contains(text, want) {
		t.Errorf("%q is not in:\n%s", want, text)
	}
}

func TestAFactoryNamesTheAddressesOfEveryKind(t *testing.T) {
	c := newCourierChain(t, startAnvil)
	c.Send(c.errand(2, "relay", c.second, friend))
	c.Send(c.errand(0, "hire", c.second))
	c.Send(c.errand(20, "relay", c.second, friend))
	p := project(t, c.URL, fmt.Sprintf(`
  hired: {source: chain, events: {address: %s, signature: "Hired(address courier)"}}
  visits: {source: chain, events: {kind: call, address: {stream: hired, column: courier}}}
  orders: {source: chain, events: {kind: transaction, address: {stream: hired, column: courier}}}
  ticks: {source: chain, events: {kind: block, every: 2, address: {stream: hired, column: courier}}, extra_columns: {hash: data.hash}}`, c.first))
	daemon := p.Start()
	tick := func(height int, address string) string {
		return fmt.Sprintf("%d|%s|%s", height, address, evmkit.Call[map[string]any](c.Node, "eth_getBlockByNumber", fmt.Sprintf("%#x", height), false)["hash"])
	}
	const ticks = "SELECT _height, address, hash FROM ticks ORDER BY _height, _index"
	awaitRows(t, p, ticks, tick(4, c.second))
	awaitRows(t, p, "SELECT call_value FROM visits", "10")

	c.Send(c.errand(0, "hire", friend))
	c.Send(evmkit.Transaction{To: friend, Data: "0x", Value: "0x3"})
	awaitRows(t, p, ticks, tick(4, c.second), tick(6, friend), tick(6, c.second))
	awaitRows(t, p, "SELECT tx_value FROM orders", "3")
	awaitRows(t, p, "SELECT call_value FROM visits ORDER BY _height", "10", "3")

	c.Reorg(2)
	awaitRows(t, p, ticks, tick(4, c.second), tick(6, c.second))
	awaitRows(t, p, "SELECT count(*) FROM orders", "0")
	daemon.Stop()
	c.Finalize()
	p.MustRun("run", "--once")
	p.MustRun("verify", "ticks")
	p.MustRun("verify", "visits")
}

func TestEveryKindConforms(t *testing.T) {
	c := newCourierChain(t, evmkit.Start)
	c.runErrands(friend)
	c.Finalize()
	conformance.Test(t, evm.Driver, `
sources:
  chain: {type: evm, url: `+c.URL+`}
streams:
  blocks: {source: chain, events: {kind: block, every: 3, address: [`+friend+`, `+c.first+`]}}
  sent: {source: chain, events: {kind: transaction, failed: true}}
  paid: {source: chain, events: {kind: call, signature: "pay(address to)"}}
`)
}

func TestCheckSaysThatTracesAreLacking(t *testing.T) {
	c := newCourierChain(t, evmkit.Start)
	const streams = "\n  calls: {source: chain, events: {kind: call}}"
	if stderr := project(t, c.URL, streams).MustRun("check").Stderr; strings.Contains(stderr, "warning") {
		t.Errorf("a node with traces got %s", stderr)
	}
	p := project(t, newGateway(t, c.Node, "debug_", "trace_").url, streams)
	wantText(t, p.MustRun("check").Stderr, "warning: calls: the node gives no traces")
	wantText(t, p.Run("run", "--once").Stderr, "the node gives no traces")
}

func TestCheckCountsTheCallsOfEachKind(t *testing.T) {
	t.Parallel()
	node := sim.New(sim.Behaviour{})
	for range 30_000 {
		node.Mine()
	}
	g := newGateway(t, evmkit.Node{URL: serve(t, node)})
	ticks := "sources:\n  chain: {type: evm, finality_depth: 0, url: " + g.url + "}\nstreams:\n  ticks: {source: chain, events: {kind: block, every: 300}}\n"
	p := testkit.NewProject(t, ticks+"  sent: {source: chain, events: {kind: transaction}}\n")
	out := p.MustRun("check").Stdout
	wantText(t, out, "The stream ticks has 30,001 blocks to read. That takes about 100 calls")
	wantText(t, out, "The stream sent has 30,001 blocks to read. That takes about 30,000 calls")

	before := g.count("eth_getBlockByNumber")
	p.WriteFile("indexerd.yaml", ticks)
	p.MustRun("run", "--once")
	wantRows(t, p, "SELECT count(*), max(_height % 300) FROM ticks", "101|0")
	calls := g.count("eth_getBlockByNumber") - before
	if calls > 200 {
		t.Errorf("101 rows took %d calls", calls)
	}
}

var callsInEstimate = regexp.MustCompile(`That takes about ([\d,]+) calls`)

func TestCheckCountsTheCallsOfLogsWithTheirReads(t *testing.T) {
	t.Parallel()
	node := sim.New(sim.Behaviour{MaxBlocks: 100, Call: echo})
	for height := range 1000 {
		node.Mine(sim.Transfer(sim.Token, 1, 2, height))
		node.MineEmpty(15)
	}
	const stream = "\n  transfers: {source: chain, events: {signature: '" + transferSignature + "'%s}}"
	for _, inquiry := range []string{"", ", with: [block], reads: {echo: {signature: 'echo(uint256) returns (uint256)', args: [data.value]}}"} {
		p := project(t, serve(t, node), fmt.Sprintf(stream, inquiry))
		pollOnce(p)
		out := p.MustRun("check").Stdout
		match := callsInEstimate.FindStringSubmatch(out)
		if match == nil {
			t.Fatalf("check counts no calls:\n%s", out)
		}
		estimate, err := strconv.Atoi(strings.ReplaceAll(match[1], ",", ""))
		must(t, err)
		before := node.AllCalls()
		p.MustRun("run", "--once")
		calls := node.AllCalls() - before
		t.Logf("%d calls were made, and %d estimated", calls, estimate)
		if calls > 2*estimate || estimate > 2*calls {
			t.Errorf("the backfill took %d calls, and check said:\n%s", calls, out)
		}
	}
}

func TestStreamsOfOneKindShareTheirBlocks(t *testing.T) {
	t.Parallel()
	const blocks, contracts = 600, 4
	node := sim.New(sim.Behaviour{})
	for height := range blocks {
		node.Mine(sim.Transfer(sim.Address(0x100+height%contracts), 1, 2, 3))
	}
	var streams string
	for i := range contracts {
		streams += fmt.Sprintf("\n  sent%d: {source: chain, events: {kind: transaction, address: %s}}", i, sim.Address(0x100+i))
		streams += fmt.Sprintf("\n  ticks%d: {source: chain, events: {kind: block, every: %d}}", i, 1+i)
	}
	p := project(t, serve(t, node), streams)
	pollOnce(p)
	p.MustRun("run", "--once")
	wantRows(t, p, "SELECT (SELECT count(*) FROM sent1), (SELECT count(*) FROM ticks2)", "150|201")
	// Alone, the streams would read 3,650 blocks.
	read := node.Calls("eth_getBlockByNumber")
	t.Log(read, "blocks were read")
	if read > 3*blocks {
		t.Errorf("two kinds of stream read %d blocks %d times", blocks, read)
	}
}

func TestEachKindReusesTheRecordsOfAWiderSelector(t *testing.T) {
	c := newCourierChain(t, evmkit.Start)
	c.Send(c.errand(0, "hire", c.second))
	c.runErrands(friend)
	end := c.Head()
	c.Finalize()
	spell := func(selectors ...string) (streams string) {
		for i, events := range selectors {
			streams += fmt.Sprintf("\n  s%d: {source: chain, end: %d, events: {%s}}", i, end, events)
		}
		return streams
	}
	wide := []string{"address: " + c.first + ", signature: Hired(address courier)", "kind: block, every: 2", "kind: call", "kind: transaction, from: " + c.Account}
	narrow := []string{
		"kind: block, every: 6",
		"kind: call, failed: true, address: " + friend,
		"kind: call, address: " + friend + ", from: " + c.first,
		"kind: call, address: {stream: s0, column: courier}",
		"kind: call, signature: pay(address to)",
		"kind: transaction, signature: pay(address to), from: " + c.Account,
	}
	g := newGateway(t, c.Node)
	p := project(t, g.url, spell(wide...))
	p.MustRun("run", "--once")
	asked := func() int { return g.count("debug_traceBlockByHash") + g.count("eth_getBlockReceipts") }
	all := spell(append(wide, narrow...)...)
	edit(p, spell(wide...), all)
	wantText(t, p.MustRun("check").Stdout, "copied from s1")
	before := asked() // check probes the node
	p.MustRun("run", "--once")
	if asked() != before {
		t.Errorf("%d blocks were read again", asked()-before)
	}

	fresh := project(t, c.URL, all)
	fresh.MustRun("run", "--once")
	for i := range narrow {
		rows := fmt.Sprintf("SELECT t::text FROM s%d t ORDER BY _height, _index", len(wide)+i)
		want := fresh.Rows(rows)
		if len(want) == 0 {
			t.Errorf("%s has no rows", narrow[i])
		}
		wantRows(t, p, rows, want...)
	}
}
