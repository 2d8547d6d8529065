package deliver

import (
	"context"
	"errors"
	"math"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
)

// A form is how a follower takes a table's changes. It is stored with the follower's place.
type form string

const (
	formMessages form = ""
	formRecords  form = "records"
	formHeights  form = "heights"
)

// A reader turns the write log into messages, and moves a cursor along.
type reader struct {
	hub *Hub
	// where is the user's SQL, or empty.
	where string
	form  form
	cursor
	pageSizer
	allowance *allowance
	// height is how far the messages reach.
	height int64
	// backlog is as of the last read.
	backlog backlog
	// unsent has the rows that have been read, and that the cursor has yet to pass. It is nil if there are none.
	unsent *page
	// ahead, unless nil, gives the steps that follow unsent, and is then closed. They are read while the receiver is busy.
	ahead <-chan stepAhead
}

// A stepAhead is a copy of a reader that has taken one more step, and the message of that step.
type stepAhead struct {
	reader  reader
	message *Message
}

func (h *Hub) newReader(c cursor, where string) *reader {
	return &reader{
		hub: h, where: where, cursor: c, pageSizer: pageSizer{limit: firstLimit}, allowance: &allowance{memory: &h.pages},
		height: -1, backlog: backlog{height: -1, finalHeight: -1},
	}
}

// look returns a stream's whole backlog, and the stamp of its last change.
func (h *Hub) look(ctx context.Context, stream string) (b backlog, newest stamp, err error) {
	err = h.db.InTx(ctx, "looking at the table of "+stream, func(ctx context.Context, tx *pg.Tx) (err error) {
		b, err = readBacklog(ctx, tx, cursor{Stream: stream})
		queueNewestStamp(tx, stream, &newest)
		return err
	})
	return b, newest, err
}

// begin returns a reader at the end of a stream's log. With history, the table's rows come first.
func (h *Hub) begin(ctx context.Context, stream, where string, history bool) (*reader, error) {
	b, newest, err := h.look(ctx, stream)
	if err != nil {
		return nil, err
	}
	c := cursor{Stream: stream, Sequence: b.latest, Seen: newest, Above: -1, Keyed: b.table == nil || b.table.keyed}
	switch {
	case !history:
		c.Since = new(b.height)
	case b.table != nil:
		c.History = new(b.height)
	}
	r := h.newReader(c, where)
	r.backlog = b
	return r, nil
}

// next returns the next message, or nil once the reader has caught up. It moves the cursor past what it returns.
func (r *reader) next(ctx context.Context) (*Message, error) {
	for {
		var (
			m        *Message
			caughtUp bool
			err      error
		)
		switch {
		case r.unsent != nil:
			r.readAhead(ctx)
			m = r.take()
		case r.ahead != nil:
			// Only a step of its own shows that the reader has caught up, since the caller then waits for later news.
			step, more := <-r.ahead
			if more {
				*r, m = step.reader, step.message
			} else {
				r.ahead = nil
			}
		default:
			m, caughtUp, err = r.step(ctx)
		}
		if m != nil || caughtUp || err != nil {
			return m, err
		}
	}
}

// mayHoldRows reports whether rows have been read, or are being read, that next has yet to return.
func (r *reader) mayHoldRows() bool { return r.unsent != nil || r.ahead != nil }

func (r *reader) holdsFullPage() bool { return r.unsent != nil && r.unsent.full }

// readAhead begins the steps that follow a full page, unless they have begun. They go on for as long as pages are full.
func (r *reader) readAhead(ctx context.Context) {
	if r.ahead != nil || !r.holdsFullPage() || r.hub.pages.isOverdrawn() {
		return
	}
	// Two pages are read ahead, of which one waits here. So neither side has to wait when the other is late with one page.
	ahead := make(chan stepAhead, 1)
	r.ahead = ahead
	next := *r
	go func() {
		defer close(ahead)
		// A step that fails has not moved the cursor, and is taken again by the reader itself.
		_ = source.Guard(func() error { return next.runAhead(ctx, ahead) })
	}()
}

