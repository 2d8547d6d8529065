package changes_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	sim "github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/testkit"
)

// The chain has transfers of the tokens 1 to tokens. The factories announce them.
const (
	tokens                     = 6
	oddFactory, evenFactory    = 101, 102
	transferEvent, createEvent = "Transfer(address indexed from, address indexed to, uint256 value)", "Created(address token)"
)

// A logQuery is an eth_getLogs for a range of heights.
type logQuery struct {
	from, to  int64
	addresses []string
}

// A reuseRig is a project whose node tells what it was asked for.
type reuseRig struct {
	*fixture
	// streams is the config, as YAML by name.
	streams    map[string]string
	sourceKeys string

	mu      sync.Mutex // guards the next two
	queries []logQuery
	// onCall, unless nil, sees the body of each request.
	onCall func(body string)
}

func newReuseRig(t *testing.T, blocks int, behaviour sim.Behaviour) *reuseRig {
	t.Parallel()
	r := &reuseRig{fixture: &fixture{Project: testkit.NewProject(t, ""), t: t, node: sim.New(behaviour)}, streams: map[string]string{}}
	r.grow(blocks)
	r.server = httptest.NewServer(r)
	t.Cleanup(r.server.Close)
	r.Env = []string{"NODE_URL=" + r.server.URL}
	return r
}

// grow mines blocks in which most tokens have a transfer. Token n is announced at the height 3n.
func (r *reuseRig) grow(blocks int) {
	for range blocks {
		height := len(r.node.Blocks())
		var logs []sim.Log
		for token := 1; token <= tokens; token++ {
			if (height+token)%4 != 0 {
				logs = append(logs, sim.Transfer(sim.Address(token), 1, 10+(height+token)%3, 100*height+token))
			}
			if height == 3*token {
				logs = append(logs, sim.Log{Address: sim.Address(evenFactory - token%2), Topics: []string{sim.Topic("Created(address)")}, Data: sim.Data(token)})
			}
		}
		r.node.Mine(logs...)
	}
}

func (r *reuseRig) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body)
	request.Body = io.NopCloser(bytes.NewReader(body))
	r.mu.Lock()
	r.queries = append(r.queries, logQueriesIn(body)...)
	onCall := r.onCall
	r.mu.Unlock()
	if onCall != nil {
		onCall(string(body))
	}
	r.node.ServeHTTP(w, request)
}

var filterPattern = regexp.MustCompile(`\{"fromBlock"[^}]*\}`)

func logQueriesIn(body []byte) (queries []logQuery) {
	for _, text := range filterPattern.FindAll(body, -1) {
		var filter struct {
			FromBlock, ToBlock string
			Address            []string
		}
		_ = json.Unmarshal(text, &filter) // a filter that is misread counts as one for every address
		from, _ := strconv.ParseInt(filter.FromBlock, 0, 64)
		to, _ := strconv.ParseInt(filter.ToBlock, 0, 64)
		queries = append(queries, logQuery{from, to, filter.Address})
	}
	return queries
}

// onceAt runs an action when the node first gets a request with some text, and holds that request meanwhile.
func (r *reuseRig) onceAt(text string, action func()) {
	once := sync.OnceFunc(action)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.onCall = func(body string) {
		if strings.Contains(body, text) {
			once()
		}
	}
}

