package deliver

import (
	"encoding/base64"
	"errors"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A Type says what a receiver should do with a message.
type Type string

// The types of message.
const (
	// Insert has rows of an event stream.
	Insert Type = "insert"
	// Rewind says that the rows from one position to another are gone. Those that take their place follow.
	Rewind Type = "rewind"
	// Update has the keys of a state stream whose rows are to be deleted, and the rows that are then to be written.
	Update Type = "update"
	// Rebuild says that the table was built anew. Its earlier rows are not sent again.
	Rebuild Type = "rebuild"
	// Start opens a Watch. It has only the cursor.
	Start Type = "start"
)

// A Message is a batch of changes to one stream. Its JSON is the body of a webhook.
type Message struct {
	Type    Type             `json:"type"`
	Stream  string           `json:"stream"`
	Rows    []jsontext.Value `json:"rows,omitzero"`
	Deleted []jsontext.Value `json:"deleted,omitzero"`
	From    *Position        `json:"from,omitzero"`
	To      *Position        `json:"to,omitzero"`
	// Cursor resumes a Watch after this message.
	Cursor string `json:"cursor,omitzero"`
}

// A Position is the place of an event's row.
type Position struct {
	Height int64 `json:"_height,string"`
	Index  int64 `json:"_index,string"`
}

// JSON returns the message on one line.
func (m *Message) JSON() ([]byte, error) { return json.Marshal(m) }

// A cursor is all that a reader has to remember.
type cursor struct {
	Stream string `json:"stream"`
	// Sequence is the last change that has been read whole.
	Sequence int64 `json:"sequence"`
	// History is set while the table itself is read, which comes before the log. It is the last height to read of events.
	History *int64 `json:"history,omitzero"`
	// Rewound says that the next change is a replacement, and that its Rewind has been read.
	Rewound bool `json:"rewound,omitzero"`
	// Within is set once some rows of the table, or of the next change, have been read.
	Within *Place `json:"within,omitzero"`
	// Above is the height at and below which the reader wants no rows.
	Above int64 `json:"above"`
}

// The reasons why a cursor is refused.
var (
	ErrBadCursor     = errors.New("this is not a cursor of the stream")
	ErrCursorExpired = errors.New("the changes after the cursor are no longer kept")
)

func (c cursor) encode() string {
	text, _ := json.Marshal(c) // a key is valid UTF-8, and nothing else can fail
	return base64.RawURLEncoding.EncodeToString(text)
}

func parseCursor(stream, text string) (c cursor, err error) {
	decoded, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || json.Unmarshal(decoded, &c) != nil || c.Stream != stream {
		return c, ErrBadCursor
	}
	return c, nil
}

// passed moves the cursor to the end of a change.
func (c *cursor) passed(sequence int64) {
	c.Sequence, c.History, c.Rewound, c.Within = sequence, nil, false, nil
}
