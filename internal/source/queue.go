package source

import (
	"context"
	"slices"
	"sync"
)

type streamKey struct{}

// ForStream names the stream for which requests are made under a context. Where requests have to wait, streams take turns.
func ForStream(ctx context.Context, name string) context.Context {
	return context.WithValue(ctx, streamKey{}, name)
}

// A queue is a lock that streams get in turn, however many requests each has waiting. The zero value is free.
type queue struct {
	mu    sync.Mutex // guards the rest
	held  bool
	lines []*line // the next to be served first
}

// A line holds the waiting requests of one stream, oldest first. Closing a request's channel gives it the lock.
type line struct {
	stream  string
	waiting []chan struct{}
}

// enter waits for the lock. Unless it fails, the caller must leave.
func (q *queue) enter(ctx context.Context) error {
	stream, _ := ctx.Value(streamKey{}).(string)
	turn := q.join(stream)
	select {
	case <-turn:
		return nil
	case <-ctx.Done():
		if !q.withdraw(turn) {
			q.leave()
		}
		return ctx.Err()
	}
}

func (q *queue) join(stream string) (turn chan struct{}) {
	q.mu.Lock()
	defer q.mu.Unlock()
	turn = make(chan struct{})
	if !q.held {
		q.held = true
		close(turn)
		return turn
	}
	i := slices.IndexFunc(q.lines, func(l *line) bool { return l.stream == stream })
	if i < 0 {
		i = len(q.lines)
		q.lines = append(q.lines, &line{stream: stream})
	}
	q.lines[i].waiting = append(q.lines[i].waiting, turn)
	return turn
}

// withdraw takes a request out of its line. It returns false if the request has been given the lock meanwhile.
func (q *queue) withdraw(turn chan struct{}) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	for i, l := range q.lines {
		place := slices.Index(l.waiting, turn)
		if place < 0 {
			continue
		}
		l.waiting = slices.Delete(l.waiting, place, place+1)
		if len(l.waiting) == 0 {
			q.lines = slices.Delete(q.lines, i, i+1)
		}
		return true
	}
	return false
}

// leave passes the lock to the first line, which then goes to the back.
func (q *queue) leave() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.lines) == 0 {
		q.held = false
		return
	}
	first := q.lines[0]
	close(first.waiting[0])
	first.waiting = first.waiting[1:]
	q.lines = q.lines[1:]
	if len(first.waiting) > 0 {
		q.lines = append(q.lines, first)
	}
}

// busy reports whether any request is waiting to be sent.
func (q *queue) busy() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.held
}
