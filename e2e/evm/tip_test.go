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
)

// A tokenChain is a node with a token, and the ERC-20 example on it.
type tokenChain struct {
	devNode
	*testkit.Project
	token string
	moves int
}

func newTokenChain(t *testing.T, start func(*testing.T) devNode, follow string) *tokenChain {
	t.Parallel()
	c := &tokenChain{devNode: start(t)}
	c.token = c.deploy("Token")
	c.Project = example(t, "evm-erc20", c.url, "TOKEN="+c.token, "FOLLOW="+follow)
	c.move(2 * finality)
	return c
}

func (c *tokenChain) nextMove() transaction {
	c.moves++
	return invoke(c.token, "move(address,address,uint256)", 1+c.moves%3, 1+c.moves%4, 100*c.moves)
}

func (c *tokenChain) move(count int) {
	for range count {
		c.send(c.nextMove())
	}
}

var transferRows = logRows("transfers", "value")

func (c *tokenChain) transfers(through int64) []string {
	return c.logs("Transfer(address,address,uint256)", through)
}

// awaitHead waits until the table equals the chain, and then the balances must equal the contract's.
func (c *tokenChain) awaitHead() {
	c.t.Helper()
	awaitRows(c.t, c.Project, transferRows, c.transfers(math.MaxInt64)...)
	var want []string
	for holder := 1; holder <= 4; holder++ {
		want = append(want, fmt.Sprintf("%s|%d", sim.Address(holder), c.view(invoke(c.token, "balanceOf(address)", holder))))
	}
	awaitRows(c.t, c.Project, "SELECT holder, balance FROM balances ORDER BY 1", want...)
}

func TestOnlyFinalBlocksAreIndexedByDefault(t *testing.T) {
	c := newTokenChain(t, startNode, "")
	c.finalize()
	c.move(3)
	c.MustRun("run", "--once")
	wantRows(t, c.Project, transferRows, c.transfers(c.finalized())...)
	c.MustRun("verify", "transfers")
}

func TestTheTableFollowsTheTipThroughARestart(t *testing.T) {
	c := newTokenChain(t, startNode, "latest")
	daemon := c.Start()
	for range 10 {
		c.move(2)
		c.mine(1)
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
	for depth := 1; depth <= finality; depth++ {
		c.reorg(depth, c.nextMove())
		c.awaitHead()
		c.move(depth % 3)
	}
	c.awaitHead()

	c.do("anvil_rollback", 2)
	c.move(3)
	c.reorg(4, c.nextMove(), c.nextMove())
	c.awaitHead()
	if stream := awaitCheckpoint(t, daemon, "transfers", c.head()); stream.Counters.Rewinds < finality {
		t.Errorf("%d rewinds are counted", stream.Counters.Rewinds)
	}
	daemon.Stop()
	c.mine(finality)
	c.MustRun("run", "--once")
	c.MustRun("verify", "transfers")
}

func TestAReorgDuringDowntimeIsRepaired(t *testing.T) {
	c := newTokenChain(t, startAnvil, "latest")
	daemon := c.Start()
	c.awaitHead()
	daemon.Kill()
	c.reorg(5, c.nextMove(), c.nextMove())
	c.move(2 * finality) // the fork is final by the time it is seen
	c.MustRun("run", "--once")
	c.awaitHead()
}

func TestConfirmationsStayBelowTheHead(t *testing.T) {
	c := newTokenChain(t, startAnvil, "3")
	daemon := c.Start()
	awaitCheckpoint(t, daemon, "transfers", c.head()-3)
	wantRows(t, c.Project, transferRows, c.transfers(c.head()-3)...)
	c.reorg(5, c.nextMove(), c.nextMove(), c.nextMove())
	awaitRows(t, c.Project, transferRows, c.transfers(c.head()-3)...)
}

func TestAReorgBelowTheFinalHeightStopsTheStream(t *testing.T) {
	c := newTokenChain(t, startAnvil, "latest")
	daemon := c.Start()
	c.awaitHead()
	before, fork := c.Rows(transferRows), c.head()-finality-4
	c.reorg(finality+4, c.nextMove())

	stream := awaitStream(t, daemon, "transfers", "to fail", func(s status.Stream) bool { return s.State == status.Failed })
	if !strings.Contains(stream.LastError.Message, "checkpoint set") {
		t.Errorf("the error does not say how to rewind: %s", stream.LastError.Message)
	}
	wantRows(t, c.Project, transferRows, before...)

	c.MustRun("checkpoint", "set", "transfers", strconv.FormatInt(fork, 10), "--yes")
	c.awaitHead()
}
