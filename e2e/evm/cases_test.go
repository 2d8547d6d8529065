package evm

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	sim "github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/testkit"
)

const transferStream = "\n  transfers: {source: chain, events: {address: " + sim.Token + `, signature: "` + transferSignature + `"}}`

func pay(amount int) []sim.Log { return []sim.Log{sim.Transfer(sim.Token, 1, 2, amount)} }

// paying returns a node with a transfer in each block, whose amount is the block's number.
func paying(behaviour sim.Behaviour, blocks int) *sim.Node {
	node := sim.New(behaviour)
	for block := 1; block <= blocks; block++ {
		node.Mine(pay(block)...)
	}
	return node
}

func TestTheCheckpointWaitsForALaggingBackend(t *testing.T) {
	t.Parallel()
	node := paying(sim.Behaviour{Lag: 1}, 100)
	p := project(t, serve(t, node), transferStream)
	daemon := p.Start()
	stream := awaitStream(t, daemon, "transfers", "to name the lag", func(s status.Stream) bool {
		return s.LastError != nil && strings.Contains(s.LastError.Message, "no block 100")
	})
	if stream.CheckpointHeight >= 100 {
		t.Errorf("the checkpoint is at %d", stream.CheckpointHeight)
	}
	node.Change(func(b *sim.Behaviour) { b.Lag = 0 })
	awaitRows(t, p, "SELECT count(*), sum(value) FROM transfers", "100|5050")
}

func TestABackfillOutlastsAnUnknownRefusal(t *testing.T) {
	t.Parallel()
	p := project(t, serve(t, paying(sim.Behaviour{MaxBlocks: 100, Refusal: "the oracle frowns"}, 5000)), transferStream)
	p.MustRun("run", "--once")
	wantRows(t, p, "SELECT count(*), sum(value) FROM transfers", "5000|12502500")
}

func TestMismatchesAreSkippedAndBadLogsQuarantined(t *testing.T) {
	t.Parallel()
	node, erc20 := sim.New(sim.Behaviour{}), pay(5)[0]
	note := []string{sim.Topic("Note(string)")}
	node.Mine(
		erc20,
		sim.Log{Address: sim.Token, Topics: append(slices.Clone(erc20.Topics), sim.Word(9))},
		sim.Log{Address: sim.Token, Topics: []string{sim.Topic("Paused()")}},
		sim.Log{Address: sim.Token, Topics: note, Data: append(sim.Data(32, 1), 'x')},
		sim.Log{Address: sim.Token, Topics: note, Data: sim.Data(32, 1<<40)},
		sim.Log{Address: sim.Token, Topics: note, Data: sim.Data(32, 0)})
	p := project(t, serve(t, node), transferStream+`
  pauses: {source: chain, events: {signature: Paused()}}
  notes: {source: chain, events: {signature: Note(string text)}}`)
	daemon := p.Start()
	awaitStream(t, daemon, "transfers", "to count a skip", func(s status.Stream) bool { return s.Counters.ParserSkips == 1 })
	awaitStream(t, daemon, "notes", "to quarantine a log", func(s status.Stream) bool { return s.Counters.Quarantined == 1 })
	awaitRows(t, p, "SELECT _index, value FROM transfers", "0|5")
	awaitRows(t, p, "SELECT _index, address FROM pauses", "2|"+sim.Token)
	awaitRows(t, p, "SELECT _index, text FROM notes ORDER BY 1", "3|x", "5|")
}

func TestTheLastBlockOfABatchIsReplaced(t *testing.T) {
	t.Parallel()
	node := paying(sim.Behaviour{Finality: 20}, 151)
	p := project(t, serve(t, node), transferStream)
	daemon := p.Start()
	awaitCheckpoint(t, daemon, "transfers", 151)
	node.Reorg(0, pay(152), pay(153), pay(154), pay(155), pay(156), pay(157))
	awaitCheckpoint(t, daemon, "transfers", 157)
	node.Reorg(1, pay(1))
	const sql = "SELECT value FROM transfers WHERE _height >= 151 ORDER BY _height"
	awaitRows(t, p, sql, "151", "152", "153", "154", "155", "156", "1")
	node.Mine(pay(2)...)
	awaitRows(t, p, sql, "151", "152", "153", "154", "155", "156", "1", "2")
}

