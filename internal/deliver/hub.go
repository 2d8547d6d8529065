// Package deliver follows the write log, and tells others what changed: Watch calls, webhooks, sinks and subscriptions.
// It only reads what has been committed, so that no receiver can hold up indexing.
//
// A reader turns the log into messages for a receiver, and a cursor says how far it has come. A client of Watch
// keeps the cursor itself. A webhook keeps it in an outbox, beside the messages that are on their way, and so does a sink.
// Both run as the one job of job.go. The packages beneath this one speak the protocols of the destinations.
package deliver

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/semaphore"

	"github.com/indexerd/indexerd/internal/config"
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
	db              *pg.DB
	turns, watchers *semaphore.Weighted
	pages           pageMemory
	// running ends when Run does.
	running context.Context
	stop    context.CancelFunc

	mu      sync.Mutex // guards the maps
	latest  map[string]notice
	waiting map[string]chan struct{}
}

// NewHub returns a Hub, which wakes no one until it runs.
func NewHub(db *pg.DB, memory config.Memory) *Hub {
	h := &Hub{
		db: db, turns: semaphore.NewWeighted(readsAtOnce), watchers: semaphore.NewWeighted(maxWatchers),
		latest: map[string]notice{}, waiting: map[string]chan struct{}{}, pages: pageMemory{size: int(memory.Pages())},
	}
	h.running, h.stop = context.WithCancel(context.Background())
	return h
}

// Run watches for commits until ctx ends, and calls changed for each stream that has one.
// Polling is what it relies on; NOTIFY only brings the news sooner. An outage is for the streams to report.
func (h *Hub) Run(ctx context.Context, changed func(stream string)) {
	defer h.stop()
	heard := func(n notice) {
		if h.note(n) {
			changed(n.Stream)
		}
	}
	var listening sync.WaitGroup
	defer listening.Wait()
	listening.Go(func() {
		for ctx.Err() == nil {
			if errors.Is(h.listen(ctx, heard), pg.ErrPooled) {
				return
			}
			_ = source.Sleep(ctx, listenRetry) // it fails only when ctx has ended
		}
	})
	for source.Sleep(ctx, pollInterval) == nil {
		notices, _ := h.poll(ctx)
		for _, n := range notices {
			heard(n)
		}
	}
}

// read runs a reader's transaction when its turn has come.
func (h *Hub) read(ctx context.Context, step string, work pg.Work) error {
	if err := h.turns.Acquire(ctx, 1); err != nil {
		return err
	}
	defer h.turns.Release(1)
	return h.db.InTx(ctx, step, work)
}

// A notice names the last change of a stream or rollup. The time tells it from a change with the same sequence that a failover has lost.
type notice struct {
	Stream   string `json:"stream"`
	Sequence int64  `json:"sequence"`
	Time     int64  `json:"time"`
}

// poll returns a notice for every stream and rollup.
func (h *Hub) poll(ctx context.Context) (notices []notice, err error) {
	batch := &pgx.Batch{}
	query := batch.Queue(h.db.SQL(`SELECT name, sequence,
		coalesce((SELECT ` + stampTime + ` FROM book.changes c WHERE c.stream = s.name AND c.sequence = s.sequence), 0) FROM book.streams s`))
	pg.Gather(query, &notices, pgx.RowToStructByPos[notice])
	err = h.db.Control(ctx, "polling for commits", batch)
	return notices, err
}

// listen passes on the notices of commits until its connection fails or ctx ends.
func (h *Hub) listen(ctx context.Context, heard func(notice)) error {
	return h.db.Listen(ctx, h.db.Book, func(payload string) {
		var n notice
		if json.Unmarshal([]byte(payload), &n) == nil { // anyone may notify the channel
			heard(n)
		}
	})
}

// note wakes a stream's readers, and reports whether the notice was news.
func (h *Hub) note(n notice) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.latest[n.Stream] == n {
		return false
	}
	h.latest[n.Stream] = n
	if h.waiting[n.Stream] != nil {
		close(h.waiting[n.Stream])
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
