package httpjson_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/testkit"
)

// largeBlocks serves an empty block and then sixteen that each hold count copies of a record, and starts a daemon on them.
func largeBlocks(t *testing.T, memory, record string, count int) (*testkit.Project, *testkit.Process) {
	records := strings.Repeat(record+",", count-1) + record
	node := http.NewServeMux()
	node.HandleFunc("/head", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, 16) })
	node.HandleFunc("/block/0", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"n": 0, "txs": []}`) })
	node.HandleFunc("/block/{height}", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"n": %s, "txs": [%s]}`, r.PathValue("height"), records)
	})
	server := httptest.NewServer(node)
	t.Cleanup(server.Close)
	p := testkit.NewProject(t, fmt.Sprintf(`
memory: %s
sources:
  chain: {type: http, url: %q, final: 0, head: {get: /head}, block: {get: "/block/{height}", height: n}}
streams:
  txs: {source: chain, events: {records: "txs[*]"}, columns: {a: data.a}}
`, memory, server.URL))
	return p, p.Start()
}

// expectHeapWithin compares the most heap that the daemon has taken from the system.
func expectHeapWithin(t *testing.T, daemon *testkit.Process, mebibytes float64) {
	t.Helper()
	_, metrics := daemon.Get("/metrics")
	bytes, err := strconv.ParseFloat(regexp.MustCompile(`\ngo_memstats_heap_sys_bytes (\S+)`).FindStringSubmatch(metrics)[1], 64)
	t.Logf("the heap reached %.0f MiB", bytes/(1<<20))
	if err != nil || bytes > mebibytes*(1<<20) {
		t.Errorf("the heap passed %.0f MiB: %v", mebibytes, err)
	}
}

func TestLargeBlocksAreIndexedWithinMemory(t *testing.T) {
	p, daemon := largeBlocks(t, "64MiB", `{"a":"0123456789012345678901234567890123456789"}`, 50_000)
	daemon.WaitSynced()
	expect(t, p.Rows(`SELECT count(*), count(DISTINCT _height) FROM txs`), []string{"800000|16"})
	expectHeapWithin(t, daemon, 160)
	_, metrics := daemon.Get("/metrics")
	for _, name := range []string{"calls", "bytes"} {
		if !regexp.MustCompile(`\nindexerd_source_` + name + `_total\{source="chain"\} [1-9]`).MatchString(metrics) {
			t.Errorf("the source's %s are not counted", name)
		}
	}
}

func TestABlockOfTooManyRecordsIsRefusedWithinMemory(t *testing.T) {
	_, daemon := largeBlocks(t, "512MiB", `{"a":1}`, 2_500_000)
	testkit.Eventually(t, "the stream to fail", func() bool { return daemon.Stream("txs").State == status.Failed })
	if s := daemon.Stream("txs"); !strings.Contains(s.LastError.Message, "block 1: its records do not fit in memory") || s.CheckpointHeight != 0 {
		t.Errorf("at height %d: %s", s.CheckpointHeight, s.LastError.Message)
	}
	expectHeapWithin(t, daemon, 1024)
}
