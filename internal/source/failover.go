package source

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/indexerd/indexerd/internal/backoff"
)

const (
	// An outage that outlasts these tries goes to the supervisor, which shows it in status.
	triesPerEndpoint = 5
	firstRetry       = 50 * time.Millisecond
	longestRetry     = 2 * time.Second

	// A node that throttles is working, and may count requests by the minute. Only work that it has
	// refused this often and for this long fails, so that status can show a quota that is used up.
	throttledTries = 8
	throttledFor   = 90 * time.Second
)

var retries = backoff.Doubling(firstRetry, longestRetry)

// errResting sends an attempt from a URL that rests, or has just failed, to a URL that is ready.
var errResting = errors.New("the url is resting")

// Try runs attempt until it succeeds, backing off and moving to the next endpoint after each failure.
// An endpoint that gives a permanent error is not asked again.
// Requests whose answers must come from one node belong in one attempt, and so do the checks of those answers.
func (t *Transport) Try(ctx context.Context, attempt func(*Endpoint) error) error {
	if len(t.endpoints) == 0 {
		return Permanent(errors.New("the source has no url"))
	}
	record := trials{transport: t, rejected: map[*Endpoint]bool{}}
	for {
		preferred := t.preferred.Load()
		turn := record.choose(preferred)
		endpoint := t.endpoint(turn)
		began := time.Now()
		err := endpoint.try(ctx, attempt)
		if err == nil || ctx.Err() != nil {
			return err
		}
		_, bug := errors.AsType[*Panic](err)
		if bug {
			return err
		}
		if errors.Is(err, errResting) {
			t.preferred.CompareAndSwap(preferred, record.leaveResting(turn))
			continue
		}

		failure := Classify(err)
		failure.Err, failure.Endpoint = t.secrets.Error(err), endpoint.name
		if failure.Lacking && record.lacked(endpoint) {
			t.preferred.CompareAndSwap(preferred, turn+1)
			continue
		}
		if failure.Refused {
			return &failure
		}
		t.preferred.CompareAndSwap(preferred, turn+1)
		if failure.Wait > 0 {
			endpoint.noteRefusal(time.Now(), err)
			if !record.throttled() {
				return &failure
			}
			continue
		}
		endpoint.noteFailure(time.Since(began))
		pause, again := record.failed(endpoint, failure.Permanent)
		if !again {
			failure.Permanent = len(record.rejected) == len(t.endpoints)
			return &failure
		}
		if err := Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

func (t *Transport) endpoint(turn int64) *Endpoint { return t.endpoints[turn%int64(len(t.endpoints))] }

// trials is the record of one Try.
type trials struct {
	transport      *Transport
	rejected       map[*Endpoint]bool
	failures       int
	throttles      int
	firstThrottled time.Time
}

// choose returns the turn of the first endpoint that has not been rejected.
func (r *trials) choose(turn int64) int64 {
	for r.rejected[r.transport.endpoint(turn)] {
		turn++
	}
	return turn
}

// leaveResting returns the turn of the next endpoint that is ready. If only a rejected endpoint is, that is asked again.
func (r *trials) leaveResting(turn int64) int64 {
	for range r.transport.endpoints {
		turn++
		endpoint := r.transport.endpoint(turn)
		if endpoint.ready() && !r.rejected[endpoint] {
			return turn
		}
	}
	for range r.transport.endpoints {
		turn++
		endpoint := r.transport.endpoint(turn)
		if endpoint.ready() {
			delete(r.rejected, endpoint)
			break
		}
	}
	return turn
}

// lacked notes an absence, and reports whether an endpoint is ready that has not been asked.
func (r *trials) lacked(endpoint *Endpoint) (again bool) {
	r.rejected[endpoint] = true
	return slices.ContainsFunc(r.transport.endpoints, func(other *Endpoint) bool { return !r.rejected[other] && other.ready() })
}

// throttled notes a rate limit, and reports whether to try again.
func (r *trials) throttled() (again bool) {
	if r.throttles == 0 {
		r.firstThrottled = time.Now()
	}
	r.throttles++
	return r.throttles < throttledTries || time.Since(r.firstThrottled) < throttledFor
}

// failed notes a failure, and returns whether to try again, and after what pause. The pause grows with each round of all endpoints.
func (r *trials) failed(endpoint *Endpoint, permanent bool) (pause time.Duration, again bool) {
	endpoints := len(r.transport.endpoints)
	pause, _ = retries(uint64(r.failures / endpoints))
	if permanent {
		r.rejected[endpoint] = true
	} else {
		r.failures++
	}
	return pause, r.failures < triesPerEndpoint*(endpoints-len(r.rejected))
}
