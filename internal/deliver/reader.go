package deliver

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
)

const (
	// A message ends at maxRows, or with the row that brings it to maxBytes, which is under what common web servers accept.
	maxRows  = 1000
	maxBytes = 90_000
	// maxChanges is the most commits that one message can span.
	maxChanges = 200
)

// A reader turns the write log into messages.
type reader struct {
	hub   *Hub
	where string
	cursor
	// limit is about how many rows make a message. Any more that are asked for are read in vain.
	limit int
	// height is how far the messages reach, and tableHeight how far the table did at the last read.
	height, tableHeight int64
}

func (h *Hub) newReader(c cursor, where string) *reader {
	return &reader{hub: h, where: where, cursor: c, limit: 100, height: -1, tableHeight: -1}
}

// begin returns a cursor at the end of a stream's log, and the table's height. With history, the table's rows come first.
func (h *Hub) begin(ctx context.Context, stream string, history bool) (c cursor, height int64, err error) {
	log, err := h.log.ReadLog(ctx, stream, 0, 0)
	c = cursor{Stream: stream, Sequence: log.Latest, Above: -1}
	if history && log.Definition.Table != "" {
		c.History = &log.Height
	}
	return c, log.Height, err
}

// next returns the next message, or nil once the reader has caught up. Either way it moves the cursor.
func (r *reader) next(ctx context.Context) (*Message, error) {
	for {
		m, caughtUp, err := r.step(ctx)
		if m != nil || caughtUp || err != nil {
			return m, err
		}
	}
}

// step reads one batch, which may hold nothing that the reader wants.
func (r *reader) step(ctx context.Context) (m *Message, caughtUp bool, err error) {
	if err := r.hub.turns.Acquire(ctx, 1); err != nil {
		return nil, false, err
	}
	defer r.hub.turns.Release(1)
	log, err := r.hub.log.ReadLog(ctx, r.Stream, r.Sequence, maxChanges)
	if err != nil {
		return nil, false, err
	}
	r.tableHeight = log.Height
	switch {
	case r.Sequence != log.Latest && (len(log.Changes) == 0 || log.Changes[0].Sequence != r.Sequence+1):
		return nil, false, ErrCursorExpired
	case log.Definition.Table == "":
		return nil, true, nil
	case r.History == nil && len(log.Changes) == 0:
		r.height = log.Height
		return nil, true, nil
	}
	m, err = r.read(ctx, log)
	return m, false, err
}

func (r *reader) read(ctx context.Context, log Log) (*Message, error) {
	q := RowQuery{
		Stream: r.Stream, Definition: log.Definition, Where: r.where, Above: r.Above, After: r.Within, Limit: r.limit, Bytes: maxBytes,
	}
	keyed := log.Definition.Key != ""
	if r.History != nil {
		return r.readHistory(ctx, q, keyed)
	}
	first := log.Changes[0]
	switch {
	case first.Kind == store.ChangeRebuild:
		r.passed(first.Sequence)
		return &Message{Type: Rebuild, Stream: r.Stream}, nil
	case keyed != (first.Kind == store.ChangeKeys), !keyed && first.To.Height <= r.Above:
		// The stream has since changed its kind, or the change is all history.
		r.passed(lastOf(log.Changes, func(_, c Change) bool {
			return c.Kind == store.ChangeInsert && c.To.Height <= r.Above
		}).Sequence)
		return nil, nil
	case keyed:
		last := lastOf(log.Changes, func(_, c Change) bool { return c.Kind == store.ChangeKeys })
		rows, more, err := r.hub.log.RowsOfKeys(ctx, q, first.Sequence, last.Sequence)
		return r.message(Update, batch{rows, more, last.Sequence}, err)
	case first.Kind == store.ChangeReplace && !r.Rewound:
		r.Rewound, r.height = true, min(r.height, first.From.Height-1)
		return &Message{Type: Rewind, Stream: r.Stream, From: position(first.From), To: position(first.To)}, nil
	}
	last := lastOf(log.Changes, func(before, c Change) bool {
		return c.Kind == store.ChangeInsert && c.From.Compare(before.To) > 0
	})
	rows, more, err := r.hub.log.RowsInRanges(ctx, q, log.Changes[:last.Sequence-r.Sequence])
	return r.message(Insert, batch{rows, more, last.Sequence}, err)
}

func (r *reader) readHistory(ctx context.Context, q RowQuery, keyed bool) (*Message, error) {
	if keyed {
		rows, more, err := r.hub.log.RowsByKey(ctx, q)
		return r.message(Update, batch{rows, more, r.Sequence}, err)
	}
	rows, more, err := r.hub.log.RowsInRanges(ctx, q, []Change{{Sequence: r.Sequence, Range: store.Heights(0, *r.History)}})
	return r.message(Insert, batch{rows, more, r.Sequence}, err)
}

// lastOf returns the last of the changes that can be read together with the first.
func lastOf(changes []Change, joins func(before, c Change) bool) Change {
	n := 1
	for n < len(changes) && joins(changes[n-1], changes[n]) {
		n++
	}
	return changes[n-1]
}

func position(p source.Position) *Position { return &Position{Height: p.Height, Index: p.Index} }

// A batch is the rows of the changes through a sequence, or with more, the first of those rows.
type batch struct {
	rows    []ChangedRow
	more    bool
	through int64
}

// message moves the cursor past a batch, unless reading that failed. It returns nil if no row is wanted.
func (r *reader) message(t Type, b batch, err error) (*Message, error) {
	if err != nil {
		return nil, err
	}
	r.advance(b)
	m := &Message{Type: t, Stream: r.Stream, Rows: []jsontext.Value{}}
	if t == Update {
		m.Deleted = []jsontext.Value{}
	}
	// A key of state comes once for each change that names it.
	size, deleted, written := 0, map[string]bool{}, map[Place]bool{}
	for _, row := range b.rows {
		size += len(row.JSON) + len(row.Deleted)
		if row.Deleted != nil && !deleted[row.Key] {
			deleted[row.Key], m.Deleted = true, append(m.Deleted, row.Deleted)
		}
		if id := (Place{Key: row.Key, Item: row.Item}); row.JSON != nil && !written[id] {
			written[id], m.Rows, r.height = t == Update, append(m.Rows, row.JSON), max(r.height, row.Height)
		}
	}
	if b.more {
		r.limit = min(maxRows, 1+len(b.rows)*maxBytes/max(1, size))
	}
	if len(m.Rows)+len(m.Deleted) == 0 {
		return nil, nil
	}
	return m, nil
}

func (r *reader) advance(b batch) {
	if !b.more {
		r.passed(b.through)
		return
	}
	last := b.rows[len(b.rows)-1]
	if r.History == nil && last.Sequence > r.Sequence+1 {
		r.passed(last.Sequence - 1)
	}
	r.Within = &last.Place
}
