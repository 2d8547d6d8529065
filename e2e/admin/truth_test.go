package admin

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/testkit"
)

const totalsRollup = `
rollups:
  totals: [{from: transfers, by: {recipient: '"to"'}, count: transfers}]
`

// meta returns some fields of one row of _meta, with bars between them.
func meta(t *testing.T, daemon *testkit.Process, name string, fields ...string) string {
	t.Helper()
	body := daemon.Query(fmt.Sprintf(`{_meta(where: {stream: {_eq: %q}}) {%s}}`, name, strings.Join(fields, " ")))
	var answer struct {
		Data struct {
			Meta []map[string]any `json:"_meta"`
		}
	}
	must(t, json.Unmarshal([]byte(body), &answer))
	if len(answer.Data.Meta) != 1 {
		t.Fatalf("_meta of %s: %s", name, body)
	}
	var values []string
	for _, field := range fields {
		values = append(values, fmt.Sprint(answer.Data.Meta[0][field]))
	}
	return strings.Join(values, "|")
}

func expectMeta(t *testing.T, daemon *testkit.Process, name, fields, want string) {
	t.Helper()
	got := meta(t, daemon, name, strings.Fields(fields)...)
	if got != want {
		t.Errorf("_meta of %s has %s as %s, and should have %s", name, fields, got, want)
	}
}

// awaitMeta is for what the status has shown first, since _meta may follow it by a heartbeat.
func awaitMeta(t *testing.T, daemon *testkit.Process, name, fields, want string) {
	t.Helper()
	testkit.Eventually(t, fmt.Sprintf("_meta of %s to have %s as %s", name, fields, want), func() bool {
		return meta(t, daemon, name, strings.Fields(fields)...) == want
	})
}

func waitFor(t *testing.T, daemon *testkit.Process, name, what string, holds func(status.Stream) bool) (seen status.Stream) {
	t.Helper()
	testkit.Eventually(t, name+" "+what, func() bool {
		seen = daemon.Stream(name)
		return holds(seen)
	})
	return seen
}

func caughtUpAt(height int64) func(status.Stream) bool {
	return func(s status.Stream) bool { return s.CaughtUp && s.CheckpointHeight == height }
}

func TestSkippedHeightsShowUntilTheyAreFilled(t *testing.T) {
	d := deploy(t, totalsRollup)
	daemon := d.start()
	const fields = "kind caught_up standing_still pending lowest_pending_height quarantined skipped_heights checkpoint_height head_height"
	expectMeta(t, daemon, "transfers", fields, "events|true|false|0|<nil>|0|0|50|50")
	expectMeta(t, daemon, "totals", fields, "rollup|true|false|0|<nil>|0|0|50|50")
	expectSkipped := func(want int64) {
		t.Helper()
		for _, name := range []string{"transfers", "totals"} {
			expectMeta(t, daemon, name, "skipped_heights", fmt.Sprint(want))
			waitFor(t, daemon, name, fmt.Sprint("to have skipped ", want), func(s status.Stream) bool { return s.Counters.SkippedHeights == want })
		}
	}

	d.MustRun("stream", "pause", "transfers")
	expectMeta(t, daemon, "totals", "caught_up", "false")
	d.MustRun("checkpoint", "set", "transfers", "10", "--yes")
	d.MustRun("checkpoint", "set", "transfers", "30", "--skip", "--yes")
	expectSkipped(20)
	d.MustRun("stream", "resume", "transfers")
	d.waitForRows([2]int{1, 10}, [2]int{31, 50})
	daemon.Kill()
	daemon = d.start()
	expectSkipped(20)
	contains(t, mustCall(t, daemon, "GET /metrics", ""), `indexerd_stream_skipped_heights{kind="events",stream="transfers"} 20`)
	contains(t, d.MustRun("status").Stdout, "transfers: incomplete: 20 heights were skipped", "totals (rollup)", "SOURCE CALLS BYTES")
	contains(t, d.MustRun("status", "--json").Stdout, `"skipped_heights": "20"`, `"standing_still": false`, `"sources": [{"name": "chain"`)

	d.MustRun("checkpoint", "set", "transfers", "25", "--yes")
	expectSkipped(15)
	d.waitForRows([2]int{1, 10}, [2]int{26, 50})
	d.MustRun("verify", "transfers", "--repair", "--to", "14")
	expectSkipped(11)
	d.MustRun("verify", "transfers", "--repair")
	expectSkipped(0)
	d.waitForRows([2]int{1, 50})
}

