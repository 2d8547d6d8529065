// Package value holds what a decoded record is made of: typed values, their
// shapes, and the paths that pick one out of another.
package value

import (
	"math"
	"math/big"
	"strconv"
	"time"
	"unsafe"
)

// A Value is immutable, so the slices that it is made from must not change while it is used. The zero Value is null.
//
// A backfill makes millions a second. So, as in log/slog, slices are held as a pointer and a length: a Value
// then fits in registers, and a struct is one allocation. Only this file knows that.
type Value struct {
	kind Kind
	// word is a number, or the length of data.
	word uint64
	// data points to the first byte of text, or to the first item.
	data unsafe.Pointer
	// about points to a struct's first name, or to the Form of text.
	about unsafe.Pointer
}

// A Form says what a value's bytes stand for, where they are not just its text.
type Form struct {
	spell func(text, b []byte) []byte
	parse func(string) (Value, error)
}

// jsonNumber marks a number that came from a JSON document, and stays a JSON number.
var jsonNumber = new(Form)

func ofString(kind Kind, s string, form *Form) Value {
	return Value{kind, uint64(len(s)), unsafe.Pointer(unsafe.StringData(s)), unsafe.Pointer(form)}
}

func ofSlice[T byte | Value](kind Kind, s []T, about unsafe.Pointer) Value {
	return Value{kind, uint64(len(s)), unsafe.Pointer(unsafe.SliceData(s)), about}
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
func OfDecimal(digits string) Value { return ofString(Numeric, digits, nil) }

// OfFloat returns a floating-point number.
func OfFloat(f float64) Value { return Value{kind: Double, word: math.Float64bits(f)} }

// OfText returns text, an address or a hash. It may hold any bytes.
func OfText(s string) Value { return ofString(Text, s, nil) }

// OfBytes returns bytes.
func OfBytes(b []byte) Value { return ofSlice(Bytes, b, nil) }

// OfTime returns t, to the microsecond.
func OfTime(t time.Time) Value { return Value{kind: Timestamp, word: uint64(t.UnixMicro())} }

// OfList returns a list.
func OfList(items []Value) Value { return ofSlice(List, items, nil) }

// OfStruct pairs names with fields. Records can share one slice of names.
func OfStruct(names []string, fields []Value) Value {
	return ofSlice(Struct, fields, unsafe.Pointer(unsafe.SliceData(names[:len(fields)])))
}

// OfEncoded returns text that is parsed only when a path reaches it.
// Inside the JSON of an enclosing value it stays text.
func OfEncoded(text string, parse func(string) (Value, error)) Value {
	return ofString(Text, text, &Form{parse: parse})
}

// Spelling returns the form of addresses or hashes. spell appends the text of one, in ASCII.
func Spelling(spell func(text, b []byte) []byte) *Form { return &Form{spell: spell} }

// Of returns text that is spelled from b only where it is used.
func (f *Form) Of(b []byte) Value { return ofSlice(Text, b, unsafe.Pointer(f)) }

// Kind is None for null, and never ID or JSON, which only describe types.
func (v Value) Kind() Kind { return v.kind }

// IsNull reports whether v is null.
func (v Value) IsNull() bool { return v.kind == None }

// Names returns a struct's field names.
func (v Value) Names() []string {
	if v.kind != Struct {
		return nil
	}
	return unsafe.Slice((*string)(v.about), v.word)
}

// Items returns a list's elements or a struct's fields.
func (v Value) Items() []Value {
	if v.kind != Struct && v.kind != List {
		return nil
	}
	return unsafe.Slice((*Value)(v.data), v.word)
}

// bytes returns what text, bytes and numerics hold, and nothing for other kinds.
func (v Value) bytes() []byte {
	if v.kind != Text && v.kind != Bytes && v.kind != Numeric {
		return nil
	}
	return unsafe.Slice((*byte)(v.data), v.word)
}

// text is bytes as a string.
func (v Value) text() string {
	b := v.bytes()
	return unsafe.String(unsafe.SliceData(b), len(b))
}

func (v Value) form() *Form {
	if v.kind == Struct {
		return nil
	}
	return (*Form)(v.about)
}

// Field returns a struct's field, or null. Of a repeated name the last one counts, as in jsonb.
func (v Value) Field(name string) Value {
	names := v.Names()
	for i := len(names) - 1; i >= 0; i-- {
		if names[i] == name {
			return v.Items()[i]
		}
	}
	return Value{}
}

// Open parses a value made by OfEncoded, and returns any other as it is.
func (v Value) Open() (Value, error) {
	if f := v.form(); f != nil && f.parse != nil {
		return f.parse(v.text())
	}
	return v, nil
}
