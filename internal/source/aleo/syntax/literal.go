package syntax

import (
	"cmp"
	"fmt"
	"math/big"
	"strconv"
	"strings"

	"github.com/indexerd/indexerd/internal/source/aleo/hashes"
	"github.com/indexerd/indexerd/internal/value"
)

const (
	fieldModulus  = "8444461749428370424248824938781546531375899335154063827935233455917409239041"
	scalarModulus = "2111115437357092606062206234695386632838870926408408195193685246394721360383"
	// maxDigits bounds the work of reducing a number. Nodes print 76 at most.
	maxDigits = 1000

	addressLength   = 63
	signatureLength = 216
)

// A literalType is a type without parts.
type literalType struct {
	kind value.Kind
	// limit is, for a number, the least one above its range, in decimal.
	limit  string
	bits   int // of an integer; other numbers wrap around at limit
	signed bool
}

var literalTypes = func() map[string]literalType {
	types := map[string]literalType{
		"field":      {kind: value.Numeric, limit: fieldModulus},
		"group":      {kind: value.Numeric, limit: fieldModulus},
		"scalar":     {kind: value.Numeric, limit: scalarModulus},
		"boolean":    {kind: value.Boolean},
		"address":    {kind: value.ID},
		"signature":  {kind: value.ID},
		"string":     {kind: value.Text},
		"identifier": {kind: value.Text},
	}
	power := func(n int) string { return new(big.Int).Lsh(big.NewInt(1), uint(n)).String() }
	for bits := 8; bits <= 128; bits *= 2 {
		types["u"+strconv.Itoa(bits)] = literalType{kind: value.IntegerKind(bits, false), limit: power(bits), bits: bits}
		types["i"+strconv.Itoa(bits)] = literalType{kind: value.IntegerKind(bits, true), limit: power(bits - 1), bits: bits, signed: true}
	}
	return types
}()

func isLiteralType(name string) bool { return literalTypes[name].kind != value.None }

// cutVisibility splits "5u8.public" or "u8.public".
func cutVisibility(text string) (rest, visibility string) {
	dot := strings.LastIndexByte(text, '.')
	if dot >= 0 {
		visibility = text[dot+1:]
		switch visibility {
		case "public", "private", "constant":
			return text[:dot], visibility
		}
	}
	return text, ""
}

func (s *scanner) literal() (value.Value, error) {
	switch s.peek() {
	case '"':
		// Nodes print strings unescaped, so one could pose as several values and comment the true ones out.
		s.literally = true
		text, err := s.quoted()
		return value.OfText(text), cmp.Or(err, s.visibility())
	case '\'':
		s.at++
		name := s.word()
		if !IsName(name) || s.peek() != '\'' {
			return value.Value{}, s.expected("an identifier in single quotes")
		}
		s.at++
		return value.OfText(name), s.visibility()
	}
	word, _ := cutVisibility(s.word())
	switch {
	case word == "":
		return value.Value{}, s.expected("a value")
	case word == "true" || word == "false":
		return value.OfBool(word == "true"), nil
	case IsProgramID(word):
		return value.OfText(addressOf(hashes.ProgramAddress(strings.TrimSuffix(word, ".aleo")))), nil
	case strings.HasPrefix(word, "aleo1"):
		return parseBech32m(word, "address", addressLength)
	case strings.HasPrefix(word, "sign1"):
		return parseBech32m(word, "signature", signatureLength)
	default:
		return parseNumber(word)
	}
}

// visibility passes the suffix that a quoted literal has inside a record.
func (s *scanner) visibility() error {
	rest, _ := cutVisibility(s.word())
	if rest != "" {
		return fmt.Errorf("%.20q follows a closing quote", rest)
	}
	return nil
}

func parseBech32m(word, what string, length int) (value.Value, error) {
	word = strings.ReplaceAll(word, "_", "")
	if len(word) != length || !isBech32m(word) {
		return value.Value{}, fmt.Errorf("%.70q is not a valid %s", word, what)
	}
	return value.OfText(word), nil
}

func parseNumber(word string) (value.Value, error) {
	unsigned, negative := strings.CutPrefix(word, "-")
	suffix := strings.TrimLeft(unsigned, "0123456789_")
	t := literalTypes[suffix]
	if t.limit == "" || !isDigit(unsigned[0]) {
		return value.Value{}, fmt.Errorf("%.70q is not a literal such as 5u64, 1field, true or aleo1…", word)
	}
	digits := strings.ReplaceAll(strings.TrimSuffix(unsigned, suffix), "_", "")
	digits = cmp.Or(strings.TrimLeft(digits, "0"), "0")
	order := cmp.Or(cmp.Compare(len(digits), len(t.limit)), strings.Compare(digits, t.limit))
	switch {
	case order < 0 && !negative:
		return t.number(digits), nil
	case order <= 0 && negative && t.signed:
		return t.number("-" + digits), nil
	case t.bits > 0 || len(digits) > maxDigits:
		return value.Value{}, fmt.Errorf("%.70q is outside the range of %s", word, suffix)
	}
	n, _ := new(big.Int).SetString(digits, 10)
	modulus, _ := new(big.Int).SetString(t.limit, 10)
	if negative {
		n.Neg(n)
	}
	return value.OfBig(n.Mod(n, modulus)), nil
}

// number takes decimal text that is within t's range.
func (t literalType) number(text string) value.Value {
	if len(text) <= len("-9223372036854775808") {
		n, err := strconv.ParseInt(text, 10, 64)
		switch {
		case err == nil && t.bits > 0 && t.bits <= 32:
			return value.OfSmall(n)
		case err == nil:
			return value.OfInt(n)
		}
	}
	return value.OfDecimal(text)
}
