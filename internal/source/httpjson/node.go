package httpjson

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/indexerd/indexerd/internal/value"
)

// lenient passes chain data on as it came, and spares the search for repeated names.
var lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true), jsontext.PreserveRawStrings(true))

// keptMembers is how many members of an object are kept once it is split. A node takes many times the bytes of a small value.
const keptMembers = 256

// A node is valid JSON that is split into its parts only where a path leads.
// It is safe for concurrent use. A nil node is a value that is not there.
type node struct {
	text jsontext.Value
	name []byte // in an object
	// position counts the parts before this node in its array or object, and offset the bytes.
	position, offset int

	mu sync.Mutex // guards the rest
	// members are all those of a small object, once it is split. found holds the steps taken into anything else.
	members []*node
	found   map[value.Step]*node
}

func (n *node) kind() jsontext.Kind {
	if n == nil {
		return 'n'
	}
	return n.text.Kind()
}

// isList takes a null for a list too, since that is how some nodes write an empty one.
func (n *node) isList() bool { return n != nil && (n.kind() == '[' || n.kind() == 'n') }

// parts yields the elements of an array, or the members of an object. It keeps none, since a list may have millions.
func (n *node) parts() iter.Seq[*node] {
	return func(yield func(*node) bool) {
		kind := n.kind()
		if kind != '[' && kind != '{' {
			return
		}
		dec := jsontext.NewDecoder(bytes.NewBuffer(n.text), lenient)
		next := func() []byte {
			text, _ := dec.ReadValue() // the text is valid
			end := int(dec.InputOffset())
			return n.text[end-len(text) : end]
		}
		_, _ = dec.ReadToken() // the opening bracket
		for position := 0; dec.PeekKind() != ']' && dec.PeekKind() != '}'; position++ {
			part := &node{position: position}
			if kind == '{' {
				part.name = unquote(next())
			}
			part.text = next()
			part.offset = int(dec.InputOffset()) - len(part.text)
			if !yield(part) {
				return
			}
		}
	}
}

func (n *node) length() (count int) {
	for range n.parts() {
		count++
	}
	return count
}

func unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, quoted) // mends invalid UTF-8
	return text
}

// child takes one step. Each step searches the text at most once.
func (n *node) child(step value.Step) *node {
	kind := n.kind()
	if kind != '[' && kind != '{' {
		return nil
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.members != nil {
		return lastNamed(n.members, step)
	}
	child, known := n.found[step]
	if known {
		return child
	}
	if kind == '[' {
		child = n.element(step)
	} else {
		child, n.members = n.member(step)
	}
	if n.members == nil {
		if n.found == nil {
			n.found = map[value.Step]*node{}
		}
		n.found[step] = child
	}
	return child
}

// element returns the element at a position, which counts from the end if it is negative.
func (n *node) element(step value.Step) *node {
	position, err := strconv.Atoi(string(step))
	if err != nil {
		return nil
	}
	if position < 0 {
		position += n.length()
	}
	for element := range n.parts() {
		if position == 0 {
			return element
		}
		position--
	}
	return nil
}

// member returns the last member of a name, and all members if they are few.
func (n *node) member(name value.Step) (named *node, all []*node) {
	for member := range n.parts() {
		if string(member.name) == string(name) {
			named = member
		}
		if len(all) <= keptMembers {
			all = append(all, member)
		}
	}
	if len(all) > keptMembers {
		return named, nil
	}
	return named, all
}

func lastNamed(members []*node, name value.Step) *node {
	for _, member := range slices.Backward(members) {
		if string(member.name) == string(name) {
			return member
		}
	}
	return nil
}

// at follows a path without wildcards.
func (n *node) at(p path) *node {
	for _, step := range p {
		n = n.child(step)
	}
	return n
}

// object makes a node of some members.
func object(members []*node) (*node, error) {
	pieces := [][]byte{[]byte("{")}
	for i, member := range members {
		if i > 0 {
			pieces = append(pieces, []byte(","))
		}
		name, _ := jsontext.AppendQuote(nil, member.name) // a config is valid UTF-8
		pieces = append(pieces, name, []byte(":"), member.text)
	}
	return splice(append(pieces, []byte("}"))...)
}

// replaceList returns a copy of n with other elements in the list at a path, which must lead somewhere.
func (n *node) replaceList(p path, elements []byte) (*node, error) {
	old, start := n, 0
	for _, step := range p {
		old = old.child(step)
		start += old.offset
	}
	return splice(n.text[:start], []byte("["), elements, []byte("]"), n.text[start+len(old.text):])
}

// splice joins pieces of JSON. Valid pieces may together be nested deeper than a node can be split.
func splice(pieces ...[]byte) (*node, error) {
	text := jsontext.Value(slices.Concat(pieces...))
	if !text.IsValid(lenient) {
		return nil, errors.New("the block's answers are together nested more than 10000 deep, which is the limit")
	}
	return &node{text: text}, nil
}

// walk visits what a path leads to, in order, with the trail of nodes from n to it. It stops when visit fails.
func (n *node) walk(p path, trail []*node, visit func(trail []*node) error) error {
	trail = append(trail, n)
	switch {
	case n.kind() == 'n':
		return nil
	case len(p) == 0:
		return visit(trail)
	case p[0] != wildcard:
		return n.child(p[0]).walk(p[1:], trail, visit)
	case n.kind() != '[':
		return nil
	}
	for element := range n.parts() {
		if err := element.walk(p[1:], trail, visit); err != nil {
			return err
		}
	}
	return nil
}

// scalar returns a string, number or boolean, and null for anything else.
func (n *node) scalar() value.Value {
	switch n.kind() {
	case '"':
		return value.OfText(string(unquote(n.text)))
	case '0':
		return value.OfDecimal(string(n.text))
	case 't', 'f':
		return value.OfBool(n.kind() == 't')
	}
	return value.Value{}
}

// explain says, for whoever writes a path, where it leads astray and what is there instead.
func (n *node) explain(p path) string {
	reached := 0
	for ; reached < len(p) && n.child(p[reached]) != nil; reached++ {
		n = n.child(p[reached])
	}
	place := "it"
	if reached > 0 {
		place = p[:reached].String()
	}
	switch n.kind() {
	case '[':
		return fmt.Sprintf("%s is a list of %d", place, n.length())
	case '{':
		var names []string
		for member := range n.parts() {
			names = append(names, string(member.name))
			if len(names) == keptMembers {
				break
			}
		}
		return fmt.Sprintf("%s has the keys %.500q", place, strings.Join(names, ", "))
	}
	return fmt.Sprintf("%s is %.100s", place, n.text)
}
