package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// Aliases can make a small file stand for a huge one, so the limits apply to what they expand to.
const (
	maxDepth         = 64
	maxExpandedBytes = 32 << 20
	bytesPerValue    = 64
)

// maxValues bounds the parser, which takes up to 500 bytes of memory for a value that is written in two.
const maxValues = 250_000

// CheckYAMLSize refuses a text that could hold more than maxValues values, before it is parsed.
// Every value follows a mark, so counting the marks is enough. Those in strings and comments count too.
func CheckYAMLSize(text []byte) error {
	marks := 0
	for i, c := range text {
		switch c {
		case ',', '[', '{', '#':
			marks++
		case ':', '-', '?':
			if i+1 == len(text) || text[i+1] <= ' ' || text[i+1] >= utf8.RuneSelf { // YAML has line breaks beyond ASCII
				marks++
			}
		}
	}
	if marks > maxValues {
		return fmt.Errorf("the file has more than the limit of %d values, counting each key, list item, comma and comment", maxValues)
	}
	return nil
}

// ownKeyPrefix marks top-level keys that are the user's own, as a place for anchors.
const ownKeyPrefix = "x-"

// readYAML returns the top of a file.
func readYAML(f *file, text []byte) (Section, error) {
	top := Section{file: f}
	text, err := toUTF8(text)
	if err != nil {
		return top, top.Errorf("%w", err)
	}
	if err := CheckYAMLSize(text); err != nil {
		return top, top.Errorf("%w", err)
	}
	if line, hint := pastedHint(text); hint != "" {
		return top, Section{file: f, line: line}.Errorf("not valid YAML: %s", hint)
	}
	var budget expansion
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return top, nil
		} else if err != nil {
			return top, syntaxError(f, text, err)
		}
		next, err := budget.build(Section{file: f, line: document.Content[0].Line}, document.Content[0], 0)
		switch {
		case err != nil:
			return top, err
		case next.Present() && top.Present():
			return top, next.Errorf("a second YAML document starts here; remove the --- above it")
		case next.Present():
			top = next
		}
	}
}

// An expansion turns YAML nodes into sections, and counts their size.
type expansion struct{ bytes int }

func (x *expansion) spend(at Section, size, depth int) error {
	if x.bytes += bytesPerValue + len(at.key) + size; x.bytes > maxExpandedBytes {
		return Section{file: at.file, line: at.line}.Errorf("with its aliases expanded, the config is larger than the limit of %d MiB", maxExpandedBytes>>20)
	}
	if depth > maxDepth {
		return Section{file: at.file, line: at.line}.Errorf("values are nested more than %d deep, or an alias contains itself", maxDepth)
	}
	return nil
}

func (x *expansion) build(at Section, n *yaml.Node, depth int) (Section, error) {
	n = dealias(n)
	err := x.spend(at, len(n.Value), depth)
	switch {
	case err != nil:
	case !strings.HasPrefix(n.Tag, "!!"):
		err = at.Errorf("YAML takes a leading ! for a tag; put the value in quotes")
	case n.Kind == yaml.MappingNode:
		at.node, err = x.mapping(at, n, depth)
	case n.Kind == yaml.SequenceNode:
		at.node, err = x.list(at, n, depth)
	case n.Tag != "!!null":
		at.node, err = x.scalar(at, n)
	}
	return at, err
}

// scalar makes ${NAME:-} absent while the variable is unset, so that any key can be optional.
func (x *expansion) scalar(at Section, n *yaml.Node) (*node, error) {
	written := n.Value
	text, err := at.file.variables.expand(written)
	if err != nil {
		return nil, at.Errorf("%w", err)
	}
	if text == "" && written != "" {
		return nil, nil
	}
	x.bytes += len(text) - len(written) // the next value checks the sum
	return &node{kind: scalar, text: text, line: n.Line, keepsLines: n.Style&yaml.LiteralStyle != 0}, nil
}

func (x *expansion) list(at Section, n *yaml.Node, depth int) (*node, error) {
	result := &node{kind: list}
	for i, element := range n.Content {
		item, err := x.build(at.element(i, element.Line), element, depth+1)
		if err != nil {
			return nil, err
		}
		if item.Present() {
			result.items = append(result.items, item)
		}
	}
	return result, nil
}

func (x *expansion) mapping(at Section, n *yaml.Node, depth int) (*node, error) {
	pairs, err := x.pairs(at, n, depth)
	if err != nil {
		return nil, err
	}
	result := &node{kind: mapping}
	for _, p := range pairs {
		if depth == 0 && strings.HasPrefix(p.key.Value, ownKeyPrefix) {
			continue
		}
		value, err := x.build(at.child(p.key.Value, p.key.Line), p.value, depth+1)
		if err != nil {
			return nil, err
		}
		result.entries = append(result.entries, Entry{Name: p.key.Value, At: value})
	}
	return result, nil
}

type pair struct{ key, value *yaml.Node }

// pairs lists a mapping's pairs with merges in their place. Its own keys win, then the earlier merge.
func (x *expansion) pairs(at Section, n *yaml.Node, depth int) ([]pair, error) {
	lines, err := ownKeys(at, n)
	if err != nil {
		return nil, err
	}
	var pairs []pair
	for i := 0; i < len(n.Content); i += 2 {
		own := pair{dealias(n.Content[i]), n.Content[i+1]}
		if own.key.Tag != "!!merge" {
			pairs = append(pairs, own)
			continue
		}
		merged, err := x.merged(at, own.value, depth+1)
		if err != nil {
			return nil, err
		}
		for _, p := range merged {
			if lines[p.key.Value] == 0 {
				lines[p.key.Value], pairs = p.key.Line, append(pairs, p)
			}
		}
	}
	return pairs, nil
}

func (x *expansion) merged(at Section, n *yaml.Node, depth int) ([]pair, error) {
	at.line, n = n.Line, dealias(n)
	if err := x.spend(at, len(n.Content)*bytesPerValue, depth); err != nil {
		return nil, err
	}
	switch n.Kind {
	case yaml.MappingNode:
		return x.pairs(at, n, depth)
	case yaml.SequenceNode:
		var all []pair
		for _, element := range n.Content {
			pairs, err := x.merged(at, element, depth+1)
			if err != nil {
				return nil, err
			}
			all = append(all, pairs...)
		}
		return all, nil
	}
	return nil, at.Errorf("<< merges a mapping, as in <<: *defaults")
}

var plainWord = regexp.MustCompile(`^[\w.-]+$`)

// ownKeys checks the keys that are written in a mapping, and returns their lines.
func ownKeys(at Section, n *yaml.Node) (map[string]int, error) {
	lines := map[string]int{}
	for i := 0; i < len(n.Content); i += 2 {
		key, value := dealias(n.Content[i]), n.Content[i+1]
		at.line = key.Line
		switch first := lines[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			return nil, at.Errorf("a key must be a name; put a value that starts with { in quotes")
		case n.Style&yaml.FlowStyle != 0 && value.Tag == "!!null" && !plainWord.MatchString(key.Value):
			// The key is a piece of some value, which may be a secret.
			return nil, at.Errorf("a key inside { } has no value; put a space after each colon, and quotes around a value with a comma")
		case first > 0:
			return nil, at.child(key.Value, key.Line).Errorf("is already given on line %d; remove or rename one of the two", first)
		}
		lines[key.Value] = key.Line
	}
	return lines, nil
}

func dealias(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}
