package source

import (
	"context"
	"errors"
	"math"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/redact"
)

// MaxResponseBytes caps one answer of a node.
const MaxResponseBytes = 256 << 20

// An Observer is told of every request, for metrics.
type Observer func(source, method string, took time.Duration, err error)

// A Transport carries all requests of one source. It owns the deadlines, retries, rate limits,
// concurrency, failover and redaction, so that no source has its own.
type Transport struct {
	// Admit, if set before the first request, vets an endpoint before it is used, and again after it has failed.
	Admit func(ctx context.Context, endpoint *Endpoint) error

	cfg        config.Source
	observe    Observer
	usage      *Usage
	secrets    *redact.Redactor
	endpoints  []*Endpoint
	preferred  atomic.Int64 // counts through endpoints
	slots      chan struct{}
	quota      quota
	client     *http.Client
	admissions Flights[*Endpoint, struct{}]
	warnings   rate.Sometimes

	mu sync.Mutex // guards the rest
	// quickest and usual are the least time that an answer has taken, and a moving average.
	quickest, usual time.Duration
}

// NewTransport makes the transport for cfg's URLs, headers and limits. observe may be nil.
func NewTransport(cfg config.Source, observe Observer) (*Transport, error) {
	t := newTransport(cfg, observe, new(Usage))
	if err := t.addEndpoints(); err != nil {
		return nil, err
	}
	return t, nil
}

// Beside makes a transport with the same limits for another service, such as a datalake.
// The source's headers are not sent there.
func (t *Transport) Beside(urls []string) (*Transport, error) {
	cfg := t.cfg
	cfg.URL, cfg.Headers = urls, nil
	other := newTransport(cfg, t.observe, t.usage)
	if err := other.addEndpoints(); err != nil {
		return nil, err
	}
	return other, nil
}

// Socket makes a transport with the same limits and headers for a gRPC service on a Unix socket.
func (t *Transport) Socket(path, name string) *Transport {
	local := newTransport(t.cfg, t.observe, t.usage)
	local.endpoints = []*Endpoint{{transport: local, url: &url.URL{Scheme: "unix", Path: path}, name: name}}
	return local
}

func newTransport(cfg config.Source, observe Observer, usage *Usage) *Transport {
	return &Transport{
		cfg:      cfg,
		observe:  observe,
		usage:    usage,
		secrets:  redact.New(cfg.URL, cfg.Headers),
		slots:    make(chan struct{}, cfg.Concurrency),
		quota:    quota{requestsPerSecond: cfg.RateLimit, callsPerSecond: cfg.CallLimit},
		client:   newHTTPClient(cfg.Concurrency),
		warnings: rate.Sometimes{Interval: 10 * time.Minute},
	}
}

func (t *Transport) addEndpoints() error {
	for _, text := range t.cfg.URL {
		u, err := url.Parse(text)
		if err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
			return errors.New("a URL must begin with http:// or https:// and a host")
		}
		t.endpoints = append(t.endpoints, &Endpoint{transport: t, url: u, name: redact.URL(text)})
	}
	return nil
}

// Close drops all connections.
func (t *Transport) Close() {
	t.client.CloseIdleConnections()
	for _, e := range t.endpoints {
		e.disconnect()
	}
}

// Usage returns the source's counters, which the transports beside this one add to.
func (t *Transport) Usage() *Usage { return t.usage }

// Rate returns the requests a second to which the URL in use is held, by the config or by its refusals. It is 0 for no limit.
func (t *Transport) Rate() float64 {
	limits := []float64{t.cfg.RateLimit, t.cfg.CallLimit}
	if len(t.endpoints) > 0 {
		limits = append(limits, t.endpoint(t.preferred.Load()).pace.limit())
	}
	var lowest float64
	for _, limit := range limits {
		if limit > 0 && (lowest == 0 || limit < lowest) {
			lowest = limit
		}
	}
	return lowest
}

// Congested reports whether requests are waiting to be sent.
func (t *Transport) Congested() bool {
	return len(t.endpoints) > 0 && t.endpoint(t.preferred.Load()).queue.busy()
}

// UsefulFetches returns how many of some fetches are worth making at once.
// Under a rate limit, more than keep the limit in use would only delay the fetch that is needed first.
func (t *Transport) UsefulFetches(most int) int {
	limit := t.Rate()
	if limit == 0 {
		return most
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	inFlight := limit * t.usual.Seconds()
	return int(min(math.Ceil(2*inFlight)+1, float64(most)))
}

// Latency is about the least time in which a node has answered, or 0 before any has.
func (t *Transport) Latency() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.quickest
}

func (t *Transport) noteAnswer(took time.Duration) {
	const averagedOver = 8
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.quickest == 0 {
		t.quickest, t.usual = took, took
	}
	t.quickest = min(t.quickest, took)
	t.usual += (took - t.usual) / averagedOver
}
