package calls

import (
	"fmt"
	"slices"
	"testing"

	"github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/testkit"
)

func hasAllRows(p *testkit.Project, app *evm.Exchange) bool {
	for stream, rows := range app.Rows {
		if !slices.Equal(p.TryRows("SELECT count(*) FROM "+stream), []string{fmt.Sprint(rows)}) {
			return false
		}
	}
	return true
}

func TestAnApplicationWithAFactory(t *testing.T) {
	t.Parallel()
	const finality, blocks = 8, 12
	node := evm.New(evm.Behaviour{MaxBlocks: 1000, Finality: finality})
	app := evm.NewExchange(node, 20_000, 1)
	node.MineEmpty(finality)
	url, calls := serveEVM(t, node)
	p := testkit.NewProject(t, "sources:\n  eth: {type: evm, follow: '${FOLLOW:-finalized}', poll_interval: '${POLL:-1s}', url: "+url+"}\n"+app.Streams("eth"))

	p.MustRun("run", "--once")
	t.Logf("the backfill took %d calls", node.AllCalls())
	if !hasAllRows(p, app) || calls() > 220 {
		t.Fatalf("the backfill took %d calls beside its polls, and its rows are right: %t", calls(), hasAllRows(p, app))
	}

	p.Env = []string{"FOLLOW=latest", "POLL=50ms"}
	p.Start().WaitSynced()
	var before int
	for block := -1; block < blocks; block++ {
		if block == 0 {
			before = calls()
		}
		if block == blocks/2 {
			app.CreatePair()
		}
		app.Trade()
		app.Mine()
		testkit.Eventually(t, "the block's rows", func() bool { return hasAllRows(p, app) })
	}
	t.Logf("%d blocks took %d calls beside their polls", blocks, calls()-before)
	if spent := calls() - before; spent > blocks*3/2 {
		t.Errorf("%d blocks took %d calls beside their polls", blocks, spent)
	}
	for stream := range app.Rows {
		p.MustRun("verify", stream)
	}
}
