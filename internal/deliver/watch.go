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

// Watch sends a stream's changes after a cursor, until ctx ends, send fails or the Hub stops.
// Without a cursor it starts at the present, or with history at the table's first row.
func (h *Hub) Watch(ctx context.Context, stream, after string, history bool, send func(*Message) error) error {
	if !h.watchers.TryAcquire(1) {
		return ErrTooManyWatchers
	}
	defer h.watchers.Release(1)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(h.running, func() { cancel(ErrStopped) })()

	c, _, err := h.begin(ctx, stream, history)
	if err == nil && after != "" {
		c, err = parseCursor(stream, after)
	}
	if err == nil {
		err = h.newReader(c, "").pump(ctx, send)
	}
	return cmp.Or(context.Cause(ctx), err)
}

// pump sends a Start, and then every message. It returns only with an error.
func (r *reader) pump(ctx context.Context, send func(*Message) error) error {
	start := &Message{Type: Start, Stream: r.Stream, Cursor: r.encode()}
	for ; ; start = nil {
		changed := r.hub.changed(r.Stream)
		m, err := r.next(ctx)
		if err == nil && start != nil { // only now, so that an expired cursor is refused before anything is sent
			err = send(start)
		}
		if err == nil && m != nil {
			m.Cursor = r.encode()
			err = send(m)
		}
		if err != nil {
			return err
		}
		if m == nil {
			select {
			case <-changed:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
}
