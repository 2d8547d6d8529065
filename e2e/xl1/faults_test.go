package xl1_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	sim "github.com/indexerd/indexerd/internal/sim/xl1"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/testkit"
)

const player = "00000000000000000000000000000000000000a1"

// game serves a chain of one move a block, and returns the payloads example on it.
func game(t *testing.T, blocks int) (*sim.Node, *testkit.Project) {
	node := &sim.Node{}
	for n := range blocks {
		play(node, n)
	}
	server := httptest.NewServer(node)
	t.Cleanup(server.Close)
	return node, example(t, "xl1-payloads", "NODE_URL="+server.URL+"/rpc", "DATALAKE_URL="+server.URL+"/dataLake")
}

func play(node *sim.Node, n int) {
	node.Mine(sim.Transaction{From: player, OffChain: []string{fmt.Sprintf(`{"schema":"com.example.move","game":"g","n":%d}`, n)}})
}

func TestBrokenLinkChangesNothing(t *testing.T) {
	t.Parallel()
	for name, kept := range map[string]int{"a final block is replaced": 2, "another chain": -1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			node, p := game(t, 5)
			p.MustRun("run", "--once")
			node.Rewind(kept)
			for n := range 9 {
				play(node, 100+n)
			}
			daemon := p.Start()
			await(t, daemon, "moves", "the stream to fail", func(s status.Stream) bool { return s.State == status.Failed })
			if s := daemon.Stream("moves"); s.CheckpointHeight != 4 {
				t.Errorf("the checkpoint is at %d, with the error %v", s.CheckpointHeight, s.LastError)
			}
			expect(t, p.Rows(`SELECT n FROM moves ORDER BY 1`), "0", "1", "2", "3", "4")
			expect(t, p.Rows(`SELECT moves, last_n FROM games`), "5|4")
		})
	}
}

func TestDatalakeOutage(t *testing.T) {
	t.Parallel()
	node, p := game(t, 250)
	node.SetFaults(sim.Faults{LakeStatus: http.StatusBadGateway})
	daemon := p.Start()
	await(t, daemon, "moves", "the stream to go on, and to name the outage", func(s status.Stream) bool {
		return s.CheckpointHeight == 249 && s.Counters.Pending == 250 && s.LastError != nil && strings.Contains(s.LastError.Message, "datalake")
	})
	node.SetFaults(sim.Faults{})
	await(t, daemon, "moves", "the bodies", func(s status.Stream) bool { return s.Counters.Pending == 0 })
	daemon.WaitSynced()
	expect(t, p.Rows(`SELECT count(*), count(*) FILTER (WHERE n = _height) FROM moves`), "250|250")
	expect(t, p.Rows(`SELECT moves, last_n FROM games`), "250|249")
}

func TestWrongBodiesDoNotHideThoseThatArrived(t *testing.T) {
	t.Parallel()
	node, p := game(t, 0)
	const wrong = `{"schema":"com.example.move"}`
	node.Put(sim.Hash(wrong), `{"schema":"com.example.chat"}`)
	node.Mine(sim.Transaction{From: player, Withheld: slices.Repeat([]string{wrong}, 1000)})
	play(node, 1)
	node.SetFaults(sim.Faults{LakeStatus: http.StatusNotFound})
	mustFail(t, p, "every record so far is pending", "run", "--once")
	node.SetFaults(sim.Faults{})
	p.MustRun("run", "--once")
	expect(t, p.Rows(`SELECT count(*) FROM moves`), "1")
}

func TestStreamsShareBlocks(t *testing.T) {
	t.Parallel()
	node, p := game(t, 1000)
	p.WriteFile("indexerd.yaml", strings.Replace(p.ReadFile("indexerd.yaml"), "streams:", `streams:
  transfers: {source: xl1, events: {schema: network.xyo.transfer}}
  times: {source: xl1, events: {schema: network.xyo.time}}`, 1))
	p.MustRun("run", "--once")
	expect(t, p.Rows(`SELECT (SELECT count(*) FROM moves), (SELECT count(*) FROM transfers), count(*) FROM times`), "1000|2000|1000")
	if got := node.Requests("blockViewer_blocksByNumber"); got >= 20 {
		t.Errorf("three streams read ten pages in %d requests", got)
	}
}

func TestInitOnAFlakyGeneratedChain(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	go func() {
		_ = sim.Serve(ctx, listener, sim.Options{Blocks: 101, Transactions: 3, Faults: sim.Faults{ErrorRate: 0.05}}) // a failure shows in the rows
	}()
	p := testkit.NewProject(t, "")
	p.WriteFile("mové schema.json", "\ufeff{\r\n\"properties\": {\"game\": {\"type\": \"string\"}, \"n\": {\"type\": \"integer\"}}\r\n}")
	p.MustRun("init", "xl1", "--url", "http://"+listener.Addr().String()+"/rpc", "--program", "com.example.move", "--abi", "mové schema.json")
	daemon := p.Start()
	await(t, daemon, "move", "every body", func(s status.Stream) bool { return s.CaughtUp && s.Counters.Pending == 0 })
	expect(t, p.Rows(`SELECT count(*), sum(n), count("from") FROM move`), "300|45150|300")
}
