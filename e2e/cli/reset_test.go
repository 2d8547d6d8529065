package cli_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/testkit"
)

const (
	anvilID, mainnetID, otherID = 31337, 1, 10

	// The token names children by sending to them, and a child's transfers are `moves`.
	developmentConfig = `
supervisor: {initial_backoff: 20ms, max_backoff: 100ms}
sources:
  local: {type: evm, url: "${LOCAL_URL}", poll_interval: 20ms}
  other: {type: evm, url: "${OTHER_URL}", poll_interval: 20ms}
streams:
  transfers:
    source: local
    events: &transfer
      address: "` + evm.Token + `"
      signature: Transfer(address indexed from, address indexed to, uint256 value)
  moves: {source: local, events: {<<: *transfer, address: {stream: transfers, column: to}}}
  looked_up: {source: local, events: *transfer, extra_columns: {first: {lookup: first_block.value}}}
  first_block: {source: local, end: 1, events: *transfer}
  elsewhere: {source: other, events: *transfer}
rollups:
  totals:
    - {from: transfers, sum: {transferred: value}}
    - {from: moves, sum: {moved: value}}
    - {from: first_block, sum: {first: value}}
    - {from: elsewhere, sum: {other: value}}
    - {from: looked_up, sum: {looked_up: first}}
projections:
  ledger:
    tables: {applied: {key: [height], columns: {height: bigint, value: numeric}}}
    apply: {transfers: "INSERT INTO applied VALUES (event._height, event.value)"}
views:
  summary: SELECT transferred, looked_up, (SELECT coalesce(sum(value), 0) FROM applied) AS applied, moved, first, other FROM totals
`
)

// A restartable is a node at one URL, whose chain a test can replace.
type restartable struct{ atomic.Pointer[evm.Node] }

func (r *restartable) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.Load().ServeHTTP(w, request)
}

// chainOf returns a chain in each of whose blocks the token sends an amount to one child, and children 1 and 2 move 100 and 200.
// Chains with different children have the same genesis, and no other block in common.
func chainOf(id int64, blocks, child, amount int) *evm.Node {
	node := evm.New(evm.Behaviour{ChainID: id})
	node.MineEmpty(1000 * child)
	node.Reorg(1000 * child)
	for range blocks {
		node.Mine(evm.Transfer(evm.Token, 0, child, amount), evm.Transfer(evm.Address(1), 0, 0, 100), evm.Transfer(evm.Address(2), 0, 0, 200))
	}
	return node
}

// indexedProject has read ten blocks of a chain, and one block of another source.
func indexedProject(t *testing.T, id int64) (*testkit.Project, *restartable) {
	t.Helper()
	local := new(restartable)
	local.Store(chainOf(id, 10, 1, 1))
	p := testkit.NewProject(t, developmentConfig)
	for variable, node := range map[string]http.Handler{"LOCAL_URL": local, "OTHER_URL": chainOf(otherID, 1, 1, 5)} {
		server := httptest.NewServer(node)
		t.Cleanup(server.Close)
		p.Env = append(p.Env, variable+"="+server.URL)
	}
	p.MustRun("run", "--once")
	expect(t, summary(p), summaryOf(10, 1, 1))
	return p, local
}

func summary(p *testkit.Project) string { return strings.Join(p.TryRows("TABLE summary"), "\n") }

func summaryOf(blocks, child, amount int) string {
	return fmt.Sprintf("%d|%[1]d|%[1]d|%d|%d|5", blocks*amount, blocks*child*100, min(blocks, 1)*amount)
}

func givenUp(p *testkit.Project) string {
	return strings.Join(p.Rows("SELECT DISTINCT stream FROM public_indexerd.datasets WHERE abandoned ORDER BY 1"), " ")
}

func expectFailure(t *testing.T, result testkit.Result, code int, words string) {
	t.Helper()
	if result.Code != code || !strings.Contains(result.Stderr, words) {
		t.Errorf("exit %d, %q; want exit %d and %q", result.Code, result.Stderr, code, words)
	}
}

func TestResetBesideARunningDaemon(t *testing.T) {
	for name, restart := range map[string]struct {
		id     int64
		blocks int
	}{
		"an empty chain":  {anvilID, 0},
		"a shorter chain": {anvilID, 3},
		"a longer chain":  {anvilID, 20},
		"another id":      {1337, 20},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, local := indexedProject(t, anvilID)
			daemon := p.Start()
			daemon.WaitSynced()
			local.Store(chainOf(restart.id, restart.blocks, 2, 7))
			testkit.Eventually(t, "an error that names the command", func() bool {
				failure := daemon.Stream("transfers").LastError
				return failure != nil && strings.Contains(failure.Message, "`indexerd reset`")
			})
			p.MustRun("reset", "--yes")
			expect(t, givenUp(p), "first_block looked_up moves transfers")
			testkit.Eventually(t, "the tables of the new chain", func() bool { return summary(p) == summaryOf(restart.blocks, 2, 7) })

			local.Load().Mine(evm.Transfer(evm.Token, 0, 2, 1000))
			want := []string{fmt.Sprint(restart.blocks*7 + 1000)}
			testkit.Eventually(t, "the next block", func() bool { return slices.Equal(p.TryRows("SELECT transferred FROM totals"), want) })
			daemon.WaitSynced()
		})
	}
}

func TestResetBetweenSingleRuns(t *testing.T) {
	t.Parallel()
	p, local := indexedProject(t, anvilID)
	expect(t, p.MustRun("reset", "--yes").Stdout, "There is nothing to reset.\n")

	local.Store(chainOf(anvilID, 20, 2, 7))
	expectFailure(t, p.Run("run", "--once"), 1, "`indexerd reset`")
	expectFailure(t, p.Run("reset"), 1, "pass --yes")
	expect(t, givenUp(p), "")

	p.MustRun("reset", "--yes")
	expect(t, p.MustRun("reset", "--yes").Stdout, "There is nothing to reset.\n")
	p.MustRun("run", "--once")
	expect(t, summary(p), summaryOf(20, 2, 7))
}

func TestResetBeforeTheFirstRun(t *testing.T) {
	t.Parallel()
	expect(t, testkit.NewProject(t, "log: {}").MustRun("reset", "--yes").Stdout, "There is nothing to reset.\n")
}

func TestResetSparesARealChain(t *testing.T) {
	t.Parallel()
	p, local := indexedProject(t, mainnetID)
	for _, node := range []*evm.Node{chainOf(anvilID, 20, 2, 7), chainOf(mainnetID, 3, 1, 1), chainOf(mainnetID, 20, 2, 7)} {
		local.Store(node)
		expectFailure(t, p.Run("reset", "--yes"), 1, "`indexerd reset --force local`")
	}
	expectFailure(t, p.Run("reset", "--force", "locl", "--yes"), 2, `did you mean "local"?`)
	expectFailure(t, p.Run("reset", "--force", "local"), 1, "pass --yes")
	expect(t, givenUp(p), "")

	p.MustRun("reset", "--force", "local", "--yes")
	expect(t, givenUp(p), "first_block looked_up moves transfers")
	p.MustRun("run", "--once")
	expect(t, summary(p), summaryOf(20, 2, 7))
}

func TestResetWaitsForANodeThatIsSyncing(t *testing.T) {
	t.Parallel()
	p, local := indexedProject(t, anvilID)
	syncing := chainOf(anvilID, 3, 1, 1)
	syncing.Change(func(b *evm.Behaviour) { b.SyncingTo = 1000 })
	local.Store(syncing)
	expectFailure(t, p.Run("reset", "--yes"), 1, "syncing")
	expect(t, givenUp(p), "")
}
