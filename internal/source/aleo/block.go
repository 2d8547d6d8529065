package aleo

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/indexerd/indexerd/internal/source"
)

// lenient keeps one odd string from holding up every stream.
var lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

const (
	accepted = "accepted"
	// indexStride spaces the indexes of a block's transactions. The chain allows each one 32 transitions.
	indexStride = 100
)

// A block is what indexing needs of one: no authority, solutions, proofs or verifying keys.
type block struct {
	Hash   string `json:"block_hash"`
	Parent string `json:"previous_hash"`
	Header struct {
		Metadata struct {
			Network   uint16 `json:"network"`
			Height    uint32 `json:"height"`
			Timestamp int64  `json:"timestamp"`
		} `json:"metadata"`
	} `json:"header"`
	Transactions []confirmed `json:"transactions"`

	bytes int
}

type confirmed struct {
	Status      string      `json:"status"`
	Transaction transaction `json:"transaction"`
	Rejected    struct {
		Execution *execution `json:"execution"`
	} `json:"rejected"`
}

type transaction struct {
	Type       string      `json:"type"`
	ID         string      `json:"id"`
	Owner      *owner      `json:"owner,omitzero"`
	Deployment *deployment `json:"deployment,omitzero"`
	Execution  *execution  `json:"execution,omitzero"`
	Fee        *fee        `json:"fee,omitzero"`
}

type owner struct {
	Address   string `json:"address"`
	Signature string `json:"signature"`
}

type deployment struct {
	Edition int    `json:"edition"`
	Program string `json:"program"`
}

type execution struct {
	Transitions []transition `json:"transitions"`
	StateRoot   string       `json:"global_state_root"`
}

type fee struct {
	Transition transition `json:"transition"`
	StateRoot  string     `json:"global_state_root"`
}

type transition struct {
	ID       string  `json:"id"`
	Program  string  `json:"program"`
	Function string  `json:"function"`
	Inputs   []entry `json:"inputs"`
	Outputs  []entry `json:"outputs"`
	TPK      string  `json:"tpk"`
	TCM      string  `json:"tcm"`
	SCM      string  `json:"scm,omitzero"`
}

// An entry is an input or an output.
type entry struct {
	operand
	ID               string `json:"id"`
	Tag              string `json:"tag,omitzero"`
	Checksum         string `json:"checksum,omitzero"`
	SenderCiphertext string `json:"sender_ciphertext,omitzero"`
	DynamicID        string `json:"dynamic_id,omitzero"`
}

type operand struct {
	Type  string `json:"type"`
	Value string `json:"value,omitzero"`
}

func parseBlock(text []byte) (*block, error) {
	b := &block{bytes: len(text)}
	if err := json.Unmarshal(text, b, lenient); err != nil {
		return nil, err
	}
	if b.Hash == "" || b.Parent == "" || b.Transactions == nil {
		return nil, errors.New("it lacks block_hash, previous_hash or transactions")
	}
	for i := range b.Transactions {
		c := &b.Transactions[i]
		tx := &c.Transaction
		if c.Rejected.Execution != nil {
			// Paths then find a rejected call where they find an accepted one.
			tx.Execution = c.Rejected.Execution
		}
		switch {
		case c.Status == "" || tx.ID == "" || tx.Type == "execute" && tx.Execution == nil:
			return nil, fmt.Errorf("transaction %d lacks its status, id or execution", i)
		case tx.Execution != nil && len(tx.Execution.Transitions) >= indexStride:
			return nil, fmt.Errorf("transaction %d has %d transitions or more", i, indexStride)
		}
	}
	return b, nil
}

func (b *block) height() int64 { return int64(b.Header.Metadata.Height) }

// upgrades reports whether a transaction of b deploys a later edition than the first.
func (b *block) upgrades(id string) bool {
	return slices.ContainsFunc(b.Transactions, func(c confirmed) bool {
		return c.Transaction.ID == id && c.Transaction.Deployment != nil && c.Transaction.Deployment.Edition > 0
	})
}

// raw begins the record of something that happened in b.
func (b *block) raw(index int64) source.Raw {
	return source.Raw{Position: source.Position{Height: b.height(), Index: index}, Time: time.Unix(b.Header.Metadata.Timestamp, 0)}
}

// A call is a transition in its place.
type call struct {
	*transition
	tx     *transaction
	index  int64
	status string
	isFee  bool
}

// calls yields a program's transitions in chain order. A fee is paid whatever becomes of its transaction.
func (b *block) calls(program string) iter.Seq[call] {
	return func(yield func(call) bool) {
		for i := range b.Transactions {
			tx, first := &b.Transactions[i].Transaction, int64(i*indexStride)
			var executed []transition
			if tx.Execution != nil {
				executed = tx.Execution.Transitions
			}
			for j := range executed {
				if executed[j].Program == program && !yield(call{&executed[j], tx, first + int64(j), b.Transactions[i].Status, false}) {
					return
				}
			}
			if tx.Fee != nil && tx.Fee.Transition.Program == program && !yield(call{&tx.Fee.Transition, tx, first + int64(len(executed)), accepted, true}) {
				return
			}
		}
	}
}
