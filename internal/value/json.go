package value

import (
	"bytes"
	"errors"
	"io"
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// AppendJSON writes v as JSON that PostgreSQL accepts. Wide integers are strings, so that
// no client rounds them; a number that came from a JSON document is written as it came.
func (v Value) AppendJSON(b []byte) []byte {
	switch v.kind {
	case None:
		return append(b, "null"...)
	case List:
		b = append(b, '[')
		for i, item := range v.Items() {
			b = item.AppendJSON(appendComma(b, i))
		}
		return append(b, ']')
	case Struct:
		b = append(b, '{')
		for i, item := range v.Items() {
			b = item.AppendJSON(append(appendString(appendComma(b, i), v.Names()[i]), ':'))
		}
		return append(b, '}')
	}
	finite := v.kind == Double && math.Abs(math.Float64frombits(v.word)) <= math.MaxFloat64
	if v.form() == jsonNumber || finite || v.kind == Boolean || v.kind == Integer {
		return append(b, v.String()...)
	}
	return appendString(b, v.String())
}

func appendComma(b []byte, i int) []byte {
	if i > 0 {
		return append(b, ',')
	}
	return b
}

func appendString(b []byte, s string) []byte {
	b, _ = jsontext.AppendQuote(b, Clean(s)) // fails only on invalid UTF-8
	return b
}

// A jsonReader collects the members of all open arrays and objects on stacks, and then allocates just what each needs.
type jsonReader struct {
	input   bytes.Buffer
	decoder jsontext.Decoder
	// text is the input, of which strings and numbers are parts.
	text string
	// plain says that all its strings stand as they are written.
	plain bool
	names []string
	items []Value
}

var jsonReaders = sync.Pool{New: func() any { return new(jsonReader) }}

// ParseJSON reads one JSON document, keeping its numbers exact and its members in order. The value is made from data, not from a copy.
func ParseJSON(data []byte) (Value, error) {
	r := jsonReaders.Get().(*jsonReader)
	defer jsonReaders.Put(r)
	r.input, r.text, r.names, r.items = *bytes.NewBuffer(data), OfBytes(data).text(), r.names[:0], r.items[:0]
	r.plain = isPlain(r.text)
	r.decoder.Reset(&r.input, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	v, err := r.value()
	if err != nil {
		return Value{}, err
	}
	if _, err := r.decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return Value{}, errors.New("text follows the JSON document")
	}
	return v, nil
}

func (r *jsonReader) value() (Value, error) {
	switch r.decoder.PeekKind() {
	case '"':
		text, err := r.string()
		return OfText(text), err
	case '0':
		digits, err := r.literal()
		return ofString(Numeric, digits, jsonNumber), err
	}
	token, err := r.decoder.ReadToken()
	if err != nil {
		return Value{}, err
	}
	switch token.Kind() {
	case 't', 'f':
		return OfBool(token.Bool()), nil
	case '[':
		items, err := r.members(']')
		return OfList(items), err
	case '{':
		first := len(r.names)
		fields, err := r.members('}')
		return OfStruct(pop(&r.names, first), fields), err
	}
	return Value{}, nil
}

// literal returns the next value as it is written.
func (r *jsonReader) literal() (string, error) {
	written, err := r.decoder.ReadValue()
	end := int(r.decoder.InputOffset())
	return r.text[end-len(written) : end], err
}

func (r *jsonReader) string() (string, error) {
	quoted, err := r.literal()
	if err != nil {
		return "", err
	}
	if r.plain || isPlain(quoted) {
		return quoted[1 : len(quoted)-1], nil
	}
	return unquote(quoted), nil
}

// jsonEscape matches one escape, or the two of a surrogate pair.
var jsonEscape = regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|\\u....|\\.`)

// unquote reads a JSON string. One that is not Unicode is not mended, which would make different strings equal.
// Invalid bytes stay, and half a surrogate pair becomes the three bytes that UTF-8 would give its number.
func unquote(quoted string) string {
	whole, err := jsontext.AppendUnquote(nil, quoted)
	if err == nil {
		return string(whole)
	}
	return jsonEscape.ReplaceAllStringFunc(quoted[1:len(quoted)-1], func(escape string) string {
		text, err := jsontext.AppendUnquote(nil, `"`+escape+`"`)
		if err == nil {
			return string(text)
		}
		half, _ := strconv.ParseUint(escape[len(`\u`):], 16, 16) // the decoder has checked the digits
		return string([]byte{0xED, 0x80 | byte(half>>6&0x3F), 0x80 | byte(half&0x3F)})
	})
}

func isPlain(text string) bool { return strings.IndexByte(text, '\\') < 0 && utf8.ValidString(text) }

// members reads through the end of an array or object, and leaves an object's names on their stack.
func (r *jsonReader) members(end jsontext.Kind) ([]Value, error) {
	first := len(r.items)
	for r.decoder.PeekKind() != end {
		if end == '}' {
			name, err := r.string()
			if err != nil {
				return nil, err
			}
			r.names = append(r.names, name)
		}
		item, err := r.value()
		if err != nil {
			return nil, err
		}
		r.items = append(r.items, item)
	}
	_, err := r.decoder.ReadToken()
	return pop(&r.items, first), err
}

func pop[T any](stack *[]T, first int) []T {
	top := append([]T(nil), (*stack)[first:]...)
	*stack = (*stack)[:first]
	return top
}
