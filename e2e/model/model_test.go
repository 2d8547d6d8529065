package model_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/testkit"
)

// TestModel does random things to a running daemon, and then compares all that it has stored with the truth and
// with a clean run, and its receivers' copies with its tables.
// MODEL_SEEDS=100-199 picks other seeds. A seed fixes what is done, but not how goroutines interleave.
func TestModel(t *testing.T) {
	var first, last uint64
	_, err := fmt.Sscanf(cmp.Or(os.Getenv("MODEL_SEEDS"), "1-2"), "%d-%d", &first, &last)
	if err != nil {
		t.Fatalf("MODEL_SEEDS must be a range such as 100-199: %v", err)
	}
	for seed := first; seed <= last; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			const rounds, steps = 2, 50
			m := newModel(t, seed)
			defer m.watchSnapshots(tornCheckpoints)()
			for range rounds {
				m.endanger(0.1, 0.0005)
				for range steps {
					m.step()
				}
				m.endanger(0, 0)
				m.converge()
			}
			m.stop()
			m.compareWithCleanRun()
			m.audit()
		})
	}
}

type model struct {
	*world
	random   *rand.Rand
	settings settings
	receiver *receiver
	// stopWatching ends the receiver's Watch calls.
	stopWatching func()
	// backupFinal is the final height that chain a had at the last backup.
	backupFinal int64
}

// newModel returns a model whose daemon has caught up, and whose database has a backup.
func newModel(t *testing.T, seed uint64) *model {
	m := &model{
		receiver: newReceiver(t, seed),
		world:    newWorld(t, seed),
		random:   rand.New(rand.NewPCG(seed, 0)),
		settings: settings{Scale: 1, Least: -100, Start: 5, Spare: true},
	}
	m.stopWatching = func() {}
	t.Cleanup(func() {
		m.stopWatching()
		m.offline(dropBackup)
	})
	m.grow(m.a, 60)
	m.grow(m.b, 60)
	m.restart()
	testkit.Eventually(t, "the tables", func() bool { return m.daemon.Ready(t.Context()) == nil })
	m.converge()
	m.backUp()
	return m
}

func (m *model) config() string {
	return m.settings.fill(modelConfig) + m.receiver.webhooks(m.settings)
}

// watch moves the receiver's Watch calls to the newest daemon.
func (m *model) watch() {
	m.stopWatching()
	ctx, cancel := context.WithCancel(m.t.Context())
	hub := m.daemon.Hub
	var calls sync.WaitGroup
	calls.Go(func() { m.receiver.watch(ctx, hub) })
	m.stopWatching = func() {
		cancel()
		calls.Wait()
	}
}

func (m *model) endanger(nodes, database float64) {
	m.a.with(func() { m.a.faults = nodes })
	m.b.with(func() { m.b.faults = nodes })
	m.proxy.with(func() { m.proxy.risk = database })
}

func pick[T any](m *model, choices ...T) T { return choices[m.random.IntN(len(choices))] }

func (m *model) step() {
	c := pick(m, m.a, m.b)
	switch n := m.random.IntN(115); {
	case n < 35:
		m.grow(c, 1+m.random.Int64N(3))
	case n < 55:
		m.reorg(c)
	case n < 65:
		c.with(func() { c.released = int64(len(c.blocks)) - m.random.Int64N(12) })
		m.skipBackoffs()
	case n < 72:
		m.proxy.sever(false)
	case n < 76:
		m.outage()
	case n < 79:
		m.rollOver()
	case n < 88:
		m.reconfigure()
	case n < 100:
		m.administer()
	case n < 103:
		m.backUp()
	case n < 107:
		m.restore(m.random.IntN(2) == 0)
	case n < 110:
		m.prune()
	case n < 112:
		m.replaceSpare()
	default:
		m.lock()
	}
	m.proxy.pass(m.random.IntN(600))
	m.checkLaws()
}

func (m *model) checkLaws() {
	if broken := m.differences(m.settings, lawsAtEachHeight()); len(broken) > 0 {
		m.t.Fatalf("a rollup differs from its event tables:\n%s", strings.Join(broken, "\n"))
	}
}

func (m *model) grow(c *chain, n int64) {
	c.add(randomBlocks(m.random, n, c.view().head()+1)...)
	c.finalize(4 + m.random.Int64N(8))
}

