package abi

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/value"
)

type primitive struct {
	size   int
	signed bool
	kind   value.Kind
	value  func(bits uint64) value.Value
}

var primitives = map[string]*primitive{
	"u8": integer(1, false), "u16": integer(2, false), "u32": integer(4, false), "u64": integer(8, false),
	"i8": integer(1, true), "i16": integer(2, true), "i32": integer(4, true), "i64": integer(8, true),
	"f16":  float(2, halfFloat),
	"f32":  float(4, func(bits uint64) float64 { return float64(math.Float32frombits(uint32(bits))) }),
	"f64":  float(8, math.Float64frombits),
	"char": {size: 1, kind: value.Text, value: func(bits uint64) value.Value { return untilNUL([]byte{byte(bits)}) }},
}

func integer(size int, signed bool) *primitive {
	p := &primitive{size: size, signed: signed, kind: value.IntegerKind(8*size, signed), value: value.OfUint}
	switch {
	case size < 8:
		p.value = func(bits uint64) value.Value { return value.OfSmall(int64(bits)) }
	case signed:
		p.value = func(bits uint64) value.Value { return value.OfInt(int64(bits)) }
	}
	return p
}

func float(size int, widen func(uint64) float64) *primitive {
	return &primitive{size: size, kind: value.Double, value: func(bits uint64) value.Value { return value.OfFloat(widen(bits)) }}
}

// halfFloat widens an IEEE 754 binary16.
func halfFloat(bits uint64) float64 {
	sign, exponent, fraction := 1-2*float64(bits>>15), int(bits>>10&31), float64(bits&1023)
	switch {
	case exponent == 0:
		return sign * math.Ldexp(fraction, -24)
	case exponent < 31:
		return sign * math.Ldexp(1024+fraction, exponent-25)
	case fraction == 0:
		return math.Inf(int(sign))
	}
	return math.NaN()
}

// bits reads the primitive at the start of b, extending its sign.
func (p *primitive) bits(b []byte) uint64 {
	if p.size == 8 {
		return binary.LittleEndian.Uint64(b)
	}
	var word [8]byte
	copy(word[8-p.size:], b)
	high, shift := binary.LittleEndian.Uint64(word[:]), 64-8*p.size
	if p.signed {
		return uint64(int64(high) >> shift)
	}
	return high >> shift
}

func (c *compiler) primitive(name string) (*node, error) {
	p := primitives[name]
	if p == nil {
		return nil, fmt.Errorf("%q is not a primitive; %s", name, config.Suggest(name, slices.Sorted(maps.Keys(primitives))))
	}
	c.note(name)
	n := &node{size: p.size, align: p.size, primitive: p}
	n.showFixed(p.kind, func(b []byte) value.Value { return p.value(p.bits(b)) })
	return n, nil
}

// showFixed makes a node of fixed size a single value, made from its bytes.
func (n *node) showFixed(kind value.Kind, show func([]byte) value.Value) {
	size := n.size
	n.shape = value.Type{Kind: kind}
	n.read = func(d *decoder) value.Value {
		b := d.take(size)
		if d.err != nil {
			return value.Value{}
		}
		return show(b)
	}
}

func (n *node) isInteger() bool { return n.primitive != nil && n.primitive.kind != value.Double }
