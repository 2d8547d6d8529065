package thru

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/indexerd/indexerd/api/gen/thruv1"
)

// A dialect is the part of CEL that one call accepts, about items of type T.
type dialect[T any] struct {
	numbers map[string]func(T) uint64 // booleans are 0 and 1
	bytes   map[string]func(T) []byte
	// present holds the fields that has() can ask about.
	present map[string]func(T) bool
	params  []string
	// sortedBy is the field by which listed items ascend.
	sortedBy string
}

// A term has a number, or else bytes.
type term[T any] struct {
	number func(T) uint64
	bytes  func(T) []byte
	field  string
	// A condition implies these, which are false before and after a run of sorted items.
	from, until []func(T) uint64
}

var tokenPattern = regexp.MustCompile(`b?"(?:[^"\\]|\\.)*"|b?'(?:[^'\\]|\\.)*'|[\w.]+|[=!<>]=|&&|\|\||\S`)

type parser[T any] struct {
	dialect[T]
	tokens []string
	values map[string]*pb.FilterParamValue
	err    error
}

// compile refuses what a node would: unknown fields, functions and parameters.
func (d dialect[T]) compile(f *pb.Filter) (term[T], error) {
	p := parser[T]{dialect: d, tokens: tokenPattern.FindAllString(cmp.Or(f.GetExpression(), "true"), -1), values: f.GetParams()}
	if len(f.GetExpression()) > 4096 {
		return term[T]{}, status.Error(codes.InvalidArgument, "filter: longer than 4096 characters")
	}
	for name := range p.values {
		if !slices.Contains(d.params, name) {
			p.fail("unknown parameter %q", name)
		}
	}
	t := p.condition(p.or())
	if len(p.tokens) > 0 {
		p.fail("unexpected %q", p.tokens[0])
	}
	return t, p.err
}

func (p *parser[T]) fail(format string, args ...any) term[T] {
	if p.tokens = nil; p.err == nil {
		p.err = status.Error(codes.InvalidArgument, "filter: "+fmt.Sprintf(format, args...))
	}
	return fixedNumber[T](0)
}

func (p *parser[T]) accept(token string) bool {
	found := len(p.tokens) > 0 && p.tokens[0] == token
	if found {
		p.tokens = p.tokens[1:]
	}
	return found
}

func (p *parser[T]) expect(token string) {
	if !p.accept(token) {
		p.fail("expected %q", token)
	}
}

func (p *parser[T]) condition(t term[T]) term[T] {
	if t.number == nil {
		return p.fail("bytes are not a number or a condition")
	}
	return t
}

func (p *parser[T]) or() term[T] {
	t := p.and()
	for p.accept("||") {
		a, b := p.condition(t), p.condition(p.and())
		t = test(func(item T) bool { return a.holds(item) || b.holds(item) })
	}
	return t
}

func (p *parser[T]) and() term[T] {
	t := p.comparison()
	for p.accept("&&") {
		a, b := p.condition(t), p.condition(p.comparison())
		t = test(func(item T) bool { return a.holds(item) && b.holds(item) })
		t.from, t.until = append(a.from, b.from...), append(a.until, b.until...)
	}
	return t
}

// comparisons tell whether an operator holds for less, equal and greater.
var comparisons = map[string][3]bool{
	"==": {false, true, false}, "!=": {true, false, true},
	"<": {true, false, false}, "<=": {true, true, false}, ">": {false, false, true}, ">=": {false, true, true},
}

func (p *parser[T]) comparison() term[T] {
	a := p.operand()
	for operator, holds := range comparisons {
		if !p.accept(operator) {
			continue
		}
		b := p.operand()
		var t term[T]
		switch {
		case a.number != nil && b.number != nil:
			t = test(func(item T) bool { return holds[1+cmp.Compare(a.number(item), b.number(item))] })
		case a.bytes != nil && b.bytes != nil:
			t = test(func(item T) bool { return holds[1+bytes.Compare(a.bytes(item), b.bytes(item))] })
		default:
			return p.fail("%s compares bytes with a number", operator)
		}
		if bound := a.field == p.sortedBy && a.field != "" && b.field == ""; bound && operator[0] == '>' {
			t.from = append(t.from, t.number)
		} else if bound && operator[0] == '<' {
			t.until = append(t.until, t.number)
		}
		return t
	}
	return a
}

