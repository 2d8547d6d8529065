// Package canonical hashes XL1 payloads. A hash is the SHA-256 of what JavaScript's
// JSON.stringify writes after a partial sort of the keys, which is not RFC 8785.
package canonical

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// A Form is one way of writing a payload for hashing.
type Form struct {
	// omit holds the first characters of the top-level keys that are left out.
	omit string
	// sortAll also sorts inside arrays, and gives index keys no precedence, as clients outside JavaScript do.
	sortAll bool
}

var (
	// Root is the form behind a payload's _hash.
	Root = Form{omit: "_"}
	// Data is the form behind its _dataHash.
	Data = Form{omit: "_$"}
	// Forms are all that a reference may stand for, the usual one first.
	Forms = []Form{Root, Data, {omit: "_", sortAll: true}, {omit: "_$", sortAll: true}}
)

// Hash returns the hash of a canonical text.
func Hash(text []byte) string {
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:])
}

// Prove returns the canonical text of a payload that has the given hash, or nil.
// That text holds what the hash vouches for, and nothing else.
func Prove(payload []byte, hash string) []byte {
	for _, form := range Forms {
		text, err := form.Text(payload)
		if err == nil && Hash(text) == hash {
			return text
		}
	}
	return nil
}

// Text returns the canonical text of a JSON object.
func (f Form) Text(payload []byte) ([]byte, error) {
	if !utf8.Valid(payload) {
		return nil, errors.New("the payload is not UTF-8")
	}
	d := documents.Get().(*document)
	defer documents.Put(d)
	d.form, d.payload, d.nodes = f, payload, d.nodes[:0]
	// The options admit what JavaScript does: lone surrogates and repeated keys.
	d.dec.Reset(bytes.NewBuffer(payload), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	if err := d.read(); err != nil {
		return nil, err
	}
	_, err := d.dec.ReadToken()
	if !errors.Is(err, io.EOF) || d.nodes[0].kind != '{' {
		return nil, errors.New("the payload is not one JSON object")
	}
	return d.write(make([]byte, 0, len(payload)), 0, false), nil
}

// A document is a payload's values and keys in reading order, so that each is written only once, however deep it lies.
type document struct {
	form    Form
	dec     jsontext.Decoder
	payload []byte
	nodes   []node
}

var documents = sync.Pool{New: func() any { return new(document) }}

type node struct {
	kind jsontext.Kind
	text []byte // of a scalar or key
	next int    // the first node that is not inside this one
}

func (d *document) read() error {
	at, kind := len(d.nodes), d.dec.PeekKind()
	if kind != '{' && kind != '[' {
		text, err := d.dec.ReadValue()
		end := int(d.dec.InputOffset())
		d.nodes = append(d.nodes, node{kind: kind, text: d.payload[end-len(text) : end], next: at + 1})
		return err
	}
	d.nodes = append(d.nodes, node{kind: kind})
	_, err := d.dec.ReadToken()
	for err == nil && d.dec.PeekKind() != '}' && d.dec.PeekKind() != ']' {
		err = d.read()
	}
	if err == nil {
		_, err = d.dec.ReadToken()
	}
	d.nodes[at].next = len(d.nodes)
	return err
}

func (d *document) write(out []byte, at int, inArray bool) []byte {
	n := d.nodes[at]
	switch n.kind {
	case '"':
		return appendString(out, n.text)
	case '0':
		return appendNumber(out, n.text)
	case '[':
		out = append(out, '[')
		for item := at + 1; item < n.next; item = d.nodes[item].next {
			if item > at+1 {
				out = append(out, ',')
			}
			out = d.write(out, item, true)
		}
		return append(out, ']')
	case '{':
		var room [16]member
		out = append(out, '{')
		for i, m := range d.members(room[:0], at, inArray) {
			if i > 0 {
				out = append(out, ',')
			}
			out = d.write(append(appendString(out, d.nodes[m.key].text), ':'), m.value, inArray)
		}
		return append(out, '}')
	default:
		return append(out, n.text...)
	}
}

type member struct {
	key, value int // nodes
	name       []byte
	rank       uint32
}

// members fills an empty slice with an object's members, in the order in which they are written.
func (d *document) members(members []member, object int, inArray bool) []member {
	for key := object + 1; key < d.nodes[object].next; key = d.nodes[key+1].next {
		m := member{key: key, value: key + 1, name: sortable(d.nodes[key].text), rank: notIndex}
		omitted := object == 0 && len(m.name) > 0 && slices.Contains([]byte(d.form.omit), m.name[0])
		if omitted || (!inArray && string(m.name) == "__proto__") {
			continue
		}
		if !d.form.sortAll {
			m.rank = index(m.name)
		}
		members = append(members, m)
	}
	slices.SortFunc(members, func(a, b member) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), bytes.Compare(a.name, b.name), a.key-b.key)
	})
	members = mergeRepeats(members)
	if inArray && !d.form.sortAll {
		slices.SortFunc(members, func(a, b member) int { return cmp.Or(cmp.Compare(a.rank, b.rank), a.key-b.key) })
	}
	return members
}

// mergeRepeats gives a repeated key its first position and its last value.
func mergeRepeats(sorted []member) []member {
	merged := sorted[:0]
	for _, m := range sorted {
		last := len(merged) - 1
		if last >= 0 && bytes.Equal(merged[last].name, m.name) {
			merged[last].value = m.value
		} else {
			merged = append(merged, m)
		}
	}
	return merged
}
