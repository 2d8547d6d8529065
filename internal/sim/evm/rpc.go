package evm

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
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
	Version string         `json:"jsonrpc"`
	ID      jsontext.Value `json:"id"`
	Result  jsontext.Value `json:"result,omitzero"`
	Error   *refusal       `json:"error,omitzero"`

	bare bool
}

// MarshalJSONTo writes a bare error without the answer around it.
func (a answer) MarshalJSONTo(enc *jsontext.Encoder) error {
	type usual answer
	if a.bare && a.Error != nil {
		return json.MarshalEncode(enc, a.Error)
	}
	return json.MarshalEncode(enc, usual(a))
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
		respond(w, false, answer{Version: "2.0", Error: v.exceeded("batch limit %d exceeded", v.MaxCalls)})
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
		if a.Error != nil && a.Error.status != 0 {
			w.WriteHeader(a.Error.status)
			answers, batch = []answer{a}, false
			break
		}
	}
	var body any = answers[0]
	if batch {
		body = answers
	}
	_ = json.MarshalWrite(w, body) // fails only when the client has left
}

func (n *Node) answer(c call) answer {
	a := answer{Version: "2.0", ID: c.ID, bare: n.view().BareErrors}
	result, err := n.run(c)
	if err == nil {
		a.Result, err = json.Marshal(result)
	}
	if err != nil && !errors.As(err, &a.Error) {
		a.Error = &refusal{Code: -32000, Message: err.Error()}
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
	v, first := n.view(), jsontext.Value("null")
	if len(c.Params) > 0 {
		first = c.Params[0]
	}
	switch {
	case c.Method == "eth_chainId":
		return quantity(cmp.Or(v.ChainID, 31337)), nil
	case c.Method == "eth_getLogs":
		return v.getLogs(first)
	case c.Method == "eth_getBlockByNumber":
		b, err := v.block(first)
		return v.header(b), err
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
	case c.Method == "eth_getCode" && len(c.Params) == 2:
		return v.code(c.Params[1])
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
