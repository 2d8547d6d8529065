package syntax

import (
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/indexerd/indexerd/internal/source/aleo/hashes"
	"github.com/indexerd/indexerd/internal/value"
)

// literalTags lists the literal types by the number that stands for each in a plaintext's bits.
var literalTags = []string{
	"address", "boolean", "field", "group", "i8", "i16", "i32", "i64", "i128",
	"u8", "u16", "u32", "u64", "u128", "scalar", "signature", "string", "identifier",
}

const (
	scalarBits = 251
	sizeBits   = 16
)

// Bits encodes a plaintext as the chain does before it hashes one: with its types, names and sizes.
func Bits(plaintext string) (hashes.Bits, error) { return encode(plaintext, false) }

// RawBits encodes only the values of a plaintext's literals, for instructions that end in .raw.
func RawBits(plaintext string) (hashes.Bits, error) { return encode(plaintext, true) }

func encode(plaintext string, raw bool) (hashes.Bits, error) {
	// A parsed value has lost its types, so the encoder reads the text again, and relies on this check of the grammar.
	if _, err := ParseValue(plaintext); err != nil {
		return nil, err
	}
	e := encoder{scanner: scanner{text: plaintext}, raw: raw}
	return e.encode()
}

type encoder struct {
	scanner
	raw bool
}

func (e *encoder) encode() (hashes.Bits, error) {
	switch {
	case e.accept('{'):
		return e.encodeParts('}')
	case e.accept('['):
		return e.encodeParts(']')
	}
	from := e.at
	v, err := e.literal()
	if err != nil {
		return nil, err
	}
	typeName := typeOfLiteral(e.text[from:e.at])
	bits := literalBits(typeName, v)
	if e.raw {
		return bits, nil
	}
	header := hashes.Bits{false, false}.AppendSize(slices.Index(literalTags, typeName), 8).AppendSize(len(bits), sizeBits)
	return append(header, bits...), nil
}

// encodeParts reads the members of a struct or the elements of an array.
func (e *encoder) encodeParts(closing byte) (hashes.Bits, error) {
	isStruct := closing == '}'
	var body hashes.Bits
	count := 0
	for ; !e.accept(closing); count++ {
		var header hashes.Bits
		if isStruct {
			name, err := e.label()
			if err != nil {
				return nil, err
			}
			header = header.AppendSize(8*len(name), 8).AppendText(name)
		}
		part, err := e.encode()
		if err != nil {
			return nil, err
		}
		if !e.raw {
			if len(part) >= 1<<sizeBits {
				return nil, errors.New("a part of the value is too large to hash")
			}
			body = append(body, header.AppendSize(len(part), sizeBits)...)
		}
		body = append(body, part...)
		e.accept(',')
	}
	switch {
	case e.raw:
		return body, nil
	case isStruct:
		return append(hashes.Bits{false, true}.AppendSize(count, 8), body...), nil
	}
	return append(hashes.Bits{true, false}.AppendSize(count, 32), body...), nil
}

// typeOfLiteral names the type of a valid literal.
func typeOfLiteral(text string) string {
	text, _ = cutVisibility(text)
	switch {
	case text[0] == '"':
		return "string"
	case text[0] == '\'':
		return "identifier"
	case text == "true" || text == "false":
		return "boolean"
	case IsProgramID(text) || strings.HasPrefix(text, "aleo1"):
		return "address"
	case strings.HasPrefix(text, "sign1"):
		return "signature"
	}
	return strings.TrimLeft(text, "-0123456789_")
}

func literalBits(typeName string, v value.Value) hashes.Bits {
	var bits hashes.Bits
	text := v.String()
	switch typeName {
	case "boolean":
		return hashes.Bits{text == "true"}
	case "string":
		return bits.AppendText(text)
	case "identifier":
		return bits.AppendText(text).PadTo(8 * maxName)
	case "address":
		return bech32Bits(text)[:hashes.FieldBits]
	case "signature":
		// Two scalars and two points, of 32 bytes each.
		all := bech32Bits(text)
		for i, width := range []int{scalarBits, scalarBits, hashes.FieldBits, hashes.FieldBits} {
			bits = append(bits, all[256*i:][:width]...)
		}
		return bits
	}
	number, _ := new(big.Int).SetString(text, 10) // the parser has made it
	switch typeName {
	case "field", "group":
		return bits.AppendNumber(number, hashes.FieldBits)
	case "scalar":
		return bits.AppendNumber(number, scalarBits)
	}
	return bits.AppendNumber(number, literalTypes[typeName].bits)
}

// addressOf spells the x of a point as an address.
func addressOf(x *big.Int) string {
	bytes := x.FillBytes(make([]byte, 32))
	slices.Reverse(bytes)
	return Bech32m("aleo", bytes)
}

// hashInstructions are those that can be computed here.
var hashInstructions = map[string]struct {
	encode func(plaintext string) (hashes.Bits, error)
	hash   func(hashes.Bits) *big.Int
}{
	"hash.bhp256":      {Bits, hashes.BHP256},
	"hash.bhp256.raw":  {RawBits, hashes.BHP256},
	"hash.bhp1024":     {Bits, hashes.BHP1024},
	"hash.bhp1024.raw": {RawBits, hashes.BHP1024},
}

// canHashAs reports whether Hash can give a type.
func canHashAs(typeName string) bool {
	return literalTypes[typeName].bits > 0 || typeName == "field" || typeName == "group" || typeName == "address"
}

// Hash does what an instruction such as `hash.bhp256 r0 into r1 as field` does.
func Hash(opcode, plaintext, as string) (value.Value, error) {
	instruction, known := hashInstructions[opcode]
	if !known || !canHashAs(as) {
		return value.Value{}, fmt.Errorf("%s as %s cannot be computed here", opcode, as)
	}
	bits, err := instruction.encode(plaintext)
	if err != nil {
		return value.Value{}, err
	}
	x, t := instruction.hash(bits), literalTypes[as]
	if as == "address" {
		return value.OfText(addressOf(x)), nil
	}
	if t.bits > 0 {
		modulus := new(big.Int).Lsh(big.NewInt(1), uint(t.bits))
		x.Mod(x, modulus)
		if t.signed && x.Bit(t.bits-1) == 1 {
			x.Sub(x, modulus)
		}
	}
	return t.number(x.String()), nil
}
