package evm

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/indexerd/indexerd/internal/source"
)

type call struct {
	ID     jsontext.Value   `json:"id"`
	Method string           `json:"method"`
	Params []jsontext.Value `json:"params"`
}

type answer struct {
	id, result jsontext.Value
	refusal    *refusal
	// bare sends a refusal without the answer around it.
	bare bool
}

// pieces returns the answer's JSON, without a copy of the result.
func (a answer) pieces() net.Buffers {
	name, content := "result", a.result
	if a.refusal != nil {
		name = "error"
		content, _ = json.Marshal(a.refusal, jsontext.AllowInvalidUTF8(true)) // a number and a text cannot fail
	}
	if a.refusal != nil && a.bare {
		return net.Buffers{content}
	}
	return net.Buffers{fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,%q:`, cmp.Or(string(a.id), "null"), name), content, []byte("}")}
}

type refusal struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
	status  int
}

func (r *refusal) Error() string { return r.Message }

// A view is the node as one call sees it.
type view struct {
	Behaviour
	node      *Node
	canonical []*Block
}

func (n *Node) view() view {
	n.mu.Lock()
	defer n.mu.Unlock()
	return view{n.behaviour, n, n.canonical}
}

func (v view) exceeded(format string, args ...any) *refusal {
	return &refusal{-32005, cmp.Or(v.Refusal, fmt.Sprintf(format, args...)), v.RefusalStatus}
}

func (n *Node) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	n.mu.Lock()
	n.requests++
	n.mu.Unlock()
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 5<<20))
	batch := jsontext.Value(body).Kind() == '['
	if !batch {
		body = fmt.Appendf(nil, "[%s]", body)
	}
	var calls []call
	v := n.view()
	if err = cmp.Or(err, json.Unmarshal(body, &calls), source.Sleep(r.Context(), v.Latency)); err != nil || len(calls) == 0 {
		http.Error(w, "POST a JSON-RPC call", http.StatusBadRequest)
		return
	}
	if v.MaxCalls > 0 && len(calls) > v.MaxCalls {
		respond(w, false, answer{refusal: v.exceeded("batch limit %d exceeded", v.MaxCalls)})
		return
	}
	answers := make([]answer, len(calls))
	for i, c := range calls {
		answers[i] = n.answer(c)
	}
	respond(w, batch, answers...)
}

func respond(w http.ResponseWriter, batch bool, answers ...answer) {
	w.Header().Set("Content-Type", "application/json")
	for _, a := range answers {
		if a.refusal != nil && a.refusal.status != 0 {
			w.WriteHeader(a.refusal.status)
			answers, batch = []answer{a}, false
			break
		}
	}
	body := answers[0].pieces()
	for _, a := range answers[1:] {
		body = append(append(body, []byte(",")), a.pieces()...)
	}
	if batch {
		body = slices.Concat(net.Buffers{[]byte("[")}, body, net.Buffers{[]byte("]")})
	}
	_, _ = body.WriteTo(w) // fails only when the client has left
}

func (n *Node) answer(c call) answer {
	a := answer{id: c.ID, bare: n.view().BareErrors}
	result, err := n.run(c)
	spelled, isSpelled := result.(jsontext.Value)
	if err == nil && !isSpelled {
		spelled, err = json.Marshal(result)
	}
	a.result = spelled
	if err != nil && !errors.As(err, &a.refusal) {
		a.refusal = &refusal{Code: -32000, Message: err.Error()}
	}
	return a
}

func (n *Node) run(c call) (any, error) {
	n.mu.Lock()
	n.calls[c.Method]++
	n.mu.Unlock()
	if before := n.view().Before; before != nil {
		if err := before(c.Method); err != nil {
			return nil, err
		}
	}
	v := n.view()
	params := append(c.Params, jsontext.Value("null"), jsontext.Value("null"))
	first, second := params[0], params[1]
	switch {
	case c.Method == "eth_chainId":
		return quantity(cmp.Or(v.ChainID, 31337)), nil
	case c.Method == "eth_getLogs":
		return v.getLogs(first)
	case c.Method == "eth_blockNumber":
		return quantity(v.head()), nil
	case c.Method == "eth_getBlockByNumber", c.Method == "eth_getBlockByHash":
		b, err := v.block(first)
		return v.header(b, string(second) == "true"), err
	case c.Method == "eth_getTransactionByHash":
		return v.transaction(first)
	case c.Method == "eth_call" && v.Call != nil:
		return v.call(first, second)
	case c.Method == "debug_traceBlockByHash" && v.Traces:
		return v.traces(first)
	case c.Method == "eth_getBlockReceipts" && !v.NoReceipts:
		b, err := v.block(first)
		if err != nil {
			return nil, err
		}
		return v.receipts(b)
	case c.Method == "eth_syncing" && v.SyncingTo > v.head():
		return map[string]quantity{"currentBlock": quantity(v.head()), "highestBlock": quantity(v.SyncingTo)}, nil
	case c.Method == "eth_syncing":
		return false, nil
	case c.Method == "eth_getCode":
		return v.code(second)
	}
	return nil, &refusal{Code: -32601, Message: fmt.Sprintf("the method %s does not exist/is not available", c.Method)}
}

type quantity int64

func (q quantity) MarshalText() ([]byte, error) {
	return strconv.AppendInt([]byte("0x"), int64(q), 16), nil
}

func (q *quantity) UnmarshalText(text []byte) error {
	n, err := strconv.ParseUint(string(text), 0, 63)
	*q = quantity(n)
	return err
}
