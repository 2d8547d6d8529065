package evm

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	sim "github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/testkit"
	"github.com/indexerd/indexerd/internal/testkit/evmkit"
)

// A relay stands before a node, counts its calls, and can misreport its answers.
type relay struct {
	url     string
	rewrite atomic.Pointer[strings.Replacer]
	// isPruned has every eth_call refused as geth refuses one for old state.
	isPruned, isDown atomic.Bool
	// lacksIndex has no transaction found by its hash, and lacksListings no whole block by its hash.
	lacksIndex, lacksListings atomic.Bool
	// capsGas lowers the usual gas of a read to a tenth, without an error.
	capsGas atomic.Bool

	mu       sync.Mutex // guards requests
	requests []byte
}

var byTransactionHash = regexp.MustCompile(`("eth_getTransaction\w+","params":\["0x)....`)

func newRelay(t *testing.T, node evmkit.Node) *relay {
	t.Helper()
	target, err := url.Parse(node.URL)
	must(t, err)
	r, proxy := &relay{}, httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = log.New(io.Discard, "", 0) // a daemon that stops breaks its requests off
	r.rewrite.Store(strings.NewReplacer())
	r.url = serve(t, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body) // a request that broke off fails further on
		r.mu.Lock()
		r.requests = append(r.requests, body...)
		r.mu.Unlock()
		if r.lacksIndex.Load() {
			body = byTransactionHash.ReplaceAll(body, []byte(`${1}0000`))
		}
		if r.lacksListings.Load() {
			body = bytes.ReplaceAll(body, []byte(`",true]`), []byte(`",false]`))
			body = bytes.ReplaceAll(body, []byte("eth_getBlockReceipts"), []byte("no_such_method"))
		}
		if r.capsGas.Load() {
			body = bytes.ReplaceAll(body, []byte(`"gas":"0x989680"`), []byte(`"gas":"0xf4240"`))
		}
		request.ContentLength = int64(len(body))
		switch {
		case r.isDown.Load():
			w.WriteHeader(http.StatusBadGateway)
		case r.isPruned.Load() && bytes.Contains(body, []byte(`"eth_call"`)):
			fmt.Fprint(w, `{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"missing trie node 5e1f (path )"}}`)
		default:
			request.Body = io.NopCloser(bytes.NewReader(body))
			request.Header.Del("Accept-Encoding")
			answer := httptest.NewRecorder()
			proxy.ServeHTTP(answer, request)
			w.WriteHeader(answer.Code)
			fmt.Fprint(w, r.rewrite.Load().Replace(answer.Body.String()))
		}
	}))
	return r
}

// count returns how often a method was called since the last wantCalls.
func (r *relay) count(method string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return bytes.Count(r.requests, []byte(`"`+method+`"`))
}

