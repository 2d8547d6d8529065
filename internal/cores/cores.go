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
	"sort"
	"sync"
	"time"
)

const (
	// smallWork is the bytes that are not worth a turn.
	smallWork = 128 << 10
	// patience is the age past which work no longer waits, since its request has a deadline and its stream may be at the head.
	patience = 500 * time.Millisecond
)

// A queue hands out turns.
type queue struct {
	cores func() int

	mu               sync.Mutex // guards the rest
	running, sparing int
	waiting          []waiter // oldest first
}

type waiter struct {
	since time.Time
	turn  chan struct{}
}

var process = &queue{cores: func() int { return runtime.GOMAXPROCS(0) }}

type sinceKey struct{}

// Enqueue gives the work done under a context its place, behind all work before it. Other work does not wait for turns.
func Enqueue(ctx context.Context) context.Context {
	return context.WithValue(ctx, sinceKey{}, time.Now())
}

// Take waits for a turn at work on some bytes. Until release, the caller must wait for nothing else.
func Take(ctx context.Context, bytes int) (release func()) {
	since, bulk := ctx.Value(sinceKey{}).(time.Time)
	if !bulk || bytes <= smallWork {
		return func() {}
	}
	return process.take(ctx, since)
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

func (q *queue) take(ctx context.Context, since time.Time) (release func()) {
	mine := waiter{since, make(chan struct{})}
	q.change(func() {
		behind := sort.Search(len(q.waiting), func(i int) bool { return q.waiting[i].since.After(since) })
		q.waiting = slices.Insert(q.waiting, behind, mine)
	})
	ctx, cancel := context.WithDeadline(ctx, since.Add(patience))
	defer cancel()
	select {
	case <-mine.turn:
	case <-ctx.Done():
		q.change(func() {
			if i := slices.Index(q.waiting, mine); i >= 0 {
				q.start(i)
			}
		})
	}
	return func() { q.change(func() { q.running-- }) }
}

func (q *queue) start(i int) {
	close(q.waiting[i].turn)
	q.waiting, q.running = slices.Delete(q.waiting, i, i+1), q.running+1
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
	for room := max(q.cores()-min(q.sparing, 1), 1); q.running < room && len(q.waiting) > 0; {
		q.start(0)
	}
}
