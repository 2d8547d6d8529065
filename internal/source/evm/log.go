package evm

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/indexerd/indexerd/internal/source/evm/abi"
)

// An eventLog is one log. Reading the next one reuses its slices.
type eventLog struct {
	height, index quantity
	// time is 0 when the node does not say.
	time      quantity
	address   address
	block, tx hash
	// topics are end to end.
	topics, data []byte
	removed      bool
}

// The stored form of a log is the count of its topics in one byte, then address, block hash,
// transaction hash, topics and data. A first byte above 4 is free for later forms.
const (
	addressAt = 1
	blockAt   = addressAt + abi.AddressSize
	txAt      = blockAt + abi.WordSize
	topicsAt  = txAt + abi.WordSize
)

func (l *eventLog) storedSize() int { return topicsAt + len(l.topics) + len(l.data) }

func (l *eventLog) appendStored(b []byte) []byte {
	b = append(b, byte(len(l.topics)/abi.WordSize))
	b = append(append(append(b, l.address[:]...), l.block[:]...), l.tx[:]...)
	return append(append(b, l.topics...), l.data...)
}

// splitStored returns the topics and data of a stored log.
func splitStored(stored []byte) (topics, data []byte, err error) {
	if len(stored) == 0 || stored[0] > abi.MaxTopics || len(stored) < topicsAt+int(stored[0])*abi.WordSize {
		return nil, nil, errors.New("the raw record is not a log")
	}
	dataAt := topicsAt + int(stored[0])*abi.WordSize
	return stored[topicsAt:dataAt], stored[dataAt:], nil
}

// read parses a log without allocating, which reflection cannot: a backfill spends most of its time here.
func (l *eventLog) read(dec *jsontext.Decoder) error {
	*l = eventLog{topics: l.topics[:0], data: l.data[:0]}
	var seen uint
	err := readEach(dec, '{', func() error {
		name, err := dec.ReadValue()
		if err != nil {
			return err
		}
		field := fieldNamed(name)
		seen |= 1 << field
		if field == topicsField {
			return readEach(dec, '[', func() error { return l.readTopic(dec) })
		}
		text, err := dec.ReadValue()
		if err != nil {
			return err
		}
		return l.set(field, text)
	})
	if err == nil && seen&requiredFields != requiredFields {
		return errors.New("a log lacks one of address, topics, data, blockNumber, blockHash, transactionHash and logIndex")
	}
	return err
}

type logField uint8

const (
	addressField logField = iota
	topicsField
	dataField
	heightField
	blockField
	txField
	indexField
	timeField
	removedField
	otherField

	requiredFields = 1<<timeField - 1
)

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
	case `"blockTimestamp"`:
		return timeField
	case `"removed"`:
		return removedField
	}
	return otherField
}

func (l *eventLog) set(field logField, text jsontext.Value) (err error) {
	switch field {
	case addressField:
		return l.address.UnmarshalJSON(text)
	case dataField:
		l.data, err = appendBytes(l.data[:0], text)
	case heightField:
		return l.height.UnmarshalJSON(text)
	case blockField:
		return l.block.UnmarshalJSON(text)
	case txField:
		return l.tx.UnmarshalJSON(text)
	case indexField:
		return l.index.UnmarshalJSON(text)
	case timeField:
		_ = l.time.UnmarshalJSON(text) // failing that, the header tells
	case removedField:
		l.removed = text.Kind() == 't'
	}
	return err
}

func (l *eventLog) readTopic(dec *jsontext.Decoder) error {
	text, err := dec.ReadValue()
	if err != nil {
		return err
	}
	if len(l.topics) == abi.MaxTopics*abi.WordSize {
		return fmt.Errorf("a log has more than %d topics", abi.MaxTopics)
	}
	l.topics = append(l.topics, make([]byte, abi.WordSize)...)
	return parseFixed(l.topics[len(l.topics)-abi.WordSize:], text)
}

// readEach reads an array or an object, and leaves each element or member to read.
func readEach(dec *jsontext.Decoder, open jsontext.Kind, read func() error) error {
	token, err := dec.ReadToken()
	if err != nil {
		return err
	}
	if token.Kind() != open {
		return fmt.Errorf("found %s in place of %s", token.Kind(), open)
	}
	for kind := dec.PeekKind(); kind != ']' && kind != '}'; kind = dec.PeekKind() {
		if err := read(); err != nil {
			return err
		}
	}
	_, err = dec.ReadToken()
	return err
}
