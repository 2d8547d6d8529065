package store

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

// rowJSON turns a row in PostgreSQL's text, with times in UTC, into an object whose values are spelled as in GraphQL.
func rowJSON(fields []pgconn.FieldDescription, texts [][]byte) []byte {
	size := 2
	for i, field := range fields {
		size += len(field.Name) + len(texts[i]) + len(`"":"",null`)
	}
	b := append(make([]byte, 0, size), '{')
	for i, field := range fields {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendColumn(append(appendQuoted(b, field.Name), ':'), field.DataTypeOID, texts[i])
	}
	return append(b, '}')
}

func appendColumn(b []byte, typeOID uint32, text []byte) []byte {
	if text == nil {
		return append(b, "null"...)
	}
	switch typeOID {
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.JSONOID, pgtype.JSONBOID:
		return append(b, text...)
	case pgtype.Float4OID, pgtype.Float8OID:
		if !bytes.ContainsAny(text, "NI") { // NaN and Infinity are not JSON
			return append(b, text...)
		}
	case pgtype.BoolOID:
		return strconv.AppendBool(b, text[0] == 't')
	case pgtype.ByteaOID:
		return appendQuoted(b, "0"+string(text[1:]))
	case pgtype.TimestamptzOID:
		return appendQuoted(b, isoTime.Replace(string(text)))
	}
	return appendQuoted(b, text)
}

var isoTime = strings.NewReplacer(" ", "T", "+00", "+00:00")

func appendQuoted[T string | []byte](b []byte, text T) []byte {
	b, _ = jsontext.AppendQuote(b, text) // fails only on invalid UTF-8, which PostgreSQL does not send
	return b
}
