// Package aleo tests the built program against simulated and recorded Aleo chains.
package aleo

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	sim "github.com/indexerd/indexerd/internal/sim/aleo"
	"github.com/indexerd/indexerd/internal/testkit"
)

const sources = "sources:\n  aleo: {type: aleo, url: \"${NODE_URL}\", poll_interval: 20ms}\n"

// project makes a project whose NODE_URL leads to a node.
func project(t *testing.T, node http.Handler, yaml string) *testkit.Project {
	server := httptest.NewServer(node)
	t.Cleanup(server.Close)
	p := testkit.NewProject(t, yaml)
	p.Env = append(p.Env, "NODE_URL="+server.URL+"/v2/testnet")
	return p
}

func generated(blocks int64) (*sim.Node, *sim.Generator) {
	node := sim.NewNode(1)
	generator := sim.NewGenerator(node, 8)
	generator.Mine(blocks, 1)
	return node, generator
}

func wantRows(t *testing.T, p *testkit.Project, sql string, want ...string) {
	t.Helper()
	if got := p.Rows(sql); !slices.Equal(got, want) {
		t.Errorf("%s\ngot:\n%s\nwant:\n%s", sql, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// entries returns a mapping as sorted lines of key=value, without white space.
func entries(node *sim.Node, program, mapping string) (lines []string) {
	for key, text := range node.Mapping(program, mapping) {
		lines = append(lines, key+"="+strings.Join(strings.Fields(text), ""))
	}
	slices.Sort(lines)
	return lines
}

// sorted selects an expression in the order of entries.
func sorted(expression, table string) string {
	return "SELECT (" + expression + `) COLLATE "C" FROM ` + table + " ORDER BY 1"
}

// arguments returns the finalize arguments of a function's accepted calls.
func arguments(node *sim.Node, program, function string) (lines []string) {
	for _, c := range node.Executed(program, function) {
		lines = append(lines, strings.Join(c.Finalize, "|"))
	}
	return lines
}
