package aleo

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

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
	// Rate is how many requests a second are allowed, in a burst too. The default is no limit, or 5 if Hosted.
	Rate int
	// Hosted answers as Provable's API does: with its errors and its call list, and with only the routes that it is known to have.
	Hosted bool
	// Without names the Routes that the node lacks.
	Without []string
	// Listing lets anyone list a mapping, as a development node does.
	Listing bool
	// ListLag is by how many blocks the call list trails the chain, and FlatList leaves out the calls that programs make.
	ListLag  int64
	FlatList bool
}

// Routes are those that not every node has.
var Routes = []string{"transactions", "headers", "hashes", "find"}

func (f Faults) lacks(route string) bool {
	return slices.Contains(f.Without, route) || f.Legacy && route != "find" || f.Hosted && (route == "headers" || route == "hashes")
}

// SetFaults replaces the node's faults.
func (n *Node) SetFaults(faults Faults) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.faults, n.padding = faults, certificates(faults.Padding)
	const hostedRate = 5
	switch {
	case faults.Rate > 0:
		n.limiter = rate.NewLimiter(rate.Limit(faults.Rate), faults.Rate)
	case faults.Hosted:
		n.limiter = rate.NewLimiter(hostedRate, hostedRate)
	default:
		n.limiter = rate.NewLimiter(rate.Inf, 0)
	}
}

// Traffic counts all requests, those of them that met the rate limit, and the bytes of the answers.
type Traffic struct{ Requests, Throttled, Bytes int }

// Traffic returns the counts so far.
func (n *Node) Traffic() Traffic {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.traffic
}

// Requests counts the requests for a route so far: mapping, listing, or else the first segment of its path.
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
	n.traffic.Requests++
	due := func(every int) bool { return every > 0 && n.traffic.Requests%every == 0 }
	version, path, found := strings.Cut(u.EscapedPath(), "/"+networks[n.network]+"/")
	if !found || version != "" && (n.faults.Legacy || version != "/v1" && version != "/v2") {
		return noRoute, 0
	}
	var answer reply
	if due(n.faults.ThrottleEvery) || !n.limiter.Allow() {
		n.traffic.Throttled++
		answer = fail(http.StatusTooManyRequests, "Too Many Requests! Wait for 0s")
	} else {
		answer = n.route(strings.Split(path, "/"), u.Query())
	}
	if due(n.faults.TruncateEvery) && answer.code == http.StatusOK {
		answer.body = answer.body[:len(answer.body)/2]
	}
	if answer.code != http.StatusOK && answer.body != nil {
		answer = n.inDialect(version, answer.code, string(answer.body[0]))
	}
	for _, piece := range answer.body {
		n.traffic.Bytes += len(piece)
	}
	return answer, n.faults.Latency
}

func (n *Node) inDialect(version string, code int, message string) reply {
	throttled := code == http.StatusTooManyRequests
	switch {
	case n.faults.Hosted && throttled:
		return fail(code, "%s", encode(object{"statusCode": code, "message": "API rate limit exceeded"}))
	case n.faults.Hosted:
		return fail(code, "%s", encode(object{"statusCode": code, "method": http.MethodGet, "message": message}))
	case n.faults.Legacy && throttled:
		return fail(http.StatusOK, "%s", message)
	case n.faults.Legacy:
		return fail(http.StatusInternalServerError, "Something went wrong: %s", message)
	case version != "/v2" && (throttled || code == http.StatusUnauthorized):
		return fail(http.StatusInternalServerError, "Failed to convert error")
	case version != "/v2":
		return fail(http.StatusInternalServerError, "%s", message)
	case throttled:
		return fail(code, "%s", message)
	}
	kind := strings.ReplaceAll(strings.ToLower(http.StatusText(code)), " ", "_")
	return fail(code, "%s", encode(object{"message": message, "error_type": kind}))
}
