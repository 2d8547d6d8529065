package value

import (
	"bytes"
	"errors"
	"io"
	"math"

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
		for i, item := range v.parts.items {
			b = item.AppendJSON(appendComma(b, i))
		}
		return append(b, ']')
	case Struct:
		b = append(b, '{')
		for i, item := range v.parts.items {
			b = item.AppendJSON(append(appendString(appendComma(b, i), v.parts.names[i]), ':'))
		}
		return append(b, '}')
	}
	finite := v.kind == Double && math.Abs(math.Float64frombits(v.word)) <= math.MaxFloat64
	if v.bare || finite || v.kind == Boolean || v.kind == Integer {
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

// ParseJSON reads one JSON document, keeping its numbers exact and its members in order.
func ParseJSON(data []byte) (Value, error) {
	dec := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	v, err := readJSON(dec)
	if err != nil {
		return Value{}, err
	}
	if _, err := dec.ReadToken(); !errors.Is(err, io.EOF) {
		return Value{}, errors.New("text follows the JSON document")
	}
	return v, nil
}

func readJSON(dec *jsontext.Decoder) (Value, error) {
	token, err := dec.ReadToken()
	if err != nil {
		return Value{}, err
	}
	switch token.Kind() {
	case 't', 'f':
		return OfBool(token.Bool()), nil
	case '"':
		return OfText(token.String()), nil
	case '0':
		return Value{kind: Numeric, text: token.String(), bare: true}, nil
	case '[':
		return readArray(dec)
	case '{':
		return readObject(dec)
	}
	return Value{}, nil
}

func readArray(dec *jsontext.Decoder) (Value, error) {
	var items []Value
	for dec.PeekKind() != ']' {
		item, err := readJSON(dec)
		if err != nil {
			return Value{}, err
		}
		items = append(items, item)
	}
	_, err := dec.ReadToken()
	return OfList(items), err
}

func readObject(dec *jsontext.Decoder) (Value, error) {
	const usual = 8
	names, fields := make([]string, 0, usual), make([]Value, 0, usual)
	for dec.PeekKind() != '}' {
		name, err := dec.ReadToken()
		if err != nil {
			return Value{}, err
		}
		names = append(names, name.String())
		field, err := readJSON(dec)
		if err != nil {
			return Value{}, err
		}
		fields = append(fields, field)
	}
	_, err := dec.ReadToken()
	return OfStruct(names, fields), err
}
