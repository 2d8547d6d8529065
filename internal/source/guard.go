package source

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"

	"golang.org/x/sync/errgroup"
)

// A Panic is a bug that Guard has caught.
type Panic struct{ message string }

func (p *Panic) Error() string {
	return "a bug in indexerd, whose trace is in the log: " + p.message
}

// Guard runs work, and turns a panic into a *Panic, so that a bug restarts one stream and does not end the daemon.
// Every goroutine that works for a stream runs under Guard, usually as part of a Group.
func Guard(work func() error) (err error) {
	defer func() {
		cause := recover()
		if cause != nil {
			err = &Panic{fmt.Sprint(cause)}
			slog.Error("panic", "error", err, "stack", string(debug.Stack()))
		}
	}()
	return work()
}

// A Group is an errgroup.Group whose goroutines run under Guard. The zero value cancels nothing.
type Group struct{ group *errgroup.Group }

// NewGroup returns a group, and a context that ends at the group's first error.
func NewGroup(ctx context.Context) (*Group, context.Context) {
	group, ctx := errgroup.WithContext(ctx)
	return &Group{group}, ctx
}

// SetLimit makes Go wait while n goroutines are running.
func (g *Group) SetLimit(n int) { g.inner().SetLimit(n) }

// Go runs work in a goroutine.
func (g *Group) Go(work func() error) { g.inner().Go(func() error { return Guard(work) }) }

// Wait returns the first error, once all goroutines have ended.
func (g *Group) Wait() error { return g.inner().Wait() }

func (g *Group) inner() *errgroup.Group {
	if g.group == nil {
		g.group = new(errgroup.Group)
	}
	return g.group
}
