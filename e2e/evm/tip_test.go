package evm

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"

	sim "github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/testkit"
	"github.com/indexerd/indexerd/internal/testkit/evmkit"
)

// A tokenChain is a node with a token, and the ERC-20 example on it.
type tokenChain struct {
	evmkit.Node
	*testkit.Project
	token string
	moves int
}

func newTokenChain(t *testing.T, start func(*testing.T) evmkit.Node, follow string) *tokenChain {
	t.Parallel()
	c := &tokenChain{Node: start(t)}
	c.token = c.Deploy("Token")
	c.Project = example(t, "evm-erc20", c.URL, "TOKEN="+c.token, "FOLLOW="+follow)
	c.move(2 * evmkit.Finality)
	return c
}

func (c *tokenChain) nextMove() evmkit.Transaction {
	c.moves++
	return evmkit.Invoke(c.token, "move(address,address,uint256)", 1+c.moves%3, 1+c.moves%4, 100*c.moves)
}

func (c *tokenChain) move(count int) {
	for range count {
		c.Send(c.nextMove())
	}
}

var transferRows = logRows("transfers", "value")

func (c *tokenChain) transfers(through int64) []string {
	return chainLogs(c.Node, "Transfer(address,address,uint256)", through)
}

// awaitHead waits until the table equals the chain, and then the balances must equal the contract's.
func (c *tokenChain) awaitHead() {
	c.T.Helper()
	awaitRows(c.T, c.Project, transferRows, c.transfers(math.MaxInt64)...)
	var want []string
	for holder := 1; holder <= 4; holder++ {
		want = append(want, fmt.Sprintf("%s|%d", sim.Address(holder), c.View(evmkit.Invoke(c.token, "balanceOf(address)", holder))))
	}
	awaitRows(c.T, c.Project, "SELECT holder, balance FROM balances ORDER BY 1", want...)
}

func TestOnlyFinalBlocksAreIndexedByDefault(t *testing.T) {
	c := newTokenChain(t, evmkit.Start, "")
	c.Finalize()
	c.move(3)
	c.MustRun("run", "--once")
	wantRows(t, c.Project, transferRows, c.transfers(c.Finalized())...)
	c.MustRun("verify", "transfers")
}

func TestTheTableFollowsTheTipThroughARestart(t *testing.T) {
	c := newTokenChain(t, evmkit.Start, "latest")
	daemon := c.Start()
	for range 10 {
		c.move(2)
		c.Mine(1)
	}
	c.awaitHead()
	daemon.Kill()
	c.move(5)
	c.Start()
	c.awaitHead()
}

func TestTheTableFollowsReorgs(t *testing.T) {
	c := newTokenChain(t, startAnvil, "latest")
	daemon := c.Start()
	c.awaitHead()
	for depth := 1; depth <= evmkit.Finality; depth++ {
		c.Reorg(depth, c.nextMove())
		c.awaitHead()
		c.move(depth % 3)
	}
	c.awaitHead()

	c.Do("anvil_rollback", 2)
	c.move(3)
	c.Reorg(4, c.nextMove(), c.nextMove())
	c.awaitHead()
	if stream := awaitCheckpoint(t, daemon, "transfers", c.Head()); stream.Counters.Rewinds < evmkit.Finality {
		t.Errorf("%d rewinds are counted", stream.Counters.Rewinds)
	}
	daemon.Stop()
	c.Mine(evmkit.Finality)
	c.MustRun("run", "--once")
	c.MustRun("verify", "transfers")
}

func TestAReorgDuringDowntimeIsRepaired(t *testing.T) {
	c := newTokenChain(t, startAnvil, "latest")
	daemon := c.Start()
	c.awaitHead()
	daemon.Kill()
	c.Reorg(5, c.nextMove(), c.nextMove())
	c.move(2 * evmkit.Finality) // the fork is final by the time it is seen
	c.MustRun("run", "--once")
	c.awaitHead()
}

func TestConfirmationsStayBelowTheHead(t *testing.T) {
	c := newTokenChain(t, startAnvil, "3")
	daemon := c.Start()
	awaitCheckpoint(t, daemon, "transfers", c.Head()-3)
	wantRows(t, c.Project, transferRows, c.transfers(c.Head()-3)...)
	c.Reorg(5, c.nextMove(), c.nextMove(), c.nextMove())
	awaitRows(t, c.Project, transferRows, c.transfers(c.Head()-3)...)
}

func TestAReorgBelowTheFinalHeightStopsTheStream(t *testing.T) {
	c := newTokenChain(t, startAnvil, "latest")
	daemon := c.Start()
	c.awaitHead()
	before, fork := c.Rows(transferRows), c.Head()-evmkit.Finality-4
	c.Reorg(evmkit.Finality+4, c.nextMove())

	stream := awaitStream(t, daemon, "transfers", "to fail", func(s status.Stream) bool { return s.State == status.Failed })
	if !strings.Contains(stream.LastError.Message, "checkpoint set") {
		t.Errorf("the error does not say how to rewind: %s", stream.LastError.Message)
	}
	wantRows(t, c.Project, transferRows, before...)

	c.MustRun("checkpoint", "set", "transfers", strconv.FormatInt(fork, 10), "--yes")
	c.awaitHead()
}
