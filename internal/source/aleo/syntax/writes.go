package syntax

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/indexerd/indexerd/internal/value"
)

// A Write is a `set` or a `remove`.
type Write struct {
	Mapping string
	// Operand is the key, as the program spells it.
	Operand string
	// Keys lists what the key may be. It is empty if only the chain can compute that.
	Keys []Key
}

// A Key says how to get a mapping's key from the record of a call.
// It is a path into that record, the parts of a struct or array, or a constant.
type Key struct {
	Path     value.Path
	Parts    []Key
	Constant value.Value

	members []Member // of a struct, if known
	size    int      // how many keys are within this one
}

func (k Key) String() string {
	if k.Parts != nil {
		return fmt.Sprint(k.Parts)
	}
	return k.Path.String() + k.Constant.String()
}

// From returns the key's value, for Type.Format.
func (k Key) From(call value.Value) (v value.Value, err error) {
	if k.Path != nil {
		return call.At(k.Path)
	}
	if k.Parts == nil {
		return k.Constant, nil
	}
	parts := make([]value.Value, len(k.Parts))
	for i, part := range k.Parts {
		if parts[i], err = part.From(call); err != nil {
			return value.Value{}, err
		}
	}
	return value.OfList(parts), nil
}

// Past these limits a key counts as unknown, since a few lines could make it astronomically large.
const (
	maxKeyParts   = 1 << 12
	maxKeyChoices = 8
)

// A tracer follows the registers of a finalize block from its inputs to its writes.
// A register is assigned once, so branches do not matter.
type tracer struct {
	program   *Program
	function  *Function
	registers map[string][]Key
	// unsigned marks the registers whose number any cast leaves as it is, or else fails.
	unsigned map[string]bool
}

func newTracer(p *Program, f *Function) *tracer {
	return &tracer{program: p, function: f, registers: map[string][]Key{}, unsigned: map[string]bool{}}
}

func (t *tracer) read(words []string) error {
	into := slices.Index(words, "into")
	switch opcode := words[0]; {
	case opcode == "input" && len(words) > 1:
		return t.input(words)
	case opcode == "remove":
		return t.write(words[1:])
	case opcode == "set":
		return t.write(words[into+1:])
	case opcode == "cast" && into > 1 && into+1 < len(words):
		t.registers[words[into+1]] = t.cast(words[1:into], declared(words))
	case opcode == "ternary" && into == 4 && len(words) == 6:
		// Reading a key that was not written does no harm, so both count.
		if a, b := t.keys(words[2]), t.keys(words[3]); a != nil && b != nil && len(a)+len(b) <= maxKeyChoices {
			t.registers[words[5]] = slices.Concat(a, b)
		}
	}
	return nil
}

func (t *tracer) input(words []string) error {
	parameter, err := parseParameter(words)
	literal := literalTypes[parameter.Type.Name]
	t.unsigned[words[1]] = literal.bits > 0 && !literal.signed
	t.registers[words[1]] = []Key{{Path: value.Path{"finalize", value.Step(strconv.Itoa(len(t.function.Finalize)))}}}
	t.function.Finalize = append(t.function.Finalize, parameter)
	return err
}

func (t *tracer) write(target []string) error {
	mapping, operand, _ := strings.Cut(strings.Join(target, ""), "[")
	operand, closed := strings.CutSuffix(operand, "]")
	if !closed || !IsName(mapping) {
		return fmt.Errorf("expected mapping[key], not %.70q", strings.Join(target, " "))
	}
	t.function.Writes = append(t.function.Writes, Write{Mapping: mapping, Operand: operand, Keys: t.keys(operand)})
	return nil
}

func (t *tracer) cast(operands []string, target string) []Key {
	if isLiteralType(target) {
		if t.unsigned[operands[0]] && (literalTypes[target].bits > 0 || target == "field") {
			return t.registers[operands[0]]
		}
		return nil
	}
	if _, err := parseType(target, 0); err != nil { // a coordinate of a group, or a record
		return nil
	}
	whole := Key{members: t.program.Structs[target]}
	for _, operand := range operands {
		keys := t.keys(operand)
		if len(keys) != 1 {
			return nil
		}
		if whole.Parts, whole.size = append(whole.Parts, keys[0]), whole.size+keys[0].size+1; whole.size > maxKeyParts {
			return nil
		}
	}
	return []Key{whole}
}

// keys returns what an operand may be, or nil if that is not known.
func (t *tracer) keys(operand string) []Key {
	if len(operand) < 2 || operand[0] != 'r' || !isDigit(operand[1]) {
		if constant, err := ParseValue(operand); err == nil {
			return []Key{{Constant: constant}}
		}
		return nil
	}
	steps := strings.FieldsFunc(operand, func(r rune) bool { return r == '.' || r == '[' || r == ']' })
	keys := slices.Clone(t.registers[steps[0]])
	for i := range keys {
		for _, step := range steps[1:] {
			var known bool
			if keys[i], known = keys[i].part(step); !known {
				return nil
			}
		}
	}
	return keys
}

// part returns a member, or an element such as 1u32.
func (k Key) part(step string) (Key, bool) {
	i := slices.IndexFunc(k.members, func(m Member) bool { return m.Name == step })
	if isDigit(step[0]) {
		var err error
		if i, err = strconv.Atoi(strings.ReplaceAll(strings.TrimSuffix(step, "u32"), "_", "")); err != nil {
			return Key{}, false
		}
		step = strconv.Itoa(i)
	}
	switch {
	case k.Path != nil && len(k.Path) <= 2*maxDepth:
		return Key{Path: append(slices.Clip(k.Path), value.Step(step))}, true
	case i >= 0 && i < len(k.Parts):
		return k.Parts[i], true
	}
	return Key{}, false
}
