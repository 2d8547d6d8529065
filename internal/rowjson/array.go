package rowjson

import (
	"bytes"

	"github.com/jackc/pgx/v5/pgtype"
)

var builtinTypes = pgtype.NewMap()

// IsArray reports whether Append spells a type as a JSON array.
func IsArray(typeOID uint32) bool {
	_, isArray := elementOf(typeOID)
	return isArray
}

// elementOf knows the arrays of PostgreSQL's own types.
func elementOf(typeOID uint32) (elementOID uint32, isArray bool) {
	t, known := builtinTypes.TypeForOID(typeOID)
	if !known || typeOID == pgtype.BoxArrayOID { // boxes alone are not parted by commas
		return 0, false
	}
	array, isArray := t.Codec.(*pgtype.ArrayCodec)
	if !isArray {
		return 0, false
	}
	return array.ElementType.OID, true
}

// appendArray turns PostgreSQL's text of an array, such as {{1,NULL},{"a b",c}}, into nested JSON arrays.
func appendArray(b []byte, elementOID uint32, text []byte) []byte {
	text = text[bytes.IndexByte(text, '{'):] // bounds may come first, as in [0:1]={a,b}
	for len(text) > 0 {
		switch text[0] {
		case '{':
			b, text = append(b, '['), text[1:]
		case '}':
			b, text = append(b, ']'), text[1:]
		case ',':
			b, text = append(b, ','), text[1:]
		default:
			var element []byte
			element, text = cutElement(text)
			b = Append(b, elementOID, element)
		}
	}
	return b
}

// cutElement returns the element that text begins with, or nil for NULL.
func cutElement(text []byte) (element, rest []byte) {
	if text[0] != '"' {
		end := bytes.IndexAny(text, ",}")
		if string(text[:end]) == "NULL" {
			return nil, text[end:]
		}
		return text[:end], text[end:]
	}
	element = []byte{}
	for i := 1; ; i++ {
		switch text[i] {
		case '"':
			return element, text[i+1:]
		case '\\':
			i++
		}
		element = append(element, text[i])
	}
}
