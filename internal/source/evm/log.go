package evm

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/indexerd/indexerd/internal/source/evm/abi"
)

// An eventLog is one log. Reading the next one reuses its slices.
type eventLog struct {
	height, index, txIndex, time optional
	address                      address
	// block is zero when the node does not say.
	block, tx hash
	// topics are end to end.
	topics, data []byte
	removed      bool

	// unreadable has a bit for each field that is needed and could not be read, and flaw tells of the first.
	unreadable uint
	flaw       string
}

// The stored form of a log is the count of its topics in one byte, then address, block hash,
// transaction hash, topics and data. A first byte above flawedForm is free for later forms.
const (
	addressAt = 1
	blockAt   = addressAt + abi.AddressSize
	txAt      = blockAt + abi.WordSize
	topicsAt  = txAt + abi.WordSize

	// flawedForm is the first byte of a log that could not be read. The reason stands in place of its topics and data.
	flawedForm = abi.MaxTopics + 1
)

func (l *eventLog) storedSize() int {
	if l.flaw != "" {
		return topicsAt + len(l.flaw)
	}
	return topicsAt + len(l.topics) + len(l.data)
}

func (l *eventLog) appendStored(b []byte) []byte {
	form := byte(len(l.topics) / abi.WordSize)
	if l.flaw != "" {
		form = flawedForm
	}
	b = append(b, form)
	b = append(append(append(b, l.address[:]...), l.block[:]...), l.tx[:]...)
	if l.flaw != "" {
		return append(b, l.flaw...)
	}
	return append(append(b, l.topics...), l.data...)
}

// A storedLog is the parts of a raw record.
type storedLog struct{ address, block, tx, topics, data []byte }

// splitStored takes a raw record apart. For a flawed log it returns what is known, with the flaw as the error.
func splitStored(stored []byte) (storedLog, error) {
	if len(stored) < topicsAt || stored[0] > flawedForm {
		return storedLog{}, errNotALog
	}
	l := storedLog{address: stored[addressAt:blockAt], block: stored[blockAt:txAt], tx: stored[txAt:topicsAt]}
	if stored[0] == flawedForm {
		return l, errors.New(string(stored[topicsAt:]))
	}
	dataAt := topicsAt + int(stored[0])*abi.WordSize
	if len(stored) < dataAt {
		return storedLog{}, errNotALog
	}
	l.topics, l.data = stored[topicsAt:dataAt], stored[dataAt:]
	return l, nil
}

var errNotALog = errors.New("the raw record is not a log")

// read parses a log without allocating, which reflection cannot: a backfill spends most of its time here.
// A field that makes no sense is no error, so that one odd log does not hold up the rest.
func (l *eventLog) read(dec *jsontext.Decoder) error {
	*l = eventLog{topics: l.topics[:0], data: l.data[:0]}
	hasAddress, hasTopics := false, false
	err := readEach(dec, '{', func() error {
		name, err := dec.ReadValue()
		if err != nil {
			return err
		}
		field := fieldNamed(name)
		hasAddress = hasAddress || field == addressField
		hasTopics = hasTopics || field == topicsField
		if field == topicsField && dec.PeekKind() == '[' {
			return readEach(dec, '[', func() error { return l.readTopic(dec) })
		}
		text, err := dec.ReadValue()
		if err == nil {
			l.note(field, l.set(field, text))
		}
		return err
	})
	if !hasAddress {
		l.note(addressField, errMissingField)
	}
	if !hasTopics {
		l.note(topicsField, errMissingField)
	}
	return err
}

var errMissingField = errors.New("it is missing")

type logField uint8

const (
	addressField logField = iota
	topicsField
	dataField
	txField
	blockField
	heightField
	indexField
	txIndexField
	timeField
	removedField
	otherField
)

// neededFields names the fields without which a log is quarantined.
var neededFields = [...]string{addressField: "address", topicsField: "topics", dataField: "data", txField: "transactionHash"}

func fieldNamed(quoted []byte) logField {
	switch string(quoted) {
	case `"address"`:
		return addressField
	case `"topics"`:
		return topicsField
	case `"data"`:
		return dataField
	case `"blockNumber"`:
		return heightField
	case `"blockHash"`:
		return blockField
	case `"transactionHash"`:
		return txField
	case `"logIndex"`:
		return indexField
	case `"transactionIndex"`:
		return txIndexField
	case `"blockTimestamp"`:
		return timeField
	case `"removed"`:
		return removedField
	}
	return otherField
}

// set reads a field. Only one of neededFields can fail: the block's header and receipts make up for the others.
func (l *eventLog) set(field logField, text jsontext.Value) (err error) {
	switch field {
	case addressField:
		return l.address.UnmarshalJSON(text)
	case topicsField:
		if !isBlank(text) {
			return fmt.Errorf("%.80q is not a list", []byte(text))
		}
	case dataField:
		l.data, err = appendBytes(l.data[:0], text)
	case txField:
		return l.tx.UnmarshalJSON(text)
	case blockField:
		if l.block.UnmarshalJSON(text) != nil {
			l.block = hash{}
		}
	case heightField:
		return l.height.UnmarshalJSON(text)
	case indexField:
		return l.index.UnmarshalJSON(text)
	case txIndexField:
		return l.txIndex.UnmarshalJSON(text)
	case timeField:
		return l.time.UnmarshalJSON(text)
	case removedField:
		l.removed = text.Kind() == 't'
	}
	return err
}

// note marks a field as unreadable, if there is a reason.
func (l *eventLog) note(field logField, reason error) {
	if reason == nil {
		return
	}
	l.unreadable |= 1 << field
	if l.flaw == "" {
		l.flaw = fmt.Sprintf("the node's log is unreadable in %s: %v", neededFields[field], reason)
	}
}

func (l *eventLog) lacks(field logField) bool { return l.unreadable&(1<<field) != 0 }

func (l *eventLog) readTopic(dec *jsontext.Decoder) error {
	text, err := dec.ReadValue()
	switch {
	case err != nil:
		return err
	case text.Kind() == 'n', string(text) == `""`: // some nodes pad the list to four
	case len(l.topics) == abi.MaxTopics*abi.WordSize:
		l.note(topicsField, fmt.Errorf("there are more than %d", abi.MaxTopics))
	default:
		l.topics = append(l.topics, make([]byte, abi.WordSize)...)
		l.note(topicsField, parseWord(l.topics[len(l.topics)-abi.WordSize:], text))
	}
	return nil
}
