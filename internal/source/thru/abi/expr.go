package abi

import (
	"errors"
	"fmt"
	"math/bits"
	"strconv"
	"strings"
)

// An expr gives a count or a tag, in unsigned 64-bit arithmetic.
type expr struct {
	eval     func(*decoder) uint64
	constant bool // then eval needs no decoder
}

func constant(n uint64) expr { return expr{func(*decoder) uint64 { return n }, true} }

// An operator reports whether its result exists.
type operator func(a, b uint64) (uint64, bool)

var binaryOperators = map[string]operator{
	"add":         func(a, b uint64) (uint64, bool) { return a + b, a+b >= a },
	"sub":         func(a, b uint64) (uint64, bool) { return a - b, a >= b },
	"mul":         multiply,
	"div":         func(a, b uint64) (uint64, bool) { return a / max(b, 1), b != 0 },
	"mod":         func(a, b uint64) (uint64, bool) { return a % max(b, 1), b != 0 },
	"pow":         power,
	"bit-and":     func(a, b uint64) (uint64, bool) { return a & b, true },
	"bit-or":      func(a, b uint64) (uint64, bool) { return a | b, true },
	"bit-xor":     func(a, b uint64) (uint64, bool) { return a ^ b, true },
	"left-shift":  func(a, b uint64) (uint64, bool) { return a << b, true },
	"right-shift": func(a, b uint64) (uint64, bool) { return a >> b, true },
	"eq":          func(a, b uint64) (uint64, bool) { return truth(a == b) },
	"ne":          func(a, b uint64) (uint64, bool) { return truth(a != b) },
	"lt":          func(a, b uint64) (uint64, bool) { return truth(a < b) },
	"gt":          func(a, b uint64) (uint64, bool) { return truth(a > b) },
	"le":          func(a, b uint64) (uint64, bool) { return truth(a <= b) },
	"ge":          func(a, b uint64) (uint64, bool) { return truth(a >= b) },
	"and":         func(a, b uint64) (uint64, bool) { return truth(a != 0 && b != 0) },
	"or":          func(a, b uint64) (uint64, bool) { return truth(a != 0 || b != 0) },
	"xor":         func(a, b uint64) (uint64, bool) { return truth((a != 0) != (b != 0)) },
}

var unaryOperators = map[string]operator{
	"bit-not":  func(a, _ uint64) (uint64, bool) { return ^a, true },
	"neg":      func(a, _ uint64) (uint64, bool) { return -a, true },
	"not":      func(a, _ uint64) (uint64, bool) { return truth(a == 0) },
	"popcount": func(a, _ uint64) (uint64, bool) { return uint64(bits.OnesCount64(a)), true },
}

func truth(holds bool) (uint64, bool) {
	if holds {
		return 1, true
	}
	return 0, true
}

func multiply(a, b uint64) (uint64, bool) {
	high, low := bits.Mul64(a, b)
	return low, high == 0
}

func power(base, exponent uint64) (uint64, bool) {
	result, ok := uint64(1), true
	// Past 64 steps, any base above 1 has overflowed, and the others no longer change.
	for i := uint64(0); i < min(exponent, 65) && ok; i++ {
		result, ok = multiply(result, base)
	}
	return result, ok
}

// parseInteger gives a negative number in two's complement.
func parseInteger(digits string) (uint64, error) {
	base := 10
	if strings.ContainsAny(digits, "xob") {
		base = 0
	}
	n, err := strconv.ParseInt(digits, base, 64)
	if err == nil {
		return uint64(n), nil
	}
	return strconv.ParseUint(digits, base, 64)
}

func (c *compiler) expr(at place, decl exprDecl) (expr, error) {
	defer func() { c.depth-- }()
	if err := c.descend(); err != nil {
		return expr{}, err
	}
	for name, operands := range decl {
		if len(decl) == 1 {
			c.note(name)
			return c.operation(at, name, operands)
		}
	}
	return expr{}, errors.New("a size or a tag-ref must be one expression, such as {literal: {u64: 32}}")
}

func (c *compiler) operation(at place, name string, decl operandsDecl) (expr, error) {
	switch name {
	case "literal":
		for kind, digits := range decl.Literal {
			n, err := parseInteger(digits.Value)
			if err == nil && primitives[kind] != nil {
				c.note(n)
				return constant(n), nil
			}
		}
		return expr{}, errors.New("a literal must be an integer, such as {u64: 32}")
	case "field-ref":
		c.note(decl.Path)
		return c.reference(at.scope, decl.Path)
	case "sizeof", "alignof":
		n, err := c.named(place{file: at.file}, typeRef{Name: decl.TypeName})
		switch {
		case err != nil:
			return expr{}, err
		case name == "alignof":
			return constant(uint64(n.align)), nil
		case n.size == variable:
			return expr{}, fmt.Errorf("sizeof needs a type of fixed size, which %s is not", decl.TypeName)
		}
		return constant(uint64(n.size)), nil
	}
	unary := unaryOperators[name]
	if unary != nil {
		operand, err := c.expr(at, decl.Operand)
		if err != nil {
			return expr{}, err
		}
		return combine(name, unary, operand, constant(0))
	}
	apply := binaryOperators[name]
	if apply == nil {
		return expr{}, fmt.Errorf("%q is not an operator", name)
	}
	left, err := c.expr(at, decl.Left)
	if err != nil {
		return expr{}, err
	}
	right, err := c.expr(at, decl.Right)
	if err != nil {
		return expr{}, err
	}
	return combine(name, apply, left, right)
}

func combine(name string, apply operator, left, right expr) (expr, error) {
	eval := func(d *decoder) uint64 {
		a, b := left.eval(d), right.eval(d)
		result, ok := apply(a, b)
		if !ok {
			d.fail(fmt.Errorf("%s of %d and %d has no unsigned 64-bit result", name, a, b))
		}
		return result
	}
	if left.constant && right.constant {
		var d decoder
		result := eval(&d)
		return constant(result), d.err
	}
	return expr{eval: eval}, nil
}
