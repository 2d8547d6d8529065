package httpjson_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/indexerd/indexerd/internal/testkit"
)

func TestARepairOfStateUndoesNoChangeThatTheNodeIsSilentAbout(t *testing.T) {
	t.Parallel()
	var changes atomic.Pointer[map[string]string]
	node := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		height := strings.TrimPrefix(r.URL.Path, "/")
		if height == "head" {
			height = "4"
		}
		_, _ = fmt.Fprintf(w, `{"height": %s, "changes": [%s]}`, height, (*changes.Load())[height])
	}))
	t.Cleanup(node.Close)
	p := testkit.NewProject(t, `
sources:
  chain:
    type: http
    url: `+node.URL+`
    final: 0
    head: {get: /head, path: height}
    block: {get: "/{height}", height: height}
streams:
  accounts: {source: chain, state: {records: "changes[*]", key: data.id}, columns: {n: data.n}}`)
	changes.Store(&map[string]string{"1": `{"id": "a", "n": 1}`, "2": `{"id": "a", "n": 2}`, "3": `{"id": "b", "n": 3}`, "4": `{"id": "wrong", "n": 4}`})
	p.MustRun("run", "--once")

	// The node has lost two blocks' changes, and shows another record in the place of the last.
	changes.Store(&map[string]string{"1": `{"id": "a", "n": 1}`, "4": `{"id": "right", "n": 4}`})
	result := p.Run("verify", "accounts", "--repair")
	if result.Code != 1 || !strings.Contains(result.Stderr, "the node lacks: 2") || !strings.Contains(result.Stderr, "checkpoint delete accounts") {
		t.Errorf("%+v", result)
	}
	got := p.Rows("SELECT key, n FROM accounts ORDER BY 1")
	if want := []string{"a|2", "b|3", "right|4"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
