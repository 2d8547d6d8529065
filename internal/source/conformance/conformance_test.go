package conformance_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source/conformance"
)

func toyConfig(t *testing.T, timeout string) string {
	node := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(node.Close)
	return fmt.Sprintf(`
sources:
  toy: {type: toy, url: %q, timeout: %s}
streams:
  events: {source: toy, events: {name: events}, columns: {n: data}}
  child: {source: toy, events: {name: child}}
  keyed: {source: toy, state: {name: keyed}}
  mirror: {source: toy, state: {name: mirror}}
`, node.URL, timeout)
}

func TestASoundSourcePasses(t *testing.T) {
	conformance.Test(t, toyDriver("", nil), toyConfig(t, "30s"))
}

func TestEachFlawFailsItsCheck(t *testing.T) {
	for _, c := range []struct{ flaw, stream, check, message string }{
		{"drifting identity", "events", "identity", "after a restart"},
		{"final above latest", "events", "head", "above the latest"},
		{"no fetch key", "events", "open", "fetch key is empty"},
		{"no records", "events", "fetch", "hold no record"},
		{"out of order", "events", "fetch", "out of order"},
		{"out of range", "events", "fetch", "out of range"},
		{"no key", "keyed", "fetch", "without a key"},
		{"no parent", "events", "fetch", "no parent"},
		{"wrong parent", "events", "fetch", `names the parent "other"`},
		{"gives up", "mirror", "mirror", "ended before"},
		{"completes another", "events", "complete", "not asked for"},
		{"index counts the batch", "events", "splits", "one reading has"},
		{"index counts the batch", "keyed", "splits", "one reading has"},
		{"differs by process", "events", "concurrency", "one reading has"},
		{"nothing stands", "events", "seals", "does not stand"},
		{"all stands", "mirror", "seals", "stands"},
		{"never forks", "events", "seals", "not called a fork"},
		{"lag is a fork", "events", "seals", "lagging node"},
		{"empty past the head", "events", "past the head", "answered as complete"},
		{"keeps ghosts", "mirror", "reconcile", "was not deleted"},
		{"lists only once", "mirror", "reconcile", "only in the first"},
		{"colliding keys", "keyed", "keys", "both give"},
		{"impure", "events", "decode", "and then"},
		{"changes its input", "events", "decode", "changed the data"},
		{"wrong shape", "events", "decode", "not a boolean"},
		{"skips all", "events", "decode", "no record that the stream selects"},
		{"drifting fetch key", "events", "offline", "fetch again"},
		{"asks the node", "events", "offline", "asked the node"},
		{"panics on garbage", "events", "garbage", "a bug"},
		{"remembers a cancellation", "events", "cancel", "after cancelled requests"},
		{"hangs", "events", "cancel", "did not return"},
	} {
		t.Run(c.flaw+" in "+c.stream, func(t *testing.T) {
			t.Parallel()
			cfg, err := config.Parse("indexerd.yaml", []byte(toyConfig(t, "2s")))
			if err != nil {
				t.Fatal(err)
			}
			stream := cfg.Streams[slices.IndexFunc(cfg.Streams, func(s config.Stream) bool { return s.Name == c.stream })]
			for result := range conformance.Run(t.Context(), toyDriver(c.flaw, t.Context().Done()), cfg, stream) {
				if result.Err == nil {
					continue
				}
				if result.Check != c.check || !strings.Contains(result.Err.Error(), c.message) {
					t.Errorf("%s failed first, with %q; want %s, with %q", result.Check, result.Err, c.check, c.message)
				}
				return
			}
			t.Error("every check passed")
		})
	}
}
