package abi

import (
	"errors"
	"fmt"
	"strings"

	"github.com/indexerd/indexerd/internal/value"
)

// MaxTopics is the most topics that a log has.
const MaxTopics = 4

// ErrOtherEvent means that a log has the layout of some other event.
var ErrOtherEvent = errors.New("the log is of another event")

// A TopicCountError is the ErrOtherEvent of a log that has other indexed inputs than the event.
type TopicCountError struct{ Log, Event int }

func (e TopicCountError) Error() string {
	topics := "topics"
	if e.Log == 1 {
		topics = "topic"
	}
	return fmt.Sprintf("the log has %d %s, and the signature needs %d; check which inputs are `indexed`", e.Log, topics, e.Event)
}

func (TopicCountError) Unwrap() error { return ErrOtherEvent }

// An Event is a checked declaration. It is safe for concurrent use.
type Event struct {
	Name      string
	Anonymous bool
	// Signature is the canonical spelling, such as "Transfer(address,address,uint256)", and Topic its hash.
	Signature string
	Topic     Word

	inputs *dataType
	// topicOf gives each input's position among the topics, or inData.
	topicOf []int
	topics  int
	// data is the tuple of the inputs that are not indexed.
	data *dataType
}

const inData = -1

// Compile checks the declaration's types.
func (d Declaration) Compile() (*Event, error) {
	e := &Event{Name: d.Name, Anonymous: d.Anonymous, topicOf: make([]int, len(d.Inputs))}
	if !d.Anonymous {
		e.topics = 1
	}
	names := nameAll(d.Inputs)
	var all, unindexed []*dataType
	for i, input := range d.Inputs {
		t, err := compileType(input, 0)
		if err != nil {
			return nil, fmt.Errorf("input %s of %s: %w", names[i], d.Name, err)
		}
		if all = append(all, t); input.Indexed {
			e.topicOf[i] = e.topics
			e.topics++
		} else {
			e.topicOf[i], unindexed = inData, append(unindexed, t)
		}
	}
	if e.topics > MaxTopics {
		return nil, fmt.Errorf("%s has too many indexed inputs: the limit is 3, or 4 for an anonymous event", d.Name)
	}
	var err error
	if e.inputs, err = tupleOf(all, names); err != nil {
		return nil, err
	}
	e.Signature = d.Name + e.inputs.canonical
	e.Topic = Keccak([]byte(e.Signature))
	e.data, err = tupleOf(unindexed, nil)
	return e, err
}

// String spells everything that decoding depends on, in the form that ParseSignature reads.
func (e *Event) String() string {
	parts := make([]string, len(e.topicOf))
	for i, t := range e.inputs.members {
		if parts[i] = t.labelled(); e.topicOf[i] != inData {
			parts[i] += " indexed"
		}
		parts[i] += " " + e.inputs.names[i]
	}
	text := e.Name + "(" + strings.Join(parts, ", ") + ")"
	if e.Anonymous {
		text += " anonymous"
	}
	return text
}

// Shape is the type of what Decode returns.
func (e *Event) Shape() value.Type {
	shape := e.inputs.shape()
	for i, t := range e.inputs.members {
		if e.topicOf[i] != inData && t.hashed() {
			shape.Fields[i].Type = hashType.shape()
		}
	}
	return shape
}

// Indexed returns the names of the indexed inputs.
func (e *Event) Indexed() []string {
	var names []string
	for i, name := range e.inputs.names {
		if e.topicOf[i] != inData {
			names = append(names, name)
		}
	}
	return names
}

// Resembles reports whether a log of other could have the topic count and data length of e.
func (e *Event) Resembles(other *Event) bool {
	a, b := e.data, other.data
	return e.topics == other.topics && (a.heads == b.heads || a.dynamic && (b.dynamic || b.heads > a.heads) || b.dynamic && a.heads > b.heads)
}

// Decode returns the inputs of a log, whose topics are given end to end.
func (e *Event) Decode(topics, data []byte) (value.Value, error) {
	if !e.Anonymous && (len(topics) < WordSize || Word(topics) != e.Topic) {
		return value.Value{}, ErrOtherEvent
	}
	if len(topics) != e.topics*WordSize {
		return value.Value{}, TopicCountError{Log: len(topics) / WordSize, Event: e.topics}
	}
	// Nothing but its layout marks an anonymous event.
	if e.Anonymous && (len(data) < e.data.heads || len(data) > e.data.heads && !e.data.dynamic) {
		return value.Value{}, ErrOtherEvent
	}
	if len(data) < e.data.heads {
		return value.Value{}, fmt.Errorf("%s needs %d bytes of data, and the log has %d", e.Signature, e.data.heads, len(data))
	}
	d := decoder{budget: maxOverlap * len(data)}
	fields := make([]value.Value, len(e.topicOf))
	at := 0
	for i, t := range e.inputs.members {
		var err error
		if position := e.topicOf[i]; position == inData {
			fields[i], err = d.member(t, data, at)
			at += t.head()
		} else if topic := topics[position*WordSize:][:WordSize]; t.hashed() {
			fields[i], err = decodeWord(hashType, topic)
		} else {
			fields[i], err = decodeWord(t, topic)
		}
		if err != nil {
			return value.Value{}, fmt.Errorf("%s: %w", e.inputs.names[i], err)
		}
	}
	return value.OfStruct(e.inputs.names, fields), nil
}
