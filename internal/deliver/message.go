package deliver

import (
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// The types of message. docs/delivery.md says what a receiver does with each.
const (
	// typeInsert has rows of an event stream.
	typeInsert = "insert"
	// typeRewind says that the events from one position to another are gone. Those that take their place follow.
	typeRewind = "rewind"
	// typeUpdate has keys whose rows are to be deleted, and the rows that are then to be written.
	typeUpdate = "update"
	// typeRebuild says that the table is no longer the one that the receiver was following. All that updates wrote is gone.
	typeRebuild = "rebuild"
	// typeStart opens a Watch. It has only the cursor.
	typeStart = "start"
)

// A Message is a batch of changes to one stream or rollup. Its JSON is the body of a webhook.
type Message struct {
	Type    string           `json:"type"`
	Stream  string           `json:"stream"`
	Rows    []jsontext.Value `json:"rows,omitzero"`
	Deleted []jsontext.Value `json:"deleted,omitzero"`
	From    *Position        `json:"from,omitzero"`
	To      *Position        `json:"to,omitzero"`
	// Cursor resumes a Watch after this message.
	Cursor string `json:"cursor,omitzero"`
	// records is all that a reader for a topic gives of rows and deleted keys.
	records []Record
}

// countRecords returns the rows and deleted keys in an encoded message, which an earlier attempt may have stored.
func countRecords(encoded []byte) int64 {
	var m struct {
		Rows    []struct{} `json:"rows"`
		Deleted []struct{} `json:"deleted"`
	}
	_ = json.Unmarshal(encoded, &m) // Message.JSON wrote it
	return int64(len(m.Rows) + len(m.Deleted))
}

// A Record is a row for a topic. Key is the JSON of its primary key. Value is the JSON of the row, or nil if the row has gone.
type Record struct{ Key, Value []byte }

// A Position is where an event is in the chain.
type Position struct {
	Height int64 `json:"_height,string"`
	Index  int64 `json:"_index,string"`
}

// maxSize returns enough room for a line with the message's JSON, unless its cursor is long.
func (m *Message) maxSize() int {
	const frame = 512
	size := frame
	for _, values := range [][]jsontext.Value{m.Rows, m.Deleted} {
		for _, value := range values {
			size += len(value) + 1
		}
	}
	return size
}

// JSON returns the message on one line.
func (m *Message) JSON() []byte { return m.AppendJSON(nil) }

// AppendJSON appends what json.Marshal would give. It copies the rows, which json.Marshal would parse again.
func (m *Message) AppendJSON(b []byte) []byte {
	b = appendText(slices.Grow(b, m.maxSize()), `{"type":`, m.Type)
	b = appendText(b, `,"stream":`, m.Stream)
	b = appendValues(b, `,"rows":[`, m.Rows)
	b = appendValues(b, `,"deleted":[`, m.Deleted)
	b = m.From.append(b, "from")
	b = m.To.append(b, "to")
	b = appendText(b, `,"cursor":`, m.Cursor)
	return append(b, '}')
}

func appendText(b []byte, prefix, text string) []byte {
	if text == "" {
		return b
	}
	b, _ = jsontext.AppendQuote(append(b, prefix...), text) // invalid UTF-8, the only failure, is replaced
	return b
}

func appendValues(b []byte, prefix string, values []jsontext.Value) []byte {
	if values == nil {
		return b
	}
	b = append(b, prefix...)
	for i, value := range values {
		if i > 0 {
			b = append(b, ',')
		}
		b = append(b, value...)
	}
	return append(b, ']')
}

func (p *Position) append(b []byte, name string) []byte {
	if p == nil {
		return b
	}
	return fmt.Appendf(b, `,"%s":{"_height":"%d","_index":"%d"}`, name, p.Height, p.Index)
}
