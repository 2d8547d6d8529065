package value

import (
	"fmt"
	"math"
	"strconv"
)

// Convert returns v with each part in the kind that t gives it, or says which part does not fit.
func (t Type) Convert(v Value) (Value, error) {
	v, err := v.Open()
	if err != nil || v.IsNull() {
		return v, err
	}
	switch t.Kind {
	case Text, ID:
		if v.kind != Text {
			return v, v.isNot("text")
		}
	case Integer:
		n, err := v.Int()
		if n < math.MinInt32 || n > math.MaxInt32 {
			err = v.isNot("within 32 bits")
		}
		return OfSmall(n), err
	case Bigint:
		n, err := v.Int()
		return OfInt(n), err
	case Numeric:
		d, err := v.Decimal()
		return OfDecimal(d.String()), err
	case Double:
		f, err := v.Float()
		return OfFloat(f), err
	case Boolean:
		b, err := v.Bool()
		return OfBool(b), err
	case Timestamp:
		at, err := v.Time()
		return OfTime(at), err
	case Bytes:
		b, err := v.Bytes()
		return OfBytes(b), err
	case Struct, List:
		return t.convertParts(v)
	}
	return v, nil
}

func (t Type) convertParts(v Value) (Value, error) {
	if v.kind != t.Kind {
		return v, v.isNot("a " + t.Kind.String())
	}
	items := make([]Value, len(v.Items()))
	for i, item := range v.Items() {
		name := strconv.Itoa(i)
		if t.Kind == Struct {
			name = v.Names()[i]
		}
		part, err := t.step(nil, Step(name))
		if err != nil {
			return v, fmt.Errorf("the shape has no part %.80q", name)
		}
		if items[i], err = part.Convert(item); err != nil {
			return v, fmt.Errorf("%s: %w", name, err)
		}
	}
	if t.Kind == Struct {
		return OfStruct(v.Names(), items), nil
	}
	return OfList(items), nil
}
