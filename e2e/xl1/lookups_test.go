package xl1_test

import (
	"slices"
	"strings"
	"testing"

	sim "github.com/indexerd/indexerd/internal/sim/xl1"
	"github.com/indexerd/indexerd/internal/testkit"
)

func TestALateBodyReachesTheRowsThatLookItUp(t *testing.T) {
	t.Parallel()
	node, p := game(t, 2)
	p.WriteFile("indexerd.yaml", strings.Replace(p.ReadFile("indexerd.yaml"), "rollups:", `  echoes:
    source: xl1
    events: {schema: com.example.move, json_schema: move.schema.json}
    extra_columns: {last_late: {lookup: moves.n, match: {game: "'late'"}, required: true}}
rollups:`, 1))
	first := withhold(node, 2)
	play(node, 3)
	second := withhold(node, 4)
	play(node, 5)
	const echoes = `SELECT coalesce(string_agg(n || ':' || last_late, ' ' ORDER BY _height), ''),
		(SELECT quarantined FROM public_indexerd.heights WHERE stream = 'echoes') FROM echoes`
	expectEchoes := func(want string) {
		t.Helper()
		if got := p.Rows(echoes); !slices.Equal(got, []string{want}) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	p.MustRun("run", "--once")
	expectEchoes("|4")

	// A single run does not end before the body has had its effect.
	node.Put(sim.Hash(first), first)
	p.MustRun("run", "--once")
	expectEchoes("2:2 3:2 5:2|2")

	p.Start().WaitSynced()
	node.Put(sim.Hash(second), second)
	testkit.Eventually(t, "the second body", func() bool { return slices.Equal(p.Rows(echoes), []string{"2:2 3:2 4:4 5:4|2"}) })
	p.MustRun("verify", "echoes")
}
