package deliver

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/testkit"
)

func hook(keys string) string {
	return `webhooks: {hook: {stream: transfers, url: "${HOOK_URL}", ` + keys + "}}\n"
}

func TestSignaturesPassTheStandardLibrary(t *testing.T) {
	for secret, format := range map[string]string{"whsec_c2VjcmV0IG9mIHRoZSB0ZXN0cywgbm90IHJlYWw=": "", "c2VjcmV0": "", "plain-text!": "raw"} {
		t.Run(secret, func(t *testing.T) {
			testkit.NodeModule(t, "standardwebhooks")
			w := newWorld(t, hook("history: true, secret: '"+secret+"'"))
			want := w.mineMany(10)
			w.MustRun("run", "--once")
			if got := values(w.messages()); !slices.Equal(got, want) {
				t.Fatalf("`run --once` delivered %d of %d rows", len(got), len(want))
			}
			requests, err := json.Marshal(w.received())
			if err != nil {
				t.Fatal(err)
			}
			verified := testkit.RunTool(t, string(requests), "node", "e2e/deliver/testdata/verify.cjs", secret, format)
			if verified != fmt.Sprintln(len(w.received())) {
				t.Errorf("verified %s", verified)
			}
		})
	}
}

func TestNeitherHistoryNorARebuildFloods(t *testing.T) {
	for _, indexedBefore := range []bool{false, true} {
		t.Run(fmt.Sprint("indexed before: ", indexedBefore), func(t *testing.T) {
			w := newWorld(t, "")
			w.mineMany(100)
			if indexedBefore {
				w.MustRun("run", "--once")
			}
			w.WriteFile("indexerd.yaml", streamYAML+hook(""))
			daemon := w.start()
			w.mine(1)
			w.awaitValues(1)
			daemon.Stop()

			w.WriteFile("indexerd.yaml", streamYAML+"    extra_columns: {twice: {sql: value * 2}}\n"+hook(""))
			w.Start()
			w.awaitType("rebuild")
			w.mine(2)
			w.awaitValues(1, 2)
			var types []string
			for _, m := range w.messages() {
				types = append(types, m.Type)
			}
			requests := w.received() // with repeats: the stop may have come before an acknowledgement was stored
			if last := requests[len(requests)-1].Body; fmt.Sprint(types) != "[insert rebuild insert]" || !strings.Contains(last, `"twice":"4"`) {
				t.Errorf("got %v, and last %s", types, last)
			}
		})
	}
}

func TestForksAreMessagesAndWhereFilters(t *testing.T) {
	w := newWorld(t, hook("where: value < 100"))
	w.node.MineEmpty(10)
	w.start()
	w.mine(1, 100)
	w.mine(2)
	w.awaitValues(1, 2)
	w.node.Reorg(1, transfers(3, 300), transfers(4))
	w.awaitValues(1, 3, 4)
}

func TestDeadReceiverSlowsNothingAndLosesNothing(t *testing.T) {
	w := newWorld(t, hook(""))
	daemon := w.start()
	w.answer(http.StatusFound)
	want := w.mineMany(30)
	testkit.Eventually(t, "the table to fill while the webhook fails", func() bool {
		st := daemon.Stream("hook")
		return slices.Equal(w.TryRows("SELECT count(*) FROM transfers"), []string{"3000"}) && st.Counters.HookFailures >= 3 && st.TargetHeight == 30
	})
	st := daemon.Stream("hook")
	if st.Lag() < 30 || st.State != status.Retrying || st.LastError.Phase != status.PhaseDeliver || !strings.Contains(st.LastError.Message, "HTTP 302") || daemon.Status().Healthy() {
		t.Errorf("status %+v, error %+v", st, st.LastError)
	}
	_, metrics := daemon.Get("/metrics")
	if !strings.Contains(metrics, `hook_failures_total{`) || strings.Contains(metrics+daemon.Logs()+fmt.Sprint(st.LastError), urlKey) {
		t.Errorf("the metrics lack the failures, or the URL's key shows:\n%s", daemon.Logs())
	}

	daemon.Kill()
	failed := len(w.received())
	daemon = w.Start()
	testkit.Eventually(t, "a retry after the restart", func() bool { return len(w.received()) > failed })
	w.answer(http.StatusNoContent)
	w.awaitValues(want...)
	requests := w.received()
	for _, r := range requests[:failed+1] {
		if r.Body != requests[0].Body || r.Headers["webhook-id"] != requests[0].Headers["webhook-id"] {
			t.Fatalf("a retry is another message: %v", r.Headers)
		}
	}
	testkit.Eventually(t, "health", func() bool { return daemon.Status().Healthy() && daemon.Stream("hook").Lag() == 0 })
}

func TestRetryAfterOutlastsTheBackoff(t *testing.T) {
	w := newWorld(t, hook(""))
	w.retryAfter = "3"
	w.answer(http.StatusTooManyRequests)
	w.start()
	w.mine(1)
	testkit.Eventually(t, "an attempt", func() bool { return len(w.received()) > 0 })
	w.answer(http.StatusNoContent)
	w.awaitValues(1)
	// A slow machine can only make the pause longer.
	if requests := w.received(); requests[1].Time.Sub(requests[0].Time) < 3*time.Second {
		t.Errorf("attempts at %s and %s", requests[0].Time, requests[1].Time)
	}
}

func TestAnotherReplicaGoesOnWithinHistory(t *testing.T) {
	w := newWorld(t, "")
	want := w.mineMany(200)
	w.MustRun("run", "--once")
	w.WriteFile("indexerd.yaml", streamYAML+hook("history: true"))
	first := w.Start()
	testkit.Eventually(t, "some history", func() bool { return len(w.received()) > 2 })
	w.answer(http.StatusServiceUnavailable)
	w.Start()
	first.Stop()
	w.mine(1)
	w.answer(http.StatusNoContent)
	w.awaitValues(append(want, 1)...)
}

func TestCheckNamesMistakes(t *testing.T) {
	w := newWorld(t, "")
	for keys, want := range map[string]string{
		"where: valu > 0":     `webhooks.hook.where: column "valu" does not exist`,
		"secret: whsec_a-b-c": "webhooks.hook.secret: must be base64",
	} {
		w.WriteFile("indexerd.yaml", streamYAML+hook(keys))
		if got := w.Run("check"); got.Code != 2 || !strings.Contains(got.Stderr, "indexerd.yaml:9: "+want) || strings.Contains(got.Stderr, "a-b-c") {
			t.Errorf("%s: %+v", keys, got)
		}
	}
}
