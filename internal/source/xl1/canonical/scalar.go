package canonical

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// JSON's short escapes, and the characters that they stand for.
const (
	escapeLetters = `"\bfnrt`
	escaped       = "\"\\\b\f\n\r\t"
)

// notIndex ranks a key behind all that JavaScript takes for an array index.
const notIndex = math.MaxUint32

func index(name []byte) uint32 {
	const mostDigits = 10
	if len(name) == 0 || len(name) > mostDigits || name[0]-'0' > 9 || (name[0] == '0' && len(name) > 1) {
		return notIndex
	}
	n, err := strconv.ParseUint(string(name), 10, 32)
	if err != nil {
		return notIndex
	}
	return uint32(n)
}

func appendNumber(out, text []byte) []byte {
	f, err := strconv.ParseFloat(string(text), 64)
	switch {
	case err != nil:
		return append(out, "null"...) // an overflow
	case f == 0:
		return append(out, '0')
	default:
		return jsontext.AppendFloat(out, f, 64)
	}
}

func appendString(out, quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return append(out, quoted...)
	}
	out = append(out, '"')
	for units := codeUnits(quoted); len(units) > 0; units = units[1:] {
		r := rune(units[0])
		if len(units) > 1 {
			paired := utf16.DecodeRune(r, rune(units[1]))
			if paired != utf8.RuneError {
				r, units = paired, units[1:]
			}
		}
		short := strings.IndexRune(escaped, r)
		switch {
		case short >= 0:
			out = append(out, '\\', escapeLetters[short])
		case r < ' ' || utf16.IsSurrogate(r):
			out = fmt.Appendf(out, `\u%04x`, r)
		default:
			out = utf8.AppendRune(out, r)
		}
	}
	return append(out, '"')
}

// codeUnits unquotes a valid JSON string as JavaScript does, which keeps lone surrogates.
func codeUnits(quoted []byte) []uint16 {
	units := make([]uint16, 0, len(quoted))
	for rest := quoted[1 : len(quoted)-1]; len(rest) > 0; {
		r, size := utf8.DecodeRune(rest)
		switch {
		case r != '\\':
			units = utf16.AppendRune(units, r)
		case rest[1] == 'u':
			unit, _ := strconv.ParseUint(string(rest[2:6]), 16, 16) // the decoder has checked it
			units, size = append(units, uint16(unit)), 6
		case rest[1] == '/':
			units, size = append(units, '/'), 2
		default:
			units, size = append(units, uint16(escaped[strings.IndexByte(escapeLetters, rest[1])])), 2
		}
		rest = rest[size:]
	}
	return units
}

// sortable unquotes a key into bytes that sort as its UTF-16 code units do. ASCII stays as it is.
func sortable(quoted []byte) []byte {
	if !slices.ContainsFunc(quoted, func(b byte) bool { return b == '\\' || b >= utf8.RuneSelf }) {
		return quoted[1 : len(quoted)-1]
	}
	var name []byte
	for _, unit := range codeUnits(quoted) {
		if unit >= utf8.RuneSelf {
			name = append(name, utf8.RuneSelf, byte(unit>>8))
		}
		name = append(name, byte(unit))
	}
	return name
}
