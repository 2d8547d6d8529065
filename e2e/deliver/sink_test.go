package deliver

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/testkit"
)

func awaitState(t *testing.T, daemon *testkit.Process, job string, state status.State) {
	t.Helper()
	testkit.Eventually(t, job+" to be "+string(state), func() bool { return daemon.Stream(job).State == state })
}

func TestAPausedSinkShowsItsLagAndGoesOn(t *testing.T) {
	w := newWorld(t, rollupYAML+bus("streams: [transfers, groups]"))
	b := w.startBroker()
	w.mine(1)
	daemon := w.Start()
	testkit.Eventually(t, "the first block", func() bool { return daemon.Stream("bus.transfers").LastProcessedHeight == 1 })
	w.MustRun("stream", "pause", "bus")
	daemon.Stop()

	w.mine(2)
	w.mine(300)
	w.MustRun("run", "--once")
	daemon = w.Start()
	awaitState(t, daemon, "bus.groups", status.Paused)
	testkit.Eventually(t, "the lag of the paused sink", func() bool {
		st := daemon.Stream("bus.transfers")
		return st.State == status.Paused && st.Lag() == 2
	})
	if held := b.compacted("transfers", "value"); !slices.Equal(held, []string{"1"}) {
		t.Errorf("the paused sink has sent %v", held)
	}
	w.MustRun("stream", "resume", "bus.transfers")
	b.await("transfers", transferColumns, 3)
	awaitState(t, daemon, "bus.groups", status.Paused)
	if shown := w.MustRun("status").Stdout; !strings.Contains(shown, "bus.groups (sink)") {
		t.Errorf("status shows:\n%s", shown)
	}
}

func TestASinkThatWasPrunedMendsItsTopic(t *testing.T) {
	w := newWorld(t, bus("streams: transfers"))
	b := w.startBroker()
	w.mine(1, 2, 3)
	w.MustRun("run", "--once")
	w.WriteFile("indexerd.yaml", streamYAML)
	w.node.Reorg(1, transfers(4), nil)
	w.MustRun("run", "--once")
	if said := w.MustRun("prune", "--yes").Stdout; !strings.Contains(said, "bus.transfers") || !strings.Contains(said, "2 changes not sent") {
		t.Errorf("prune said: %s", said)
	}
	if left := w.Rows("SELECT reader FROM public_indexerd.cursors UNION SELECT reader FROM public_indexerd.removals"); len(left) > 0 {
		t.Errorf("prune has left %v", left)
	}
	w.WriteFile("indexerd.yaml", streamYAML+bus("streams: transfers"))
	w.MustRun("run", "--once")
	b.expect("transfers", transferColumns, 1)
}

func TestAReloadAddsASinkAndAnotherReplicaTakesItOver(t *testing.T) {
	w := newWorld(t, "")
	b := w.startBroker()
	w.mine(1, 2)
	first := w.Start()
	first.WaitSynced()
	w.WriteFile("indexerd.yaml", streamYAML+bus("streams: transfers"))
	first.Signal(syscall.SIGHUP)
	testkit.Eventually(t, "the sink to catch up", func() bool { return first.Stream("bus.transfers").CaughtUp })
	second := w.Start()
	second.WaitSynced()
	first.Stop()
	w.node.Reorg(1, transfers(3), nil)
	b.await("transfers", transferColumns, 1)
}

// A replica that wakes after another has taken its sink over leaves an old row, and then takes the place's witness away.
func TestAnIdleSinkMendsWhatAnOvertakenReplicaWrote(t *testing.T) {
	w := newWorld(t, bus("streams: transfers"))
	b := w.startBroker(kfake.SeedTopics(1, "chain.transfers"))
	w.mine(1)
	daemon := w.Start()
	testkit.Eventually(t, "the sink to catch up", func() bool {
		st := daemon.Stream("bus.transfers")
		return st.CaughtUp && st.LastProcessedHeight == 1
	})
	client, err := kgo.NewClient(kgo.SeedBrokers(b.ListenAddrs()...))
	must(t, err)
	defer client.Close()
	old := &kgo.Record{Topic: "chain.transfers", Key: []byte(`{"_height":"1","_index":"0"}`), Value: []byte(`{"_height":"1","_index":"0"}`)}
	must(t, client.ProduceSync(t.Context(), old).FirstErr())
	w.Exec("UPDATE public_indexerd.cursors SET version = version + 1; DELETE FROM public_indexerd.witnesses")
	b.await("transfers", transferColumns, 1)
}
