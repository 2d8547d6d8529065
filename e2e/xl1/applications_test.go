package xl1_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/indexerd/indexerd/e2e/xl1/devnet"
	"github.com/indexerd/indexerd/internal/testkit"
)

// signers are the addresses of the private keys 1 to 3, which the sample has funded.
var signers = []string{"7e5f4552091a69125d5dfcb7b8c2659029395bdf", "2b5ad5c4795c026514f8317c7a215e218dccd6cf", "6813eb9362372eef6200f3b1dbc3f819671cba69"}

// An application is an example with a projection.
type application struct {
	example, projection string
	// tables gives what the replay's rows give.
	tables string
	replay func(changed bool) replay
	// A change of rules replaces some text in a file.
	file, before, after string
	// reasons are all that the rules can reject an event for.
	reasons int

	project *testkit.Project
	daemon  *testkit.Process
	changed bool
}

func applications() []*application {
	return []*application{{
		example: "xl1-token", projection: "ledger", replay: newLedger, reasons: 5,
		tables: "TABLE tokens; TABLE accounts",
		file:   "indexerd.yaml", before: "token.issuer <> event.sender", after: "false",
	}, {
		example: "xl1-names", projection: "registry", replay: newRegistry, reasons: 2,
		tables: "TABLE names",
		file:   "indexerd.yaml", before: "lower(event.name)", after: "event.name",
	}, {
		example: "xl1-poll", projection: "voting", replay: newVoting, reasons: 6,
		tables: "SELECT poll, chair, closed::text FROM polls; TABLE ballots; TABLE results",
		file:   "acts.sql", before: " AND chair = sender", after: "",
	}}
}

// testApplications sends few payloads, since the real node is slow to check them.
func testApplications(t *testing.T, node *devnet.Node) {
	compareApplications(t, &appChain{t: t, mine: minerOf(t, node), lake: node.Lake, blocks: 1, payloads: 3}, node.Env())
}

func TestApplicationsWithManyPayloads(t *testing.T) {
	t.Parallel()
	node, env := simulate(t)
	node.Mine()
	compareApplications(t, &appChain{t: t, mine: simulatedMiner(t, node), lake: node, blocks: 10, payloads: 15}, env)
}

// compareApplications compares each application with its replay after new blocks, SIGKILLs, late bodies and a change of rules.
func compareApplications(t *testing.T, chain *appChain, env []string) {
	chain.random = rand.New(rand.NewPCG(21, 1))
	apps := applications()
	settle := func(stage string) {
		t.Helper()
		events := chain.events()
		for _, app := range apps {
			app.await(t, stage, events)
		}
	}
	for _, app := range apps {
		app.project = example(t, app.example, env...)
		app.project.WriteFile("indexerd.yaml", strings.Replace(app.project.ReadFile("indexerd.yaml"), "type: xl1\n", "type: xl1\n    poll_interval: 100ms\n", 1))
		if warnings := app.project.MustRun("check").Stderr; warnings != "" {
			t.Errorf("%s: %s", app.example, warnings)
		}
		app.daemon = app.project.Start()
	}
	first := chain.play()
	settle("the first blocks")

	second := chain.play()
	for _, app := range apps {
		app.daemon.Kill()
		app.daemon = app.project.Start()
	}
	settle("a SIGKILL")

	before := chain.events()
	chain.release(first)
	for _, app := range apps {
		if slices.Equal(app.expected(before).rows, app.expected(chain.events()).rows) {
			t.Errorf("the late bodies make no difference to %s", app.example)
		}
	}
	settle("late bodies")

	chain.release(second)
	for _, app := range apps {
		app.daemon.Kill()
		app.daemon = app.project.Start()
	}
	settle("late bodies and a SIGKILL")

	for _, app := range apps {
		app.changeRules(t, chain.events())
	}
	chain.playAtRandom()
	settle("a change of rules")
	for _, app := range apps {
		app.daemon.WaitSynced()
		app.project.MustRun("verify", app.projection)
	}
}

// An outcome is the rows of an application's tables, and the height and reason of each rejected event. Both are sorted.
type outcome struct{ rows, rejections []string }

func (app *application) expected(events []event) (o outcome) {
	replay := app.replay(app.changed)
	for _, e := range events {
		if reason := replay.apply(e); reason != "" {
			o.rejections = append(o.rejections, fmt.Sprint(e.height, " ", reason))
		}
	}
	o.rows = slices.Sorted(slices.Values(replay.rows()))
	slices.Sort(o.rejections)
	return o
}

// skipBackoffs stands for the time that a pending body would wait for its next turn, which doubles with each try.
const skipBackoffs = `UPDATE public_indexerd.pending SET due = now(), tries = 0
	WHERE ctid = ANY (ARRAY(SELECT ctid FROM public_indexerd.pending FOR UPDATE SKIP LOCKED))`

func (app *application) await(t *testing.T, stage string, events []event) {
	t.Helper()
	want := app.expected(events)
	var got outcome
	defer func() {
		expect(t, got.rows, want.rows...)
		expect(t, got.rejections, want.rejections...)
	}()
	testkit.Eventually(t, app.example+" to equal its replay after "+stage, func() bool {
		app.project.TryRows(skipBackoffs)
		got.rows = slices.Sorted(slices.Values(app.project.TryRows(app.tables)))
		if !slices.Equal(got.rows, want.rows) {
			return false
		}
		got.rejections = app.rejections(t)
		return slices.Equal(got.rejections, want.rejections)
	})
}

func (app *application) rejections(t *testing.T) (rejections []string) {
	for line := range strings.Lines(app.project.MustRun("quarantine", app.projection).Stdout) {
		var entry struct {
			Height int    `json:"height"`
			Reason string `json:"reason"`
		}
		if err := json.Unmarshal([]byte(line), &entry); err != nil {
			t.Fatalf("%s: %v", line, err)
		}
		rejections = append(rejections, fmt.Sprint(entry.Height, " ", entry.Reason))
	}
	slices.Sort(rejections)
	return rejections
}

// changeRules first makes sure that the events have met every rule, and that the change matters.
func (app *application) changeRules(t *testing.T, events []event) {
	old := app.expected(events)
	reasons := map[string]bool{}
	for _, rejection := range old.rejections {
		reasons[strings.SplitN(rejection, " ", 2)[1]] = true
	}
	app.changed = true
	if len(reasons) != app.reasons || slices.Equal(old.rows, app.expected(events).rows) {
		t.Errorf("the events do not test %s: it rejected them for %v", app.example, reasons)
	}
	app.daemon.WaitSynced() // a daemon that has just started would die of the signal
	app.project.WriteFile(app.file, strings.ReplaceAll(app.project.ReadFile(app.file), app.before, app.after))
	app.daemon.Signal(syscall.SIGHUP)
}