// reorg may leave the chain shorter, as long or longer.
func (m *model) reorg(c *chain) {
	v := c.view()
	if v.head() > v.final {
		depth := 1 + m.random.Int64N(v.head()-v.final)
		slog.Debug("model: reorg", "chain", c.name, "from", v.head()-depth+1)
		c.replace(depth, randomBlocks(m.random, max(1, depth-1+m.random.Int64N(3)), v.head()-depth+1)...)
	}
}

// skipBackoffs stands for the time that a pending record would wait for its next turn.
func (m *model) skipBackoffs() {
	m.rows(`UPDATE public_indexerd.pending SET due = now(), tries = 0
		WHERE ctid = ANY (ARRAY(SELECT ctid FROM public_indexerd.pending FOR UPDATE SKIP LOCKED))`)
}

func (m *model) restart() {
	slog.Debug("model: start", "settings", fmt.Sprintf("%+v", m.settings))
	m.start(m.config())
	m.watch()
	testkit.Eventually(m.t, "the daemon to start", func() bool { return m.stream("trades_a").Owner != "" })
}

// reload is what `run --watch` does. A cut connection can make the daemon keep its old config.
func (m *model) reload() {
	slog.Debug("model: reload", "settings", fmt.Sprintf("%+v", m.settings))
	cfg := m.parse(m.proxy.url, "public", m.config())
	testkit.Eventually(m.t, "the new config", func() bool {
		m.daemon.Reload(m.t.Context(), cfg)
		m.proxy.pass(500)
		return m.daemon.Config() == cfg
	})
}

// rollOver runs two replicas for a while, as in a rolling update.
func (m *model) rollOver() {
	slog.Debug("model: roll over", "settings", fmt.Sprintf("%+v", m.settings))
	stopOld := m.startBeside(m.config())
	defer stopOld()
	m.watch()
	for range 4 {
		m.reorg(m.a)
		m.grow(m.b, 1)
		m.proxy.pass(m.random.IntN(1000))
		m.checkLaws()
	}
}

// outage stops the daemon, gently or not, and lets the chains go on without it.
func (m *model) outage() {
	pick(m, m.crash, m.stop)()
	for range m.random.IntN(4) {
		c := pick(m, m.a, m.b)
		m.reorg(c)
		m.grow(c, m.random.Int64N(8))
	}
	m.restart()
}

// reconfigure changes a setting, and may crash while the tables are being rebuilt.
func (m *model) reconfigure() {
	s := &m.settings
	pick(m,
		func() { s.Floor = pick(m, 0, 5, 10) },
		func() { s.Scale = pick(m, 1, 2, 3) },
		func() { s.RollupFloor = pick(m, 0, 10, 20) },
		func() { s.Credit = pick(m, 0, 5, 20) },
		func() { s.Extra = !s.Extra },
		func() { s.Least = pick(m, -100, 8) },
		func() { s.Start = pick(m, 0, 5, 30) },
		func() { s.PoolFloor = pick(m, 0, 15) },
		func() { s.Index = !s.Index },
	)()
	pick(m, m.restart, m.reload, m.rollOver)()
	if m.random.IntN(2) == 0 {
		m.proxy.pass(m.random.IntN(1500))
		m.crash()
		m.checkLaws()
		m.restart()
	}
}

func (m *model) administer() {
	ctx, events, stream := m.t.Context(), pick(m, eventStreams...), pick(m, slices.Concat(allStreams, allDerived)...)
	height := pick(m, m.random.Int64N(60), m.a.view().head()-m.random.Int64N(12))
	var err error
	switch action := pick(m, "rewind", "rewind", "rewind", "rebuild", "rebuild", "delete", "pause"); action {
	case "rewind":
		slog.Debug("model: rewind", "stream", events, "height", height)
		err = m.admin.SetCheckpoint(ctx, events, height, false)
	case "rebuild":
		slog.Debug("model: rebuild", "stream", stream)
		err = m.admin.Rebuild(ctx, stream)
	case "delete":
		stream = pick(m, allStreams...)
		slog.Debug("model: delete", "stream", stream)
		err = m.admin.DeleteCheckpoint(ctx, stream)
	case "pause":
		err = m.admin.SetPaused(ctx, stream, true)
		slog.Debug("model: pause", "stream", stream)
		m.reorg(m.a)
		m.proxy.pass(m.random.IntN(600))
		m.checkLaws()
		err = cmp.Or(err, m.admin.SetPaused(ctx, stream, false))
	}
	if !errors.Is(err, store.ErrBadHeight) && !errors.Is(err, store.ErrNotNow) {
		must(m.t, err)
	}
	m.daemon.Supervisor.Nudge()
}

