package graphql

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/vektah/gqlparser/v2/gqlerror"
	"golang.org/x/sync/semaphore"

	"github.com/indexerd/indexerd/internal/source"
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
	// room is for the queries' requests, and for each answer until it is replaced and no subscriber is still being sent it.
	room budget

	mu          sync.Mutex // guards what follows, and the fields of every liveQuery
	queries     map[requestKey]*liveQuery
	subscribers int
}

func newHub(e *engine) *hub {
	return &hub{
		engine:  e,
		turns:   semaphore.NewWeighted(connections / 2),
		room:    newBudget(liveBytes, smallAnswerBytes),
		queries: map[requestKey]*liveQuery{},
	}
}

type liveQuery struct {
	key  requestKey
	wake chan struct{}
	stop context.CancelFunc

	subscribers int
	triggers    triggers
	latest      *response     // nil before the first run
	replaced    chan struct{} // closed when latest is
}

func noRoomToLive() gqlerror.List {
	return refusal(codeLimit, nil, "the subscriptions and their answers take more than %d MiB together: ask for fewer rows or fields", liveBytes>>20)
}

// join adds a subscriber to the live query of a request. The subscriber must then follow it.
func (h *hub) join(r request, t triggers) (*liveQuery, gqlerror.List) {
	key := r.key()
	h.mu.Lock()
	defer h.mu.Unlock()
	if most := h.engine.config.Load().GraphQL.MaxSubscribers; h.subscribers >= most {
		return nil, refusal(codeLimit, nil, "the server already has its maximum of %d subscriptions", most)
	}
	q := h.queries[key]
	if q == nil {
		release, err := h.room.take(context.Background(), r.size(), 0)
		if err != nil {
			return nil, noRoomToLive()
		}
		running, stop := context.WithCancel(context.Background())
		q = &liveQuery{key: key, wake: make(chan struct{}, 1), stop: stop, triggers: t, replaced: make(chan struct{})}
		h.queries[key] = q
		go func() {
			defer release()
			h.run(running, r, q)
		}()
	}
	q.subscribers++
	h.subscribers++
	return q, nil
}

// follow sends each answer until ctx ends, and then leaves. A slow subscriber skips answers, and holds up no one.
func (h *hub) follow(ctx context.Context, q *liveQuery, send func(*response)) {
	defer h.leave(q)
	for ctx.Err() == nil {
		latest, replaced := h.share(q)
		if latest != nil {
			send(latest)
			latest.done()
		}
		select {
		case <-replaced:
		case <-ctx.Done():
		}
	}
}

func (h *hub) share(q *liveQuery) (latest *response, replaced <-chan struct{}) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if q.latest != nil {
		q.latest.share()
	}
	return q.latest, q.replaced
}

func (h *hub) leave(q *liveQuery) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.subscribers--
	q.subscribers--
	if q.subscribers > 0 {
		return
	}
	q.stop()
	delete(h.queries, q.key)
	if q.latest != nil {
		q.latest.done()
	}
}

// wake runs again the queries that a commit of a stream can have changed.
func (h *hub) wake(stream string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, q := range h.queries {
		if q.triggers.unlogged || slices.Contains(q.triggers.streams, stream) {
			select {
			case q.wake <- struct{}{}:
			default:
			}
		}
	}
}

// run takes an error for an answer like any other, so that a subscription outlasts an outage.
func (h *hub) run(ctx context.Context, r request, q *liveQuery) {
	for h.turns.Acquire(ctx, 1) == nil {
		answer, t := h.answer(ctx, r)
		rest := h.publish(q, answer, t)
		h.turns.Release(1)
		time.Sleep(livePause)
		select {
		case <-q.wake:
		case <-time.After(rest):
		case <-ctx.Done():
		}
	}
}

// answer turns a panic into an error. A live query belongs to no request, so nothing else would keep the panic from ending the daemon.
func (h *hub) answer(ctx context.Context, r request) (answer *response, t triggers) {
	bug := source.Guard(func() error {
		answer, t = h.engine.answer(ctx, r)
		return nil
	})
	if bug != nil {
		return failure(refusal(codeUnavailable, nil, "the query met a bug in indexerd, whose trace is in the log")), triggers{unlogged: true}
	}
	return answer, t
}

// publish takes over an answer, and returns how long the query may then rest.
func (h *hub) publish(q *liveQuery, answer *response, t triggers) time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	defer answer.done()
	q.triggers = t
	if q.subscribers > 0 && (q.latest == nil || !answer.equal(q.latest)) {
		h.replace(q, answer)
	}
	// A read replica gets a commit some time after the hub is told of the commit.
	onReplica := h.engine.config.Load().GraphQL.DatabaseURL != ""
	if t.unlogged || onReplica || q.latest == nil || q.latest.errors != nil {
		return liveUnlogged
	}
	return liveLogged
}

// replace makes an answer the latest, in the hub's own room.
func (h *hub) replace(q *liveQuery, answer *response) {
	old := q.latest
	if old != nil {
		old.done()
	}
	release, err := h.room.take(context.Background(), len(answer.data), 0)
	q.latest = &response{data: answer.data, errors: answer.errors, release: release}
	if err != nil {
		q.latest = failure(noRoomToLive())
	}
	if old == nil || !q.latest.equal(old) {
		close(q.replaced)
		q.replaced = make(chan struct{})
	}
}