func TestPausedJobsShowTheirTrueLag(t *testing.T) {
	d := deploy(t, narrowStream+`
rollups:
  amounts: [{from: narrow, by: {value: value}, count: transfers}]
`)
	d.node.Mine(evm.Transfer(evm.Token, 1, 2, 1<<40))
	daemon := d.start()
	d.MustRun("stream", "pause", "transfers")
	d.MustRun("stream", "pause", "amounts")
	lags := func(blocks int64) func(status.Stream) bool {
		return func(s status.Stream) bool { return s.State == status.Paused && s.Lag() == blocks && !s.CaughtUp }
	}
	d.mine(7)
	waitFor(t, daemon, "transfers", "to lag by 7", lags(7))
	waitFor(t, daemon, "amounts", "to lag by 7", lags(7))
	testkit.Eventually(t, "_meta to have the head", func() bool {
		return meta(t, daemon, "transfers", "checkpoint_height", "head_height", "caught_up") == "51|58|false"
	})

	d.MustRun("stream", "pause", "narrow")
	daemon.Kill()
	d.mine(3)
	daemon = d.Start()
	waitFor(t, daemon, "transfers", "to lag by 10 after a restart", lags(10))
	waitFor(t, daemon, "narrow", "to count its quarantine", func(s status.Stream) bool { return s.Counters.Quarantined == 1 })
}

func TestAnEmptyTableIsAFaultFromTwentyBadRecords(t *testing.T) {
	d := deploy(t, `
  unindexed: {source: chain, events: {address: "`+evm.Token+`", signature: "Paid(address indexed to, uint256 value)"}}
  overflowing:
    source: chain
    events: &paid {address: "`+evm.Token+`", signature: "Paid(address to, uint256 value)"}
    columns: {value: {path: data.value, type: integer}}
  paid: {source: chain, events: *paid}
  filtered: {source: chain, events: *paid, where: value < 0}
  anonymous: {source: chain, events: {address: "`+evm.Token+`", signature: "Odd(uint256 a, uint256 b, uint256 c) anonymous"}}
rollups:
  overflows: [{from: paid, by: {value: "value::integer"}, count: payments}]
`)
	pay := func(value int) evm.Log {
		return evm.Log{Address: evm.Token, Topics: []string{evm.Topic("Paid(address,uint256)")}, Data: evm.Data(1, value)}
	}
	for range 19 {
		d.node.Mine(pay(1 << 40))
	}
	daemon := d.start()
	// The same records, read again, are no more than they were.
	d.MustRun("checkpoint", "set", "unindexed", "0", "--yes")
	waitFor(t, daemon, "unindexed", "to skip them again", func(s status.Stream) bool { return s.Counters.ParserSkips == 38 })
	daemon.WaitSynced()

	d.node.Mine(pay(1 << 40))
	expectFaults := func() {
		t.Helper()
		// These come first, since a daemon that has not started its jobs shows the problems that its predecessor saw.
		for _, name := range []string{"filtered", "anonymous", "paid"} {
			s := waitFor(t, daemon, name, "to catch up", caughtUpAt(70))
			if !s.Healthy() {
				t.Errorf("%s: %s", name, s.Trouble())
			}
		}
		for name, cause := range map[string]string{
			"unindexed":   "the log has 1 topic, and the signature needs 2",
			"overflowing": "indexerd quarantine overflowing",
			"overflows":   "indexerd quarantine overflows",
		} {
			s := waitFor(t, daemon, name, "to be unhealthy", func(s status.Stream) bool { return s.Has(status.CauseNoRows) })
			contains(t, s.Trouble(), cause)
			expectHealth(t, daemon, name, "NOT_SERVING")
		}
		expectUnsynced(t, daemon, 200)
		testkit.Eventually(t, "the log to name the cause", func() bool { return strings.Contains(daemon.Logs(), "the log has 1 topic") })
	}
	expectFaults()
	daemon.Kill()
	daemon = d.Start()
	expectFaults()
	expectMeta(t, daemon, "overflows", "quarantined", "20")
	contains(t, mustCall(t, daemon, "GET /metrics", ""), `indexerd_stream_problem{cause="no_rows",kind="events",stream="unindexed"} 1`)

	d.node.Mine(pay(1), evm.Log{Address: evm.Token, Topics: []string{evm.Topic("Paid(address,uint256)"), evm.Word(1)}, Data: evm.Data(1)})
	daemon.WaitSynced()
}

func TestANodeThatNeverAnswersIsUnhealthyAtItsFirstTimeout(t *testing.T) {
	d := deploy(t, "")
	var hanging atomic.Bool
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !hanging.Load() {
			d.node.ServeHTTP(w, r)
			return
		}
		_, _ = io.Copy(io.Discard, r.Body) // only then does the server notice that the client has gone
		<-r.Context().Done()
	}))
	t.Cleanup(front.Close)
	d.Env = append(d.Env, "NODE_URL="+front.URL)
	d.WriteFile("indexerd.yaml", strings.Replace(d.ReadFile("indexerd.yaml"), "poll_interval: 50ms", "poll_interval: 50ms, timeout: 2s", 1))
	expectSilence := func(daemon *testkit.Process) {
		t.Helper()
		s := waitFor(t, daemon, "transfers", "to be unhealthy", func(s status.Stream) bool { return !s.Healthy() })
		if !s.Has(status.CauseSilentNode) || s.CaughtUp || s.RestartCount > 0 {
			t.Errorf("the first sign of trouble is %+v", s)
		}
		hanging.Store(false)
		daemon.WaitSynced()
	}

	hanging.Store(true)
	daemon := d.Start()
	expectSilence(daemon)
	hanging.Store(true)
	expectSilence(daemon)
}