func (p *parser[T]) operand() term[T] {
	if len(p.tokens) == 0 {
		return p.fail("it ends too early")
	}
	token := p.tokens[0]
	p.tokens = p.tokens[1:]
	switch {
	case token == "!":
		t := p.condition(p.operand())
		return test(func(item T) bool { return !t.holds(item) })
	case token == "(":
		defer p.expect(")")
		return p.or()
	case p.accept("("):
		defer p.expect(")")
		return p.call(token)
	case p.numbers[token] != nil || p.bytes[token] != nil:
		return term[T]{number: p.numbers[token], bytes: p.bytes[token], field: token}
	case token == "true" || token == "false":
		return test(func(T) bool { return token == "true" })
	case strings.HasPrefix(token, "params."):
		return p.parameter(token)
	}
	return p.literal(token)
}

func (p *parser[T]) parameter(token string) term[T] {
	switch v := p.values[strings.TrimPrefix(token, "params.")].GetKind().(type) {
	case *pb.FilterParamValue_BytesValue:
		return fixedBytes[T](v.BytesValue)
	case *pb.FilterParamValue_PubkeyValue:
		return fixedBytes[T](v.PubkeyValue.GetValue())
	case *pb.FilterParamValue_StringValue:
		return fixedBytes[T]([]byte(v.StringValue))
	case *pb.FilterParamValue_UintValue:
		return fixedNumber[T](v.UintValue)
	case *pb.FilterParamValue_IntValue:
		return fixedNumber[T](uint64(v.IntValue))
	}
	return p.fail("%s has no value", token)
}

func (p *parser[T]) literal(token string) term[T] {
	if n, err := strconv.ParseUint(strings.TrimSuffix(token, "u"), 0, 64); err == nil {
		return fixedNumber[T](n)
	}
	if quoted := strings.TrimPrefix(token, "b"); len(quoted) >= 2 && strings.ContainsAny(quoted[:1], `"'`) {
		if text, err := strconv.Unquote(`"` + quoted[1:len(quoted)-1] + `"`); err == nil {
			return fixedBytes[T]([]byte(text))
		}
	}
	return p.fail("undeclared reference to %q", token)
}

var prefixSizes = map[string]int{"first1Byte": 1, "first4Bytes": 4, "first8Bytes": 8}

func (p *parser[T]) call(name string) term[T] {
	if name == "has" && len(p.tokens) > 0 && p.present[p.tokens[0]] != nil {
		defer p.accept(p.tokens[0])
		return test(p.present[p.tokens[0]])
	}
	a, size := p.or(), prefixSizes[name]
	switch {
	case name == "uint" || name == "int":
		return p.condition(a)
	case size > 0 && a.bytes != nil:
		return term[T]{field: name, number: func(item T) uint64 {
			var word [8]byte
			copy(word[:size], a.bytes(item))
			return binary.LittleEndian.Uint64(word[:])
		}}
	case name == "bytesPrefix" && a.bytes != nil && p.accept(","):
		if prefix := p.or(); prefix.bytes != nil {
			return test(func(item T) bool { return bytes.HasPrefix(a.bytes(item), prefix.bytes(item)) })
		}
	}
	return p.fail("no matching overload for %s", name)
}

func (t term[T]) holds(item T) bool { return t.number(item) != 0 }

func test[T any](holds func(T) bool) term[T] {
	return term[T]{number: func(item T) uint64 { return flag(holds(item)) }}
}

func flag(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}

func fixedNumber[T any](n uint64) term[T] { return term[T]{number: func(T) uint64 { return n }} }
func fixedBytes[T any](b []byte) term[T]  { return term[T]{bytes: func(T) []byte { return b }} }
