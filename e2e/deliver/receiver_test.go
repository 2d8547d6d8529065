// Package deliver tests webhooks and Watch through the real program.
package deliver

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/indexerd/indexerd/internal/embedded"
	"github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/testkit"
)

const streamYAML = `
supervisor: {initial_backoff: 50ms, max_backoff: 200ms}
sources:
  chain: {type: evm, url: "${NODE_URL}", follow: latest, poll_interval: 20ms}
streams:
  transfers:
    source: chain
    events: {address: "` + evm.Token + `", signature: "Transfer(address indexed from, address indexed to, uint256 value)"}
`

// A world is a chain, a project that indexes it, and a receiver at ${HOOK_URL}.
type world struct {
	*testkit.Project
	t    *testing.T
	node *evm.Node
	// server is nil unless the database has a server of its own.
	server *embedded.Cluster

	mu     sync.Mutex // guards the rest
	status int
	// retryAfter is the header of that name.
	retryAfter string
	requests   []request
}

type request struct {
	Headers map[string]string
	Body    string
	Status  int
	Time    time.Time
}

type message struct {
	Type, Cursor string
	Rows         []row
	From         row
}

type row struct {
	Height int64 `json:"_height,string"`
	Value  int64 `json:",string"`
}

const urlKey = "key-in-the-url"

func newWorld(t *testing.T, yaml string) *world {
	t.Helper()
	t.Parallel()
	w := &world{Project: testkit.NewProject(t, streamYAML+yaml), t: t, node: evm.New(evm.Behaviour{Finality: 5}), status: http.StatusNoContent}
	node, receiver := httptest.NewServer(w.node), httptest.NewServer(w)
	t.Cleanup(node.Close)
	t.Cleanup(receiver.Close)
	w.Env = []string{"NODE_URL=" + node.URL, "HOOK_URL=" + receiver.URL + "/" + urlKey}
	return w
}

func (w *world) ServeHTTP(response http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return // the daemon was killed
	}
	headers := map[string]string{}
	for name := range r.Header {
		headers[strings.ToLower(name)] = r.Header.Get(name)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.requests = append(w.requests, request{headers, string(body), w.status, time.Now()})
	response.Header().Set("Location", "/elsewhere")
	response.Header().Set("Retry-After", w.retryAfter)
	response.WriteHeader(w.status)
}

func (w *world) answer(status int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.status = status
}

func (w *world) received() []request {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.requests)
}

// messages returns those that were acknowledged, each id once.
func (w *world) messages() (messages []message) {
	seen := map[string]bool{}
	for _, r := range w.received() {
		if id := r.Headers["webhook-id"]; r.Status == http.StatusNoContent && !seen[id] {
			seen[id] = true
			messages = append(messages, parse(w.t, r.Body))
		}
	}
	return messages
}

func parse(t *testing.T, text string) (m message) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &m); err != nil {
		t.Fatalf("%v: %s", err, text)
	}
	return m
}

// values returns what a receiver holds that appends rows, and takes them back at a rewind.
func values(messages []message) (held []int64) {
	var rows []row
	for _, m := range messages {
		if m.Type == "rewind" {
			rows = slices.DeleteFunc(rows, func(r row) bool { return r.Height >= m.From.Height })
		}
		rows = append(rows, m.Rows...)
	}
	for _, r := range rows {
		held = append(held, r.Value)
	}
	return held
}

func (w *world) awaitValues(want ...int64) {
	w.t.Helper()
	testkit.Eventually(w.t, fmt.Sprintf("the receiver to hold %.80s", fmt.Sprint(want)), func() bool { return slices.Equal(values(w.messages()), want) })
}

func (w *world) awaitType(kind string) {
	w.t.Helper()
	testkit.Eventually(w.t, "a message of the type "+kind, func() bool {
		return slices.ContainsFunc(w.messages(), func(m message) bool { return m.Type == kind })
	})
}

func transfers(values ...int) (logs []evm.Log) {
	for _, v := range values {
		logs = append(logs, evm.Transfer(evm.Token, 1, 2, v))
	}
	return logs
}

func (w *world) mine(values ...int) { w.node.Mine(transfers(values...)...) }

// mineMany adds blocks of 100 transfers, and returns their values.
func (w *world) mineMany(blocks int) (all []int64) {
	for range blocks {
		var block []int
		for range 100 {
			block, all = append(block, 1000+len(all)), append(all, int64(1000+len(all)))
		}
		w.mine(block...)
	}
	return all
}

// start starts a daemon, and waits until its webhook has caught up.
func (w *world) start() *testkit.Process {
	w.t.Helper()
	daemon := w.Start()
	testkit.Eventually(w.t, "the webhook to catch up", func() bool { return daemon.Stream("hook").CaughtUp })
	return daemon
}
