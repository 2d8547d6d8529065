package aleo

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/indexerd/indexerd/internal/source"
)

// Faults are the ways in which a node can be unkind.
type Faults struct {
	// Legacy answers as snarkOS 3 does: without /v1, /v2 or editions, and with a rate limit whose status is 200.
	Legacy  bool
	Latency time.Duration
	// Padding is the size of each block's authority, in bytes.
	Padding int
	// Every so many requests, one meets the rate limit, or has its answer cut short.
	ThrottleEvery, TruncateEvery int
	// Lag is by how many blocks the node that answers trails the head that is reported, as behind a load balancer.
	Lag int64
}

// SetFaults replaces the node's faults.
func (n *Node) SetFaults(faults Faults) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.faults, n.padding = faults, certificates(faults.Padding)
}

// Requests counts the requests for a route so far: blocks, mapping, or else the first segment of its path.
func (n *Node) Requests(route string) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.requests[route]
}

// A reply is an answer as /v2 gives it. Unless its code is 200, its body is a message.
type reply struct {
	code int
	body [][]byte
}

func ok(v any) reply { return reply{http.StatusOK, [][]byte{encode(v)}} }

func fail(code int, format string, args ...any) reply {
	return reply{code, [][]byte{fmt.Appendf(nil, format, args...)}}
}

var noRoute = reply{code: http.StatusNotFound}

// ServeHTTP serves /testnet, /v1/testnet and /v2/testnet, each with its own way to report errors.
func (n *Node) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	answer, latency := n.answer(r.URL)
	if source.Sleep(r.Context(), latency) != nil {
		return
	}
	w.WriteHeader(answer.code)
	for _, piece := range answer.body {
		if _, err := w.Write(piece); err != nil {
			return
		}
	}
}

func (n *Node) answer(u *url.URL) (reply, time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.total++
	due := func(every int) bool { return every > 0 && n.total%every == 0 }
	version, path, found := strings.Cut(u.EscapedPath(), "/"+networks[n.network]+"/")
	if !found || version != "" && (n.faults.Legacy || version != "/v1" && version != "/v2") {
		return noRoute, 0
	}
	answer := n.route(strings.Split(path, "/"), u.Query())
	switch {
	case due(n.faults.ThrottleEvery):
		answer = fail(http.StatusTooManyRequests, "Too Many Requests! Wait for 0s")
	case due(n.faults.TruncateEvery) && answer.code == http.StatusOK:
		answer.body = answer.body[:len(answer.body)/2]
	}
	if answer.code != http.StatusOK && answer.body != nil {
		answer = n.inDialect(version, answer.code, string(answer.body[0]))
	}
	return answer, n.faults.Latency
}

func (n *Node) inDialect(version string, code int, message string) reply {
	throttled := code == http.StatusTooManyRequests
	switch {
	case n.faults.Legacy && throttled:
		return fail(http.StatusOK, "%s", message)
	case n.faults.Legacy:
		return fail(http.StatusInternalServerError, "Something went wrong: %s", message)
	case version != "/v2" && throttled:
		return fail(http.StatusInternalServerError, "Failed to convert error")
	case version != "/v2":
		return fail(http.StatusInternalServerError, "%s", message)
	case throttled:
		return fail(code, "%s", message)
	}
	kind := strings.ReplaceAll(strings.ToLower(http.StatusText(code)), " ", "_")
	return fail(code, "%s", encode(object{"message": message, "error_type": kind}))
}

func (n *Node) route(path []string, query url.Values) reply {
	is := func(pattern string) bool {
		return slices.EqualFunc(strings.Split(pattern, "/"), path, func(want, got string) bool { return want == "*" || want == got })
	}
	if is("program/*/mapping/*/*") {
		n.requests["mapping"]++
		return n.mappingValue(path[1], path[3], path[4], query.Get("metadata") == "true")
	}
	n.requests[path[0]]++
	switch {
	case is("block/height/latest"):
		return ok(n.head)
	case is("block/hash/latest"):
		return ok(n.hash(n.head))
	case is("block/latest"):
		return reply{http.StatusOK, n.block(n.head)}
	case is("block/*"):
		if height, err := strconv.ParseInt(path[1], 10, 64); err == nil && height >= 0 && height <= n.head-n.faults.Lag {
			return reply{http.StatusOK, n.block(height)}
		}
		return fail(http.StatusNotFound, "Missing block hash for block %s", path[1])
	case is("blocks"):
		return n.blocks(query)
	case is("program/*"):
		return n.edition(path[1], len(n.programs[path[1]])-1, func(e edition) any { return e.text })
	case is("find/transactionID/deployment/*"):
		return n.edition(path[3], len(n.programs[path[3]])-1, func(e edition) any { return e.tx })
	case is("find/blockHash/*"):
		return n.deployment(func(e edition) (any, bool) { return n.hash(e.height), e.tx == path[2] })
	case is("height/*"):
		return n.deployment(func(e edition) (any, bool) { return e.height, n.hash(e.height) == path[1] })
	case n.faults.Legacy:
	case is("program/*/latest_edition"):
		return n.edition(path[1], 0, func(edition) any { return len(n.programs[path[1]]) - 1 })
	case is("program/*/*"):
		if number, err := strconv.Atoi(path[2]); err == nil {
			return n.edition(path[1], number, func(e edition) any { return e.text })
		}
	case is("find/transactionID/deployment/*/0/original"), is("find/transactionID/deployment/*/0"):
		return n.edition(path[3], 0, func(e edition) any { return e.tx })
	}
	return noRoute
}

func (n *Node) blocks(query url.Values) reply {
	const most = 50
	start, startErr := strconv.ParseUint(query.Get("start"), 10, 32)
	end, endErr := strconv.ParseUint(query.Get("end"), 10, 32)
	switch {
	case cmp.Or(startErr, endErr) != nil || start > end:
		return fail(http.StatusBadRequest, "Invalid block range")
	case end-start > most:
		return fail(http.StatusBadRequest, "Cannot request more than %d blocks per call (requested %d)", most, end-start)
	}
	body := [][]byte{[]byte("[")}
	for height := int64(start); height < int64(end); height++ {
		if height > n.head-n.faults.Lag {
			return fail(http.StatusNotFound, "Block %d does not exist in storage", height)
		}
		if height > int64(start) {
			body = append(body, []byte(","))
		}
		body = append(body, n.block(height)...)
	}
	return reply{http.StatusOK, append(body, []byte("]"))}
}

func (n *Node) edition(program string, number int, part func(edition) any) reply {
	if number < 0 || number >= len(n.programs[program]) {
		return fail(http.StatusNotFound, "Missing program for ID %s", program)
	}
	return ok(part(n.programs[program][number]))
}

func (n *Node) deployment(match func(edition) (any, bool)) reply {
	for _, editions := range n.programs {
		for _, e := range editions {
			if answer, found := match(e); found {
				return ok(answer)
			}
		}
	}
	return fail(http.StatusNotFound, "Missing block")
}

// mappingValue answers from the head. A node that lags knows no key, so that a reader who trusts it goes wrong.
func (n *Node) mappingValue(program, mapping, key string, metadata bool) reply {
	key, _ = url.PathUnescape(key) // the server has checked the escapes
	var data *string
	if text, found := n.mappings[[2]string{program, mapping}][compact(key)]; found && n.faults.Lag == 0 {
		data = &text
	}
	if metadata {
		return ok(object{"data": data, "height": n.head - n.faults.Lag})
	}
	return ok(data)
}
