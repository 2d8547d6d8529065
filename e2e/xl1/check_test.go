package xl1_test

import (
	"fmt"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	sim "github.com/indexerd/indexerd/internal/sim/xl1"
	"github.com/indexerd/indexerd/internal/testkit"
)

const rival = "00000000000000000000000000000000000000b2"

func claim(sender string, names ...string) sim.Transaction {
	tx := sim.Transaction{From: sender}
	for _, name := range names {
		tx.OffChain = append(tx.OffChain, fmt.Sprintf(`{"schema":"com.example.name.claim","name":%q}`, name))
	}
	return tx
}

// simulate serves a chain with no blocks, and returns the variables by which the examples find it.
func simulate(t *testing.T) (node *sim.Node, env []string) {
	node = &sim.Node{}
	server := httptest.NewServer(node)
	t.Cleanup(server.Close)
	return node, []string{"NODE_URL=" + server.URL + "/rpc", "DATALAKE_URL=" + server.URL + "/dataLake"}
}

func simulated(t *testing.T, name string) (*sim.Node, *testkit.Project) {
	node, env := simulate(t)
	return node, example(t, name, env...)
}

// edit replaces some text in a file, and returns the number of its line.
func edit(t *testing.T, p *testkit.Project, file, before, after string) int {
	t.Helper()
	above, below, found := strings.Cut(p.ReadFile(file), before)
	if !found {
		t.Fatalf("%s lacks %q", file, before)
	}
	p.WriteFile(file, above+after+below)
	return 1 + strings.Count(above, "\n")
}

func TestAMistakeInARuleHasItsLine(t *testing.T) {
	t.Parallel()
	node, p := simulated(t, "xl1-names")
	node.Mine(claim(player, "ada"))
	daemon := p.Start()
	daemon.WaitSynced()

	// No event so far would come to this statement.
	line := edit(t, p, "indexerd.yaml", "RAISE 'not the owner'", "RAISE '%', event.recipent")
	want := fmt.Sprintf("indexerd.yaml:%d: projections.registry.apply.handovers: handovers has no column", line)
	daemon.Signal(syscall.SIGHUP)
	testkit.Eventually(t, "the reload to be refused", func() bool { return strings.Contains(daemon.Logs(), want) })
	node.Mine(claim(player, "bo"))
	testkit.Eventually(t, "the old rules to go on", func() bool { return len(p.Rows("TABLE names")) == 2 })
	daemon.Stop()
	for _, command := range []string{"check", "run"} {
		result := p.Run(command)
		if result.Code == 0 {
			t.Errorf("%s has passed", command)
		}
		expectIn(t, result.Stderr, want, `did you mean "recipient"?`)
	}

	edit(t, p, "indexerd.yaml", "RAISE '%', event.recipent", "DELETE FROM claims")
	expectIn(t, p.Run("check").Stderr, fmt.Sprintf("indexerd.yaml:%d:", line), `registry has no table "claims"`)
	edit(t, p, "indexerd.yaml", "DELETE FROM claims", "PERFORM name FROM names ORDER BY owner LIMIT 1")
	expectIn(t, p.MustRun("check").Stderr, "warning:", fmt.Sprintf("indexerd.yaml:%d:", line), "add name to its ORDER BY")
}

func TestAMistakeInAFileHasItsLine(t *testing.T) {
	t.Parallel()
	_, p := simulated(t, "xl1-poll")
	line := edit(t, p, "acts.sql", "closed = true", "closed = random() < 0.5")
	p.WriteFile("acts.sql", "\ufeff"+strings.ReplaceAll(p.ReadFile("acts.sql"), "\n", "\r\n"))
	expectIn(t, p.Run("check").Stderr, fmt.Sprintf("acts.sql:%d: projections.voting.apply.acts: random() depends on", line))
}

func TestCheckShowsWhatABlockWouldDo(t *testing.T) {
	t.Parallel()
	node, p := simulated(t, "xl1-names")
	node.Mine(claim(player, "ada", "untouched"))
	handover := sim.Transaction{From: player, OffChain: []string{`{"schema":"com.example.name.handover","name":"ada","to":"` + rival + `"}`}}
	node.Mine(claim(rival, "Ada", "bo"), handover)
	row := func(name, owner string, height int) string {
		return fmt.Sprintf(`{"name":%q,"owner":%q,"claimed_height":%d}`, name, owner, height)
	}
	change := func(before, after string) string {
		return fmt.Sprintf(`{"projection":"registry","table":"names","old":%s,"new":%s}`, before, after)
	}
	check := func(height string, summary string, changes ...string) (stderr string) {
		t.Helper()
		result := p.MustRun("check", "--block", height)
		var got []string
		for line := range strings.Lines(result.Stdout) {
			if strings.HasPrefix(line, `{"projection"`) {
				got = append(got, strings.TrimSpace(line))
			}
		}
		expect(t, got, changes...)
		expectIn(t, result.Stderr, "registry: "+summary)
		return result.Stderr
	}

	check("1", "2 rows changed, 1 events rejected, on empty tables", change("null", row("ada", rival, 1)), change("null", row("bo", rival, 1)))
	expect(t, p.Rows("SELECT count(*) FROM pg_class WHERE relnamespace::regnamespace::text LIKE 'public%'"), "0")

	p.MustRun("run", "--once")
	const everything = "TABLE names; TABLE claims; SELECT * FROM public_indexerd.projections; SELECT count(*) FROM public_indexerd.quarantine"
	before := p.Rows(everything)
	stderr := check("1", "2 rows changed, 1 events rejected, after a replay of the 2 earlier events",
		change(row("ada", player, 0), row("ada", rival, 0)), change("null", row("bo", rival, 1)))
	expectIn(t, stderr, "of claims would be rejected: the name is taken")

	// The config's rules count, for the earlier events too.
	edit(t, p, "indexerd.yaml", "event.sender, event._height)", "event.sender, event._height + 100)")
	check("1", "2 rows changed", change(row("ada", player, 100), row("ada", rival, 100)), change("null", row("bo", rival, 101)))

	// The streams do not have the block before this one.
	node.Mine()
	node.Mine(claim(player, "bo", "cy"))
	check("3", "1 rows changed, 1 events rejected, on the tables as they are now, at height 1", change("null", row("cy", player, 103)))
	expect(t, p.Rows(everything), before...)
}
