// Package cores lets bulk work take turns on the processor, oldest first.
//
// Go shares time evenly, so ranges that begin together would end together, with the database idle until then.
// And it looks at the network only when it has a core to spare, so the database would wait for each next buffer of rows.
package cores

import (
	"context"
	"io"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
)

// smallWork is the bytes that are not worth a turn. So a stream at the head does not wait behind a backfill.
const smallWork = 128 << 10

// A queue hands out turns.
type queue struct {
	cores  func() int
	places atomic.Int64

	mu               sync.Mutex // guards the rest
	running, sparing int
	waiting          []waiter // by place
}

type waiter struct {
	place int64
	turn  chan struct{}
}

var process = &queue{cores: func() int { return runtime.GOMAXPROCS(0) }}

type placeKey struct{}

// Enqueue gives the work done under a context its place, behind all work before it. Other work does not wait for turns.
func Enqueue(ctx context.Context) context.Context {
	return context.WithValue(ctx, placeKey{}, process.places.Add(1))
}

// Take waits for a turn at work on some bytes. Until release, the caller must wait for nothing else.
func Take(ctx context.Context, bytes int) (release func()) {
	place, bulk := ctx.Value(placeKey{}).(int64)
	if !bulk || bytes <= smallWork {
		return func() {}
	}
	return process.take(place)
}

// Run does work in a turn.
func Run(ctx context.Context, bytes int, work func()) {
	defer Take(ctx, bytes)()
	work()
}

// Spare keeps one core free of bulk work until release, however many callers there are.
func Spare() (release func()) { return process.spare() }

// Parse runs parse in turns, which it gives up while it waits for input.
func Parse(ctx context.Context, input io.Reader, parse func(io.Reader) error) error {
	r := &reader{ctx: ctx, input: input, release: func() {}}
	defer func() { r.release() }()
	return parse(r)
}

type reader struct {
	ctx     context.Context
	input   io.Reader
	read    int
	release func()
}

func (r *reader) Read(b []byte) (n int, err error) {
	r.release()
	defer func() { r.release = Take(r.ctx, r.read) }()
	n, err = r.input.Read(b)
	r.read += n
	return n, err
}

func (q *queue) take(place int64) (release func()) {
	turn := make(chan struct{})
	q.change(func() {
		behind := slices.IndexFunc(q.waiting, func(w waiter) bool { return w.place > place })
		if behind < 0 {
			behind = len(q.waiting)
		}
		q.waiting = slices.Insert(q.waiting, behind, waiter{place, turn})
	})
	<-turn
	return func() { q.change(func() { q.running-- }) }
}

func (q *queue) spare() (release func()) {
	q.change(func() { q.sparing++ })
	return func() { q.change(func() { q.sparing-- }) }
}

// change edits the queue, and starts the turns that there is then room for.
func (q *queue) change(edit func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	edit()
	for room := max(q.cores()-min(q.sparing, 1), 1); q.running < room && len(q.waiting) > 0; q.running++ {
		close(q.waiting[0].turn)
		q.waiting = slices.Delete(q.waiting, 0, 1)
	}
}
