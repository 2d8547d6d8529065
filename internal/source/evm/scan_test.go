package evm_test

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	sim "github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/source"
)

func TestBlocksAreTakenAtMultiples(t *testing.T) {
	t.Parallel()
	s := open(t, busy(sim.Behaviour{}, 50, 0), "kind: block, every: 7")
	for _, final := range []bool{true, false} {
		var heights []int64
		for from := int64(3); from <= 44; {
			request := source.Request{From: from, To: 44, Final: final}
			batch, err := s.Fetch(t.Context(), request)
			must(t, err)
			must(t, batch.Validate(request, s.Info()))
			for _, raw := range batch.Records {
				heights = append(heights, raw.Height)
			}
			from = batch.Seal.Height + 1
		}
		if !slices.Equal(heights, []int64{7, 14, 21, 28, 35, 42}) {
			t.Errorf("with final %t the heights are %v", final, heights)
		}
	}
}

// A cannedNode has one answer for each method. An answer that begins with ! is a refusal's message.
type cannedNode map[string]string

func (n cannedNode) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	type call struct {
		ID     int    `json:"id"`
		Method string `json:"method"`
	}
	body, _ := io.ReadAll(r.Body)
	if jsontext.Value(body).Kind() != '[' {
		body = fmt.Appendf(nil, "[%s]", body)
	}
	var calls []call
	_ = json.Unmarshal(body, &calls) // the source then finds its calls unanswered
	var answers []string
	for _, c := range calls {
		answer, known := n[c.Method]
		message, refused := strings.CutPrefix(answer, "!")
		switch {
		case !known:
			answer = `"error":{"code":-32601,"message":"no such method"}`
		case refused:
			answer = fmt.Sprintf(`"error":{"code":-32000,"message":%q}`, message)
		default:
			answer = `"result":` + answer
		}
		answers = append(answers, fmt.Sprintf(`{"id":%d,%s}`, c.ID, answer))
	}
	fmt.Fprintf(w, "[%s]", strings.Join(answers, ","))
}

func TestWhatANodeLeavesOutIsNeverAnEmptyBlock(t *testing.T) {
	spell := strings.NewReplacer(
		"BLOCK", fmt.Sprintf(`"0x%064x"`, 0xb1), "OTHER", fmt.Sprintf(`"0x%064x"`, 0xb2), "TX", fmt.Sprintf(`"0x%064x"`, 0x71),
		"ENDS", fmt.Sprintf(`"from":%q,"to":%q,"value":"0x5"`, sim.Token, sim.Token),
	).Replace
	const (
		block    = `{"number":"0x1","hash":BLOCK,"parentHash":OTHER,"gasUsed":"0x5208","transactionsRoot":OTHER,"transactions":[%s]}`
		flatRoot = `[{"type":"call","action":{ENDS,"callType":"call"},"traceAddress":[],"transactionHash":TX,"blockHash":%s,"subtraces":%d}]`
		nested   = "debug_traceBlockByHash"
		receipts = "eth_getBlockReceipts"
	)
	for _, c := range []struct{ kind, method, answer, want string }{
		{"transaction", receipts, `[{"transactionHash":TX,"blockHash":BLOCK,"status":"0x1"}]`, ""},
		{"transaction", receipts, `[]`, "has no receipt"},
		{"transaction", receipts, `null`, "has no receipt"},
		{"transaction", "eth_getTransactionReceipt", `null`, "has no receipt"},
		{"transaction", receipts, `[{"transactionHash":TX,"blockHash":OTHER,"status":"0x1"}]`, "two versions"},
		{"transaction", receipts, `[{"transactionHash":TX,"blockHash":BLOCK,"root":OTHER}]`, "has no status"},
		{"transaction", "eth_getBlockByNumber", fmt.Sprintf(block, ""), "without its transactions"},
		{"transaction", "eth_getBlockByNumber", fmt.Sprintf(block, "TX"), "without its sender"},
		{"call", nested, `[{"txHash":TX,"result":{"type":"CALL",ENDS}}]`, ""},
		{"call", nested, `[]`, "has traced 0 transactions"},
		{"call", nested, `[{"txHash":OTHER,"result":{"type":"CALL",ENDS}}]`, "lack transaction"},
		{"call", nested, `[{"txHash":TX,"error":"execution timeout"}]`, "execution timeout"},
		{"call", nested, `[{"txHash":TX,"result":{"type":"TELEPORT",ENDS}}]`, "unknown type"},
		{"call", nested, `!missing trie node 0x12`, "archive node"},
		{"call", "trace_block", fmt.Sprintf(flatRoot, "BLOCK", 0), ""},
		{"call", "trace_block", fmt.Sprintf(flatRoot, "BLOCK", 1), "lack some frames"},
		{"call", "trace_block", fmt.Sprintf(flatRoot, "OTHER", 0), "two versions"},
		{"call", "trace_block", `[]`, "has traced 0 transactions"},
		{"call", "eth_chainId", `"0x1"`, "gives no traces"},
	} {
		t.Run(c.method+" "+c.want, func(t *testing.T) {
			t.Parallel()
			node := cannedNode{"eth_chainId": `"0x1"`, "eth_getBlockByNumber": spell(fmt.Sprintf(block, `{"hash":TX,ENDS}`))}
			node[c.method] = spell(c.answer)
			batch, err := open(t, node, "kind: "+c.kind).Fetch(t.Context(), source.Request{From: 1, To: 1, Final: true})
			if c.want != "" {
				wantError(t, err, c.want)
			} else if err != nil || len(batch.Records) != 1 {
				t.Errorf("%d records, error %v", len(batch.Records), err)
			}
		})
	}
}
