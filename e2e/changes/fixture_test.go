// Package changes_test edits the config of the real program, and damages and mends its tables.
package changes_test

import (
	"fmt"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	sim "github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/testkit"
)

const base = `
sources:
  eth: {type: evm, url: "${NODE_URL}", poll_interval: 20ms}
streams:
  transfers:
    source: eth
    events: {address: "` + sim.Token + `", signature: "Transfer(address indexed from, address indexed to, uint256 value)"}
    columns:
      to: {path: data.to, index: true}
      value: data.value
rollups:
  received:
    - {from: transfers, by: {to: to}, sum: {total: value}, last: {latest: value}}
views:
  big: SELECT * FROM transfers WHERE value > 50
  bigger: SELECT count(*) AS n FROM big
`

const addColumn = "value: data.value\n      from: data.from"

type fixture struct {
	*testkit.Project
	t      *testing.T
	node   *sim.Node
	server *httptest.Server
}

// newFixture makes a chain in which block h has transfers of the amounts h, h+1, and so on.
func newFixture(t *testing.T, blocks, transfers int) *fixture {
	t.Parallel()
	f := &fixture{Project: testkit.NewProject(t, base), t: t, node: sim.New(sim.Behaviour{})}
	f.mine(blocks, transfers)
	f.server = httptest.NewServer(f.node)
	t.Cleanup(f.server.Close)
	f.Env = []string{"NODE_URL=" + f.server.URL}
	return f
}

func (f *fixture) mine(blocks, transfers int) {
	for height := len(f.node.Blocks()); blocks > 0; height, blocks = height+1, blocks-1 {
		logs := make([]sim.Log, transfers)
		for i := range logs {
			logs[i] = sim.Transfer(sim.Token, 1, 10+(height+i)%5, height+i)
		}
		f.node.Mine(logs...)
	}
}

// edit writes the base config with some pairs of old and new text replaced.
func (f *fixture) edit(pairs ...string) {
	f.t.Helper()
	text := base
	for pair := range slices.Chunk(pairs, 2) {
		if !strings.Contains(text, pair[0]) {
			f.t.Fatalf("the config has no %q", pair[0])
		}
		text = strings.Replace(text, pair[0], pair[1], 1)
	}
	f.WriteFile("indexerd.yaml", text)
}

func (f *fixture) once() {
	f.t.Helper()
	f.MustRun("run", "--once")
}

// onceWithoutHistory is once for a change that raw records must suffice for.
func (f *fixture) onceWithoutHistory() {
	f.t.Helper()
	before := f.node.Calls("eth_getLogs")
	f.once()
	if made := f.node.Calls("eth_getLogs") - before; made > 0 {
		f.t.Errorf("%d requests for history", made)
	}
}

func (f *fixture) expect(sql string, want ...string) {
	f.t.Helper()
	if got := f.Rows(sql); !slices.Equal(got, want) {
		f.t.Errorf("%s\n got %q\nwant %q", sql, got, want)
	}
}

func (f *fixture) expectCount(table string, want int) {
	f.t.Helper()
	f.expect("SELECT count(*) FROM "+table, fmt.Sprint(want))
}

func (f *fixture) expectExactRollup() {
	f.t.Helper()
	f.expect(`SELECT "to", total, latest FROM received ORDER BY 1`,
		f.Rows(`SELECT "to", sum(value), (array_agg(value ORDER BY _height DESC, _index DESC))[1] FROM transfers GROUP BY 1 ORDER BY 1`)...)
}

// expectExit runs a command, and looks for some words in all that it prints.
func (f *fixture) expectExit(code int, command string, words ...string) {
	f.t.Helper()
	result := f.Run(strings.Fields(command)...)
	printed := result.Stdout + result.Stderr
	if result.Code != code || slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(printed, w) }) {
		f.t.Errorf("%s: want exit %d and %q, got exit %d and\n%s", command, code, words, result.Code, printed)
	}
}
