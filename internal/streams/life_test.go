package streams

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/pg"
	sim "github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/evm"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/store/storetest"
	"github.com/indexerd/indexerd/internal/supervisor"
	"github.com/indexerd/indexerd/internal/testkit"
)

const (
	otherToken = "0x2222222222222222222222222222222222222222"
	transfers  = `
streams:
  transfers:
    source: chain
    events: {address: ["` + sim.Token + `"], signature: "Transfer(address indexed from, address indexed to, uint256 value)"}
    start: 2
    columns: {value: data.value}`
)

// A world is a database and a chain, each block of which has one transfer of its height from each of two tokens.
type world struct {
	*storetest.Fixture
	node *sim.Node
	url  string
	life *life
	ctx  context.Context
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	w := &world{Fixture: storetest.New(t, transfers), node: sim.New(sim.Behaviour{})}
	server := httptest.NewServer(w.node)
	t.Cleanup(server.Close)
	w.url = server.URL
	w.mine(5)
	return w
}

func (w *world) mine(blocks int) {
	for range blocks {
		height := len(w.node.Blocks())
		w.node.Mine(sim.Transfer(sim.Token, 1, 2, height), sim.Transfer(otherToken, 1, 2, height))
	}
}

// begin ends the stream's life, and begins one under the config with some pairs of old and new text replaced.
func (w *world) begin(edits ...string) {
	if w.life != nil {
		w.life.close()
	}
	yaml := fmt.Sprintf("sources: {chain: {type: evm, url: %q, follow: latest, poll_interval: 10ms}}", w.url) + strings.NewReplacer(edits...).Replace(transfers)
	cfg, err := config.Parse("indexerd.yaml", []byte(yaml))
	w.Must(err)
	deployment, err := Compile(w.T.Context(), cfg, Options{Drivers: []source.Driver{evm.Driver}}, nil)
	w.Must(err)
	w.T.Cleanup(deployment.Close)
	deployment.Launch(w.Store)
	ctx, abort := context.WithCancelCause(w.T.Context())
	attempt := &supervisor.Attempt{Tracker: status.NewTracker(status.Blank("transfers", status.KindEvents))}
	w.life = deployment.Streams[0].newLife(w.Store, attempt, abort)
	w.ctx = ctx
	w.T.Cleanup(w.life.close)
}

// stepTo takes steps until a stage, and returns the stages that it has gone through.
func (w *world) stepTo(goal stage) (passed []stage) {
	w.T.Helper()
	for w.life.stage() != goal {
		passed = append(passed, w.life.stage())
		w.Must(w.life.step(w.ctx))
	}
	return slices.Compact(passed)
}

func (w *world) expectStages(goal stage, want ...stage) {
	w.T.Helper()
	got := w.stepTo(goal)
	if !slices.Equal(got, want) {
		w.T.Errorf("got %v, want %v", got, want)
	}
}

func (w *world) awaitValues(want string) {
	w.T.Helper()
	testkit.Eventually(w.T, "the values "+want, func() bool {
		return slices.Equal(w.Rows("SELECT string_agg(value::text, ' ' ORDER BY _height, _index) FROM transfers"), []string{want})
	})
}

func TestANewStreamIsBackfilledAndIndexedAndThenLive(t *testing.T) {
	w := newWorld(t)
	w.begin()
	w.expectStages(live, opening, replaying, backfilling, indexing)
	w.awaitValues("2 3 4 5")
}

func TestAStreamWithAnEndIsDoneWithoutItsNodeOnceItHasAll(t *testing.T) {
	w := newWorld(t)
	w.begin("start: 2", "start: 2\n    end: 4")
	w.stepTo(done)
	w.url = "http://127.0.0.1:1"
	w.begin("start: 2", "start: 2\n    end: 4")
	w.expectStages(done, opening, replaying, indexing)
	w.awaitValues("2 3 4")
}

func TestARebuildFromRawRecordsSwapsBeforeItNeedsTheNode(t *testing.T) {
	w := newWorld(t)
	w.begin()
	w.stepTo(live)
	w.begin("{value: data.value}", "{value: data.value, to: data.to}")
	w.expectStages(live, opening, replaying, indexing, swapping, backfilling)
}

func TestTheTableInUseTakesBlocksAndForksAtEveryStageOfARebuild(t *testing.T) {
	for name, c := range map[string]struct {
		edit  []string
		after string
	}{
		"a column":         {[]string{"{value: data.value}", "{value: data.value, to: data.to}"}, "2 3 4 5 60 7"},
		"a filter":         {[]string{"start: 2", "start: 2\n    where: value > 3"}, "4 5 60 7"},
		"an earlier start": {[]string{"start: 2", "start: 1"}, "1 2 3 4 5 60 7"},
		"an address":       {[]string{`"],`, `", "` + otherToken + `"],`}, "2 2 3 3 4 4 5 5 60 7 7"},
		"a field's name":   {[]string{"uint256 value", "uint256 amount", "data.value", "data.amount"}, "2 3 4 5 60 7"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.node.Change(func(b *sim.Behaviour) { b.Finality = 3 })
			w.begin()
			w.stepTo(live)
			w.begin(c.edit...)

			w.stepTo(replaying)
			w.mine(1)
			w.awaitValues("2 3 4 5 6")
			w.stepTo(indexing)
			w.node.Reorg(1, []sim.Log{sim.Transfer(sim.Token, 1, 2, 60)})
			w.awaitValues("2 3 4 5 60")
			w.stepTo(swapping)
			w.mine(1)
			w.awaitValues("2 3 4 5 60 7")
			if w.life.attempt.Snapshot().StandingStill {
				t.Error("status says that the table stands still")
			}
			w.stepTo(live)
			w.awaitValues(c.after)
		})
	}
}