// converge waits for the running daemon to mend everything by itself. Chain a keeps an unfinalized tip.
func (m *model) converge() {
	for _, c := range []*chain{m.a, m.b} {
		m.grow(c, 12) // past the head of every fork
		c.with(func() { c.released = int64(len(c.blocks)) })
	}
	m.b.finalize(0)
	m.loadTruth(m.settings)
	var wrong []string
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		m.skipBackoffs()
		wrong = m.unsettled()
		for _, pairs := range []map[string]string{truths, lawsWhenCaughtUp(), m.receiver.copies(m.settings)} {
			if len(wrong) == 0 {
				wrong = m.differences(m.settings, pairs)
			}
		}
		if len(wrong) == 0 {
			m.checkLaws()
			return
		}
	}
	m.t.Fatalf("with %+v, the daemon does not arrive at the truth:\n%s", m.settings, strings.Join(wrong, "\n"))
}

func (m *model) unsettled() (streams []string) {
	for _, s := range m.daemon.Status().Streams {
		if s.Kind == status.KindRollup || s.Kind == status.KindProjection {
			if !s.CaughtUp || s.StandingStill {
				streams = append(streams, fmt.Sprintf("%s is %s (%s) at %d", s.Name, s.State, s.Detail, s.LastProcessedHeight))
			}
			continue
		}
		v := m.a.view()
		if s.Name == "trades_b" || s.Name == "quotes" || s.Name == "accounts" {
			v = m.b.view()
		}
		target := v.final
		if slices.Contains(eventStreams, s.Name) || s.Name == "spare" {
			target = v.head()
		}
		st, err := m.admin.State(m.t.Context(), s.Name)
		must(m.t, err)
		if !s.CaughtUp || st.Rebuilding() || st.Active().Outdated != "" || st.Active().Dataset.Abandoned || st.Active().Dataset.Checkpoint != v.seal(target) {
			streams = append(streams, fmt.Sprintf("%s is %s (%s) at %v, not %v", s.Name, s.State, s.Detail, st.Active().Dataset.Checkpoint, v.seal(target)))
		}
	}
	return streams
}

func (m *model) compareWithCleanRun() {
	m.once("clean", m.settings.fill(modelConfig))
	const reasons = "stream, key, height, index, item, reason"
	pairs := map[string]string{quarantineOf("public", reasons): quarantineOf("clean", reasons)}
	for _, stream := range allStreams {
		pairs["TABLE "+stream] = "TABLE clean." + stream
	}
	pairs["TABLE purses"] = "TABLE clean.purses"
	for _, law := range laws {
		pairs[law.got()] = "SELECT " + law.columns + " FROM clean." + law.rollup
	}
	for _, difference := range m.differences(m.settings, pairs) {
		m.t.Errorf("unlike a clean run: %s", difference)
	}
	clean := m.openStore("clean")
	for _, stream := range allStreams {
		got, want := m.rawRecords(m.admin, stream), m.rawRecords(clean, stream)
		if !slices.Equal(got, want) {
			m.t.Errorf("the raw records of %s are not those of a clean run:\n got %q\nwant %q", stream, got, want)
		}
		m.want("SELECT count(*) FROM truth."+stream, fmt.Sprint(len(got)))
	}
}

// audit reads the log. Nothing that the model does needs a person, and a run without trouble would prove little.
func (m *model) audit() {
	for _, text := range []string{"msg=failed", "msg=panic", "deadlock", "built anew"} {
		if lines := m.logged(text); len(lines) > 0 {
			m.t.Errorf("%d lines such as: %s", len(lines), lines[0])
		}
	}
	for _, text := range []string{"msg=retrying", "msg=committed"} {
		if len(m.logged(text)) == 0 {
			m.t.Errorf("the log never says %s", text)
		}
	}
	m.receiver.with(func() {
		m.t.Logf("%d prunes, %d restores; %d webhook messages, %d cursors refused", len(m.logged("model: prune")),
			len(m.logged("model: restore")), len(m.receiver.taken), m.receiver.refusals)
	})
	m.proxy.with(func() {
		m.t.Logf("%d commits, %d rewinds, %d swaps, %d retries; connections cut: %v", len(m.logged("msg=committed")),
			len(m.logged("msg=rewound")), len(m.logged("new table is serving")), len(m.logged("msg=retrying")), m.proxy.cuts)
	})
}
