package xl1

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// Faults are the ways in which a node and its datalake misbehave.
type Faults struct {
	Latency time.Duration
	// ErrorRate is the share of all requests that get HTTP 503.
	ErrorRate float64
	// Lag hides the newest blocks.
	Lag int
	// Rewrite changes the text of each JSON-RPC answer.
	Rewrite func(answer string) string
	// LakeStatus, unless 0, is the datalake's answer to everything.
	LakeStatus int
	// LakeSilent makes the datalake take requests and never answer.
	LakeSilent bool
}

// SetFaults replaces the faults.
func (n *Node) SetFaults(faults Faults) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.faults = faults
}

// Requests counts the calls of a JSON-RPC method, or with "get" the reads of the datalake.
func (n *Node) Requests(method string) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.requests[method]
}

func (n *Node) count(method string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.requests == nil {
		n.requests = map[string]int{}
	}
	n.requests[method]++
}

func (n *Node) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	n.mu.Lock()
	faults, blocks := n.faults, n.blocks
	n.mu.Unlock()
	time.Sleep(faults.Latency)
	hash, isGet := strings.CutPrefix(r.URL.Path, "/dataLake/get/")
	switch {
	case rand.Float64() < faults.ErrorRate:
		http.Error(w, "<html>Service Unavailable</html>", http.StatusServiceUnavailable)
	case isGet:
		n.serveBody(w, r, hash, faults)
	case r.URL.Path == "/dataLake/insert":
		n.serveInsert(w, r)
	case r.URL.Path == "/rpc" || r.URL.Path == "/":
		n.serveCall(w, r, blocks[:max(0, len(blocks)-faults.Lag)], faults)
	default:
		http.NotFound(w, r)
	}
}

func (n *Node) serveBody(w http.ResponseWriter, r *http.Request, hash string, faults Faults) {
	n.count("get")
	n.mu.Lock()
	body, stored := n.bodies[hash]
	n.mu.Unlock()
	switch {
	case faults.LakeSilent:
		<-r.Context().Done()
	case faults.LakeStatus != 0:
		http.Error(w, http.StatusText(faults.LakeStatus), faults.LakeStatus)
	case !stored:
		http.NotFound(w, r)
	default:
		writeJSON(w, body)
	}
}

func (n *Node) serveInsert(w http.ResponseWriter, r *http.Request) {
	var payloads []json.RawMessage
	err := json.NewDecoder(r.Body).Decode(&payloads)
	if err != nil || slices.ContainsFunc(payloads, func(p json.RawMessage) bool { return !isPayload(p) }) {
		http.Error(w, "send an array of payloads", http.StatusBadRequest)
		return
	}
	for _, payload := range payloads {
		n.Store(string(payload))
	}
	writeJSON(w, encode(payloads))
}

func isPayload(text []byte) bool {
	var named struct{ Schema string }
	return utf8.Valid(text) && json.Unmarshal(text, &named) == nil && named.Schema != ""
}

func (n *Node) serveCall(w http.ResponseWriter, r *http.Request, blocks []block, faults Faults) {
	var call struct {
		ID     json.RawMessage
		Method string
		Params json.RawMessage
	}
	if json.NewDecoder(r.Body).Decode(&call) != nil {
		return // as the real node answers a batch
	}
	n.count(call.Method)
	result, err := answer(blocks, call.Method, call.Params)
	outcome := `"result":` + result
	if err != nil {
		outcome = `"error":` + encode(object{"code": -32603, "message": err.Error()})
	}
	text := `{"jsonrpc":"2.0","id":` + encode(call.ID) + "," + outcome + "}"
	if faults.Rewrite != nil {
		text = faults.Rewrite(text)
	}
	writeJSON(w, text)
}

func answer(blocks []block, method string, params []byte) (string, error) {
	head, top, limit := len(blocks)-1, 0, 50
	var hash string
	switch {
	case head < 0:
		return "", errors.New("the chain has no block")
	case method == "finalizationViewer_head":
		return string(blocks[head].text), nil
	case method == "blockViewer_blocksByNumber" && json.Unmarshal(params, &[]any{&top, &limit}) == nil:
	case method == "blockViewer_blocksByHash" && json.Unmarshal(params, &[]any{&hash, &limit}) == nil:
		if top = slices.IndexFunc(blocks, func(b block) bool { return b.hash == hash }); top < 0 {
			return "", fmt.Errorf("block %s not found", hash)
		}
	default:
		return "", errors.New("the method does not exist, or its parameters are wrong")
	}
	switch {
	case top > head:
		return "", fmt.Errorf("block number %d is greater than head %d", top, head)
	case top < 0 || limit < 1 || limit > 100:
		return "", errors.New("the number must not be negative, and the limit is 1 to 100")
	}
	var texts []string
	for _, b := range slices.Backward(blocks[max(0, top-limit+1) : top+1]) {
		texts = append(texts, string(b.text))
	}
	return "[" + strings.Join(texts, ",") + "]", nil
}

func writeJSON(w http.ResponseWriter, text string) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, text) // the client may be gone
}
