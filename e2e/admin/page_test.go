package admin

import (
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/testkit"
)

const markup = `<img src=x onerror="document.title='run'"><b>café</b>`

func TestStatusPageInChromium(t *testing.T) {
	d := deploy(t, `
  notes:
    source: chain
    events: {address: "`+evm.Token+`", signature: Note(string text)}
`+narrowStream+"    graphql: false\n")
	d.Env = append(d.Env, "INDEXERD_ADMIN_TOKEN="+token)
	padded := append([]byte(markup), make([]byte, 32-len(markup)%32)...)
	d.node.Mine(
		evm.Transfer(evm.Token, 1, 2, 1<<53+1),
		evm.Log{Address: evm.Token, Topics: []string{evm.Topic("Note(string)")}, Data: append(evm.Data(32, len(markup)), padded...)},
	)
	browse(t, "page.mjs", d.start(), markup, token)
}

// browse runs a script of testdata against a daemon's status page.
func browse(t *testing.T, script string, daemon *testkit.Process, args ...string) {
	t.Helper()
	playwright, chromium := testkit.NodeModule(t, "playwright-core/index.mjs"), testkit.Tool(t, "chromium")
	testkit.RunTool(t, "", "node", append([]string{"e2e/admin/testdata/" + script, playwright, chromium, "http://" + daemon.HTTP}, args...)...)
}

func TestStatusPageTellsWhatIsWrong(t *testing.T) {
	// The script switches the receiver off and on.
	var down atomic.Bool
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodGet:
			down.Store(r.URL.Path == "/down")
		case down.Load():
			http.Error(w, "closed for repairs", http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(receiver.Close)
	d := deploy(t, totalsRollup+`
views:
  busiest: {sql: "SELECT recipient, transfers FROM totals"}
webhooks:
  hook: {stream: transfers, url: "`+receiver.URL+`"}
`)
	d.WriteFile("indexerd.yaml", strings.Replace(d.ReadFile("indexerd.yaml"), "initial_backoff: 50ms, max_backoff: 200ms", "initial_backoff: 3s, max_backoff: 3s", 1))
	daemon := d.Start("run", "--watch")
	daemon.WaitSynced()
	go func() {
		for source.Sleep(t.Context(), 200*time.Millisecond) == nil {
			d.mine(1)
		}
	}()
	browse(t, "trouble.mjs", daemon, receiver.URL, filepath.Join(d.Dir, "indexerd.yaml"))
}

func TestStatusPageShowsProjectionsAndSinks(t *testing.T) {
	d := deploy(t, `
projections:
  ledger:
    tables:
      accepted: {key: [height], columns: {height: bigint, amount: numeric}}
      unused: {key: [id], columns: {id: bigint}, graphql: false}
    apply:
      transfers: |
        IF event.value > 48 THEN RAISE 'over the limit'; END IF;
        INSERT INTO accepted VALUES (event._height, event.value);
sinks:
  lake: {type: parquet, streams: [transfers], url: lake}
  blocked: {type: parquet, streams: [transfers], url: obstacle/lake}
`)
	d.WriteFile("obstacle", "a file, where the sink needs a directory")
	browse(t, "derived.mjs", d.start(), filepath.Join(d.Dir, "obstacle"))
}

func TestStatusPageWithManyJobsAndALongBackfill(t *testing.T) {
	browse(t, "many.mjs", deploy(t, "").start())
}
