package testkit

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/indexerd/indexerd/internal/status"
)

// A Process is a running indexerd.
type Process struct {
	Addresses

	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr output
	exited         chan struct{}
}

func (p *Project) launch(listen Addresses, args []string) *Process {
	p.t.Helper()
	cmd := exec.Command(cmp.Or(p.Program, Binary(p.t)), args...)
	process := &Process{Addresses: listen, t: p.t, cmd: cmd, stdout: newOutput(p.t), stderr: newOutput(p.t), exited: make(chan struct{})}
	cmd.Dir, cmd.Env = p.Dir, p.environment(listen)
	cmd.Stdout, cmd.Stderr = process.stdout.file, process.stderr.file
	must(p.t, cmd.Start())
	go func() {
		defer close(process.exited)
		_ = cmd.Wait() // the outcome is in ProcessState
	}()
	p.t.Cleanup(process.Kill)
	return process
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Logs returns what the process has written to stderr so far.
func (p *Process) Logs() string { return p.stderr.String() }

// Stdout returns what the process has written to stdout so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Signal sends a signal.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.t.Fatalf("sending %v: %v\n%s", signal, err, p.Logs())
	}
}

// Wait waits for the process to end by itself.
func (p *Process) Wait() Result {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Fatalf("indexerd %s does not end:\n%s", strings.Join(p.cmd.Args[1:], " "), lastLines(p.Logs(), 60))
	}
	return Result{Stdout: p.Stdout(), Stderr: p.Logs(), Code: p.cmd.ProcessState.ExitCode()}
}

// Stop sends SIGTERM, and waits for the process to end.
func (p *Process) Stop() Result {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Kill sends SIGKILL, and waits for the process to end.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // fails only if it has ended
	<-p.exited
}

// Get waits for the HTTP listener, and returns its answer for a path.
func (p *Process) Get(path string) (code int, body string) {
	p.t.Helper()
	return p.request(http.MethodGet, "http://"+p.HTTP+path, "")
}

// Query waits for the GraphQL listener, and returns its answer to a query.
func (p *Process) Query(query string) string {
	p.t.Helper()
	request, err := json.Marshal(map[string]string{"query": query})
	must(p.t, err)
	_, body := p.request(http.MethodPost, "http://"+p.GraphQL+"/graphql", string(request))
	return body
}

var client = &http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}

func (p *Process) request(method, url, content string) (code int, body string) {
	p.t.Helper()
	Eventually(p.t, "an answer from "+url, func() bool {
		if p.Exited() {
			p.t.Fatalf("indexerd has ended:\n%s", p.Logs())
		}
		request, err := http.NewRequest(method, url, strings.NewReader(content))
		must(p.t, err)
		request.Header.Set("Content-Type", "application/json")
		response, err := client.Do(request)
		if err != nil {
			return false
		}
		defer func() { _ = response.Body.Close() }()
		text, err := io.ReadAll(response.Body)
		code, body = response.StatusCode, string(text)
		return err == nil
	})
	return code, body
}

// quotedInteger matches a 64-bit field, which the REST API writes as a string.
var quotedInteger = regexp.MustCompile(`("(?:\w+_heights?|restart_count|records|commits|parser_skips|\w+_failures|quarantined|pending|untraced|rewinds)":\s*)"(-?\d+)"`)

// Status returns the daemon's answer to GET /v1/status.
func (p *Process) Status() status.Status {
	p.t.Helper()
	var body string
	Eventually(p.t, "the status", func() bool {
		var code int
		code, body = p.Get("/v1/status")
		return code == http.StatusOK
	})
	var answer struct {
		StartedAt time.Time `json:"started_at"`
		Replica   string
		Streams   []status.Stream
		Webhooks  []status.Stream
		Sinks     []status.Stream
	}
	if err := json.Unmarshal([]byte(quotedInteger.ReplaceAllString(body, "$1$2")), &answer); err != nil {
		p.t.Fatalf("reading the status %s: %v", body, err)
	}
	return status.Status{StartedAt: answer.StartedAt, Replica: answer.Replica, Streams: answer.Streams, Webhooks: answer.Webhooks, Sinks: answer.Sinks}
}

// Stream returns one job of Status, or the zero value if there is none of that name yet.
func (p *Process) Stream(name string) status.Stream {
	p.t.Helper()
	all := p.Status()
	for _, s := range all.All() {
		if s.Name == name {
			return s
		}
	}
	return status.Stream{}
}

// WaitSynced waits until every stream is healthy and caught up with the head that the daemon has seen.
func (p *Process) WaitSynced() {
	p.t.Helper()
	Eventually(p.t, "every stream to catch up", func() bool {
		code, _ := p.Get("/readyz?synced")
		return code == http.StatusOK
	})
}
