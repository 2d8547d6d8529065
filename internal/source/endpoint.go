package source

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/indexerd/indexerd/internal/backoff"
)

// resends is how often a throttled request is sent again before its attempt fails and loses the requests before it.
const resends = 4

// outages are how long a URL that keeps failing is avoided, if there are others.
var outages = backoff.Doubling(time.Second, time.Minute)

// An Endpoint is one of a source's URLs.
type Endpoint struct {
	transport *Transport
	url       *url.URL
	name      string
	admitted  atomic.Bool
	queue     queue
	pace      pace

	mu        sync.Mutex // guards the rest
	conn      *grpc.ClientConn
	failures  uint64 // in a row
	downUntil time.Time
}

// String names the endpoint without its secrets.
func (e *Endpoint) String() string { return e.name }

// Rest notes a rate limit, which refusal marks as Throttled, and waits until the endpoint may be asked again.
// It is for a source that resends a part of a batch itself. An error must end the attempt, since another URL is ready or ctx has ended.
func (e *Endpoint) Rest(ctx context.Context, refusal error) error {
	if errors.Is(refusal, errResting) {
		return refusal // the request was never sent
	}
	e.noteRefusal(time.Now(), refusal)
	return e.awaitRest(ctx)
}

// try makes one attempt.
func (e *Endpoint) try(ctx context.Context, attempt func(*Endpoint) error) error {
	if err := e.awaitRest(ctx); err != nil {
		return err
	}
	if err := e.admit(ctx); err != nil {
		return err
	}
	if err := attempt(e); err != nil {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.failures, e.downUntil = 0, time.Time{}
	return nil
}

func (e *Endpoint) admit(ctx context.Context) error {
	if e.transport.Admit == nil || e.admitted.Load() {
		return nil
	}
	// Waiting attempts share a failure too, or each would sit out a timeout of its own.
	_, err := e.transport.admissions.Do(ctx, e, func() (struct{}, error) {
		if e.admitted.Load() {
			return struct{}{}, nil // by the flight that has just ended
		}
		err := e.transport.Admit(ctx, e)
		e.admitted.Store(err == nil)
		return struct{}{}, err
	})
	return err
}

// noteFailure notes an attempt that failed after some time. Attempts that were under way together count as one.
func (e *Endpoint) noteFailure(took time.Duration) {
	// An endpoint that hangs may cost the source a fifth of its time.
	const pausePerWasted = 4
	e.admitted.Store(false)
	e.mu.Lock()
	defer e.mu.Unlock()
	if time.Now().Before(e.downUntil) {
		return
	}
	pause, _ := outages(e.failures)
	e.failures++
	e.downUntil = time.Now().Add(max(pause, pausePerWasted*min(took, e.transport.cfg.Timeout)))
}

func (e *Endpoint) noteRefusal(sent time.Time, refusal error) {
	t := e.transport
	e.pace.noteRefused(sent, Classify(refusal).Wait)
	t.warnings.Do(func() {
		slog.Warn("the node limits the rate of requests, so the source slows down", "source", t.cfg.Name, "endpoint", e.name, "answer", t.secrets.Error(refusal))
	})
}

// readyAt returns when the endpoint is next worth asking in place of another.
func (e *Endpoint) readyAt() time.Time {
	e.mu.Lock()
	defer e.mu.Unlock()
	return later(e.downUntil, e.pace.restEnds())
}

// awaitRest waits while the endpoint rests. If the endpoint rests or has just failed, awaitRest gives errResting as soon as another is ready.
func (e *Endpoint) awaitRest(ctx context.Context) error {
	for !e.ready() {
		wait := time.Until(e.pace.restEnds())
		for _, other := range e.transport.endpoints {
			if other == e {
				continue
			}
			untilReady := time.Until(other.readyAt())
			if untilReady <= 0 {
				return Throttled(errResting, 0)
			}
			wait = min(wait, untilReady)
		}
		if !e.resting() {
			break
		}
		if err := Sleep(ctx, wait); err != nil {
			return err
		}
	}
	return nil
}

func (e *Endpoint) ready() bool   { return !time.Now().Before(e.readyAt()) }
func (e *Endpoint) resting() bool { return time.Now().Before(e.pace.restEnds()) }

// acquire waits until the source's limits and the endpoint's pace allow a request of some calls. Unless it fails, the caller must release.
func (e *Endpoint) acquire(ctx context.Context, calls int) error {
	if err := e.queue.enter(ctx); err != nil {
		return err
	}
	defer e.queue.leave()
	t := e.transport
	for {
		if err := e.awaitRest(ctx); err != nil {
			return err
		}
		select {
		case t.slots <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
		err := Sleep(ctx, time.Until(e.pace.reserve()))
		if err == nil && !e.resting() {
			err = Sleep(ctx, time.Until(t.quota.reserve(calls)))
		}
		if err == nil && !e.resting() {
			e.pace.noteSent()
			t.usage.Calls.Add(int64(calls))
			return nil
		}
		// Unless ctx has ended, a refusal came in while this request waited.
		e.release()
		if err != nil {
			return err
		}
	}
}

func (e *Endpoint) release() { <-e.transport.slots }

// call makes a request of some calls, within the source's limits. A single call that meets a rate limit is sent again.
// A batch is not, since its caller may have answers to some calls, or may have to send fewer at once.
func (e *Endpoint) call(ctx context.Context, method string, calls int, request func(context.Context) error) error {
	for resent := 0; ; resent++ {
		if err := e.acquire(ctx, calls); err != nil {
			return err
		}
		err := e.exchange(ctx, method, request)
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case Classify(err).Wait == 0 || calls > 1 || resent == resends:
			return fmt.Errorf("%s: %w", method, err)
		}
	}
}

// exchange sends an acquired request under the source's deadline, and learns from the outcome.
func (e *Endpoint) exchange(ctx context.Context, method string, request func(context.Context) error) error {
	defer e.release()
	t := e.transport
	bounded, cancel := context.WithTimeout(ctx, t.cfg.Timeout)
	defer cancel()
	sent := time.Now()
	err := request(bounded)
	took := time.Since(sent)
	switch {
	case err == nil:
		t.noteAnswer(took)
		e.pace.noteAccepted(sent)
	case ctx.Err() != nil:
		return ctx.Err()
	case took >= t.cfg.Timeout:
		err = fmt.Errorf("%w after %s", ErrTimeout, t.cfg.Timeout)
	case Classify(err).Wait > 0:
		e.noteRefusal(sent, err)
	}
	if Classify(err).Wait == 0 {
		meterRequest(ctx, took-t.Latency())
	}
	if t.observe != nil {
		t.observe(t.cfg.Name, method, took, err)
	}
	return err
}

// ErrTimeout means that a request outlasted the source's timeout.
var ErrTimeout = errors.New("no complete answer")
