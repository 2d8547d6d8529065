// Package rowjson is the one JSON spelling of rows, for GraphQL, Watch, webhooks and the sql command.
// docs/graphql.md lists it under "Types".
//
// Append spells the text that PostgreSQL sends. GraphQL has PostgreSQL build whole answers,
// so sql.go gives the same spelling as SQL, and a test holds the two together.
package rowjson

import (
	"bytes"
	"encoding/binary"
	"regexp"
	"strconv"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

// Settings fixes, for one transaction, the text that this package expects of PostgreSQL.
// SET takes no snapshot, so the transaction may still choose its isolation level.
const Settings = `SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO'; SET LOCAL bytea_output = 'hex'; SET LOCAL extra_float_digits = 1`

// SettingsQuery is Settings as one statement, which a batch can hold.
const SettingsQuery = `SELECT set_config('TimeZone', 'UTC', true), set_config('DateStyle', 'ISO', true),
	set_config('bytea_output', 'hex', true), set_config('extra_float_digits', '1', true)`

// Object returns a row as a JSON object on one line. The texts are in PostgreSQL's text format, and nil for NULL.
func Object(fields []pgconn.FieldDescription, texts [][]byte) []byte {
	size := len("{}")
	for i, field := range fields {
		size += len(field.Name) + len(texts[i]) + len(`"":"",null`)
	}
	b := append(make([]byte, 0, size), '{')
	for i, field := range fields {
		if i > 0 {
			b = append(b, ',')
		}
		b = append(appendQuoted(b, field.Name), ':')
		b = Append(b, field.DataTypeOID, texts[i])
	}
	return append(b, '}')
}

// Append spells one value. Numbers wider than 32 bits are strings, so that no reader rounds them.
func Append(b []byte, typeOID uint32, text []byte) []byte {
	if text == nil {
		return append(b, "null"...)
	}
	switch typeOID {
	case pgtype.TextOID:
		if isPlain(text) {
			return appendPlain(b, text)
		}
		return appendQuoted(b, text)
	case pgtype.Int8OID, pgtype.NumericOID:
		return appendPlain(b, text)
	case pgtype.Int2OID, pgtype.Int4OID:
		return append(b, text...)
	case pgtype.Float4OID, pgtype.Float8OID:
		if bytes.ContainsAny(text, "NI") { // JSON has no number for NaN or Infinity
			return appendQuoted(b, text)
		}
		return append(b, text...)
	case pgtype.BoolOID:
		return strconv.AppendBool(b, text[0] == 't')
	case pgtype.JSONOID, pgtype.JSONBOID:
		return AppendCompact(b, text)
	case pgtype.ByteaOID:
		return append(append(append(b, `"0`...), text[1:]...), '"')
	case pgtype.TimestampOID, pgtype.TimestamptzOID:
		return append(appendRFC3339(append(b, '"'), text), '"')
	}
	if elementOID, isArray := elementOf(typeOID); isArray {
		return appendArray(b, elementOID, text)
	}
	return appendQuoted(b, text)
}

// wholeHours matches the time of day and a zone that PostgreSQL has written without its minutes.
var wholeHours = regexp.MustCompile(`(:[\d.]+[+-]\d\d)( BC)?$`)

func appendRFC3339(b, text []byte) []byte {
	date, clock, hasClock := bytes.Cut(text, []byte(" "))
	if !hasClock {
		return append(b, text...)
	}
	b = append(append(b, date...), 'T')
	if bytes.HasSuffix(clock, []byte("+00")) { // nearly every time, so it is spared the pattern
		return append(append(b, clock...), ":00"...)
	}
	return append(b, wholeHours.ReplaceAll(clock, []byte("$1:00$2"))...)
}

// appendPlain quotes a text that needs no escapes.
func appendPlain(b, text []byte) []byte { return append(append(append(b, '"'), text...), '"') }

// isPlain reports whether a text is ASCII that needs no escapes, as hashes and addresses are. It tests eight bytes at a time.
func isPlain(text []byte) bool {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	var flags uint64
	for ; len(text) >= 8; text = text[8:] {
		word := binary.LittleEndian.Uint64(text)
		// A subtraction sets the high bit of a byte that is a control character, a quote or a backslash.
		flags |= word | (word - ' '*ones) | ((word ^ '"'*ones) - ones) | ((word ^ '\\'*ones) - ones)
	}
	for _, c := range text {
		if c < ' ' || c == '"' || c == '\\' || c >= utf8.RuneSelf {
			return false
		}
	}
	return flags&highs == 0
}

// AppendCompact appends valid JSON without the white space between its tokens.
// It never writes ahead of what it reads, so b may be text[:0].
func AppendCompact(b, text []byte) []byte {
	var inString, escaped bool
	for _, c := range text {
		switch {
		case escaped:
			escaped = false
		case c == '\\':
			escaped = true
		case c == '"':
			inString = !inString
		case c <= ' ' && !inString:
			continue
		}
		b = append(b, c)
	}
	return b
}

func appendQuoted[T string | []byte](b []byte, text T) []byte {
	b, _ = jsontext.AppendQuote(b, text) // invalid UTF-8, the only failure, is replaced
	return b
}
