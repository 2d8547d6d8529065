package graphql

import (
	"encoding/hex"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/indexerd/indexerd/internal/rowjson"
	"github.com/indexerd/indexerd/internal/value"
)

// A scalar is a GraphQL type that stands for a PostgreSQL type.
type scalar struct {
	name        string
	description string // empty for GraphQL's own scalars
	sqlType     string
	// parse checks a client's value, and returns it as PostgreSQL reads it.
	parse   func(text string) (string, error)
	ordered bool // it has min and max
}

var (
	stringScalar  = &scalar{name: "String", sqlType: "text", parse: parseText, ordered: true}
	intScalar     = &scalar{name: "Int", sqlType: "int8", parse: parseInteger, ordered: true}
	booleanScalar = &scalar{name: "Boolean", sqlType: "bool", parse: parseText}
	bigintScalar  = &scalar{
		name: "bigint", sqlType: "int8", parse: parseInteger, ordered: true,
		description: "A 64-bit integer. It is sent as a string, and accepted as a string or a number.",
	}
	numericScalar = &scalar{
		name: "numeric", sqlType: "numeric", parse: parseNumber, ordered: true,
		description: "An exact number of any size. It is sent as a string, and accepted as a string or a number.",
	}
	floatScalar = &scalar{
		name: "float8", sqlType: "float8", parse: parseNumber, ordered: true,
		description: "A floating-point number.",
	}
	timestamptzScalar = &scalar{
		name: "timestamptz", sqlType: "timestamptz", parse: parseTime, ordered: true,
		description: "A time in RFC 3339. A date, a time without a zone (both taken as UTC) and Unix seconds are accepted too.",
	}
	timestampScalar = &scalar{
		name: "timestamp", sqlType: "timestamp", parse: parseTime, ordered: true,
		description: "A time without a zone.",
	}
	dateScalar = &scalar{
		name: "date", sqlType: "date", parse: parseTime, ordered: true,
		description: "A day, such as 2026-01-31.",
	}
	byteaScalar = &scalar{
		name: "bytea", sqlType: "bytea", parse: parseBytes,
		description: "Bytes, as 0x and hex digits.",
	}
	jsonbScalar = &scalar{
		name: "jsonb", sqlType: "jsonb", parse: parseText,
		description: "Any JSON value.",
	}

	scalars = []*scalar{
		stringScalar, intScalar, booleanScalar, bigintScalar, numericScalar, floatScalar,
		timestamptzScalar, timestampScalar, dateScalar, byteaScalar, jsonbScalar,
	}
)

// scalarFor returns the scalar that serves a PostgreSQL type, and a format that converts a column to it.
func scalarFor(typeName string) (s *scalar, conversion string) {
	switch typeName {
	case "int2", "int4":
		return intScalar, "%s"
	case "int8":
		return bigintScalar, "%s"
	case "float4": // a direct cast would turn 0.1 into 0.10000000149011612
		return floatScalar, "%s::text::float8"
	}
	for _, s := range scalars {
		if s.sqlType == typeName {
			return s, "%s"
		}
	}
	if typeName == "json" || strings.HasPrefix(typeName, "_") { // the names of array types begin so
		return jsonbScalar, "to_jsonb(" + rowjson.SQL(typeName, "%s") + ")"
	}
	return stringScalar, "%s::text"
}

func (s *scalar) isNumber() bool {
	return s == intScalar || s == bigintScalar || s == numericScalar || s == floatScalar
}

// aggregates are the functions of a column that a query may ask for.
var aggregates = []string{"sum", "avg", "min", "max"}

// aggregate returns the type of one of the aggregates of s, or nil if s lacks it.
func (s *scalar) aggregate(function string) *scalar {
	extreme := function == "min" || function == "max"
	switch {
	case extreme && s.ordered, s == floatScalar:
		return s
	case s.isNumber():
		return numericScalar
	}
	return nil
}

// json returns SQL for the JSON text of an expression, which is NULL if that is.
func (s *scalar) json(expr string) string {
	if s != intScalar { // its columns are narrower than its operands
		expr = rowjson.SQL(s.sqlType, expr)
	}
	return "to_json(" + expr + ")::text"
}

func parseText(text string) (string, error) {
	if !value.Storable(text) {
		return "", fmt.Errorf("%.80q holds NUL or invalid UTF-8, which no column does", text)
	}
	return text, nil
}

func parseInteger(text string) (string, error) {
	n, err := value.OfText(text).Int()
	return strconv.FormatInt(n, 10), err
}

func parseNumber(text string) (string, error) {
	d, err := value.OfText(text).Decimal()
	return d.String(), err
}

func parseTime(text string) (string, error) {
	for _, layout := range []string{time.DateOnly, time.DateTime, "2006-01-02T15:04:05"} {
		if t, err := time.Parse(layout, text); err == nil {
			return t.Format(time.RFC3339Nano), nil
		}
	}
	t, err := value.OfText(text).Time()
	return t.UTC().Format(time.RFC3339Nano), err
}

var bytesPattern = regexp.MustCompile(`^[0\\][xX](.*)$`)

func parseBytes(text string) (string, error) {
	if m := bytesPattern.FindStringSubmatch(text); m != nil {
		if _, err := hex.DecodeString(m[1]); err == nil {
			return `\x` + m[1], nil
		}
	}
	return "", fmt.Errorf("%.80q is not 0x and pairs of hex digits", text)
}
