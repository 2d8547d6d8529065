package deliver

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/indexerd/indexerd/internal/embedded"
	"github.com/indexerd/indexerd/internal/testkit"
)

// A backup saves a world's database, and returns what takes the database back to that moment.
type backup func(w *world) (restore func())

func dump(w *world) (restore func()) {
	file := filepath.Join(w.Dir, "dump")
	testkit.RunTool(w.t, "", "pg_dump", "--format=custom", "--schema=public", "--schema=public_indexerd", "--file", file, w.DatabaseURL)
	return func() {
		testkit.RunTool(w.t, "", "pg_restore", "--clean", "--if-exists", "--no-owner", "--dbname", w.DatabaseURL, file)
	}
}

// baseBackup makes the copy of the server's files that a standby begins with.
func baseBackup(w *world) (restore func()) {
	data := w.Rows("SHOW data_directory")[0]
	copied := data + ".copy"
	testkit.RunTool(w.t, "", "pg_basebackup", "--dbname", w.DatabaseURL, "--pgdata", copied, "--checkpoint=fast", "--no-sync")
	testkit.RunTool(w.t, "", "chown", "-R", "--reference", data, copied)
	return func() {
		w.restartServer(func() {
			must(w.t, os.RemoveAll(data))
			must(w.t, os.Rename(copied, data))
		})
	}
}

// restartServer gives the world a server of its own, or stops that server for a while.
func (w *world) restartServer(meanwhile func()) {
	if w.server == nil {
		testkit.UseEmbedded(w.t, w.Dir)
		w.t.Cleanup(func() { must(w.t, w.server.Close()) })
	} else {
		must(w.t, w.server.Close())
	}
	meanwhile()
	server, err := embedded.Start(w.t.Context(), filepath.Join(w.Dir, "indexerd.yaml"))
	must(w.t, err)
	w.server = server
	w.DatabaseURL = server.URL
}

func (w *world) expectValues(want ...int64) {
	w.t.Helper()
	if got := values(w.messages()); !slices.Equal(got, want) {
		w.t.Fatalf("the receiver holds %v, not %v", got, want)
	}
}

func TestAWebhookRewindsWhatARestoreLost(t *testing.T) {
	for name, c := range map[string]struct {
		backUp backup
		keys   string
	}{
		"a dump":                  {dump, "history: true"},
		"a dump, without history": {dump, ""},
		"a base backup":           {baseBackup, ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, hook(c.keys))
			if name == "a base backup" {
				w.restartServer(func() {})
			}
			w.MustRun("run", "--once")
			w.mine(1)
			w.node.MineEmpty(10)
			w.MustRun("run", "--once")
			restore := c.backUp(w)
			w.mine(2)
			w.MustRun("run", "--once")
			w.expectValues(1, 2)

			restore()
			w.node.Reorg(1, transfers(3), transfers(4))
			before := len(w.messages())
			w.MustRun("run", "--once")
			w.expectValues(1, 3, 4)
			if again := values(w.messages()[before:]); c.keys == "" && slices.Contains(again, 1) {
				t.Errorf("a final row was sent again: %v", again)
			}

			before = len(w.messages())
			if w.server != nil {
				w.restartServer(func() {})
			}
			w.Rows("VACUUM (FULL, FREEZE) public_indexerd.witnesses")
			w.MustRun("run", "--once")
			if len(w.messages()) > before {
				t.Errorf("a restart or a vacuum was taken for a restore: %v", w.messages()[before:])
			}
		})
	}
}

func TestWatchRefusesACursorFromLostCommits(t *testing.T) {
	w := newWorld(t, "")
	w.mine(1)
	w.MustRun("run", "--once")
	restore := dump(w)
	daemon := w.Start()
	daemon.WaitSynced()
	next := watchREST(t, daemon, "")
	next()
	w.mine(2)
	cursor := next().Cursor
	daemon.Stop()

	restore()
	w.node.Reorg(1, transfers(3), transfers(4))
	w.MustRun("run", "--once")
	w.mine(5)
	daemon = w.Start()
	daemon.WaitSynced()
	code, body := daemon.Get("/v1/streams/transfers/watch?cursor=" + cursor)
	if code != http.StatusBadRequest || !strings.Contains(body, "no longer has") {
		t.Errorf("%d %s", code, body)
	}
}

func TestPruneKeepsABacklog(t *testing.T) {
	w := newWorld(t, hook(""))
	daemon := w.start()
	w.answer(http.StatusServiceUnavailable)
	w.mine(1)
	testkit.Eventually(t, "an attempt", func() bool { return len(w.received()) > 0 })
	w.mine(2)
	w.MustRun("prune", "--yes")
	// Nor does a config that lacks the webhook take it from a replica that runs it.
	w.WriteFile("indexerd.yaml", streamYAML)
	w.MustRun("prune", "--yes")
	daemon.Stop()
	w.WriteFile("indexerd.yaml", streamYAML+hook(""))
	w.MustRun("prune", "--yes")

	w.answer(http.StatusNoContent)
	w.MustRun("run", "--once")
	w.expectValues(1, 2)
}

func TestAPrunedStreamComesBackWithOtherRows(t *testing.T) {
	w := newWorld(t, hook("history: true"))
	w.mine(1, 2)
	daemon := w.start()
	w.awaitValues(1, 2)
	cursor := watchREST(t, daemon, "")().Cursor
	daemon.Stop()

	w.WriteFile("indexerd.yaml", strings.Replace(streamYAML, "transfers:", "others:", 1))
	w.MustRun("prune", "--yes")
	w.WriteFile("indexerd.yaml", streamYAML+"    where: value > 1\n"+hook("history: true"))
	daemon = w.start()
	w.awaitValues(2)
	if code, body := daemon.Get("/v1/streams/transfers/watch?cursor=" + cursor); code != http.StatusBadRequest {
		t.Errorf("a cursor of the pruned stream: %d %s", code, body)
	}
}

func TestAStreamTakesTheNameOfAPrunedRollup(t *testing.T) {
	w := newWorld(t, rollupHook("history: true"))
	w.mine(1000)
	w.MustRun("run", "--once")
	if len(w.copyOfGroups()) != 1 {
		t.Fatalf("the receiver holds %v", w.copyOfGroups())
	}
	before := len(w.messages())

	w.WriteFile("indexerd.yaml", strings.NewReplacer("transfers:", "groups:", rollupYAML, "").Replace(streamYAML+rollupHook("history: true")))
	w.MustRun("prune", "--yes")
	w.MustRun("run", "--once")
	if got := w.messages()[before:]; got[0].Type != "rebuild" || !slices.Equal(values(got), []int64{1000}) {
		t.Errorf("got %v", got)
	}
}
