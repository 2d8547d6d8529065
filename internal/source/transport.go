package source

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sethvargo/go-retry"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/redact"
)

const (
	// MaxResponseBytes caps one answer of a node.
	MaxResponseBytes = 256 << 20

	// An outage that outlasts these tries goes to the supervisor, which shows it in status.
	triesPerEndpoint = 5
	firstRetry       = 50 * time.Millisecond
	longestRetry     = 2 * time.Second
	// A node that throttles is working, so it gets more patience.
	throttledTries = 40
	longestStagger = 250 * time.Millisecond
)

// An Observer is told of every request, for metrics.
type Observer func(source, method string, took time.Duration, err error)

// A Transport carries all requests of one source. It owns the deadlines, retries, rate limit,
// concurrency, failover and redaction, so that no source has its own.
type Transport struct {
	// Admit, if set before the first request, vets an endpoint before it is used, and again after it has failed.
	Admit func(ctx context.Context, endpoint *Endpoint) error

	cfg        config.Source
	observe    Observer
	secrets    *redact.Redactor
	endpoints  []*Endpoint
	preferred  atomic.Int64
	quickest   atomic.Int64 // of all answers, in nanoseconds
	slots      chan struct{}
	limiter    *rate.Limiter
	client     *http.Client
	admissions Flights[*Endpoint, struct{}]
}

// An Endpoint is one of a source's URLs.
type Endpoint struct {
	transport *Transport
	url       *url.URL
	name      string
	restUntil atomic.Int64 // Unix nanoseconds
	admitted  atomic.Bool

	mu   sync.Mutex // guards conn
	conn *grpc.ClientConn
}

// NewTransport makes the transport for cfg's URLs, headers and limits. observe may be nil.
func NewTransport(cfg config.Source, observe Observer) (*Transport, error) {
	t := &Transport{
		cfg:        cfg,
		observe:    observe,
		secrets:    redact.New(cfg.URL, cfg.Headers),
		slots:      make(chan struct{}, cfg.Concurrency),
		limiter:    rate.NewLimiter(rate.Inf, 1),
		client:     newHTTPClient(cfg.Concurrency),
		admissions: NewFlights[*Endpoint, struct{}](),
	}
	if cfg.RateLimit > 0 {
		t.limiter.SetLimit(rate.Limit(cfg.RateLimit))
	}
	for _, text := range cfg.URL {
		u, err := url.Parse(text)
		if err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
			return nil, errors.New("a URL must begin with http:// or https:// and a host")
		}
		t.endpoints = append(t.endpoints, &Endpoint{transport: t, url: u, name: redact.URL(text)})
	}
	return t, nil
}

// Beside makes a transport with the same limits for another service, such as a datalake.
// The source's headers are not sent there.
func (t *Transport) Beside(urls []string) (*Transport, error) {
	cfg := t.cfg
	cfg.URL, cfg.Headers = urls, nil
	return NewTransport(cfg, t.observe)
}

// Socket makes a transport with the same limits and headers for a gRPC service on a Unix socket.
func (t *Transport) Socket(path, name string) *Transport {
	cfg := t.cfg
	cfg.URL = nil
	local, _ := NewTransport(cfg, t.observe) // only a URL can be wrong
	local.endpoints = []*Endpoint{{transport: local, url: &url.URL{Scheme: "unix", Path: path}, name: name}}
	return local
}

// Latency is about the least time in which a node has answered, or 0 before any has.
func (t *Transport) Latency() time.Duration { return time.Duration(t.quickest.Load()) }

// Close drops all connections.
func (t *Transport) Close() {
	t.client.CloseIdleConnections()
	for _, e := range t.endpoints {
		e.disconnect()
	}
}

// Try runs attempt until it succeeds, backing off and moving to the next endpoint after each failure.
// An endpoint that gives a permanent error is not asked again.
// Requests whose answers must come from one node belong in one attempt, and so do the checks of those answers.
func (t *Transport) Try(ctx context.Context, attempt func(*Endpoint) error) error {
	if len(t.endpoints) == 0 {
		return Permanent(errors.New("the source has no url"))
	}
	perRound := retry.WithJitterPercent(25, retry.WithCappedDuration(longestRetry, retry.NewExponential(firstRetry)))
	backoff := func(attempt uint64) (time.Duration, bool) { return perRound(attempt / uint64(len(t.endpoints))) }
	failures, throttles := 0, 0
	rejected := map[*Endpoint]bool{}
	return retry.Do(ctx, backoff, func(ctx context.Context) error {
		preferred := t.preferred.Load()
		turn := preferred
		for rejected[t.endpoint(turn)] {
			turn++
		}
		e := t.endpoint(turn)
		err := e.admit(ctx)
		if err == nil {
			err = attempt(e)
		}
		if err == nil || ctx.Err() != nil {
			return err
		}
		failure := Classify(err)
		failure.Err, failure.Endpoint = t.secrets.Error(err), e.name
		switch {
		case failure.Refused:
			return &failure
		case failure.Permanent:
			rejected[e] = true
		case failure.Wait > 0:
			throttles++
			e.restUntil.Store(time.Now().Add(failure.Wait).UnixNano())
		default:
			failures++
		}
		e.admitted.Store(e.admitted.Load() && failure.Wait > 0)
		t.preferred.CompareAndSwap(preferred, turn+1)
		if left := len(t.endpoints) - len(rejected); failures >= triesPerEndpoint*left || throttles >= throttledTries {
			failure.Permanent = left == 0
			return &failure
		}
		return retry.RetryableError(&failure)
	})
}

func (t *Transport) endpoint(turn int64) *Endpoint { return t.endpoints[turn%int64(len(t.endpoints))] }

func (e *Endpoint) admit(ctx context.Context) error {
	if e.transport.Admit == nil || e.admitted.Load() {
		return nil
	}
	// Those who wait share a failure too, or each would sit out a timeout of its own.
	_, err := e.transport.admissions.Do(ctx, e, func() (struct{}, error) {
		err := e.transport.Admit(ctx, e)
		e.admitted.Store(err == nil)
		return struct{}{}, err
	})
	return err
}

// String names the endpoint without its secrets.
func (e *Endpoint) String() string { return e.name }

// call makes one request, within the source's limits and deadline.
func (e *Endpoint) call(ctx context.Context, method string, request func(context.Context) error) error {
	t := e.transport
	select {
	case t.slots <- struct{}{}:
		defer func() { <-t.slots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	// Requests that all came back at once would meet the node's limit again.
	if rest := time.Until(time.Unix(0, e.restUntil.Load())); rest > 0 {
		if err := Sleep(ctx, rest+rand.N(min(rest, longestStagger))); err != nil {
			return err
		}
	}
	if err := t.limiter.Wait(ctx); err != nil {
		return err
	}
	bounded, cancel := context.WithTimeout(ctx, t.cfg.Timeout)
	defer cancel()
	began := time.Now()
	err := request(bounded)
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil && time.Since(began) >= t.cfg.Timeout {
		err = fmt.Errorf("%w after %s", ErrTimeout, t.cfg.Timeout)
	}
	if took, quickest := int64(time.Since(began)), t.quickest.Load(); err == nil && (quickest == 0 || took < quickest) {
		t.quickest.Store(took)
	}
	if t.observe != nil {
		t.observe(t.cfg.Name, method, time.Since(began), err)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", method, err)
	}
	return nil
}

// ErrTimeout means that a request outlasted the source's timeout.
var ErrTimeout = errors.New("no complete answer")

// Sleep waits for d, or until ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return ctx.Err()
	}
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
