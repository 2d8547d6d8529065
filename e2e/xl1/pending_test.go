package xl1_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	sim "github.com/indexerd/indexerd/internal/sim/xl1"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/testkit"
)

func withhold(node *sim.Node, n int) (body string) {
	body = fmt.Sprintf(`{"schema":"com.example.move","game":"late","n":%d}`, n)
	node.Mine(sim.Transaction{From: player, Withheld: []string{body}})
	return body
}

func expectIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(strings.ReplaceAll(text, " ", ""), strings.ReplaceAll(part, " ", "")) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func mustFail(t *testing.T, p *testkit.Project, why string, args ...string) {
	t.Helper()
	result := p.Run(args...)
	if result.Code != 1 {
		t.Errorf("indexerd %v: exit %d\n%s", args, result.Code, result.Stderr)
	}
	lines := strings.Split(strings.TrimSpace(result.Stderr), "\n")
	expectIn(t, lines[len(lines)-1], why)
}

func TestOnePendingBodyShowsAndIsNoFault(t *testing.T) {
	t.Parallel()
	node, p := game(t, 7)
	body := withhold(node, 7)
	for n := 8; n <= 15; n++ {
		play(node, n)
	}
	p.MustRun("run", "--once")
	p.MustRun("verify", "moves")
	daemon := p.Start()
	daemon.WaitSynced()
	const query = `{_meta {stream checkpoint_height pending lowest_pending_height}}`
	expectIn(t, daemon.Query(query),
		`"stream":"moves","checkpoint_height":"15","pending":"1","lowest_pending_height":"7"`,
		`"stream":"games","checkpoint_height":"15","pending":"1","lowest_pending_height":"7"`)
	_, metrics := daemon.Get("/metrics")
	expectIn(t, metrics, `pending_records{kind="events",stream="moves"} 1`, `lowest_pending_height{kind="events",stream="moves"} 7`)

	node.Put(sim.Hash(body), body)
	await(t, daemon, "moves", "the body", func(s status.Stream) bool { return s.Counters.Pending == 0 && s.LowestPendingHeight == -1 })
	expectIn(t, daemon.Query(query), `"stream":"games","checkpoint_height":"15","pending":"0","lowest_pending_height":null`)
}

func TestAWrongOrDeadDatalakePassesNothing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ code, before int }{
		"wrong":                 {http.StatusNotFound, 0},
		"dead":                  {http.StatusBadGateway, 0},
		"wrong after some rows": {http.StatusNotFound, 5},
		"dead after some rows":  {http.StatusBadGateway, 5},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			node, p := game(t, c.before)
			if c.before > 0 {
				p.MustRun("run", "--once")
			}
			for n := c.before; n < 30; n++ {
				play(node, n)
			}
			node.SetFaults(sim.Faults{LakeStatus: c.code})
			mustFail(t, p, "datalake", "run", "--once")
			mustFail(t, p, "datalake", "verify", "moves")

			daemon := p.Start()
			await(t, daemon, "moves", "the stream to blame the datalake", func(s status.Stream) bool {
				return s.CheckpointHeight == 29 && strings.Contains(s.Trouble(), "datalake")
			})
			code, body := daemon.Get("/readyz?synced")
			if code != http.StatusServiceUnavailable {
				t.Errorf("synced: %d %s", code, body)
			}
			node.SetFaults(sim.Faults{})
			await(t, daemon, "moves", "the bodies", func(s status.Stream) bool { return s.CaughtUp && s.Counters.Pending == 0 && s.Healthy() })
			p.MustRun("verify", "moves")
		})
	}
}

func TestOldJunkDoesNotMakeADatalakeSuspect(t *testing.T) {
	t.Parallel()
	node, p := game(t, 0)
	for n := range 25 {
		withhold(node, n)
	}
	play(node, 25)
	p.MustRun("run", "--once")
	// This run asks only for the junk, and so gets no body at all.
	p.MustRun("run", "--once")
}
