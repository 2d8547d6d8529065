package deliver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
)

const maxWatchers = 256

// The reasons for which a Watch may be tried again, here or on another replica.
var (
	ErrTooManyWatchers = fmt.Errorf("this replica already serves its maximum of %d watchers", maxWatchers)
	ErrStopped         = errors.New("this replica is stopping")
)

// Watch sends the changes of a stream or rollup after a cursor, until ctx ends, send fails or the Hub stops.
// Without a cursor it starts at the present, or with history at the table's first row.
func (h *Hub) Watch(ctx context.Context, stream, after string, history bool, send func(*Message) error) error {
	if !h.watchers.TryAcquire(1) {
		return ErrTooManyWatchers
	}
	defer h.watchers.Release(1)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(h.running, func() { cancel(ErrStopped) })()

	err := h.watch(ctx, stream, after, history, send)
	return cmp.Or(context.Cause(ctx), err)
}

// watch returns only with an error.
func (h *Hub) watch(ctx context.Context, stream, after string, history bool, send func(*Message) error) error {
	r, err := h.begin(ctx, stream, "", history)
	if err != nil {
		return err
	}
	defer r.allowance.close()
	if after != "" {
		r.cursor, err = parseCursor(stream, after)
		if err != nil {
			return err
		}
	}
	start := &Message{Type: typeStart, Stream: stream, Cursor: r.encode()}
	for {
		changed := h.changed(stream)
		m, err := r.next(ctx)
		if err != nil {
			return err
		}
		// The start waits for the first read, so that an expired cursor is refused before anything is sent.
		if start != nil {
			if err := send(start); err != nil {
				return err
			}
			start = nil
		}
		if m == nil {
			r.allowance.giveBack()
			select {
			case <-changed:
				continue
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		m.Cursor = r.encode()
		if err := send(m); err != nil {
			return err
		}
	}
}
