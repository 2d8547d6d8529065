// Package admin drives the admin API, the commands, the metrics and the status page of the real program.
package admin

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/testkit"
)

const (
	// height is that of the chain at first. Block n has a transfer of n.
	height = 50
	token  = "correct-horse-battery"
)

const baseConfig = `
supervisor: {initial_backoff: 50ms, max_backoff: 200ms}
sources:
  chain: {type: evm, url: "${NODE_URL}", poll_interval: 50ms}
streams:
  transfers:
    source: chain
    events: &transfer
      address: "` + evm.Token + `"
      signature: Transfer(address indexed from, address indexed to, uint256 value)
`

// narrowStream quarantines every amount of 2^31 or more.
const narrowStream = `
  narrow:
    source: chain
    events: *transfer
    columns:
      value: {path: data.value, type: integer}
`

type deployment struct {
	*testkit.Project
	t       *testing.T
	node    *evm.Node
	nodeURL string
}

// deploy makes a chain and a project. more continues the config's streams.
func deploy(t *testing.T, more string) deployment {
	t.Parallel()
	node := evm.New(evm.Behaviour{})
	server := httptest.NewServer(node)
	t.Cleanup(server.Close)
	d := deployment{testkit.NewProject(t, baseConfig+more), t, node, server.URL}
	d.Env = []string{"NODE_URL=" + server.URL}
	d.mine(height)
	return d
}

func (d deployment) mine(blocks int) {
	for range blocks {
		d.node.Mine(evm.Transfer(evm.Token, 1, 2, len(d.node.Blocks())))
	}
}

func (d deployment) start() *testkit.Process {
	d.t.Helper()
	daemon := d.Start()
	daemon.WaitSynced()
	return daemon
}

// waitForRows waits until the table has the transfers of exactly these ranges of blocks.
func (d deployment) waitForRows(ranges ...[2]int) {
	d.t.Helper()
	var want []string
	for _, r := range ranges {
		for n := r[0]; n <= r[1]; n++ {
			want = append(want, fmt.Sprintf("%d|%[1]d", n))
		}
	}
	testkit.Eventually(d.t, fmt.Sprint("the rows of blocks ", ranges), func() bool {
		return slices.Equal(d.TryRows("SELECT _height, value FROM transfers ORDER BY 1"), want)
	})
}

func waitForState(t *testing.T, daemon *testkit.Process, stream string, state status.State) (seen status.Stream) {
	t.Helper()
	testkit.Eventually(t, stream+" to be "+string(state), func() bool {
		seen = daemon.Stream(stream)
		return seen.State == state
	})
	return seen
}

// call makes a request such as "PUT /v1/checkpoints/transfers".
func call(t *testing.T, daemon *testkit.Process, route, body string) (int, string) {
	t.Helper()
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(t.Context(), method, "http://"+daemon.HTTP+path, strings.NewReader(body))
	must(t, err)
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, string(answer)
}

func mustCall(t *testing.T, daemon *testkit.Process, route, body string) string {
	t.Helper()
	code, answer := call(t, daemon, route, body)
	if code != http.StatusOK {
		t.Fatalf("%s: %d %s", route, code, answer)
	}
	return answer
}

// contains ignores white space, which protobuf's JSON varies on purpose.
func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	squeeze := func(s string) string { return strings.Join(strings.Fields(s), "") }
	for _, part := range parts {
		if !strings.Contains(squeeze(text), squeeze(part)) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
