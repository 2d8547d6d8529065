package abi

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/indexerd/indexerd/internal/value"
)

const (
	maxDepth = 32
	// maxHead is far more data than a block's gas can pay for.
	maxHead = 1 << 28
)

var (
	errTooDeep  = fmt.Errorf("types are nested more than %d deep", maxDepth)
	errTooLarge = fmt.Errorf("a type takes more than %d MiB", maxHead>>20)
)

type class uint8

const (
	number class = iota
	address
	boolean
	fixedBytes
	byteString
	textString
	array
	tuple
)

// A dataType is a checked ABI type.
type dataType struct {
	class class
	// canonical is its spelling in a signature.
	canonical string
	// size is a number's bits, fixed bytes' count, or an array's length; 0 for an array of any length.
	size     int
	signed   bool
	decimals int
	elem     *dataType
	members  []*dataType
	names    []string
	dynamic  bool
	// heads is the bytes that the heads of a tuple's or fixed array's parts take; otherwise a word.
	heads int
}

// hashType is what a topic holds of a value that is not one word.
var hashType = &dataType{class: fixedBytes, canonical: "bytes32", size: WordSize, heads: WordSize}

// head returns the bytes that a value takes in its enclosing tuple.
func (t *dataType) head() int {
	if t.dynamic {
		return WordSize
	}
	return t.heads
}

// hashed reports whether a topic holds only the hash of such a value.
func (t *dataType) hashed() bool { return t.class >= byteString }

func compileType(p Parameter, depth int) (*dataType, error) {
	if depth > maxDepth {
		return nil, errTooDeep
	}
	if open := strings.LastIndexByte(p.Type, '['); open > 0 && strings.HasSuffix(p.Type, "]") {
		length := p.Type[open+1 : len(p.Type)-1]
		p.Type = p.Type[:open]
		elem, err := compileType(p, depth+1)
		if err != nil {
			return nil, err
		}
		return arrayOf(elem, length)
	}
	if p.Type != "tuple" {
		return elementary(p.Type)
	}
	if len(p.Components) == 0 {
		return nil, errors.New("a tuple needs components")
	}
	members := make([]*dataType, len(p.Components))
	for i, component := range p.Components {
		var err error
		if members[i], err = compileType(component, depth+1); err != nil {
			return nil, err
		}
	}
	return tupleOf(members, nameAll(p.Components))
}

func arrayOf(elem *dataType, length string) (*dataType, error) {
	if length == "" {
		return &dataType{class: array, canonical: elem.canonical + "[]", elem: elem, dynamic: true}, nil
	}
	n, err := strconv.Atoi(length)
	if err != nil || n < 1 {
		return nil, fmt.Errorf("%q is not an array's length", length)
	}
	if n > maxHead/elem.head() {
		return nil, errTooLarge
	}
	canonical := fmt.Sprintf("%s[%d]", elem.canonical, n)
	return &dataType{class: array, canonical: canonical, size: n, elem: elem, dynamic: elem.dynamic, heads: n * elem.head()}, nil
}

func tupleOf(members []*dataType, names []string) (*dataType, error) {
	t := &dataType{class: tuple, members: members, names: names}
	spellings := make([]string, len(members))
	for i, member := range members {
		spellings[i], t.dynamic = member.canonical, t.dynamic || member.dynamic
		if t.heads += member.head(); t.heads > maxHead {
			return nil, errTooLarge
		}
	}
	t.canonical = "(" + strings.Join(spellings, ",") + ")"
	return t, nil
}

var (
	aliases      = map[string]string{"uint": "uint256", "int": "int256", "byte": "bytes1", "fixed": "fixed128x18", "ufixed": "ufixed128x18"}
	sizedPattern = regexp.MustCompile(`^(u?int|u?fixed|bytes)([1-9]\d{0,2})(?:x([1-9]\d?))?$`)
	unsized      = map[string]dataType{
		"address":  {class: address},
		"bool":     {class: boolean},
		"function": {class: fixedBytes, size: 24},
		"bytes":    {class: byteString, dynamic: true},
		"string":   {class: textString, dynamic: true},
	}
)

func elementary(name string) (*dataType, error) {
	name = cmp.Or(aliases[name], name)
	t, known := unsized[name]
	if m := sizedPattern.FindStringSubmatch(name); m != nil {
		t.size, _ = strconv.Atoi(m[2])
		t.decimals, _ = strconv.Atoi(m[3]) // 0 when absent
		if m[1] == "bytes" {
			t.class, known = fixedBytes, t.size <= WordSize && t.decimals == 0
		} else {
			t.class, t.signed = number, name[0] != 'u'
			known = t.size%8 == 0 && t.size <= 256 && t.decimals <= 80 && strings.HasSuffix(m[1], "fixed") == (t.decimals > 0)
		}
	}
	if !known {
		return nil, fmt.Errorf("%q is not an ABI type; write an enum as uint8, a contract as address, and a struct as its members in parentheses", name)
	}
	t.canonical, t.heads = name, WordSize
	return &t, nil
}

func (t *dataType) shape() value.Type {
	switch t.class {
	case array:
		return value.ListOf(t.elem.shape())
	case tuple:
		fields := make([]value.Field, len(t.members))
		for i, member := range t.members {
			fields[i] = value.Always(t.names[i], member.shape())
		}
		return value.StructOf(fields...)
	}
	return value.Type{Kind: t.kind()}
}

func (t *dataType) kind() value.Kind {
	switch {
	case t.decimals > 0:
		return value.Numeric
	case t.class == number:
		return value.IntegerKind(t.size, t.signed)
	case t.class == boolean:
		return value.Boolean
	case t.class == textString:
		return value.Text
	case t.class == address, t.size == WordSize:
		return value.ID
	}
	return value.Bytes
}

// labelled spells the type with its members' names.
func (t *dataType) labelled() string {
	switch t.class {
	case array:
		return t.elem.labelled() + t.canonical[len(t.elem.canonical):]
	case tuple:
		parts := make([]string, len(t.members))
		for i, member := range t.members {
			parts[i] = member.labelled() + " " + t.names[i]
		}
		return "(" + strings.Join(parts, ", ") + ")"
	}
	return t.canonical
}
