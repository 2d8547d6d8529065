// Package value holds what a decoded record is made of: typed values, their
// shapes, and the paths that pick one out of another.
package value

import (
	"math"
	"math/big"
	"slices"
	"strconv"
	"time"
)

// A Value is immutable. The zero Value is null.
type Value struct {
	kind Kind
	// bare marks a number that came from a JSON document, and stays a JSON number.
	bare  bool
	word  uint64
	text  string
	parts *parts
}

type parts struct {
	names []string
	items []Value
	parse func(string) (Value, error)
}

// OfBool returns a boolean.
func OfBool(b bool) Value {
	if b {
		return Value{kind: Boolean, word: 1}
	}
	return Value{kind: Boolean}
}

// OfSmall returns an integer whose type is at most 32 bits wide. JSON shows it as a number.
func OfSmall(n int64) Value { return Value{kind: Integer, word: uint64(n)} }

// OfInt returns an integer whose type is wider than 32 bits. JSON shows it as a string.
func OfInt(n int64) Value { return Value{kind: Bigint, word: uint64(n)} }

// OfUint is OfInt for unsigned integers.
func OfUint(n uint64) Value {
	if n <= math.MaxInt64 {
		return OfInt(int64(n))
	}
	return OfDecimal(strconv.FormatUint(n, 10))
}

// OfBig is OfInt for integers of any size.
func OfBig(n *big.Int) Value {
	if n.IsInt64() {
		return OfInt(n.Int64())
	}
	return OfDecimal(n.String())
}

// OfDecimal returns the exact number that digits spells, such as "-12.50".
func OfDecimal(digits string) Value { return Value{kind: Numeric, text: digits} }

// OfFloat returns a floating-point number.
func OfFloat(f float64) Value { return Value{kind: Double, word: math.Float64bits(f)} }

// OfText returns text, an address or a hash. It may hold any bytes.
func OfText(s string) Value { return Value{kind: Text, text: s} }

// OfBytes returns a copy of b.
func OfBytes(b []byte) Value { return Value{kind: Bytes, text: string(b)} }

// OfTime returns t, to the microsecond.
func OfTime(t time.Time) Value { return Value{kind: Timestamp, word: uint64(t.UnixMicro())} }

// OfList returns a list, and keeps items.
func OfList(items []Value) Value { return Value{kind: List, parts: &parts{items: items}} }

// OfStruct pairs names with fields, and keeps both, so that records can share one slice of names.
func OfStruct(names []string, fields []Value) Value {
	return Value{kind: Struct, parts: &parts{names: names, items: fields}}
}

// OfEncoded returns text that is parsed only when a path reaches it.
// Inside the JSON of an enclosing value it stays text.
func OfEncoded(text string, parse func(string) (Value, error)) Value {
	return Value{kind: Text, text: text, parts: &parts{parse: parse}}
}

// Kind is None for null, and never ID or JSON, which only describe types.
func (v Value) Kind() Kind { return v.kind }

// IsNull reports whether v is null.
func (v Value) IsNull() bool { return v.kind == None }

// Names returns a struct's field names.
func (v Value) Names() []string {
	if v.parts == nil {
		return nil
	}
	return v.parts.names
}

// Items returns a list's elements or a struct's fields.
func (v Value) Items() []Value {
	if v.parts == nil {
		return nil
	}
	return v.parts.items
}

// Field returns a struct's field, or null. Of a repeated name the last one counts, as in jsonb.
func (v Value) Field(name string) Value {
	for i, n := range slices.Backward(v.Names()) {
		if n == name {
			return v.parts.items[i]
		}
	}
	return Value{}
}

// Open parses a value made by OfEncoded, and returns any other as it is.
func (v Value) Open() (Value, error) {
	if v.kind == Text && v.parts != nil {
		return v.parts.parse(v.text)
	}
	return v, nil
}
