// Package evm tests the real program against anvil or geth, recorded Ethereum data and simulated nodes.
package evm

import (
	"bufio"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/testkit"
)

const transferSignature = "Transfer(address indexed from, address indexed to, uint256 value)"

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// example copies an example. Its streams retry and poll without delay, and env holds its variables.
func example(t *testing.T, name, url string, env ...string) *testkit.Project {
	t.Helper()
	p := testkit.NewProject(t, "")
	p.CopyDir(filepath.Join(testkit.Root(t), "examples", name))
	p.WriteFile("indexerd.yaml", strings.ReplaceAll(p.ReadFile("indexerd.yaml"), "type: evm\n", "type: evm\n    poll_interval: 20ms\n")+impatient)
	p.Env = append(env, "NODE_URL="+url)
	return p
}

const impatient = "\nsupervisor: {initial_backoff: 20ms, max_backoff: 100ms}\n"

// project has the source `chain`, which follows the tip, and the given streams.
func project(t *testing.T, url, streams string) *testkit.Project {
	t.Helper()
	return testkit.NewProject(t, "sources:\n  chain: {type: evm, follow: latest, poll_interval: 20ms, url: "+url+"}\nstreams:"+streams+impatient)
}

// pollOnce is for tests that count a node's calls, to which polls add as long as a run lasts.
func pollOnce(p *testkit.Project) {
	edit(p, "poll_interval: 20ms", "poll_interval: 1h")
}

func serve(t *testing.T, node http.Handler) string {
	server := httptest.NewServer(node)
	t.Cleanup(server.Close)
	return server.URL
}

var listening = regexp.MustCompile(`127\.0\.0\.1:\d+`)

// launch starts a node that prints its address, and returns its URL.
func launch(t *testing.T, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // it is killed with the test's context
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if address := listening.FindString(lines.Text()); address != "" {
			go func() { _, _ = io.Copy(io.Discard, stdout) }()
			return "http://" + address
		}
	}
	t.Fatalf("%s ended without listening", program)
	return ""
}

func exchange(t *testing.T, method, url, body string, into any) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	must(t, err)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer func() { _ = response.Body.Close() }()
	must(t, json.UnmarshalRead(response.Body, into))
}

func wantRows(t *testing.T, p *testkit.Project, sql string, want ...string) {
	t.Helper()
	if got := p.Rows(sql); !slices.Equal(got, want) {
		t.Errorf("%s:\n got %q\nwant %q", sql, got, want)
	}
}

func awaitRows(t *testing.T, p *testkit.Project, sql string, want ...string) {
	t.Helper()
	var got []string
	defer func() {
		if !slices.Equal(got, want) {
			t.Logf("\n got %q\nwant %q", got, want)
		}
	}()
	testkit.Eventually(t, sql, func() bool {
		got = p.TryRows(sql)
		return slices.Equal(got, want)
	})
}

func awaitStream(t *testing.T, daemon *testkit.Process, name, what string, holds func(status.Stream) bool) (stream status.Stream) {
	t.Helper()
	testkit.Eventually(t, name+" "+what, func() bool {
		stream = daemon.Stream(name)
		return stream.Name == name && holds(stream)
	})
	return stream
}

func awaitCheckpoint(t *testing.T, daemon *testkit.Process, name string, height int64) status.Stream {
	t.Helper()
	return awaitStream(t, daemon, name, "to reach its checkpoint", func(s status.Stream) bool { return s.CheckpointHeight == height })
}
