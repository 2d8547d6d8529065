package deliver

import "context"

// Watch sends a stream's changes after a cursor until ctx ends or send fails. Without a cursor it
// starts at the present, and with history at the table's first row.
func (h *Hub) Watch(ctx context.Context, stream, after string, history bool, send func(*Message) error) error {
	c, _, err := h.begin(ctx, stream, history)
	if err == nil && after != "" {
		c, err = parseCursor(stream, after)
	}
	if err != nil {
		return err
	}
	r := h.newReader(c, "")
	for started := false; ; started = true {
		changed := h.changed(stream)
		m, err := r.next(ctx)
		if err == nil && !started { // only now, so that an expired cursor is refused before anything is sent
			err = send(&Message{Type: Start, Stream: stream, Cursor: c.String()})
		}
		if err != nil {
			return err
		}
		if m == nil {
			err = wait(ctx, changed)
		} else {
			m.Cursor = r.cursor.String()
			err = send(m)
		}
		if err != nil {
			return err
		}
	}
}

func wait(ctx context.Context, changed <-chan struct{}) error {
	select {
	case <-changed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
