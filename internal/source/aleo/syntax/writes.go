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
	opcode := words[0]
	switch {
	case opcode == "input" && len(words) > 1:
		return t.input(words)
	case opcode == "remove":
		return t.write(words[1:])
	case opcode == "set":
		return t.write(words[into+1:])
	case opcode == "cast" && into > 1 && into+1 < len(words):
		t.registers[words[into+1]] = t.cast(words[1:into], declared(words))
	case hashInstructions[opcode].hash != nil && into == 2 && len(words) > 3:
		t.registers[words[3]] = t.hash(opcode, words[1], declared(words))
	case opcode == "ternary" && into == 4 && len(words) == 6:
		// Reading a key that was not written does no harm, so both count.
		a, b := t.keys(words[2]), t.keys(words[3])
		if a != nil && b != nil && len(a)+len(b) <= maxKeyChoices {
			t.registers[words[5]] = slices.Concat(a, b)
		}
	}
	return nil
}

func (t *tracer) input(words []string) error {
	parameter, err := parseParameter(words)
	literal := literalTypes[parameter.Type.Name]
	t.unsigned[words[1]] = literal.bits > 0 && !literal.signed
	path := value.Path{"finalize", value.Step(strconv.Itoa(len(t.function.Finalize)))}
	t.registers[words[1]] = []Key{{Path: path, declared: parameter.Type}}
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
		if t.unsigned[operands[0]] && len(t.registers[operands[0]]) == 1 && (literalTypes[target].bits > 0 || target == "field") {
			return []Key{{Path: t.registers[operands[0]][0].Path, declared: Type{Name: target}}}
		}
		return nil
	}
	declared, err := parseType(target, 0)
	if err != nil { // a coordinate of a group, or a record
		return nil
	}
	whole := Key{declared: declared}
	for _, operand := range operands {
		keys := t.keys(operand)
		if len(keys) != 1 {
			return nil
		}
		whole.Parts, whole.size = append(whole.Parts, keys[0]), whole.size+keys[0].size+1
		if whole.size > maxKeyParts {
			return nil
		}
	}
	return []Key{whole}
}

func (t *tracer) hash(opcode, operand, target string) (keys []Key) {
	for _, hashed := range t.keys(operand) {
		if !canHashAs(target) || hashed.size >= maxKeyParts {
			return nil
		}
		keys = append(keys, Key{Parts: []Key{hashed}, hash: opcode, declared: Type{Name: target}, size: hashed.size + 1})
	}
	return keys
}

// keys returns what an operand may be, or nil if that is not known.
func (t *tracer) keys(operand string) []Key {
	if len(operand) < 2 || operand[0] != 'r' || !isDigit(operand[1]) || IsProgramID(operand) {
		constant, err := ParseValue(operand)
		if err != nil {
			return nil
		}
		return []Key{{Constant: constant, declared: Type{Name: typeOfLiteral(operand)}}}
	}
	steps := strings.FieldsFunc(operand, func(r rune) bool { return r == '.' || r == '[' || r == ']' })
	keys := slices.Clone(t.registers[steps[0]])
	for i := range keys {
		for _, step := range steps[1:] {
			var known bool
			keys[i], known = keys[i].part(t.program, step)
			if !known {
				return nil
			}
		}
	}
	return keys
}
