package graphql

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"sync"
	"time"

	gqlgen "github.com/99designs/gqlgen/graphql"
	"github.com/vektah/gqlparser/v2/gqlerror"
	"golang.org/x/sync/semaphore"
)

const (
	// livePause is the least time between two runs of a live query, however fast commits come.
	livePause = 50 * time.Millisecond
	// liveUnlogged is the most time between two runs of one that can change without a commit, and liveLogged of any other.
	liveUnlogged = time.Second
	liveLogged   = 10 * time.Second
)

// A hub runs live queries. Subscribers with equal text and variables share one.
type hub struct {
	engine *engine
	// turns leaves half of the connections to plain queries.
	turns *semaphore.Weighted

	mu          sync.Mutex // guards what follows, and the fields of every liveQuery
	queries     map[string]*liveQuery
	subscribers int
	// kept is the weight of the queries' latest answers.
	kept int64
}

type liveQuery struct {
	wake chan struct{}
	stop context.CancelFunc

	subscribers int
	statement   *statement
	latest      *gqlgen.Response
	replaced    chan struct{} // closed when latest is
}

// subscribe returns a function that waits for an answer other than its last, or for ctx to end.
// A slow subscriber skips answers, and holds up no one.
func (h *hub) subscribe(ctx context.Context, r request, st *statement) (gqlgen.ResponseHandler, gqlerror.List) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if most := h.engine.config.Load().GraphQL.MaxSubscribers; h.subscribers >= most {
		return nil, refusal(codeLimit, nil, "the server already has its maximum of %d subscriptions", most)
	}
	q := h.queries[r.key]
	if q == nil {
		running, stop := context.WithCancel(context.Background())
		q = &liveQuery{wake: make(chan struct{}, 1), stop: stop, statement: st, replaced: make(chan struct{})}
		h.queries[r.key] = q
		go h.run(running, r, q)
	}
	q.subscribers++
	h.subscribers++
	context.AfterFunc(ctx, func() { h.leave(r, q) })

	var sent *gqlgen.Response
	return func(ctx context.Context) *gqlgen.Response {
		for {
			h.mu.Lock()
			latest, replaced := q.latest, q.replaced
			h.mu.Unlock()
			if latest != sent {
				sent = latest
				return latest
			}
			select {
			case <-replaced:
			case <-ctx.Done():
				return nil
			}
		}
	}, nil
}

func (h *hub) leave(r request, q *liveQuery) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.subscribers--
	if q.subscribers--; q.subscribers == 0 {
		q.stop()
		delete(h.queries, r.key)
		h.kept -= weight(q.latest)
	}
}

// wake runs again the queries that a commit of a stream can have changed.
func (h *hub) wake(stream string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, q := range h.queries {
		if q.statement.unlogged || slices.Contains(q.statement.streams, stream) {
			select {
			case q.wake <- struct{}{}:
			default:
			}
		}
	}
}

func (h *hub) run(ctx context.Context, r request, q *liveQuery) {
	for h.turns.Acquire(ctx, 1) == nil {
		interval := h.refresh(ctx, r, q)
		h.turns.Release(1)
		time.Sleep(livePause)
		select {
		case <-q.wake:
		case <-time.After(interval):
		case <-ctx.Done():
		}
	}
}

// refresh runs a live query once, and returns how long it may then rest. An error is an answer like any other,
// so that a subscription outlasts an outage.
func (h *hub) refresh(ctx context.Context, r request, q *liveQuery) time.Duration {
	st, errs := h.engine.prepare(ctx, r)
	response := &gqlgen.Response{Errors: errs}
	if errs == nil {
		response = h.engine.answer(ctx, r, st)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	q.statement = cmp.Or(st, q.statement)
	if h.kept-weight(q.latest)+weight(response) > maxHeldBytes {
		response = &gqlgen.Response{Errors: refusal(codeLimit, nil, "the subscriptions' answers take more than %d MiB together: ask for fewer rows or fields", maxHeldBytes>>20)}
	}
	if q.subscribers > 0 && !reflect.DeepEqual(response, q.latest) {
		h.kept += weight(response) - weight(q.latest)
		close(q.replaced)
		q.latest, q.replaced = response, make(chan struct{})
	}
	if q.statement.unlogged || response.Errors != nil {
		return liveUnlogged
	}
	return liveLogged
}