// wantCalls compares the counts of some methods, and starts all counts again.
func (r *relay) wantCalls(t *testing.T, want map[string]int) {
	t.Helper()
	for method, count := range want {
		got := r.count(method)
		if got != count {
			t.Errorf("%s was called %d times, and not %d", method, got, count)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requests = nil
}

func edit(p *testkit.Project, old, replacement string) {
	p.WriteFile("indexerd.yaml", strings.Replace(p.ReadFile("indexerd.yaml"), old, replacement, 1))
}

func TestEveryWayToHaltIsAnAnswer(t *testing.T) {
	t.Parallel()
	node := evmkit.Start(t)
	uniswap, coin := node.DeployUniswap(), node.DeployCoin("USD", 6)
	tokens := []string{sim.Address(8), sim.Address(9)} // precompiles that refuse the input
	for _, code := range []string{
		"0c",                   // an undefined opcode
		"01",                   // an empty stack
		"5b5f5f56",             // a full stack
		"600556",               // a jump to nowhere
		"60015f5f3e",           // return data that is not there
		"5f1951",               // memory beyond any gas
		"5f195ff3",             // a result beyond any gas
		"5f5ffd",               // a revert without words
		"620200005f5ff0",       // a creation with too much code
		"5f195f52620500005ff3", // 320 KiB that do not decode
	} {
		padded := code + strings.Repeat("0", 64-len(code))
		tokens = append(tokens, node.Send(evmkit.Transaction{Data: "0x7f" + padded + "5f5260205ff3"}))
	}
	for _, token := range tokens {
		node.Send(uniswap.CreatePair(token, coin))
	}
	node.Finalize()
	p := example(t, "evm-reads", node.URL, "FACTORY="+uniswap.Factory, "START=0")
	p.MustRun("run", "--once")
	wantRows(t, p, "SELECT count(*), count(symbol0) + count(symbol1), count(decimals0) + count(decimals1) FROM pairs", fmt.Sprintf("%d|%[1]d|%[1]d", len(tokens)))
}

func TestReadsOfEachItem(t *testing.T) {
	t.Parallel()
	node := evmkit.Start(t)
	directory, coin, old := node.Deploy("Directory"), node.DeployCoin("USD", 6), node.Deploy("OldCoin")
	node.Send(evmkit.Invoke(directory, "list(address,address)", old, coin))
	node.Send(evmkit.Invoke(directory, "list(address,address)", coin, coin))
	relay := newRelay(t, node)
	p := project(t, relay.url, `
  listed:
    source: chain
    each: data.tokens
    events:
      signature: Listed(address[] tokens)
      reads:
        symbol: {address: item, signature: symbol() returns (string)}
        places: {address: "data.tokens[_item]", signature: decimals() returns (uint8)}`)
	p.MustRun("run", "--once")
	wantRows(t, p, "SELECT item, symbol, places FROM listed ORDER BY _height, _item", old+"|MKR|18", coin+"|USD|6", coin+"|USD|6", coin+"|USD|6")
	// The second list has the same token twice.
	relay.wantCalls(t, map[string]int{"eth_call": 4 + 2})
}

// An allowanceChain has a token whose holders 1 and 2 let the node's account spend, and a stream of its transfers.
type allowanceChain struct {
	evmkit.Node
	*testkit.Project
	relay  *relay
	coin   string
	spends int
}

const holders = 2

const allowanceStream = `
  spends:
    source: chain
    start: %d
    events:
      address: %s
      signature: ` + transferSignature + `
      with: [transaction, receipt, block]
      reads:
        remaining: {signature: "allowance(address, address) returns (uint256)", args: [data.from, transaction.from]}
        #more
    extra_columns: {spender: transaction.from, nonce: transaction.nonce, gas: receipt.gasUsed, fee: block.baseFeePerGas, bloom: receipt.logsBloom}`

const balanceRead = `held: {signature: "balanceOf(address) returns (uint256)", args: [data.to]}`

func newAllowanceChain(t *testing.T, start func(*testing.T) evmkit.Node, spends int) *allowanceChain {
	t.Parallel()
	c := &allowanceChain{Node: start(t)}
	c.coin = c.DeployCoin("USD", 6)
	for holder := 1; holder <= holders; holder++ {
		c.Send(evmkit.Invoke(c.coin, "mint(address,uint256)", holder, int(1e9)))
		c.Send(evmkit.Invoke(c.coin, "approveFor(address,uint256)", holder, holder*1_000_000))
	}
	first := c.Head() + 1 // after the mints
	c.spend(spends)
	c.relay = newRelay(t, c.Node)
	c.Project = project(t, c.relay.url, fmt.Sprintf(allowanceStream, first, c.coin))
	return c
}

// addTwin adds a copy of the stream.
func (c *allowanceChain) addTwin() {
	config := c.ReadFile("indexerd.yaml")
	stream := config[strings.Index(config, "\n  spends:"):strings.Index(config, impatient)]
	edit(c.Project, impatient, strings.Replace(stream, "spends:", "twin:", 1)+impatient)
}

func (c *allowanceChain) nextSpend() evmkit.Transaction {
	c.spends++
	return evmkit.Invoke(c.coin, "transferFrom(address,address,uint256)", 1+c.spends%holders, 3, 7*c.spends)
}

func (c *allowanceChain) spend(count int) {
	for range count {
		c.Send(c.nextSpend())
	}
}

const (
	spendRows   = "SELECT _height, remaining, spender, nonce, gas, fee FROM spends ORDER BY 1"
	balanceRows = "SELECT _height, held FROM spends ORDER BY 1"
)

// truth asks the node for what spendRows and balanceRows select.
func (c *allowanceChain) truth() (spends, balances []string) {
	for _, event := range c.Logs(transferTopic, c.coin)[holders:] {
		remaining := c.ViewAt(event.Height(), evmkit.Invoke(c.coin, "allowance(address,address)", event.Topics[1], c.Account))[0]
		nonce := memberOf(c.Node, "nonce", "eth_getTransactionByHash", event.Tx)
		gas := memberOf(c.Node, "gasUsed", "eth_getTransactionReceipt", event.Tx)
		fee := memberOf(c.Node, "baseFeePerGas", "eth_getBlockByHash", event.BlockHash, false)
		spends = append(spends, fmt.Sprintf("%d|%d|%s|%d|%d|%d", event.Height(), remaining, c.Account, evmkit.Number(nonce), evmkit.Number(gas), evmkit.Number(fee)))
		held := c.ViewAt(event.Height(), evmkit.Invoke(c.coin, "balanceOf(address)", 3))[0]
		balances = append(balances, fmt.Sprintf("%d|%d", event.Height(), held))
	}
	return spends, balances
}

func (c *allowanceChain) awaitSpends() {
	c.T.Helper()
	spends, _ := c.truth()
	awaitRows(c.T, c.Project, spendRows, spends...)
}

func (c *allowanceChain) awaitBalances() {
	c.T.Helper()
	_, balances := c.truth()
	awaitRows(c.T, c.Project, balanceRows, balances...)
}

func TestAnswersFollowReorgs(t *testing.T) {
	c := newAllowanceChain(t, startAnvil, 6)
	daemon := c.Start()
	c.awaitSpends()
	for depth := 1; depth <= 3; depth++ {
		c.Reorg(depth, c.nextSpend())
		c.spend(2)
		c.awaitSpends()
	}
	wantRows(t, c.Project, "SELECT (SELECT count(*) FROM public_indexerd.answers) - 4 * count(*) FROM spends", "0")
	daemon.Stop()

	// The new read cannot be asked of the stored blocks that are gone.
	c.Reorg(2, c.nextSpend(), c.nextSpend())
	edit(c.Project, "#more", balanceRead)
	c.MustRun("run", "--once")
	c.awaitSpends()
	c.awaitBalances()
}

func TestEachQuestionIsAskedOnce(t *testing.T) {
	const spends = 5
	c := newAllowanceChain(t, evmkit.Start, spends)
	c.Finalize()
	c.addTwin()
	c.MustRun("run", "--once")
	c.relay.wantCalls(t, map[string]int{"eth_call": spends, "eth_getTransactionByHash": 0, "eth_getTransactionReceipt": 0, "eth_getBlockByHash": 2 * spends})
	c.awaitSpends()

	edit(c.Project, "#more", balanceRead)
	wantText(t, c.MustRun("check").Stdout, "of spends take about 5 calls for stored records, and about 0 for")
	c.relay.wantCalls(t, nil)
	c.MustRun("run", "--once")
	c.relay.wantCalls(t, map[string]int{"eth_call": spends, "eth_getBlockByHash": 0, "eth_getLogs": 0})
	c.awaitBalances()

	c.relay.isDown.Store(true)
	edit(c.Project, balanceRead, "#more")
	edit(c.Project, "extra_columns: {", "extra_columns: {miner: block.miner, ")
	daemon := c.Start()
	awaitRows(t, c.Project, "SELECT count(miner), count(remaining) FROM spends", "5|5")
	daemon.Stop()
	wantText(t, c.MustRun("prune", "--yes").Stdout, "no longer asked for: call balanceOf(address)")
	wantRows(t, c.Project, "SELECT subject, count(*) FROM public_indexerd.answers WHERE stream = 'spends' GROUP BY 1 ORDER BY 1",
		"call allowance(address,address)|5", "with block|5", "with receipt|5", "with transaction|5")
}

func TestAPrunedNodeGivesNoNullAndStopsNoTable(t *testing.T) {
	c := newAllowanceChain(t, startAnvil, 3)
	edit(c.Project, "remaining: {", "#remaining: {")
	c.MustRun("run", "--once") // only a table that has caught up goes on during a rebuild
	awaitRows(t, c.Project, "SELECT count(spender) FROM spends", "3")

	c.relay.isPruned.Store(true)
	edit(c.Project, "#remaining: {", "remaining: {")
	wantText(t, c.MustRun("check").Stderr, "the node lacks the state of block 6")
	daemon := c.Start()
	awaitStream(t, daemon, "spends", "to name the cause", func(s status.Stream) bool {
		return s.LastError != nil && strings.Contains(s.LastError.Message, "archive node")
	})
	c.spend(2)
	awaitRows(t, c.Project, "SELECT count(spender) FROM spends", "5")

	c.relay.isPruned.Store(false)
	c.spend(20)
	c.Reorg(2, c.nextSpend())
	c.awaitSpends()
}

func TestTransactionsThatTheNodeHasNotIndexedAreFoundInTheirBlocks(t *testing.T) {
	c := newAllowanceChain(t, evmkit.Start, 0)
	// Large transactions make blocks too dear to be read whole at first.
	for range 3 {
		tx := c.nextSpend()
		tx.Data += strings.Repeat("00", 40_000)
		c.Send(tx)
	}
	c.Finalize()
	c.relay.lacksIndex.Store(true)
	c.MustRun("run", "--once")
	c.relay.wantCalls(t, map[string]int{"eth_getTransactionByHash": 2})
	c.awaitSpends()
}

func TestANodeWithoutWholeBlocksIsAskedForEachTransaction(t *testing.T) {
	c := newAllowanceChain(t, evmkit.Start, 3)
	c.Finalize()
	c.relay.lacksListings.Store(true)
	c.MustRun("run", "--once")
	c.relay.wantCalls(t, map[string]int{"eth_getTransactionByHash": 3, "eth_getTransactionReceipt": 3})
	c.awaitSpends()
}

func TestAdminCallsDropStoredAnswers(t *testing.T) {
	c := newAllowanceChain(t, evmkit.Start, 4)
	c.Finalize()
	// A twin stream stores the same answers, which must not be taken in place of the node's.
	c.addTwin()
	daemon := c.Start()
	awaitCheckpoint(t, daemon, "twin", c.Head())
	const stored = "SELECT count(DISTINCT height) FROM public_indexerd.answers WHERE stream = 'spends'"
	rewind := fmt.Sprint("checkpoint set spends --yes ", c.Logs(transferTopic, c.coin)[holders+1].Height())
	for command, kept := range map[string]int{rewind: 2, "checkpoint delete spends --yes": 0} {
		awaitRows(t, c.Project, stored, "4")
		awaitStream(t, daemon, "spends", "to be whole", func(s status.Stream) bool { return s.CheckpointHeight == c.Head() && s.CaughtUp })
		c.relay.isDown.Store(true)
		c.MustRun(strings.Fields(command)...)
		wantRows(t, c.Project, stored, fmt.Sprint(kept))

		before := c.relay.count("eth_call")
		c.relay.isDown.Store(false)
		testkit.Eventually(t, "the reads to be asked again", func() bool { return c.relay.count("eth_call") >= before+4-kept })
		c.awaitSpends()
	}
}

func TestANodeThatCapsGasGivesNoNull(t *testing.T) {
	t.Parallel()
	node := evmkit.Start(t)
	looper := node.Deploy("Looper")
	relay := newRelay(t, node)
	relay.capsGas.Store(true)
	p := project(t, relay.url, fmt.Sprintf(`
  ticks: {source: chain, start: 1, events: {kind: block, address: %s, reads: {symbol: {signature: symbol() returns (string)}}}}`, looper))
	const cause = "and a read has `gas: 10000000`"
	wantText(t, p.MustRun("check").Stderr, cause)
	awaitStream(t, p.Start(), "ticks", "to name the cap", failsWith(cause))

	relay.capsGas.Store(false)
	awaitRows(t, p, "SELECT count(*), count(symbol) FROM ticks", "1|0")
}

func TestReadsOfTransactionsAndCalls(t *testing.T) {
	c := newAllowanceChain(t, evmkit.Start, 4)
	const events = `address: %s, signature: "transferFrom(address owner, address receiver, uint256 value)", with: [receipt],
      reads: {remaining: {signature: "allowance(address, address) returns (uint256)", args: [data.owner, %s]}}`
	p := project(t, c.URL, fmt.Sprintf(`
  sent: {source: chain, extra_columns: {gas: receipt.gasUsed}, events: {kind: transaction, `+events+`}}
  made: {source: chain, extra_columns: {gas: receipt.gasUsed}, events: {kind: call, `+events+`}}`, c.coin, "tx_from", c.coin, "call_from"))
	awaitChain := func() {
		t.Helper()
		spends, _ := c.truth()
		for i, row := range spends {
			columns := strings.Split(row, "|")
			spends[i] = columns[0] + "|" + columns[1] + "|" + columns[4]
		}
		awaitRows(t, p, "SELECT _height, remaining, gas FROM sent ORDER BY 1", spends...)
		awaitRows(t, p, "SELECT _height, remaining, gas FROM made ORDER BY 1", spends...)
	}
	p.Start()
	awaitChain()
	fork(c.Node, 2, c.nextSpend())
	c.spend(1)
	awaitChain()
}

func TestVerifyRepairsAWrongAnswer(t *testing.T) {
	c := newAllowanceChain(t, evmkit.Start, 2)
	c.Finalize()
	c.relay.rewrite.Store(strings.NewReplacer(fmt.Sprintf("%064x", 2_000_000-7), fmt.Sprintf("%064x", 1)))
	c.MustRun("run", "--once")
	c.relay.rewrite.Store(strings.NewReplacer())
	wantText(t, c.Run("verify", "spends").Stdout, "and should be")
	c.MustRun("verify", "spends", "--repair")
	c.awaitSpends()

	c.relay.wantCalls(t, nil)
	edit(c.Project, "extra_columns: {", "extra_columns: {miner: block.miner, ")
	c.MustRun("run", "--once")
	c.relay.wantCalls(t, map[string]int{"eth_call": 0})
	c.awaitSpends()
}
