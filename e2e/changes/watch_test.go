package changes_test

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/testkit"
)

func (f *fixture) awaitLog(daemon *testkit.Process, text string) {
	f.t.Helper()
	testkit.Eventually(f.t, "the log to say "+text, func() bool { return strings.Contains(daemon.Logs(), text) })
}

func (f *fixture) awaitRows(sql string, want int) {
	f.t.Helper()
	testkit.Eventually(f.t, sql, func() bool { return len(f.TryRows(sql)) == want })
}

func TestWatchAppliesEditsAndOutlivesMistakes(t *testing.T) {
	f := newFixture(t, 10, 1)
	bystander := []string{"streams:", "streams:\n  bystander: {source: eth, events: {signature: Paused()}}"}
	f.edit(bystander...)
	daemon := f.Start("run", "--watch")
	daemon.WaitSynced()

	f.edit(append(bystander, "data.value", "data.valeu")...)
	f.awaitLog(daemon, "the old one stays")
	f.mine(1, 1)
	f.awaitRows("TABLE transfers", 11)

	f.edit(append(bystander, "value: data.value", addColumn)...)
	f.awaitRows(`SELECT "from" FROM transfers`, 11)
	if starts := strings.Count(daemon.Logs(), `"caught up","stream":"bystander"`); starts != 1 {
		t.Errorf("a stream that did not change was started %d times", starts)
	}
}

func TestSIGHUPAppliesEdits(t *testing.T) {
	f := newFixture(t, 10, 1)
	daemon := f.Start()
	daemon.WaitSynced()
	f.edit("value: data.value", addColumn)
	daemon.Signal(syscall.SIGHUP)
	f.awaitRows(`SELECT "from" FROM transfers`, 10)
}

func TestFixingAWrongABIRecoversTheQuarantine(t *testing.T) {
	f := newThruFixture(t)
	const lastField = "          - {name: dest_post_balance, field-type: *u64}\n"
	right := f.ReadFile("token.abi.yaml")
	f.WriteFile("token.abi.yaml", strings.Replace(right, lastField, lastField+"          - {name: surplus, field-type: *u64}\n", 1))
	daemon := f.Start("run", "--watch")
	testkit.Eventually(t, "the empty table to be a problem", func() bool {
		s := daemon.Stream("transfers")
		return s.CaughtUp && s.Has(status.CauseNoRows)
	})
	f.expectCount("transfers", 0)
	f.expectCount("public_indexerd.quarantine", 200)

	f.WriteFile("token.abi.yaml", right)
	f.awaitRows("TABLE transfers", 200)
	daemon.WaitSynced()
	f.expectCount("public_indexerd.quarantine", 0)
	f.expectCount("public_indexerd.datasets WHERE stream = 'transfers'", 1)
	f.expect("SELECT sum(received) FROM flows", "200")
}

// newThruFixture is the token example, on a chain of 200 transfers.
func newThruFixture(t *testing.T) *fixture {
	t.Parallel()
	f := &fixture{Project: testkit.NewProject(t, ""), t: t}
	f.CopyDir(filepath.Join(testkit.Root(t), "examples", "thru-token"))
	f.Env = []string{"NODE_URL=" + serveThru(t)}
	return f
}
