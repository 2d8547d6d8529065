package streams

import (
	"context"

	"github.com/indexerd/indexerd/internal/source"
)

// A task is work in the background. A nil task never ends, and stopping it does nothing.
type task struct {
	cancel context.CancelFunc
	done   chan struct{}
	// err is the work's result, once the task has ended.
	err error
}

func startTask(ctx context.Context, work func(context.Context) error) *task {
	ctx, cancel := context.WithCancel(ctx)
	t := &task{cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(t.done)
		defer cancel()
		t.err = source.Guard(func() error { return work(ctx) })
	}()
	return t
}

func (t *task) ended() <-chan struct{} {
	if t == nil {
		return nil
	}
	return t.done
}

func (t *task) hasEnded() bool { return isClosed(t.ended()) }

// stop returns once the work has ended.
func (t *task) stop() {
	if t != nil {
		t.cancel()
		<-t.done
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
