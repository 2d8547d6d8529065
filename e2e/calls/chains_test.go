package calls

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/indexerd/indexerd/internal/sim/aleo"
	"github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/sim/thru"
	"github.com/indexerd/indexerd/internal/sim/thru/thrutest"
	"github.com/indexerd/indexerd/internal/sim/xl1"
	"github.com/indexerd/indexerd/internal/testkit"
)

// Each chain's history has busyBlocks blocks with records, and empty ones between.
const busyBlocks = 40

func serve(t *testing.T, node http.Handler) string {
	server := httptest.NewServer(node)
	t.Cleanup(server.Close)
	return server.URL
}

// each returns something for every stream.
func each[T any](of func(stream int) T) (all []T) {
	for stream := range manyStreams {
		all = append(all, of(stream))
	}
	return all
}

// serveEVM returns a node's URL, and the count of its calls that are not for a tag.
func serveEVM(t *testing.T, node *evm.Node) (url string, calls func() int) {
	var count atomic.Int64
	url = serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		polls := bytes.Count(body, []byte(`"latest"`)) + bytes.Count(body, []byte(`"finalized"`))
		count.Add(int64(bytes.Count(body, []byte(`"method"`)) - polls))
		r.Body = io.NopCloser(bytes.NewReader(body))
		node.ServeHTTP(w, r)
	}))
	return url, func() int { return int(count.Load()) }
}

// evmChain has four contracts, each with four events.
func evmChain(t *testing.T, _ *testkit.Project) chain {
	node := evm.New(evm.Behaviour{MaxBlocks: 1000, Finality: 8})
	grow := func() {
		node.Mine(each(func(stream int) evm.Log {
			return evm.Log{Address: evm.Address(1 + stream/4), Topics: []string{evm.Topic(fmt.Sprintf("E%d(uint256)", stream%4))}, Data: evm.Data(stream)}
		})...)
	}
	for range busyBlocks {
		node.MineEmpty(499)
		grow()
	}
	url, calls := serveEVM(t, node)
	events := func(stream int) string {
		return fmt.Sprintf("address: %s, signature: E%d(uint256 n)", evm.Address(1+stream/4), stream%4)
	}
	return chain{"type: evm, follow: latest, url: " + url, events, grow, busyBlocks, calls}
}

// thruChain has a program for each stream.
func thruChain(kind string) func(*testing.T, *testkit.Project) chain {
	return func(t *testing.T, _ *testkit.Project) chain {
		slots := thru.NewChain(time.Unix(1_700_000_000, 0))
		program := func(stream int) thru.Key { return thru.Named(fmt.Sprint("program ", stream)) }
		grow := func() {
			slots.Add(each(func(stream int) thru.Tx {
				return thru.Tx{Call: &thru.Call{Program: program(stream), Data: []byte{1}}, Events: []thru.Event{{Program: program(stream), Payload: []byte{1}}}}
			})...)
		}
		for range busyBlocks {
			slots.Idle(99)
			grow()
		}
		node := thrutest.Serve(t, slots, thru.Switches{})
		events := func(stream int) string { return fmt.Sprintf("kind: %s, program: %s", kind, program(stream)) }
		calls := func() int { return node.Served() - node.Requests("GetActiveStateHashes") - node.Requests("GetHeight") }
		return chain{"type: thru, url: " + node.URL, events, grow, busyBlocks, calls}
	}
}

// aleoChain has a program for each stream.
func aleoChain(t *testing.T, _ *testkit.Project) chain {
	node := aleo.NewNode(1)
	program := func(stream int) string { return fmt.Sprintf("program_%d.aleo", stream) }
	grow := func() {
		node.Mine(each(func(stream int) aleo.Tx {
			return aleo.Tx{Calls: []aleo.Call{{Program: program(stream), Function: "play", Inputs: []string{"1u8"}}}}
		})...)
	}
	for range busyBlocks {
		node.Skip(99)
		grow()
	}
	var count atomic.Int64
	url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, "/latest") {
			count.Add(1)
		}
		node.ServeHTTP(w, r)
	}))
	events := func(stream int) string { return "program: " + program(stream) }
	return chain{"type: aleo, url: " + url + "/v2/testnet", events, grow, busyBlocks, func() int { return int(count.Load()) }}
}

