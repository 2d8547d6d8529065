package evm

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	sim "github.com/indexerd/indexerd/internal/sim/evm"
)

// An echoNode is a distant simulated node whose contracts return their argument.
type echoNode struct {
	*sim.Node
	reads, batches atomic.Int64
}

func (n *echoNode) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	time.Sleep(30 * time.Millisecond)
	body, _ := io.ReadAll(request.Body) // a request that broke off fails further on
	if !bytes.Contains(body, []byte(`"eth_call"`)) {
		request.Body = io.NopCloser(bytes.NewReader(body))
		n.Node.ServeHTTP(w, request)
		return
	}
	var calls []struct {
		ID     int                 `json:"id"`
		Params []map[string]string `json:"params"`
	}
	if err := json.Unmarshal([]byte("["+strings.Trim(string(body), "[]")+"]"), &calls); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	n.batches.Add(1)
	n.reads.Add(int64(len(calls)))
	answers := make([]string, len(calls))
	for i, call := range calls {
		answers[i] = fmt.Sprintf(`{"id":%d,"result":"0x%s"}`, call.ID, call.Params[0]["data"][len("0x12345678"):])
	}
	fmt.Fprintf(w, "[%s]", strings.Join(answers, ","))
}

func TestManyReadsGoInFullBatchesAndOnlyOnce(t *testing.T) {
	t.Parallel()
	const blocks, logsEach, distinctEach = 400, 50, 25
	node := &echoNode{Node: sim.New(sim.Behaviour{})}
	for block := range blocks {
		logs := make([]sim.Log, logsEach)
		for i := range logs {
			logs[i] = sim.Transfer(sim.Token, 1, 2, block*distinctEach+i%distinctEach)
		}
		node.Mine(logs...)
	}
	p := project(t, serve(t, node), `
  transfers:
    source: chain
    events:
      signature: `+transferSignature+`
      reads:
        echo: {signature: echo(uint256) returns (uint256), args: [data.value]}`)
	p.MustRun("run", "--once")
	wantRows(t, p, "SELECT count(*) FROM transfers WHERE echo = value", fmt.Sprint(blocks*logsEach))
	reads, batches := node.reads.Load(), node.batches.Load()
	if reads != blocks*distinctEach || reads/batches < 70 {
		t.Errorf("%d reads in %d batches", reads, batches)
	}
}