// runAhead hands on a copy of the reader after each step. The last copy has nothing ahead of it.
func (r *reader) runAhead(ctx context.Context, ahead chan<- stepAhead) error {
	for r.holdsFullPage() {
		r.passRows(*r.unsent)
		r.unsent = nil
		m, _, err := r.step(ctx)
		if err != nil {
			return err
		}
		if !r.holdsFullPage() {
			r.ahead = nil
		}
		select {
		case ahead <- stepAhead{reader: *r, message: m}:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// step returns a message without rows, or reads a page into unsent. If it fails, the cursor stays where it was.
func (r *reader) step(ctx context.Context) (m *Message, caughtUp bool, err error) {
	moved := *r
	// One transaction checks the cursor, reads the rows and stamps the cursor, so that no failover can come between.
	err = r.hub.read(ctx, "reading the changes of "+r.Stream, func(ctx context.Context, tx *pg.Tx) (err error) {
		moved.backlog, err = readBacklog(ctx, tx, moved.cursor)
		if err != nil {
			return err
		}
		if moved.backlog.expired {
			return ErrCursorExpired
		}
		m, caughtUp, err = moved.read(ctx, tx)
		queueNewestStamp(tx, r.Stream, &moved.Seen)
		return err
	})
	switch {
	case err == nil:
		*r = moved
		return m, caughtUp, nil
	case errors.Is(err, ErrCursorExpired):
		r.backlog = moved.backlog
		return nil, false, err
	case moved.backlog.table == nil || !pg.IsPermanent(err):
		return nil, false, err
	}
	now, _, lookErr := r.hub.look(ctx, r.Stream)
	switch {
	case lookErr != nil:
		return nil, false, lookErr
	case now.build != moved.backlog.build:
		return nil, false, nil // another table took over after the backlog was read
	case now.rebuilding && r.where != "":
		return nil, true, nil // the filter may use a column that only the next table has
	}
	return nil, false, err
}

// read does the first thing that is due.
func (r *reader) read(ctx context.Context, tx *pg.Tx) (m *Message, caughtUp bool, err error) {
	b := r.backlog
	if b.table == nil {
		return nil, true, nil
	}
	if b.lastRebuild > r.Sequence {
		r.skipTo(b.lastRebuild)
	}
	if r.Doubt != nil {
		return r.resend(*r.Doubt, !r.Keyed || !b.table.keyed), false, nil
	}
	if r.Rewind != nil {
		gone := store.Heights(*r.Rewind, math.MaxInt64)
		r.Rewind = nil
		return r.rewind(gone), false, nil
	}
	r.Keyed = b.table.keyed
	budget := r.allowance.nextPage()
	q := pageQuery{
		tx: tx, stream: r.Stream, table: b.table, filter: filter{where: r.where}, after: r.Within,
		limit: r.rowsFor(budget), budget: budget, withKeys: r.form == formRecords,
	}
	if !b.table.derived {
		q.filter.from = max(r.Above+1, r.HistoryFrom)
	}
	switch {
	case r.History != nil:
		err = r.readHistory(ctx, q)
	case len(b.changes) > 0:
		m, err = r.readChanges(ctx, q)
	default:
		r.height = b.height
		caughtUp = true
	}
	return m, caughtUp, err
}

func (r *reader) readHistory(ctx context.Context, q pageQuery) error {
	var (
		p   page
		err error
	)
	if q.table.keyed {
		p, err = q.allKeys(ctx)
	} else {
		p, err = q.events(ctx, []change{{Sequence: r.Sequence, Range: store.Heights(r.HistoryFrom, *r.History)}})
	}
	r.keep(p, r.Sequence)
	return err
}

func (r *reader) readChanges(ctx context.Context, q pageQuery) (*Message, error) {
	first := r.backlog.changes[0]
	var (
		changes []change
		p       page
		err     error
	)
	switch {
	case first.Kind == store.ChangeSwap || first.Kind == store.ChangeReshape:
		return r.swap(first), nil
	case first.Kind == store.ChangeKeys:
		changes = r.backlog.run(func(_, next change) bool { return next.Kind == store.ChangeKeys })
		p, err = q.changedKeys(ctx, changes, r.wantsHistory())
	case first.To.Height <= r.Above:
		changes = r.backlog.run(func(_, next change) bool { return next.Kind == store.ChangeInsert && next.To.Height <= r.Above })
	case first.Kind == store.ChangeReplace && !r.Rewound:
		r.Rewound = true
		return r.rewind(first.Range), nil
	default:
		changes = r.backlog.run(func(before, next change) bool {
			return next.Kind == store.ChangeInsert && next.From.Compare(before.To) > 0
		})
		p, err = q.events(ctx, changes)
	}
	r.keep(p, lastSequence(changes))
	return nil, err
}

// swap passes a change of tables. New columns alone bring no row again to a receiver that did not ask for history.
func (r *reader) swap(c change) *Message {
	r.pass(c.Sequence)
	if r.backlog.table.keyed || r.form == formRecords {
		return r.resend(0, false)
	}
	from := c.From.Height
	if c.Kind == store.ChangeReshape && r.wantsHistory() {
		from = 0
	}
	oldHeight := c.To.Height
	if max(from, r.firstHeight()) <= oldHeight {
		return r.resend(from, true)
	}
	// The receiver has no row to lose, and lacks only what the old table never reached.
	r.include(oldHeight + 1)
	return r.resend(oldHeight+1, false)
}

// resend returns a rebuild message, and makes the receiver's rows due again: events from a height up, and all keys.
func (r *reader) resend(from int64, rewindFirst bool) *Message {
	t := r.backlog.table
	if t.keyed {
		from = 0
	}
	from = max(from, r.firstHeight())
	r.Doubt = nil
	if rewindFirst {
		r.Rewind = &from
	}
	// A derived table cannot tell which of its rows are history.
	if r.wantsHistory() || !t.derived {
		r.History = new(r.backlog.height)
		r.HistoryFrom = from
	}
	r.height = min(r.height, from-1)
	return &Message{Type: typeRebuild, Stream: r.Stream}
}

func (r *reader) rewind(gone store.Range) *Message {
	r.include(gone.From.Height)
	r.height = min(r.height, gone.From.Height-1)
	return &Message{Type: typeRewind, Stream: r.Stream, From: position(gone.From), To: position(gone.To)}
}

func position(p source.Position) *Position { return &Position{Height: p.Height, Index: p.Index} }

// keep holds a page of the changes through a sequence, until its messages have been taken.
func (r *reader) keep(p page, through int64) {
	p.through = through
	r.unsent = &p
	if p.full {
		r.pageSizer = sizerAfter(len(p.rows), p.bytes)
	}
}

// take moves the cursor past the next of the unsent rows, and returns their message, or nil if no row is wanted.
func (r *reader) take() *Message {
	p := *r.unsent
	r.unsent = nil
	if r.form == formRecords {
		r.passRows(p)
		return r.records(p)
	}
	p, rest := p.cut()
	if len(rest.rows) > 0 {
		r.unsent = &rest
	}
	r.passRows(p)
	m := r.message(p)
	if len(m.Rows)+len(m.Deleted) == 0 {
		return nil
	}
	return m
}

// takeRest returns the other messages of the page from which the last message came.
func (r *reader) takeRest() (messages []*Message) {
	for r.unsent != nil {
		m := r.take()
		if m != nil {
			messages = append(messages, m)
		}
	}
	return messages
}

func (r *reader) passRows(p page) {
	if p.full {
		last := p.rows[len(p.rows)-1]
		if r.History == nil && last.sequence > r.Sequence+1 {
			r.pass(last.sequence - 1)
		}
		r.Within = new(last.offset)
	} else {
		r.pass(p.through)
	}
	for i := range p.rows {
		row := &p.rows[i]
		if row.json != nil && !r.backlog.table.derived {
			r.include(row.Height)
			r.height = max(r.height, row.Height)
		}
	}
}

// records leaves out the deleted keys of a table with items, since only book.removals knows which items have gone.
func (r *reader) records(p page) *Message {
	m := &Message{Type: typeUpdate, Stream: r.Stream, records: make([]Record, 0, len(p.rows))}
	for i := range p.rows {
		row := &p.rows[i]
		switch {
		case row.key != nil:
			m.records = append(m.records, Record{Key: row.key, Value: row.json})
		case row.deleted != nil && !r.backlog.table.items:
			m.records = append(m.records, Record{Key: row.deleted})
		}
	}
	return m
}

func (r *reader) message(p page) *Message {
	if !r.backlog.table.keyed {
		return &Message{Type: typeInsert, Stream: r.Stream, Rows: pg.Array(p.rows, func(row row) jsontext.Value { return row.json })}
	}
	m := &Message{Type: typeUpdate, Stream: r.Stream, Rows: []jsontext.Value{}, Deleted: []jsontext.Value{}}
	// A page has a key once for each change that names it.
	deleted := map[string]bool{}
	written := map[offset]bool{}
	for _, row := range p.rows {
		if row.deleted != nil && !deleted[row.Key] {
			deleted[row.Key] = true
			m.Deleted = append(m.Deleted, row.deleted)
		}
		id := offset{Key: row.Key, Item: row.Item}
		if row.json != nil && !written[id] {
			written[id] = true
			m.Rows = append(m.Rows, row.json)
		}
	}
	return m
}
