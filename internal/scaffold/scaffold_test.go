package scaffold

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
)

// proposer is a source that only proposes.
type proposer struct {
	source.Source
	proposal source.Scaffold
	hints    source.Hints
}

func (p *proposer) Close() error { return nil }

func (p *proposer) Scaffold(_ context.Context, hints source.Hints) (source.Scaffold, error) {
	p.hints = hints
	return p.proposal, nil
}

func (p *proposer) request(file string) Request {
	open := func(config.Source, *source.Transport) (source.Source, error) { return p, nil }
	return Request{File: file, URL: "http://127.0.0.1:1", Driver: source.Driver{Type: "toy", New: open}}
}

func proposing(names ...string) *proposer {
	p := new(proposer)
	for _, name := range names {
		p.proposal.Streams = append(p.proposal.Streams, source.Proposal{Name: name, Comment: name, Selector: [][2]string{{"name", name}}})
	}
	return p
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fileWith(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "indexerd.yaml")
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func expectText(t *testing.T, path, want string) {
	t.Helper()
	got, err := os.ReadFile(path)
	check(t, err)
	if string(got) != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestAChainsWordsStayText(t *testing.T) {
	names := []string{"tokenID", "token_id", "2fa", "null", "日本", "a\nlog: {level: x}\u2028b: ${HOME}\t\"#", strings.Repeat("x", 70)}
	r := proposing(names...).request(filepath.Join(t.TempDir(), "new", "indexerd.yaml"))
	result, err := Write(t.Context(), r)
	check(t, err)
	want := []string{"token_id", "token_id_2", "stream_2fa", "null", "stream", "a_log_level_x_b_home", strings.Repeat("x", 58)}
	if !slices.Equal(result.Streams, want) {
		t.Errorf("got %q, want %q", result.Streams, want)
	}
	c, err := config.Load(r.File)
	check(t, err)
	for i, s := range c.Streams {
		if got := s.Events.Get("name").Text(); got != names[i] {
			t.Errorf("got %q, want %q", got, names[i])
		}
	}
}

func TestNamesDoNotClashInGraphQL(t *testing.T) {
	p := proposing("Vote", "VoteAggregate", "Numeric", "OrderBy", "timestamp", "PoolByPk", "Pool")
	r := p.request(filepath.Join(t.TempDir(), "indexerd.yaml"))
	r.URL, r.Hints.Addresses = " "+r.URL+" ", []string{" 0x11\n"}
	result, err := Write(t.Context(), r)
	check(t, err)
	want := []string{"vote", "vote_aggregate_2", "numeric_2", "order_by_2", "timestamp_2", "pool_by_pk", "pool_2"}
	if !slices.Equal(result.Streams, want) || !slices.Equal(p.hints.Addresses, []string{"0x11"}) {
		t.Errorf("got %q for the address %q, want %q", result.Streams, p.hints.Addresses, want)
	}
}

func TestTheUsersTextIsKept(t *testing.T) {
	// Lines that start with + are those to be added.
	const edited = `# mine
streams:
    ping:   # first
        source: toy
        events: {name: Ping}
        where: |
            a > 1
+
+    # Ping
+    ping_2:
+        source: toy_2
+        events:
+            name: Ping

# the nodes
sources:
  toy: {type: toy, url: "http://127.0.0.1:2"}
+
+  toy_2:
+    type: toy
+    url: http://127.0.0.1:1
# the end
`
	for name, save := range map[string]func(string) string{
		"plain":   func(text string) string { return text },
		"Windows": func(text string) string { return byteOrderMark + strings.ReplaceAll(text, "\n", "\r\n") },
	} {
		t.Run(name, func(t *testing.T) {
			kept := slices.DeleteFunc(strings.SplitAfter(edited, "\n"), func(line string) bool { return strings.HasPrefix(line, "+") })
			r := proposing("Ping").request(fileWith(t, save(strings.Join(kept, ""))))
			for range 2 {
				_, err := Write(t.Context(), r)
				check(t, err)
				expectText(t, r.File, save(strings.ReplaceAll(edited, "+", "")))
			}
			if info, _ := os.Stat(r.File); info.Mode() != 0o600 {
				t.Errorf("the mode became %v", info.Mode())
			}
		})
	}
}

func TestTheOnlySourceOfItsTypeNeedsNoURL(t *testing.T) {
	const before = `sources: {node: {type: toy, url: "http://127.0.0.1:2"}}`
	r := proposing("Ping").request(fileWith(t, before))
	r.URL, r.Prefix, r.Start = "", "old", "7"
	_, err := Write(t.Context(), r)
	check(t, err)
	expectText(t, r.File, before+"\n\nstreams:\n  # Ping\n  old_ping:\n    source: node\n    start: 7\n    events:\n      name: Ping\n")
}

func TestVariablesStayVariablesAndPathsStartAtTheConfig(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("TEST_KEY", "secret")
	p := proposing("Ping")
	r := p.request("app/indexerd.yaml")
	r.Headers, r.Hints.ABI = map[string]string{"authorization": "Bearer ${TEST_KEY}"}, "abi/token.json"
	_, err := Write(t.Context(), r)
	check(t, err)
	if text, _ := os.ReadFile(r.File); !strings.Contains(string(text), `authorization: "Bearer ${TEST_KEY}"`) {
		t.Errorf("got:\n%s", text)
	}
	if p.hints.ABI != "../abi/token.json" {
		t.Errorf("the ABI is %s", p.hints.ABI)
	}
}

func TestARefusalChangesNothing(t *testing.T) {
	for want, c := range map[string]struct{ text, file, start string }{
		"has its entries indented below it": {text: "streams: {}\n"},
		"unknown key":                       {text: "stream:\n"},
		"exists with other content":         {file: "indexerd.yaml"},
		"outside the config's directory":    {file: "../abi.yaml"},
		"nothing was written":               {start: "-1"},
	} {
		p := proposing("Ping")
		if c.file != "" {
			p.proposal.Files = map[string][]byte{c.file: []byte("abi")}
		}
		r := p.request(fileWith(t, c.text))
		r.Start = c.start
		if _, err := Write(t.Context(), r); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		expectText(t, r.File, c.text)
	}
}
