package changes_test

import (
	"slices"
	"strings"
	"testing"

	sim "github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/testkit"
)

// formatOne is the commit that released format 1.
const formatOne = "8f8b8a4"

func TestARollingUpgradeFromFormatOneReadsNoHistory(t *testing.T) {
	f := newFixture(t, 20, 1)
	f.edit("rollups:", "rollups:\n  odd: [{from: transfers, sum: {inverse: 100 / (value - 9)}, count: n}]")
	f.Program = testkit.Released(t, formatOne)
	old := f.Start()
	old.WaitSynced()
	f.expect(lackedValues, "9")
	f.Program = ""

	const format = "SELECT version FROM public_indexerd.format"
	f.expectExit(0, "check", "rebuilt from raw records", "only a rollup or an index refused")
	f.expectExit(1, "prune --yes", "an older indexerd is running")
	f.expect(format, "1")

	asked := f.node.Calls("eth_getLogs")
	upgraded := f.Start()
	upgraded.WaitSynced()
	if made := f.node.Calls("eth_getLogs") - asked; made > 0 {
		t.Errorf("%d requests for history", made)
	}
	f.expect(format, "2")
	f.expect(lackedValues)
	f.expect("SELECT n FROM odd", "19")

	// The old replica goes on running, and has no say.
	f.mine(5, 1)
	testkit.Eventually(t, "the new blocks", func() bool { return slices.Equal(f.Rows("SELECT n FROM odd"), []string{"24"}) })
	testkit.Eventually(t, "the old replica to be fenced out", func() bool { return strings.Contains(old.Logs(), `column \"format\"`) })
	f.expect("SELECT DISTINCT owner FROM public_indexerd.leases", upgraded.Status().Replica)
	f.expectCount("transfers", 25)
	f.expectExactRollup()
	f.expectExit(0, "verify transfers")
}

func TestAFactorysChildrenKeepTheFetchKeysOfFormatOne(t *testing.T) {
	r := newReuseRig(t, 10, sim.Behaviour{})
	r.set("created", createdBy(oddFactory))
	r.set("moves", transfersOf(ofChildren, ""))
	r.set("onward", transfersOf("address: {stream: moves, column: address},", ""))
	r.Program = testkit.Released(t, formatOne)
	r.once()
	const datasets = "SELECT id, fetch_key FROM public_indexerd.datasets ORDER BY 1"
	released := r.Rows(datasets)

	r.Program = ""
	r.once()
	r.expect(datasets, released...)
}
