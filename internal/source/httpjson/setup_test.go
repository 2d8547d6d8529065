package httpjson

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
)

// Three ways to describe the toy chain.
const (
	paths    = "height: header.n, hash: hash, parent: header.parent, time: header.time"
	restHead = "head: {get: /head, path: height}, "

	byREST  = restHead + "block: {get: '/block/{height}', " + paths + "}"
	byRange = restHead + "page_size: 5, blocks: {post: /blocks, body: '{\"from\": {from}, \"until\": {until}}', path: blocks, " + paths + "}"
	byRPC   = "head: {method: tip}, identity: {method: name}, final: 2, block: {method: block, params: '[\"{height:hex}\", null]', " + paths + "}"
)

// A toy is a chain with a REST and a JSON-RPC interface.
type toy struct {
	t         testing.TB
	url, name string

	mu     sync.Mutex // guards the rest
	blocks []string
	hashes []string
	mined  int
	reads  int
	// rewrite changes the list of blocks in an answer.
	rewrite func([]string) []string
}

func newToy(t testing.TB) *toy {
	c := &toy{t: t, name: "toy", rewrite: slices.Clip[[]string]}
	server := httptest.NewServer(c)
	t.Cleanup(server.Close)
	c.url = server.URL
	return c
}

// mine adds a block for each text, which holds its further members.
func (c *toy) mine(members ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range members {
		n, parent := len(c.blocks), "null"
		if n > 0 {
			parent = strconv.Quote(c.hashes[n-1])
		}
		c.mined++
		c.hashes = append(c.hashes, fmt.Sprint("h", c.mined))
		c.blocks = append(c.blocks, fmt.Sprintf("{\"header\": {\"n\": \"%#x\", \"parent\": %s, \"time\": %d},\n \"hash\": %q, %s}", n, parent, 1000+n, c.hashes[n], m))
	}
}

func (c *toy) change(edit func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	edit()
}

func (c *toy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var body struct {
		Method      string
		Params      []string
		From, Until int
	}
	_ = json.NewDecoder(r.Body).Decode(&body) // a GET has none
	read := func(from, until int) []string {
		c.reads++
		return c.rewrite(slices.Clone(c.blocks[min(from, len(c.blocks)):min(until, len(c.blocks))]))
	}
	one := func(text string) string {
		n, _ := strconv.ParseInt(text, 0, 64)
		return append(read(int(n), int(n)+1), "null")[0]
	}
	switch height, isBlock := strings.CutPrefix(r.URL.Path, "/block/"); {
	case isBlock:
		fmt.Fprint(w, one(height))
	case r.URL.Path == "/head":
		fmt.Fprintf(w, `{"height": "%d"}`, len(c.blocks)-1)
	case r.URL.Path == "/blocks":
		blocks := read(body.From, body.Until)
		slices.Reverse(blocks)
		fmt.Fprintf(w, `{"blocks": [%s]}`, strings.Join(blocks, ","))
	case body.Method == "tip":
		fmt.Fprintf(w, `{"id": 1, "result": %d}`, len(c.blocks)-1)
	case body.Method == "name":
		fmt.Fprintf(w, `{"id": 1, "result": %q}`, c.name)
	case body.Method == "block" && len(body.Params) == 2 && strings.HasPrefix(body.Params[0], "0x"):
		fmt.Fprintf(w, `{"id": 1, "result": %s}`, one(body.Params[0]))
	default:
		http.NotFound(w, r)
	}
}

func (c *toy) config(keys, stream string) string {
	return fmt.Sprintf("sources:\n  toy: {type: http, url: [%s], %s}\nstreams:\n  s: {source: toy, %s}\n", c.url, keys, stream)
}

// tryOpen opens the streams on one source.
func (c *toy) tryOpen(keys string, streams ...string) ([]*feed, error) {
	var opened source.Source
	var feeds []*feed
	for _, stream := range streams {
		cfg, err := config.Parse("indexerd.yaml", []byte(c.config(keys, stream)))
		if err != nil {
			return nil, err
		}
		if opened == nil {
			transport, err := source.NewTransport(cfg.Sources[0], nil)
			must(c.t, err)
			if opened, err = Driver.New(cfg.Sources[0], transport); err != nil {
				return nil, err
			}
		}
		asked := source.Selector{Section: cfg.Streams[0].Events}
		if state := cfg.Streams[0].State; state.Present() {
			asked = source.Selector{Section: state, State: true}
		}
		f, err := opened.Open(c.t.Context(), asked)
		if err != nil {
			return nil, err
		}
		feeds = append(feeds, f.(*feed))
	}
	return feeds, nil
}

func (c *toy) open(keys, stream string) *feed {
	c.t.Helper()
	feeds, err := c.tryOpen(keys, stream)
	must(c.t, err)
	return feeds[0]
}

func (c *toy) fetch(f *feed, request source.Request) source.Batch {
	c.t.Helper()
	batch, err := f.Fetch(c.t.Context(), request)
	must(c.t, err)
	must(c.t, batch.Validate(request, f.Info()))
	return batch
}

// expectRows compares each record of a block, as its key, transaction and JSON or error.
func (c *toy) expectRows(f *feed, height int64, want ...string) {
	c.t.Helper()
	var got []string
	for _, raw := range c.fetch(f, source.Request{From: height, To: height}).Records {
		record, err := f.Decode(raw)
		outcome := record.Value.String()
		if err != nil {
			outcome = err.Error()
		}
		got = append(got, strings.TrimSpace(raw.Key+record.Tx+" "+outcome))
	}
	if !slices.Equal(got, want) {
		c.t.Errorf("got\n  %s\nwant\n  %s", strings.Join(got, "\n  "), strings.Join(want, "\n  "))
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t testing.TB, err error, words string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(err), words) {
		t.Errorf("error = %v, want one with %q", err, words)
	}
}