func TestAReorgCostsNoMoreInALargeTable(t *testing.T) {
	t.Parallel()
	const blocks, each, reorgs = 500, 100, 20
	node := sim.New(sim.Behaviour{Finality: 5, NoTimestamps: true})
	for range blocks {
		node.Mine(slices.Repeat(pay(1), each)...)
	}
	p := project(t, serve(t, node), transferStream+strings.Replace(transferStream, "transfers", "twins", 1))
	p.MustRun("run", "--once")
	node.Mine()
	// A backend reports its counters when it ends.
	rowsRead := func() int {
		awaitRows(t, p, "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND backend_type = 'client backend'", "1")
		n, err := strconv.Atoi(p.Rows("SELECT sum(seq_tup_read + coalesce(idx_tup_fetch, 0)) FROM pg_stat_user_tables")[0])
		must(t, err)
		return n
	}
	before, daemon := rowsRead(), p.Start()
	for i := range reorgs {
		node.Reorg(1, pay(100+i))
		for _, table := range []string{"transfers", "twins"} {
			awaitRows(t, p, fmt.Sprintf("SELECT _tx, value FROM %s WHERE _height = %d AND _index = 0", table, blocks+1),
				fmt.Sprintf("%s|%d", node.Blocks()[blocks+1].Tx(0), 100+i))
		}
	}
	awaitRows(t, p, "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND state LIKE 'idle in transaction%'", "0")
	daemon.Stop()
	if read := rowsRead() - before; read == 0 || read > blocks*each {
		t.Errorf("%d reorgs of one row read %d rows, and a table has %d", reorgs, read, blocks*each)
	}
	wantRows(t, p, "SELECT count(*) FROM transfers NATURAL JOIN twins", fmt.Sprint(blocks*each+1))
}

func TestFiftyThousandChildren(t *testing.T) {
	t.Parallel()
	const blocks, each = 50, 1000
	node, created := sim.New(sim.Behaviour{MaxAddresses: 1000, Finality: 2}), []string{sim.Topic("Created(address)")}
	block := func(number int) (logs []sim.Log) {
		for child := (number-1)*each + 1; child <= number*each; child++ {
			logs = append(logs, sim.Log{Address: sim.Token, Topics: created, Data: sim.Data(child)})
		}
		// Of the oldest child, the newest, and one that is named only in the next block.
		return append(logs, sim.Transfer(sim.Address(1), 1, 2, 1), sim.Transfer(sim.Address(number*each), 1, 2, 1), sim.Transfer(sim.Address(number*each+1), 1, 2, 1000))
	}
	for number := 1; number <= blocks; number++ {
		node.Mine(block(number)...)
	}
	p := project(t, serve(t, node), `
  children: {source: chain, events: {address: `+sim.Token+`, signature: Created(address child)}}
  transfers: {source: chain, events: {address: {stream: children, column: child}, signature: "`+transferSignature+`"}}`)
	p.Start()
	awaitRows(t, p, "SELECT count(*), sum(value) FROM transfers", "100|100")

	node.Reorg(1, []sim.Log{sim.Transfer(sim.Address(blocks*each), 1, 2, 1000), sim.Transfer(sim.Address(2), 1, 2, 7)})
	awaitRows(t, p, "SELECT count(*), sum(value) FROM transfers", "99|105")
	wantRows(t, p, "SELECT count(*) FROM children", fmt.Sprint((blocks-1)*each))
}

func TestTheExampleRunsOnTheSimulator(t *testing.T) {
	t.Parallel()
	url := launch(t, testkit.Binary(t), "simulate", "evm", "--listen", "127.0.0.1:0", "--blocks", "50", "--live", "30ms", "--reorg-every", "3")
	p := example(t, "evm-erc20", url, "FOLLOW=latest")
	awaitStream(t, p.Start(), "transfers", "to rewind", func(s status.Stream) bool { return s.Counters.Rewinds > 1 })
	awaitRows(t, p, "SELECT holder FROM balances WHERE balance < 0", sim.Address(0))
}