func TestAStartAboveTheHeadIsNotCaughtUp(t *testing.T) {
	d := deploy(t, "    start: 60\n"+totalsRollup)
	daemon := d.Start()
	s := waitFor(t, daemon, "transfers", "to run", func(s status.Stream) bool { return s.State == status.Running && s.HeadHeight == height })
	d.MustRun("run", "--once")
	if s.Lag() != 0 || !s.Healthy() || !strings.Contains(s.Detail, "reach the start") {
		t.Errorf("got %+v", s)
	}
	for _, name := range []string{"transfers", "totals"} {
		expectMeta(t, daemon, name, "caught_up checkpoint_height", "false|<nil>")
		if daemon.Stream(name).CaughtUp {
			t.Errorf("%s is caught up", name)
		}
	}
	expectUnsynced(t, daemon, 200)
	d.mine(12)
	d.waitForRows([2]int{60, 62})
	daemon.WaitSynced()
}

func TestANodeBehindTheCheckpointIsNotCaughtUp(t *testing.T) {
	d := deploy(t, totalsRollup)
	d.node.Change(func(b *evm.Behaviour) { b.Finality = 20 })
	d.WriteFile("indexerd.yaml", strings.Replace(d.ReadFile("indexerd.yaml"), "type: evm", "type: evm, follow: latest", 1))
	daemon := d.start()
	d.node.Reorg(5)
	waitFor(t, daemon, "transfers", "to blame the node", func(s status.Stream) bool {
		return strings.Contains(s.Trouble(), "behind the checkpoint") && !s.CaughtUp
	})
	testkit.Eventually(t, "_meta to agree", func() bool { return meta(t, daemon, "totals", "caught_up") == "false" })
}

func TestADatabaseOutageShowsTheTrueLagAndThenItsEnd(t *testing.T) {
	d := deploy(t, totalsRollup)
	database := d.proxyDatabase()
	daemon := d.start()
	database.resetting.Store(true)
	d.mine(1)
	waitFor(t, daemon, "transfers", "to fail twice", func(s status.Stream) bool { return s.RestartCount >= 2 })
	d.mine(4)
	waitFor(t, daemon, "transfers", "to lag", func(s status.Stream) bool { return s.Lag() == 5 })
	for _, name := range []string{"transfers", "totals"} {
		waitFor(t, daemon, name, "to show the outage", func(s status.Stream) bool { return !s.CaughtUp && !s.Healthy() })
	}
	database.resetting.Store(false)
	s := waitFor(t, daemon, "transfers", "to catch up", caughtUpAt(55))
	if s.LastError == nil || s.LastError.RecoveredAt.IsZero() {
		t.Errorf("the last error is %+v", s.LastError)
	}
}

func TestChildrenGoOnPastTheEndOfTheirFactory(t *testing.T) {
	d := deploy(t, `
  pools: {source: chain, end: 52, events: {address: "`+evm.Token+`", signature: Created(address pool)}}
  swaps:
    source: chain
    events: {address: {stream: pools, column: pool}, signature: "Transfer(address indexed from, address indexed to, uint256 value)"}
`)
	for pool := 101; pool <= 103; pool++ {
		d.node.Mine(evm.Log{Address: evm.Token, Topics: []string{evm.Topic("Created(address)")}, Data: evm.Data(pool)})
	}
	daemon := d.start()
	waitForState(t, daemon, "pools", status.Done)
	d.node.Mine(evm.Transfer(evm.Address(101), 1, 2, 1), evm.Transfer(evm.Address(102), 1, 2, 2), evm.Transfer(evm.Address(103), 1, 2, 3))
	waitFor(t, daemon, "swaps", "to pass the end", caughtUpAt(54))
	contains(t, fmt.Sprint(d.Rows("SELECT _height, value FROM swaps ORDER BY 2")), "[54|1 54|2]")
	awaitMeta(t, daemon, "pools", "caught_up checkpoint_height", "true|52")
}

func TestATableThatStandsStillSaysSo(t *testing.T) {
	d := deploy(t, totalsRollup)
	daemon := d.start()
	d.node.Change(func(b *evm.Behaviour) { b.PrunedBelow = 40 })
	d.MustRun("checkpoint", "delete", "transfers", "--yes")
	for _, name := range []string{"transfers", "totals"} {
		waitFor(t, daemon, name, "to stand still", func(s status.Stream) bool { return s.StandingStill && !s.CaughtUp })
		awaitMeta(t, daemon, name, "standing_still caught_up checkpoint_height", "true|false|50")
	}
	d.node.Change(func(b *evm.Behaviour) { b.PrunedBelow = 0 })
	daemon.WaitSynced()
	expectMeta(t, daemon, "totals", "standing_still caught_up", "false|true")
}
