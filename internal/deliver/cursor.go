package deliver

import (
	"encoding/base64"

	"github.com/go-json-experiment/json"

	"github.com/indexerd/indexerd/internal/pg"
)

// The reasons why a cursor is refused.
const (
	ErrBadCursor     pg.Answer = "this is not a cursor of the stream"
	ErrCursorExpired pg.Answer = "the cursor is too old, or from commits that the database no longer has"
)

// A cursor is all that a reader has to remember. Clients and webhooks keep its JSON, so a field never changes its name or meaning.
type cursor struct {
	Stream string `json:"stream"`
	// Sequence is the last change that has been read whole.
	Sequence int64 `json:"sequence"`
	// Seen is the newest change when rows were last read. Rows are read as they stand, so the receiver may hold its effects.
	Seen stamp `json:"seen,omitzero"`

	// These are due before the next change, in this order. Each is nil if it is not due.
	//
	// Doubt is the height from which the receiver's rows cannot be trusted, Rewind the height from which it has to
	// delete its events, and History the last height to read from the table itself. History begins at HistoryFrom.
	Doubt       *int64 `json:"doubt,omitzero"`
	Rewind      *int64 `json:"rewind,omitzero"`
	History     *int64 `json:"history,omitzero"`
	HistoryFrom int64  `json:"history_from,omitzero"`

	// Rewound says that the next change is a replacement, and that its rewind has been sent.
	Rewound bool `json:"rewound,omitzero"`
	// Within is set once some rows of the history, or of the next change, have been read.
	Within *offset `json:"within,omitzero"`

	// Above is the height at and below which the receiver wants no rows.
	Above int64 `json:"above"`
	// Since is set if the receiver did not ask for history. It is a height below every row that the receiver has been sent.
	Since *int64 `json:"since,omitzero"`
	// Keyed says that the receiver holds no events, and so needs no rewind.
	Keyed bool `json:"keyed,omitzero"`
}

// A stamp identifies a change. Its sequence alone does not: a database that has lost commits gives their numbers to others.
type stamp struct {
	Sequence int64 `json:"sequence"`
	// Time is when the change was made, in microseconds since 1970.
	Time int64 `json:"time"`
}

// An offset is the last row that has been read of a change, or of the history.
type offset struct {
	// Height, Index and Item are the row's columns. Item is 0 without `each`.
	Height int64 `json:"h,omitzero"`
	Index  int64 `json:"i,omitzero"`
	Item   int64 `json:"n,omitzero"`
	// Key is the row's key as the write log spells it, and Keys counts the change's keys through that one.
	Key  string `json:"k,omitzero"`
	Keys int64  `json:"c,omitzero"`
}

func (c cursor) encode() string {
	text, _ := json.Marshal(c) // a key is valid UTF-8, and nothing else can fail
	return base64.RawURLEncoding.EncodeToString(text)
}

func parseCursor(stream, text string) (cursor, error) {
	var c cursor
	decoded, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || json.Unmarshal(decoded, &c) != nil || c.Stream != stream {
		return cursor{}, ErrBadCursor
	}
	return c, nil
}

// wantsHistory reports whether the receiver keeps a copy of the whole table.
func (c *cursor) wantsHistory() bool { return c.Since == nil && c.Above < 0 }

// firstHeight returns the height at which the receiver's copy begins.
func (c *cursor) firstHeight() int64 {
	if c.Since == nil {
		return c.Above + 1
	}
	return max(c.Above, *c.Since) + 1
}

// include widens the copy of a receiver without history to a height at which it is being sent a change.
func (c *cursor) include(height int64) {
	if c.Since != nil && height <= *c.Since {
		c.Since = new(height - 1)
	}
}

// pass moves the cursor to the end of a change.
func (c *cursor) pass(sequence int64) {
	c.Sequence = sequence
	c.History = nil
	c.HistoryFrom = 0
	c.Rewound = false
	c.Within = nil
}

// doubt has the receiver's rows replaced from a height up. That takes the place of whatever was due.
func (c *cursor) doubt(from int64) {
	if c.Doubt != nil {
		from = min(from, *c.Doubt)
	}
	if c.History != nil {
		from = min(from, c.HistoryFrom)
	}
	c.pass(c.Sequence)
	c.Rewind = nil
	c.Doubt = &from
}

// skipTo moves the cursor past changes that cannot be read, and has all of the receiver's rows replaced instead.
func (c *cursor) skipTo(sequence int64) {
	c.doubt(0)
	c.Sequence = sequence
}
