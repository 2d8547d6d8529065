package deliver

import (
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

// A Position is where an event is in the chain.
type Position struct {
	Height int64 `json:"_height,string"`
	Index  int64 `json:"_index,string"`
}

// JSON returns the message on one line.
func (m *Message) JSON() ([]byte, error) { return json.Marshal(m) }
