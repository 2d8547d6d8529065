package evm

import (
	"fmt"
	"strings"
	"testing"
	"time"

	sim "github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/testkit"
)

// finalProject has the source `chain` with its defaults, and the given streams.
func finalProject(t *testing.T, url, streams string) *testkit.Project {
	t.Helper()
	return testkit.NewProject(t, "sources:\n  chain: {type: evm, poll_interval: 20ms, url: "+url+"}\nstreams:"+streams+impatient)
}

func wantFailure(t *testing.T, result testkit.Result, words ...string) {
	t.Helper()
	for _, word := range words {
		if result.Code == 0 || !strings.Contains(result.Stderr, word) {
			t.Errorf("exit %d, want a failure that says %q:\n%s", result.Code, word, result.Stderr)
		}
	}
}

func TestAPrunedNodeFailsTheStream(t *testing.T) {
	t.Parallel()
	p := finalProject(t, serve(t, paying(sim.Behaviour{PrunedBelow: 2000}, 3000)), transferStream)
	wantFailure(t, p.Run("run", "--once"), "first block with them is 2000", "start")
	wantRows(t, p, "SELECT count(*) FROM transfers", "0")
}

func TestABackfillOutlastsASilentCapAndAPrunedURL(t *testing.T) {
	t.Parallel()
	pruned, capped := paying(sim.Behaviour{PrunedBelow: 4000}, 5000), paying(sim.Behaviour{SilentCap: 300}, 5000)
	p := finalProject(t, fmt.Sprintf("[%s, %s]", serve(t, pruned), serve(t, capped)), transferStream)
	p.MustRun("run", "--once")
	wantRows(t, p, "SELECT count(*), sum(value) FROM transfers", "5000|12502500")
}

// A range takes three calls: its query, and the headers at both ends.
func TestTheChecksAddAFifthAtMost(t *testing.T) {
	t.Parallel()
	const blocks, limit = 100_000, 1000
	node := sim.New(sim.Behaviour{MaxBlocks: limit, Latency: 10 * time.Millisecond})
	for range blocks / 100 {
		node.MineEmpty(49)
		node.Mine(pay(1)...)
		node.MineEmpty(50)
	}
	p := testkit.NewProject(t, "sources:\n  chain: {type: evm, poll_interval: 1h, url: "+serve(t, node)+"}\nstreams:"+transferStream)
	p.MustRun("run", "--once")
	wantRows(t, p, "SELECT count(*) FROM transfers", fmt.Sprint(blocks/100))
	calls, ranges := node.AllCalls(), node.RangeQueries()
	if allowed := 3*ranges*12/10 + 30; calls > allowed || ranges > blocks/limit*3/2 {
		t.Errorf("%d calls for %d ranges; %d are allowed", calls, ranges, allowed)
	}
}

func TestHeightsWithoutABlockAtTheTip(t *testing.T) {
	t.Parallel()
	node := paying(sim.Behaviour{Finality: 3, Vacancies: sim.VacantError}, 10)
	p := project(t, serve(t, node), transferStream)
	daemon := p.Start()
	for range 4 {
		node.Skip()
		awaitCheckpoint(t, daemon, "transfers", node.Mine(pay(100)...).Number)
	}
	node.Reorg(2, pay(1), pay(2)) // the fork has a block where there was none
	awaitRows(t, p, "SELECT count(*), sum(value) FROM transfers", "15|358")
}

func TestIndexesThatRestartKeepTheirOrderAcrossStreams(t *testing.T) {
	t.Parallel()
	node, second := sim.New(sim.Behaviour{Numbering: sim.ByTransaction}), pay(1)[0]
	second.SameTx = true
	node.Mine(sim.Log{Address: sim.Address(7)}, second, sim.Transfer(sim.Address(8), 1, 2, 2))
	p := finalProject(t, serve(t, node), transferStream+strings.NewReplacer("transfers", "others", sim.Token, sim.Address(8)).Replace(transferStream))
	p.MustRun("run", "--once")
	wantRows(t, p, "SELECT _index, value FROM transfers UNION SELECT _index, value FROM others ORDER BY 1", "1|1", "2|2")
}

func TestRepairRemovesNothingOnANodesSilence(t *testing.T) {
	t.Parallel()
	node := paying(sim.Behaviour{}, 300)
	p := finalProject(t, serve(t, node), transferStream)
	p.MustRun("run", "--once")
	node.Change(func(b *sim.Behaviour) { b.PrunedBelow = 200 })
	wantFailure(t, p.Run("verify", "transfers", "--repair"), "first block with them is 200")

	// No check of a range can see that one log in its middle is left out.
	node.Change(func(b *sim.Behaviour) { b.PrunedBelow, b.Unindexed = 0, 150 })
	wantFailure(t, p.Run("verify", "transfers", "--repair"), "stored records that the node lacks: 1")
	wantRows(t, p, "SELECT count(*), sum(value) FROM transfers", "300|45150")
}

func TestRepairRemovesWhatTheWholeBlockLacks(t *testing.T) {
	t.Parallel()
	var serving switchable
	honest, liar := paying(sim.Behaviour{}, 20), paying(sim.Behaviour{}, 20)
	honest.Mine(pay(21)...)
	liar.Mine(append(pay(21), pay(1000)...)...) // under the same hash
	serving.to(serve(t, liar))
	p := finalProject(t, serve(t, &serving), transferStream)
	p.MustRun("run", "--once")
	serving.to(serve(t, honest))
	p.MustRun("verify", "transfers", "--repair")
	wantRows(t, p, "SELECT count(*), sum(value) FROM transfers", "21|231")
}

func TestRepairKeepsWhatAnyOtherChainIsSilentAbout(t *testing.T) {
	t.Parallel()
	var serving switchable
	serving.to(serve(t, paying(sim.Behaviour{}, 20)))
	p := testkit.NewProject(t, `
sources:
  chain:
    type: http
    url: `+serve(t, &serving)+`
    head: {method: eth_getBlockByNumber, params: '["latest", false]', path: number}
    final: 0
    block: {method: eth_getBlockByNumber, params: '["{height:hex}", false]', height: number, hash: hash}
streams:
  transactions: {source: chain, events: {records: "transactions[*]"}, columns: {hash: data}}`)
	p.MustRun("run", "--once")
	emptied := sim.New(sim.Behaviour{})
	emptied.MineEmpty(20)
	serving.to(serve(t, emptied))
	wantFailure(t, p.Run("verify", "transactions", "--repair"), "stored records that the node lacks: 20")
	wantRows(t, p, "SELECT count(*) FROM transactions", "20")
}
