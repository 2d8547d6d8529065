package source

import (
	"context"
	"crypto/sha256"

	"github.com/indexerd/indexerd/internal/value"
)

// An Inquiry adds to a feed's records what the node has to be asked separately, such as a contract's state.
// Answers are stored apart from raw records, so an inquiry is a part of the decode key and of no fetch key.
// Only a linked event feed without pending records or previews can have one.
type Inquiry interface {
	// Extend is pure. It returns a decoded record with the fields that answers give, or an error for one to quarantine.
	// If Extend has looked for an answer in vain, its result is dropped, and it is called again once that answer is there.
	Extend(height int64, record Record, answers *Answers) (Record, error)
	// Ask gives found the node's answers as they come, one at a time, and all of them unless it fails.
	// Each is stored for good, so it must be a fact of the chain. An answer of no bytes stands for null.
	Ask(ctx context.Context, questions []Question, found func(q Question, answer []byte)) error
	// Calls says about how many calls Ask would make.
	Calls(questions []Question) int
	// Probe fails if no node could answer questions about a height, and says what the node lacks.
	Probe(ctx context.Context, height int64) error
	// Columns are default columns, which come after all others.
	Columns() []Column
	// PerItem are the paths that hold a value for each element of the stream's `each`.
	// A record has a list at such a path, and the feed's shape has the type of one element.
	PerItem() []value.Path
}

// A Question has one answer on every node and for ever, since it names its block by hash.
type Question struct {
	Height int64
	// Subject says readably what is asked. It must occur in the feed's decode key: answers whose subject no table has can be pruned.
	Subject string
	// Detail is the rest, in the source's own form.
	Detail string
}

// Digest is the key of the stored answer.
func (q Question) Digest() []byte {
	sum := sha256.Sum256([]byte(q.Subject + "\x00" + q.Detail))
	return sum[:]
}

// Answers are those that are known so far, and the questions that were looked for in vain. The zero value knows none.
type Answers struct {
	Known   map[Question][]byte
	Lacking []Question
}

// Find returns an answer, or notes that it is lacking.
func (a *Answers) Find(q Question) (answer []byte, found bool) {
	answer, found = a.Known[q]
	if !found {
		a.Lacking = append(a.Lacking, q)
	}
	return answer, found
}
