package abi

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/indexerd/indexerd/internal/value"
)

// A format is a way to show bytes.
type format struct {
	kind value.Kind
	show func([]byte) value.Value
}

var formats = map[string]*format{
	"hex":       {value.Bytes, value.OfBytes},
	"text":      {value.Text, withoutPadding},
	"json":      {value.JSON, jsonOrText},
	"base64":    {value.Text, func(b []byte) value.Value { return value.OfText(base64.StdEncoding.EncodeToString(b)) }},
	"base64url": {value.Text, func(b []byte) value.Value { return value.OfText(base64.RawURLEncoding.EncodeToString(b)) }},
}

func withoutPadding(b []byte) value.Value { return value.OfText(string(bytes.TrimRight(b, "\x00"))) }

func untilNUL(b []byte) value.Value {
	text, _, _ := bytes.Cut(b, []byte{0})
	return value.OfText(string(text))
}

// jsonOrText never fails, since a format is only presentation.
func jsonOrText(b []byte) value.Value {
	v, err := value.ParseJSON(bytes.TrimRight(b, "\x00"))
	if err == nil {
		return v
	}
	return withoutPadding(b)
}

// applyFormat shows an array of bytes, or a struct around one, in a format. Anything else stays as it is.
func (c *compiler) applyFormat(n *node, name string) {
	f := formats[name]
	switch {
	case f == nil:
		return
	case n.isBytes():
		n.format = f
		n.showBytes(f)
	case n.record != nil:
		r := n.record
		content := r.first((*node).isBytes, "bytes", "value")
		if content == nil {
			return
		}
		whole := c.cut(f, content, r.first((*node).isInteger, "length", "len", "value_len"))
		n.shape = value.Type{Kind: f.kind}
		n.read = func(d *decoder) value.Value {
			if r.read(d); d.err != nil {
				return value.Value{}
			}
			return whole.show(d)
		}
	}
	c.note(name)
}

// A cut shows as many of one field's bytes as another field says.
type cut struct {
	format *format
	bytes  *field
	length *field // nil for all of them
}

func (c *compiler) cut(f *format, content, length *field) cut {
	c.watch(content)
	if length != nil {
		c.watch(length)
	}
	return cut{f, content, length}
}

func (c *compiler) cutBySiblings(r *record) {
	for _, f := range r.fields {
		if f.format == nil {
			continue
		}
		stem := strings.TrimSuffix(f.name, "_bytes")
		length := r.first((*node).isInteger, f.name+"_length", f.name+"_len", stem+"_length", stem+"_len")
		if length != nil {
			r.cuts = append(r.cuts, c.cut(f.format, f, length))
		}
	}
}

func (c cut) show(d *decoder) value.Value {
	s := d.spans[c.bytes.span]
	b := d.buf[s.start:s.end]
	if c.length != nil {
		b = b[:min(uint64(len(b)), c.length.primitive.bits(d.buf[d.spans[c.length.span].start:]))]
	}
	return c.format.show(b)
}

// first returns the first of the named fields that exists and fits.
func (r *record) first(fits func(*node) bool, names ...string) *field {
	for _, name := range names {
		f := r.byName[name]
		if f != nil && fits(f.node) {
			return f
		}
	}
	return nil
}

// identifiers are the standard types that are an array of bytes, bare or as a struct's only field.
var identifiers = map[string]struct {
	size int
	form *value.Form
}{
	"Pubkey":    {AddressSize, AsAddress},
	"Signature": {SignatureSize, value.Spelling(AppendSignature)},
	"Hash":      {32, value.Spelling(func(text, b []byte) []byte { return hex.AppendEncode(append(text, "0x"...), b) })},
}

// scalars are the standard types that are a struct of integers.
var scalars = map[string]struct {
	layout []string
	kind   value.Kind
	show   func(n [3]int64) value.Value
}{
	"Bool":      {[]string{"value u8"}, value.Boolean, func(n [3]int64) value.Value { return value.OfBool(n[0] != 0) }},
	"Timestamp": {[]string{"seconds i64"}, value.Timestamp, timestamp},
	"Duration": {[]string{"seconds i64", "nanos i32"}, value.Numeric, func(n [3]int64) value.Value {
		return value.OfDecimal(new(big.Rat).Add(big.NewRat(n[0], 1), big.NewRat(n[1], 1e9)).FloatString(9))
	}},
	"Date": {[]string{"year i32", "month u8", "day u8"}, value.Text, func(n [3]int64) value.Value {
		return value.OfText(fmt.Sprintf("%04d-%02d-%02d", n[0], n[1], n[2]))
	}},
	"FixedPoint": {[]string{"mantissa i64", "scale u8"}, value.Numeric, func(n [3]int64) value.Value {
		unit := new(big.Int).Exp(big.NewInt(10), big.NewInt(n[1]), nil)
		return value.OfDecimal(new(big.Rat).SetFrac(big.NewInt(n[0]), unit).FloatString(int(n[1])))
	}},
}

// timestamp keeps seconds outside the years 1 to 9999 as a number, which JSON can hold.
func timestamp(n [3]int64) value.Value {
	const year1, year10000 = -62135596800, 253402300800
	if n[0] < year1 || n[0] >= year10000 {
		return value.OfInt(n[0])
	}
	return value.OfTime(time.Unix(n[0], 0))
}

// recognise presents a standard type, which Thru knows by its bare name, provided that it has the standard layout.
func (c *compiler) recognise(n *node, name string) {
	content := n
	if n.record != nil && len(n.record.fields) == 1 {
		content = n.record.fields[0].node
	}
	id, ok := identifiers[name]
	if ok && content.isBytes() && content.size == id.size && n.size == id.size {
		c.note(name)
		n.showFixed(value.ID, id.form.Of)
	}
	s, ok := scalars[name]
	if ok && n.record != nil && slices.EqualFunc(n.record.fields, s.layout, (*field).is) {
		c.note(name)
		fields := n.record.fields
		n.showFixed(s.kind, func(b []byte) value.Value {
			var numbers [3]int64
			for i, f := range fields {
				numbers[i] = int64(f.primitive.bits(b[f.offset:]))
			}
			return s.show(numbers)
		})
	}
	if name == "Text" {
		c.applyFormat(n, "text")
	}
}

// is compares a field with its name and primitive, such as "seconds i64".
func (f *field) is(spelled string) bool {
	name, kind, _ := strings.Cut(spelled, " ")
	return f.name == name && f.primitive == primitives[kind]
}
