package httpjson

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/indexerd/indexerd/internal/value"
)

// A path is a value.Path whose steps may be wildcards, as in transactions[*].calls[*].
type path []value.Step

const wildcard value.Step = "*"

func (p *path) UnmarshalText(text []byte) error {
	parsed, err := value.ParsePath(strings.TrimPrefix(strings.ReplaceAll(string(text), "[*]", ".*"), "."))
	*p = path(parsed)
	return err
}

func (p path) String() string {
	return strings.ReplaceAll(value.Path(p).String(), ".*", "[*]")
}

// fixed returns the steps before the first wildcard.
func (p path) fixed() path {
	if i := slices.Index(p, wildcard); i >= 0 {
		return p[:i]
	}
	return p
}

// wild returns the steps through the last wildcard.
func (p path) wild() path {
	for len(p) > 0 && p[len(p)-1] != wildcard {
		p = p[:len(p)-1]
	}
	return p
}

// lenient passes chain data on as it came, and spares the search for repeated names.
var lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true), jsontext.PreserveRawStrings(true))

// A node is valid JSON that is split into its parts only where a path leads, and only once.
// It is safe for concurrent use. A nil node is a value that is not there.
type node struct {
	text  jsontext.Value
	name  []byte // in an object
	split sync.Once
	parts []*node
}

func (n *node) kind() jsontext.Kind {
	if n == nil {
		return 'n'
	}
	return n.text.Kind()
}

// children returns the elements of an array, or the members of an object.
func (n *node) children() []*node {
	kind := n.kind()
	if kind != '[' && kind != '{' {
		return nil
	}
	n.split.Do(func() {
		dec := jsontext.NewDecoder(bytes.NewBuffer(n.text), lenient)
		next := func() []byte {
			text, _ := dec.ReadValue() // the text is valid
			end := int(dec.InputOffset())
			return n.text[end-len(text) : end]
		}
		for _, _ = dec.ReadToken(); dec.PeekKind() != ']' && dec.PeekKind() != '}'; {
			child := &node{}
			if kind == '{' {
				child.name = unquote(next())
			}
			child.text = next()
			n.parts = append(n.parts, child)
		}
	})
	return n.parts
}

func unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, quoted) // mends invalid UTF-8
	return text
}

func (n *node) child(step value.Step) *node {
	children := n.children()
	if n.kind() == '[' {
		i, err := strconv.Atoi(string(step))
		if i < 0 {
			i += len(children)
		}
		if err != nil || i < 0 || i >= len(children) {
			return nil
		}
		return children[i]
	}
	for _, child := range slices.Backward(children) {
		if string(child.name) == string(step) {
			return child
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
	for _, element := range n.children() {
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
		return fmt.Sprintf("%s is a list of %d", place, len(n.children()))
	case '{':
		var names []string
		for _, child := range n.children() {
			names = append(names, string(child.name))
		}
		return fmt.Sprintf("%s has the keys %.500q", place, strings.Join(names, ", "))
	}
	return fmt.Sprintf("%s is %.100s", place, n.text)
}
