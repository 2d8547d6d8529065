package xl1

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/time/rate"
)

const maxRequestBytes = 1 << 20

// Faults are the ways in which a node and its datalake misbehave.
type Faults struct {
	Latency time.Duration
	// ErrorRate is the share of all requests that get HTTP 503.
	ErrorRate float64
	// RateLimit, unless 0, is the requests a second, and the burst, beyond which the gateway answers HTTP 429.
	RateLimit int
	// RetryAfter, unless 0, is the seconds that such an answer asks for.
	RetryAfter int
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
	n.limiter = rate.NewLimiter(rate.Limit(faults.RateLimit), faults.RateLimit)
}

// Requests counts the calls of a JSON-RPC method, with "get" the reads of the datalake, or with "refused" those over the rate limit.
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
	faults, blocks, limiter := n.faults, n.blocks, n.limiter
	n.mu.Unlock()
	time.Sleep(faults.Latency)
	hash, isGet := strings.CutPrefix(r.URL.Path, "/dataLake/get/")
	switch {
	case faults.RateLimit > 0 && !limiter.Allow():
		n.count("refused")
		if faults.RetryAfter > 0 {
			w.Header().Set("Retry-After", strconv.Itoa(faults.RetryAfter))
		}
		http.Error(w, "<html>Too Many Requests</html>", http.StatusTooManyRequests)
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
	case !stored && hash < "8": // datalakes use either status for a body that they lack
		writeProblem(w, http.StatusBadRequest, "Hash not found")
	case !stored:
		http.NotFound(w, r)
	default:
		writeJSON(w, r, body)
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
	writeJSON(w, r, encode(payloads))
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
	request, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestBytes))
	switch {
	case err != nil:
		writeProblem(w, http.StatusRequestEntityTooLarge, "request entity too large")
		return
	case !json.Valid(request):
		writeProblem(w, http.StatusBadRequest, "the request is not valid JSON")
		return
	case json.Unmarshal(request, &call) != nil:
		return // a batch gets HTTP 200 and no body
	}
	n.count(call.Method)
	result, err := n.answer(blocks, call.Method, call.Params)
	outcome := `"result":` + result
	if err != nil {
		outcome = `"error":` + encode(object{"code": -32603, "message": err.Error(), "data": object{"stack": "Error\n    at handle (node.mjs:1:1)"}})
	}
	text := `{"jsonrpc":"2.0","id":` + encode(call.ID) + "," + outcome + "}"
	if faults.Rewrite != nil {
		text = faults.Rewrite(text)
	}
	writeJSON(w, r, text)
}

// A refusal is the node's own message, which clients match, since all errors have one code.
type refusal string

func (r refusal) Error() string { return string(r) }

var hashPattern = regexp.MustCompile(`^[0-9a-f]{64}$`)

func (n *Node) answer(blocks []block, method string, params []byte) (string, error) {
	const badParams = refusal(`[{"code": "invalid_type", "message": "Invalid input"}]`)
	head, top, limit := len(blocks)-1, 0, 50
	switch {
	case head < 0:
		return "", refusal("The chain has no block.")
	case !bytes.HasPrefix(params, []byte("[")):
		return "", badParams
	case method == "finalizationViewer_head":
		return string(blocks[head].text), nil
	case method == "blockViewer_blocksByNumber":
		if json.Unmarshal(params, &[]any{&top, &limit}) != nil {
			return "", badParams
		}
	case method == "blockViewer_blocksByHash":
		var hash string
		if json.Unmarshal(params, &[]any{&hash, &limit}) != nil || !hashPattern.MatchString(hash) {
			return "", badParams
		}
		top = slices.IndexFunc(blocks, func(b block) bool { return b.hash == hash })
		if top < 0 {
			return "", refusal("block " + hash + " not found")
		}
	default:
		return "", refusal("The method does not exist or is not available.")
	}
	switch {
	case top < 0 || limit < 1:
		return "", badParams
	case limit > 100:
		return "", refusal("limit must be less than 100")
	}
	var texts []string
	for number := top; number >= max(0, top-limit+1); number-- {
		if method == "blockViewer_blocksByNumber" {
			if err := n.refuse(number, head); err != nil {
				return "", err
			}
		}
		texts = append(texts, string(blocks[number].text))
	}
	return "[" + strings.Join(texts, ",") + "]", nil
}

// refuse refuses a number above the head. As the real node does, it repeats that refusal once the block is there.
func (n *Node) refuse(number, head int) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.refused == nil {
		n.refused = map[int]refusal{}
	}
	if number > head && n.refused[number] == "" {
		n.refused[number] = refusal(fmt.Sprintf("Block number %d is greater than head %d.", number, head))
	}
	if n.refused[number] == "" {
		return nil
	}
	return n.refused[number]
}

// writeJSON compresses all but short answers on request. Errors are dropped, since the client may be gone.
func writeJSON(w http.ResponseWriter, r *http.Request, text string) {
	const shortAnswer = 1 << 10
	w.Header().Set("Content-Type", "application/json")
	if len(text) < shortAnswer || !strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		_, _ = io.WriteString(w, text)
		return
	}
	w.Header().Set("Content-Encoding", "gzip")
	packed, _ := gzip.NewWriterLevel(w, gzip.BestSpeed)
	_, _ = io.WriteString(packed, text)
	_ = packed.Close()
}

func writeProblem(w http.ResponseWriter, status int, detail string) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, encode(object{"title": http.StatusText(status), "detail": detail, "status": status}))
}