// xl1Chain has a schema for each stream.
func xl1Chain(t *testing.T, _ *testkit.Project) chain {
	node, moves := &xl1.Node{}, 0
	schema := func(stream int) string { return fmt.Sprintf("com.example.kind%d", stream) }
	grow := func() {
		moves++
		payloads := each(func(stream int) string { return fmt.Sprintf(`{"schema":%q,"n":%d}`, schema(stream), moves) })
		node.Mine(xl1.Transaction{From: xl1.Producer, OnChain: payloads})
	}
	for range busyBlocks {
		for range 24 {
			node.Mine()
		}
		grow()
	}
	events := func(stream int) string { return "schema: " + schema(stream) }
	calls := func() int { return node.Requests("blockViewer_blocksByNumber") + node.Requests("get") }
	url := serve(t, node)
	return chain{"type: xl1, url: " + url + "/rpc, datalake: " + url + "/dataLake", events, grow, busyBlocks, calls}
}

// httpChain reads an EVM node's headers. Each stream takes another field beside its records, and so has its own fetch key.
func httpChain(linked bool) func(*testing.T, *testkit.Project) chain {
	return func(t *testing.T, _ *testkit.Project) chain {
		node := evm.New(evm.Behaviour{})
		grow := func() { node.Mine(evm.Transfer(evm.Token, 1, 2, 3)) }
		for range busyBlocks {
			node.MineEmpty(4)
			grow()
		}
		url, calls := serveEVM(t, node)
		finality, parent := "final: 0", ""
		if linked {
			finality, parent = "final: 8, follow: latest", ", parent: parentHash"
			counter := &blockCounter{node: node, asked: map[string]bool{}}
			url, calls = serve(t, counter), counter.count
		}
		source := fmt.Sprintf(`type: http, url: %s, %s, identity: {method: eth_chainId},
    head: {method: eth_getBlockByNumber, params: '["latest", false]', path: number},
    block: {method: eth_getBlockByNumber, params: '["{height:hex}", false]', height: number, hash: hash%s}`, url, finality, parent)
		events := func(stream int) string {
			return fmt.Sprintf(`records: "transactions[*]", with: {gas%d: gasUsed}`, stream)
		}
		return chain{source, events, grow, busyBlocks, calls}
	}
}

// A blockCounter counts the calls that do not depend on the clock. A poll that finds no new height
// is followed by a second look at the newest block, for a fork, and that look belongs to the poll.
type blockCounter struct {
	node *evm.Node

	mu                      sync.Mutex // guards the rest
	asked                   map[string]bool
	calls, polled, looksDue int
}

var blockNumber = regexp.MustCompile(`"0x[0-9a-f]+"`)

func (c *blockCounter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	c.note(body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	c.node.ServeHTTP(w, r)
}

func (c *blockCounter) note(call []byte) {
	const mostLooksDue = 3
	c.mu.Lock()
	defer c.mu.Unlock()
	isPoll, blocks, number := bytes.Contains(call, []byte(`"latest"`)), len(c.node.Blocks()), string(blockNumber.Find(call))
	switch {
	case isPoll && blocks == c.polled:
		c.looksDue = min(c.looksDue+1, mostLooksDue)
	case isPoll:
		c.polled = blocks
	case c.asked[number] && c.looksDue > 0:
		c.looksDue--
	default:
		c.asked[number] = true
		c.calls++
	}
}

func (c *blockCounter) count() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.calls
}

// pluginChain gives all streams one selector, since the protocol has no request for several.
func pluginChain(t *testing.T, p *testkit.Project) chain {
	const history = 2000
	testkit.Tool(t, "node")
	testkit.RunTool(t, "", "cp", "-rL", filepath.Join("examples", "plugin-js")+"/.", p.Dir)
	p.Env = []string{"NODE_PATH=" + testkit.NodeModule(t, ".")}
	// The file `head` holds the height, each block has one transfer, and the file `calls` gets a byte for each call to the chain.
	p.WriteFile("plugin.js", strings.Replace(p.ReadFile("plugin.js"), "// The rest is the same", `
const fs = require("node:fs");
methods.head = () => ({ latest: Number(fs.readFileSync("head")), final: Number(fs.readFileSync("head")) });
for (const block of ledger.blocks) block.logs = ledger.blocks[1].logs;
for (const name of ["identity", "hash", "fetch"]) {
  const answer = methods[name];
  methods[name] = (request) => (fs.appendFileSync("calls", "."), answer(request));
}
//`, 1))
	height := history - 2
	grow := func() {
		height++
		p.WriteFile("next", fmt.Sprint(height))
		if err := os.Rename(filepath.Join(p.Dir, "next"), filepath.Join(p.Dir, "head")); err != nil {
			t.Fatal(err)
		}
	}
	grow()
	source := fmt.Sprintf("type: plugin, command: node plugin.js, env: {LEDGER_HEIGHT: %d}", history+tipBlocks)
	return chain{source, func(int) string { return "name: transfer" }, grow, history, func() int { return len(p.ReadFile("calls")) }}
}
