// Package model_test runs the real daemon in process, on PostgreSQL, over chains in memory.
package model_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/daemon"
	"github.com/indexerd/indexerd/internal/derive/rollup"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/testkit"
)

const preamble = `
database: {url: %q, schema: %s}
listen: {http: off, grpc: off, graphql: off}
supervisor: {initial_backoff: 5ms, max_backoff: 50ms}
sources:
  a: {type: model, url: "http://127.0.0.1", follow: latest, concurrency: 3}
  b: {type: model, url: "http://127.0.0.1", follow: latest, concurrency: 3}
`

// A world is two chains, a database, and a daemon. The daemon's log is global, so worlds take turns.
type world struct {
	t        *testing.T
	a, b     *chain
	database string
	proxy    *proxy
	logFile  string
	// admin reaches the database past the proxy.
	admin *store.Store
	// checker runs the comparisons, which are dear to plan anew at every step.
	checker *pgxpool.Pool
	// closed is held while nothing may connect to the database.
	closed sync.Mutex
	// pollInterval, unless zero, is that of the sources.
	pollInterval time.Duration

	daemon *daemon.Daemon
	stop   func()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{t: t, a: newChain("a", seed), b: newChain("b", seed+1), database: testkit.Postgres(t), stop: func() {}}
	w.proxy = newProxy(t, w.database, seed)
	w.logFile = filepath.Join(t.ArtifactDir(), "daemon.log")
	log, err := os.Create(w.logFile)
	must(t, err)
	slog.SetDefault(slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug})))
	w.connect()
	t.Cleanup(func() {
		w.stop()
		must(t, log.Close())
		if lines := w.logged(""); t.Failed() {
			t.Logf("the end of the log, which -artifacts keeps:\n%s", strings.Join(lines[max(0, len(lines)-15):], "\n"))
		}
	})
	return w
}

// connect opens the test's own connections to the database.
func (w *world) connect() {
	w.admin = w.openStore("public")
	checker, err := pgxpool.New(w.t.Context(), w.database)
	must(w.t, err)
	w.t.Cleanup(checker.Close)
	w.checker = checker
}

func (w *world) openStore(schema string) *store.Store {
	db, err := pg.Open(w.t.Context(), config.Database{URL: w.database, Schema: schema, Timeout: time.Minute})
	must(w.t, err)
	w.t.Cleanup(db.Close)
	return store.New(db, rollup.Upkeep{})
}

// logged returns the lines of the log that contain some text.
func (w *world) logged(text string) []string {
	all, err := os.ReadFile(w.logFile)
	must(w.t, err)
	return slices.DeleteFunc(strings.Split(string(all), "\n"), func(line string) bool { return !strings.Contains(line, text) })
}

func (w *world) parse(url, schema, yaml string) *config.Config {
	w.t.Helper()
	cfg, err := config.Parse("indexerd.yaml", []byte(fmt.Sprintf(preamble, url, schema)+yaml))
	must(w.t, err)
	for i := range cfg.Sources {
		cfg.Sources[i].PollInterval = w.pollInterval
	}
	return cfg
}

func (w *world) newDaemon(cfg *config.Config, once bool) *daemon.Daemon {
	w.t.Helper()
	d, err := daemon.New(w.t.Context(), cfg, daemon.Options{Drivers: []source.Driver{driverFor(w.a, w.b)}, Once: once})
	must(w.t, err)
	return d
}

// start runs a daemon on the schema public, in place of any other.
func (w *world) start(yaml string) {
	w.t.Helper()
	w.stop()
	w.proxy.sever(false)
	w.startBeside(yaml)
}

// startBeside leaves the earlier daemon running, and returns what stops that one.
func (w *world) startBeside(yaml string) (stopEarlier func()) {
	w.t.Helper()
	d := w.newDaemon(w.parse(w.proxy.url, "public", yaml), false)
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- d.Run(ctx) }()
	stopEarlier = w.stop
	w.daemon, w.stop = d, sync.OnceFunc(func() {
		cancel()
		if err := errors.Join(<-ended, d.Close()); err != nil {
			w.t.Errorf("the daemon ended: %v", err)
		}
	})
	return stopEarlier
}

// crash ends the daemon without letting it say another word to the database.
func (w *world) crash() {
	w.proxy.sever(true)
	w.stop()
}

// once is `run --once`.
func (w *world) once(schema, yaml string) {
	w.t.Helper()
	ctx, cancel := context.WithTimeout(w.t.Context(), 2*time.Minute)
	defer cancel()
	d := w.newDaemon(w.parse(w.database, schema, yaml), true)
	defer func() { must(w.t, d.Close()) }()
	must(w.t, d.Run(ctx))
}

func (w *world) stream(name string) status.Stream {
	all := w.daemon.Status().Streams
	return all[slices.IndexFunc(all, func(s status.Stream) bool { return s.Name == name })]
}

// reach waits until a stream's checkpoint is the newest block of a chain.
func (w *world) reach(name string, c *chain) {
	w.t.Helper()
	testkit.Eventually(w.t, name+" to reach the head", func() bool {
		v := c.view()
		st, err := w.admin.State(w.t.Context(), name)
		return err == nil && st.Active().Dataset.Checkpoint == v.seal(v.head()) && !st.Rebuilding()
	})
}

// reachWithRollups is reach for a stream whose commits are then known to carry its rollups.
func (w *world) reachWithRollups(name string, c *chain) {
	w.t.Helper()
	w.reach(name, c)
	testkit.Eventually(w.t, "the rollups", func() bool {
		return !slices.ContainsFunc(w.daemon.Status().Streams, func(s status.Stream) bool { return s.Kind == status.KindRollup && !s.CaughtUp })
	})
}

func (w *world) rows(sql string) []string {
	w.t.Helper()
	return testkit.Rows(w.t, w.database, sql)
}

func (w *world) want(sql string, want ...string) {
	w.t.Helper()
	if got := w.rows(sql); !slices.Equal(got, want) {
		w.t.Errorf("%s\n got %q\nwant %q", sql, got, want)
	}
}

func (w *world) rawRecords(db *store.Store, stream string) (spelt []string) {
	st, err := db.State(w.t.Context(), stream)
	must(w.t, err)
	var batch source.Batch // these streams are smaller than one
	if dataset := st.Active().Dataset; st.Active().Definition.Key == "" {
		batch, err = db.Events(w.t.Context(), dataset.ID, st.Active().Definition.Start, 1<<40)
	} else {
		batch.Records, err = db.EntriesAfter(w.t.Context(), dataset.ID, "", 1000, true)
	}
	must(w.t, err)
	for _, r := range batch.Records {
		spelt = append(spelt, fmt.Sprint(r.Key, r.Position, r.Time.Unix(), r.Pending, string(r.Data)))
	}
	return spelt
}

// hold runs SQL in a transaction that stays open until it is released.
func (w *world) hold(sql string) (release func()) {
	return testkit.Hold(w.t, w.database, sql)
}
