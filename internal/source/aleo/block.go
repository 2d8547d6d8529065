package aleo

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// lenient keeps one odd string from holding up every stream.
var lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

const (
	accepted = "accepted"
	// indexStride spaces the indexes of a block's transactions. The chain allows each one 32 transitions.
	indexStride = 100
)

// A block is what indexing needs of one: no authority, solutions, proofs or verifying keys.
// One from /blocks/transactions has only its height and transactions.
type block struct {
	Hash         string      `json:"block_hash"`
	Parent       string      `json:"previous_hash"`
	Header       header      `json:"header"`
	Transactions []confirmed `json:"transactions"`

	bytes int
}

type header struct {
	Metadata struct {
		Network   uint16 `json:"network"`
		Height    uint32 `json:"height"`
		Timestamp int64  `json:"timestamp"`
	} `json:"metadata"`
}

type confirmed struct {
	Status      string      `json:"status"`
	Transaction transaction `json:"transaction"`
	Rejected    struct {
		Execution *execution `json:"execution"`
	} `json:"rejected"`
	Finalize []operation `json:"finalize"`
}

// An operation is a change to a mapping. Its ids are hashes.
type operation struct {
	Type      string `json:"type"`
	MappingID string `json:"mapping_id"`
	KeyID     string `json:"key_id"`
	ValueID   string `json:"value_id"`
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
	if b.Hash == "" || b.Parent == "" {
		return nil, errors.New("it lacks block_hash or previous_hash")
	}
	return b, b.checkTransactions()
}

func (b *block) checkTransactions() error {
	if b.Transactions == nil {
		return errors.New("it lacks its transactions")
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
			return fmt.Errorf("transaction %d lacks its status, id or execution", i)
		case tx.Execution != nil && len(tx.Execution.Transitions) >= indexStride:
			return fmt.Errorf("transaction %d has %d transitions or more", i, indexStride)
		}
	}
	return nil
}

func (b *block) height() int64 { return int64(b.Header.Metadata.Height) }
func (b *block) isWhole() bool { return b.Hash != "" }

var errBrokenLink = errors.New("does not link to the block before it")

func (b *block) hasTransactionsOf(other *block) bool {
	return slices.EqualFunc(b.Transactions, other.Transactions, func(x, y confirmed) bool { return x.Transaction.ID == y.Transaction.ID })
}

func (b *block) callsInto(program string) bool {
	for range b.calls(program) {
		return true
	}
	return false
}

// mayDeploy reports whether b has a deployment that mentions a program, or a rejected one, whose text is not kept.
func (b *block) mayDeploy(program string) bool {
	return slices.ContainsFunc(b.Transactions, func(c confirmed) bool {
		return c.Transaction.mayDeploy(program) || c.Status != accepted && c.Transaction.Execution == nil
	})
}

func (tx *transaction) mayDeploy(program string) bool {
	return tx.Deployment != nil && strings.Contains(tx.Deployment.Program, program)
}

// upgrades reports whether a transaction of b deploys a later edition than the first.
func (b *block) upgrades(id string) bool {
	return slices.ContainsFunc(b.Transactions, func(c confirmed) bool {
		return c.Transaction.ID == id && c.Transaction.Deployment != nil && c.Transaction.Deployment.Edition > 0
	})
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