func TestATableWhoseCheckpointWasDeletedSaysThatItStandsStill(t *testing.T) {
	w := newWorld(t)
	w.begin()
	w.stepTo(live)
	w.Must(w.Store.DeleteCheckpoint(t.Context(), "transfers"))
	w.begin()
	for goal, want := range []bool{true, false} {
		w.stepTo([]stage{swapping, live}[goal])
		if got := w.life.attempt.Snapshot().StandingStill; got != want {
			t.Errorf("while %s, standing still is %t", w.life.stage(), got)
		}
	}
}

func TestBlocksAreCommittedWhileAnIndexIsBuilt(t *testing.T) {
	w := newWorld(t)
	w.begin()
	w.stepTo(live)
	// An index that is built concurrently waits for this transaction.
	release := w.Hold("LOCK TABLE transfers IN ROW EXCLUSIVE MODE")
	w.begin("start: 2", "start: 2\n    indexes: [[_index]]")
	w.stepTo(indexing)
	building := startTask(w.ctx, w.life.step)
	const index = "SELECT indisvalid FROM pg_index WHERE indexrelid::regclass::text LIKE 'ixd%index%'"
	testkit.Eventually(t, "the index to be begun", func() bool { return len(w.Rows(index)) > 0 })
	w.mine(1)
	w.awaitValues("2 3 4 5 6")
	w.Expect(index, "f")
	release()
	<-building.ended()
	w.Must(building.err)
	w.Expect(index, "t")
}

func TestBlocksAreCommittedWhileAnIndexCannotBeBuilt(t *testing.T) {
	w := newWorld(t)
	w.begin()
	w.stepTo(live)
	w.Rows("CREATE TABLE " + store.IndexName(w.life.claim.State().Serving.ID, []string{"_index"}) + " ()")
	w.begin("start: 2", "start: 2\n    indexes: [[_index]]")
	w.life.close()
	attempt := w.life.attempt
	retrying := make(chan struct{})
	attempt.Retry = func(ctx context.Context, _ error) error {
		close(retrying)
		<-ctx.Done()
		return ctx.Err()
	}
	running := startTask(t.Context(), func(ctx context.Context) error { return w.life.stream.run(ctx, w.Store, attempt) })
	defer running.stop()
	select {
	case <-retrying:
	case <-running.ended():
		t.Fatalf("the stream stopped: %v", running.err)
	}
	w.mine(1)
	w.awaitValues("2 3 4 5 6")
}

func TestATableThatTheNextOwnerHasDroppedIsAConflictAndNoFailure(t *testing.T) {
	w := newWorld(t)
	w.begin()
	w.stepTo(live)
	w.begin("{value: data.value}", "{value: data.value, to: data.to}\n    indexes: [[_index]]")
	w.stepTo(indexing)
	earlier := w.life
	w.begin()
	w.stepTo(live)

	ctx := t.Context()
	refusal := earlier.publisher.BuildIndexes(ctx, earlier.indexedTable(), false)
	if !pg.HasCode(refusal, pg.CodeUndefinedTable) {
		t.Fatalf("the index ended with %v", refusal)
	}
	if err := earlier.conflictIfClaimLost(ctx, refusal); !supervisor.IsConflict(err) {
		t.Errorf("the earlier owner is told %v", err)
	}
	if err := w.life.conflictIfClaimLost(ctx, refusal); !errors.Is(err, refusal) {
		t.Errorf("an owner whose claim holds is told %v", err)
	}
}

func TestNoIndexIsBegunOnceTheClaimIsLost(t *testing.T) {
	w := newWorld(t)
	w.begin("start: 2", "start: 2\n    end: 4\n    indexes: [[_index]]")
	w.stepTo(indexing)
	w.life.following.stop()
	w.Rows("UPDATE public_indexerd.streams SET fence = fence + 1")
	w.life.startIndexes(w.ctx, false)
	<-w.life.building.ended()
	if err := w.life.building.err; !supervisor.IsConflict(err) {
		t.Errorf("the indexes ended with %v", err)
	}
	w.Expect("SELECT count(*) FROM pg_class WHERE relname LIKE 'ixd%index%'", "0")
}

// The child's new table waits for the factory's swap, so a swap that waited for their rollup would wait for ever.
func TestAFactorysSwapDoesNotWaitForARollupOfItsChild(t *testing.T) {
	const childAndRollup = `{value: data.value, to: data.to}
  children:
    source: chain
    events: {address: {stream: transfers, column: to}, signature: "Ping()"}
    start: 2
rollups:
  totals: [{from: transfers, count: transfers}, {from: children, count: pings}]`
	w := newWorld(t)
	w.begin()
	w.stepTo(live)
	w.begin("{value: data.value}", childAndRollup, "start: 2", "start: 2\n    where: value > 3")
	w.stepTo(swapping)
	awaited, err := w.life.publisher.AwaitedRollup(w.ctx, w.life.claim.State(), w.life.mayAwait)
	if awaited != "" || err != nil {
		t.Errorf("the swap waits for %q, with the error %v", awaited, err)
	}
	if !w.life.mayAwait("unrelated") {
		t.Error("the swap would wait for no other stream")
	}
}
