// Package parquet tests the Parquet sink through the real program, with DuckDB as the reader and SeaweedFS as the store.
package parquet

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/testkit"
)

const finality = 3

// A lake is a project with a sink, and its chain.
type lake struct {
	*testkit.Project
	t      *testing.T
	node   *evm.Node
	random *rand.Rand
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// configWith returns a config with more keys for the sink, and more lines for the stream.
func configWith(sinkKeys, streamLines string) string {
	return `
supervisor: {initial_backoff: 20ms, max_backoff: 100ms}
sinks:
  lake: {type: parquet, streams: [transfers], ` + sinkKeys + `}
sources:
  chain: {type: evm, url: "${NODE_URL}", poll_interval: 20ms, follow: latest}
streams:
  transfers:
    source: chain
    events: {address: "` + evm.Token + `", signature: "Transfer(address indexed from, address indexed to, uint256 value)"}
` + streamLines
}

func newLake(t *testing.T, yaml string) *lake {
	t.Helper()
	testkit.Tool(t, "duckdb")
	l := &lake{Project: testkit.NewProject(t, yaml), t: t, node: evm.New(evm.Behaviour{Finality: finality}), random: rand.New(rand.NewPCG(1, 2))}
	server := httptest.NewServer(l.node)
	t.Cleanup(server.Close)
	l.Env = []string{"NODE_URL=" + server.URL}
	return l
}

// transfers returns a block's logs, with amounts of 256 bits.
func (l *lake) transfers(from int) []evm.Log {
	logs := make([]evm.Log, 1+l.random.IntN(4))
	for i := range logs {
		logs[i] = evm.Transfer(evm.Token, from, l.random.IntN(1000), 0)
		for b := range logs[i].Data {
			logs[i].Data[b] = byte(l.random.Uint32())
		}
	}
	return logs
}

func (l *lake) mine(blocks int) {
	for range blocks {
		l.node.Mine(l.transfers(1)...)
	}
}

func (l *lake) head() int64 {
	blocks := l.node.Blocks()
	return blocks[len(blocks)-1].Number
}

// duckDB runs SQL, in which `files` is the files of a directory, and returns rows as testkit.Rows does. It loads no extension.
func duckDB(t *testing.T, dir, sql string) ([]string, error) {
	const setUp = "SET autoinstall_known_extensions = false; SET autoload_known_extensions = false; CREATE VIEW files AS FROM read_parquet('%s');"
	output, err := testkit.TryTool(t, "", "duckdb", "-list", "-noheader", "-nullvalue", "", "-c", fmt.Sprintf(setUp, filepath.Join(dir, "*.parquet"))+sql)
	if err != nil {
		return nil, fmt.Errorf("%w: %s", err, output)
	}
	return strings.Split(strings.TrimSuffix(output, "\n"), "\n"), nil
}

// difference compares DuckDB's reading of a directory with the table's final rows, and returns "" if they are equal.
// Each side also computes with the amounts, so they are exact as numbers too.
func (l *lake) difference(dir, moreColumns string) string {
	columns := `_height, _index, _tx, "from", "to", value` + moreColumns
	want := l.TryRows(fmt.Sprintf(`SELECT %s, extract(epoch FROM _time)::bigint, sum(value) OVER () FROM transfers WHERE _height <= %d ORDER BY 1, 2`, columns, l.head()-finality))
	got, err := duckDB(l.t, dir, "SELECT "+columns+", epoch(_time)::bigint, (SELECT sum(value::bignum) FROM files) FROM files ORDER BY 1, 2")
	switch {
	case err != nil:
		return err.Error()
	case !slices.Equal(got, want):
		return fmt.Sprintf("the files have %d rows, the first of them %s, and the table %d, %s", len(got), got[0], len(want), cmp.Or(want...))
	}
	return ""
}
