package evm

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/indexerd/indexerd/internal/testkit"
)

// An evmnode is a mock that was written apart from indexerd, and knows what a right table holds.
type evmnode struct {
	t        *testing.T
	url, dir string
}

func startEVMNode(t *testing.T, flags ...string) evmnode {
	t.Helper()
	dir, program := testkit.Shared(t, "bench/evmnode"), filepath.Join(t.TempDir(), "evmnode")
	if output, err := exec.CommandContext(t.Context(), "go", "build", "-C", dir, "-buildvcs=false", "-o", program, ".").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return evmnode{t, launch(t, program, append(flags, "-listen", "127.0.0.1:0")...), dir}
}

type expectation struct {
	Rows           int    `json:"rows"`
	ValueSum       string `json:"value_sum"`
	RowsDigest     string `json:"rows_digest"`
	BalancesDigest string `json:"balances_digest"`
}

func (n evmnode) post(format string, args ...any) {
	exchange(n.t, http.MethodPost, n.url+fmt.Sprintf(format, args...), "", new(struct{}))
}

// compare returns how the tables of the ERC-20 example differ from the node's chain, or nil.
func (n evmnode) compare(p *testkit.Project) error {
	var got, want expectation
	exchange(n.t, http.MethodGet, n.url+"/expect", "", &want)
	query, err := os.ReadFile(filepath.Join(n.dir, "expect.sql"))
	must(n.t, err)
	const transfers = "SELECT _height, _index, extract(epoch FROM _time)::bigint, _tx, sender, receiver, value FROM transfers"
	if rows := p.TryRows(strings.Replace(string(query), ":transfers", transfers, 1)); rows != nil {
		must(n.t, json.Unmarshal([]byte(rows[0]), &got))
	}
	if got != want {
		return fmt.Errorf("the table has %+v, want %+v", got, want)
	}
	digest := p.TryRows("SELECT md5(string_agg(holder || ':' || balance, ',' ORDER BY holder)) FROM balances WHERE balance <> 0")
	if !slices.Equal(digest, []string{want.BalancesDigest}) {
		return fmt.Errorf("the rollup's digest is %s, want %s", digest, want.BalancesDigest)
	}
	return nil
}

func TestBalancesEqualTheNodes(t *testing.T) {
	t.Parallel()
	node := startEVMNode(t, "-blocks", "400", "-finality", "0")
	p := example(t, "evm-erc20", node.url)
	p.MustRun("run", "--once")
	must(t, node.compare(p))
}

func TestASparseChainTakesFewCalls(t *testing.T) {
	t.Parallel()
	node := startEVMNode(t, "-blocks", "20000", "-logs", "1", "-finality", "0")
	p := example(t, "evm-erc20", node.url)
	pollOnce(p)
	p.MustRun("run", "--once")
	var stats struct {
		Calls int `json:"calls"`
	}
	if exchange(t, http.MethodGet, node.url+"/stats", "", &stats); stats.Calls == 0 || stats.Calls >= 200 {
		t.Errorf("%d calls for 20,000 blocks", stats.Calls)
	}
	must(t, node.compare(p))
}

func TestEveryFaultWithReorgsAndCrashes(t *testing.T) {
	for seed, timestamps := range []string{"true", "false"} {
		t.Run("timestamps "+timestamps, func(t *testing.T) {
			t.Parallel()
			node := startEVMNode(t, "-blocks", "300", "-logs", "7", "-every", fmt.Sprint(1+seed), "-holders", "50", "-finality", "16",
				"-max-logs", "200", "-max-range", "40", "-max-batch", "10", "-block-timestamp="+timestamps)
			node.post("/faults?error=0.08&throttle=0.01&truncate=0.08&lag=0.2")
			p, random := example(t, "evm-erc20", node.url, "FOLLOW=latest"), rand.New(rand.NewPCG(uint64(seed), 0))
			daemon := p.Start()
			for range 4 {
				for range 15 {
					depth := 1 + random.IntN(12)
					node.post("/reorg?depth=%d&length=%d", depth, depth+random.IntN(3))
					time.Sleep(time.Duration(random.IntN(80)) * time.Millisecond) // so that reorgs land in every phase
				}
				testkit.Eventually(t, "the tables to equal the chain", func() bool { return node.compare(p) == nil })
				node.post("/mine?n=%d", random.IntN(30))
				daemon.Kill()
				daemon = p.Start()
			}
		})
	}
}