func addressList(numbers ...int) string {
	quoted := make([]string, len(numbers))
	for i, n := range numbers {
		quoted[i] = strconv.Quote(sim.Address(n))
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

// transfersOf spells a stream. Each of selector and keys is empty, or YAML that ends in a comma.
func transfersOf(selector, keys string) string {
	return fmt.Sprintf("{%s source: eth, events: {%s signature: %q}}", keys, selector, transferEvent)
}

func ofTokens(numbers ...int) string { return "address: " + addressList(numbers...) + "," }

const ofChildren = "address: {stream: created, column: token},"

func createdBy(factories ...int) string {
	return fmt.Sprintf("{source: eth, events: {address: %s, signature: %q}}", addressList(factories...), createEvent)
}

func (r *reuseRig) config(streams map[string]string) string {
	text := "sources:\n  eth: {" + r.sourceKeys + " type: evm, url: \"${NODE_URL}\", poll_interval: 20ms}\nstreams:\n"
	for _, name := range slices.Sorted(maps.Keys(streams)) {
		text += "  " + name + ": " + streams[name] + "\n"
	}
	return text
}

// set edits one stream of the config, or with no text removes it.
func (r *reuseRig) set(name, text string) {
	r.streams[name] = text
	if text == "" {
		delete(r.streams, name)
	}
	r.WriteFile("indexerd.yaml", r.config(r.streams))
}

// asked runs a command, and returns what the node was asked for meanwhile: for each token, or for "any", its heights.
func (r *reuseRig) asked(command ...string) map[string][]int64 {
	r.t.Helper()
	r.mu.Lock()
	r.queries = nil
	r.mu.Unlock()
	r.MustRun(command...)
	r.mu.Lock()
	defer r.mu.Unlock()
	heights := map[string][]int64{}
	for _, q := range r.queries {
		if q.addresses == nil {
			q.addresses = []string{"any"}
		}
		for _, address := range q.addresses {
			heights[address] = append(heights[address], heightsIn(q.from, q.to)...)
		}
	}
	for address, all := range heights {
		slices.Sort(all)
		all = slices.Compact(all)
		// A lone height is a probe, by which the source sees whether the node still has its history.
		isLone := func(height int64) bool { return !slices.Contains(all, height-1) && !slices.Contains(all, height+1) }
		heights[address] = slices.DeleteFunc(slices.Clone(all), isLone)
	}
	maps.DeleteFunc(heights, func(_ string, all []int64) bool { return len(all) == 0 })
	return heights
}

func heightsIn(from, to int64) (heights []int64) {
	for height := from; height <= to; height++ {
		heights = append(heights, height)
	}
	return heights
}

// reads holds, by the number of an address, the first and last height that the node is asked for.
type reads map[int][2]int64

// expectRun runs once, and compares what the node is asked for.
func (r *reuseRig) expectRun(want reads) {
	r.t.Helper()
	wanted := map[string][]int64{}
	for n, heights := range want {
		wanted[sim.Address(n)] = heightsIn(heights[0], heights[1])
	}
	got := r.asked("run", "--once")
	if !maps.EqualFunc(got, wanted, slices.Equal) {
		r.t.Errorf("the node was asked for\n%v, want\n%v", got, wanted)
	}
}

// expectClean compares a stream's rows and raw records with those of a run in an empty database.
func (r *reuseRig) expectClean(name string) {
	r.t.Helper()
	alone := map[string]string{name: r.streams[name]}
	if strings.Contains(r.streams[name], ofChildren) {
		alone["created"] = r.streams["created"]
	}
	clean := testkit.NewProject(r.t, r.config(alone))
	clean.Env = r.Env
	clean.MustRun("run", "--once")
	expectAlike(r.t, r.Project, clean, name)
}

func expectAlike(t *testing.T, got, want *testkit.Project, stream string) {
	t.Helper()
	rows := "SELECT t::text FROM " + stream + " AS t ORDER BY 1"
	if !slices.Equal(got.Rows(rows), want.Rows(rows)) {
		t.Errorf("%s has the rows\n%q, and after a clean run\n%q", stream, got.Rows(rows), want.Rows(rows))
	}
	gotRaw, wantRaw := got.MustRun("raw", stream).Stdout, want.MustRun("raw", stream).Stdout
	if gotRaw != wantRaw {
		t.Errorf("%s has the raw records\n%.2000s\nand after a clean run\n%.2000s", stream, gotRaw, wantRaw)
	}
}

// expectForecast compares the lines in which `check` says what is copied.
func (r *reuseRig) expectForecast(want ...string) {
	r.t.Helper()
	got := forecastOf(r.Project)
	if !slices.Equal(got, want) {
		r.t.Errorf("check says\n%q, want\n%q", got, want)
	}
}

func forecastOf(p *testkit.Project) (lines []string) {
	for line := range strings.Lines(p.MustRun("check").Stdout) {
		stretch, isStretch := strings.CutPrefix(strings.TrimSpace(line), "- ")
		if isStretch {
			lines = append(lines, stretch)
		}
	}
	return lines
}
