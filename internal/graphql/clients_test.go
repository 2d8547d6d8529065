package graphql

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/indexerd/indexerd/internal/testkit"
)

// node runs a script of testdata, which needs a package, against the API.
func (a *api) node(script, needs, input string, args ...string) string {
	a.t.Helper()
	testkit.NodeModule(a.t, needs)
	return testkit.RunTool(a.t, input, "node", append([]string{"internal/graphql/testdata/" + script, a.url}, args...)...)
}

func TestGraphQLJSBuildsTheSameSchema(t *testing.T) {
	a := tokenAPI(t, "")
	s, err := a.server.engine.schemaSince(t.Context(), time.Now())
	must(t, err)
	printed := a.node("introspect.cjs", "graphql", s.sdl)
	for _, want := range []string{`Tokens that "moved".`, "In the smallest unit.", "type transfers_aggregate"} {
		if !strings.Contains(printed, want) {
			t.Errorf("the schema lacks %s", want)
		}
	}
	a.expect(`{a: __type(name: "order_by") {__typename kind fields {name}} b: __type(name: "nope") {name}}`, "",
		`{"a": {"__typename": "__Type", "kind": "ENUM", "fields": null}, "b": null}`)
}

func TestGraphQLOverHTTPAudit(t *testing.T) {
	t.Log(tokenAPI(t, "").node("audit.cjs", "graphql-http", ""))
}

// keepCommitting adds transfers until the test ends.
func (a *api) keepCommitting() {
	done := make(chan struct{})
	var writer sync.WaitGroup
	writer.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(200 * time.Millisecond):
			}
			if a.liveQueries() > 0 {
				a.sql("INSERT INTO transfers (_height, _index, memo) SELECT max(_height) + 1, 0, 'live' FROM transfers")
				a.server.Wake("transfers")
			}
		}
	})
	a.t.Cleanup(func() {
		close(done)
		writer.Wait()
	})
}

func TestGraphQLWSGetsLiveRows(t *testing.T) {
	a := tokenAPI(t, "")
	a.keepCommitting()
	got := a.node("subscribe.cjs", "graphql-ws", "", "subscription {transfers(order_by: {_height: desc}, limit: 1) {_height memo}}")
	if !strings.HasSuffix(got, `"memo":"live"}]}`+"\n") {
		t.Errorf("got %q", got)
	}
}

func TestEditorInChromium(t *testing.T) {
	a := tokenAPI(t, "")
	a.keepCommitting()
	a.node("editor.cjs", "playwright-core", "", testkit.Tool(t, "chromium"))
}
