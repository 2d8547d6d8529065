// Package deliver follows the write log, and tells others what changed: Watch calls, webhooks and subscriptions.
// It only reads what has been committed, so that no receiver can hold up indexing.
package deliver

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/source"
)

const (
	pollInterval = 500 * time.Millisecond
	listenRetry  = 2 * time.Second
	// readsAtOnce leaves most of the store's connections to commits, however many readers there are.
	readsAtOnce = 2
)

// A Hub learns of the commits of all replicas, and wakes this one's readers.
type Hub struct {
	log             changeLog
	turns, watchers *semaphore.Weighted
	// running ends when Run does.
	running context.Context
	stop    context.CancelFunc

	mu      sync.Mutex // guards the maps
	latest  map[string]int64
	waiting map[string]chan struct{}
}

// NewHub returns a Hub, which wakes no one until it runs.
func NewHub(db *pg.DB) *Hub {
	h := &Hub{
		log: changeLog{db}, turns: semaphore.NewWeighted(readsAtOnce), watchers: semaphore.NewWeighted(maxWatchers),
		latest: map[string]int64{}, waiting: map[string]chan struct{}{},
	}
	h.running, h.stop = context.WithCancel(context.Background())
	return h
}

// Run watches for commits until ctx ends, and calls changed for each stream that has one.
// Polling is what it relies on; NOTIFY only brings the news sooner. An outage is for the streams to report.
func (h *Hub) Run(ctx context.Context, changed func(stream string)) {
	defer h.stop()
	heard := func(n Notice) {
		if h.note(n) {
			changed(n.Stream)
		}
	}
	var listening sync.WaitGroup
	defer listening.Wait()
	listening.Go(func() {
		for !errors.Is(h.log.Listen(ctx, heard), pg.ErrPooled) && source.Sleep(ctx, listenRetry) == nil {
		}
	})
	for source.Sleep(ctx, pollInterval) == nil {
		notices, _ := h.log.Notices(ctx)
		for _, n := range notices {
			heard(n)
		}
	}
}

// note wakes a stream's readers, and reports whether the notice was news.
func (h *Hub) note(n Notice) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.latest[n.Stream] == n.Sequence {
		return false
	}
	h.latest[n.Stream] = n.Sequence
	if waiting := h.waiting[n.Stream]; waiting != nil {
		close(waiting)
		delete(h.waiting, n.Stream)
	}
	return true
}

// changed returns a channel that is closed at the next news of a stream. Take it before reading the log.
func (h *Hub) changed(stream string) <-chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.waiting[stream] == nil {
		h.waiting[stream] = make(chan struct{})
	}
	return h.waiting[stream]
}
