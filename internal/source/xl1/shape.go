package xl1

import (
	"cmp"
	stdjson "encoding/json"
	"errors"
	"maps"
	"math/big"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/indexerd/indexerd/internal/value"
)

// bodyShape returns the type of the bodies that a schema admits. Fields come in the given order.
func bodyShape(schema *jsonschema.Schema, order map[string]int) (value.Type, error) {
	shape := (&shaper{order: order, known: map[*jsonschema.Schema]value.Type{}}).of(schema)
	if shape.Kind != value.Struct && shape.Kind != value.JSON {
		return value.Type{}, errors.New(`a payload is an object, so the JSON Schema's type must be "object"`)
	}
	named := len(shape.Fields)
	// The schema's name is the same in every row, so it makes no column.
	shape.Fields = slices.DeleteFunc(slices.Clone(shape.Fields), func(f value.Field) bool { return f.Name == "schema" })
	if shape.Kind == value.Struct && !shape.Open && len(shape.Fields) == named {
		return value.Type{}, errors.New(`every payload has the property "schema", which this JSON Schema forbids: add it to "properties"`)
	}
	if len(shape.Fields) == 0 {
		return unknown, nil
	}
	return shape, nil
}

// unknown is the type of what a schema leaves free. The zero Type is that of null alone.
var unknown = value.Type{Kind: value.JSON}

type shaper struct {
	order map[string]int
	known map[*jsonschema.Schema]value.Type
}

func (s *shaper) of(schema *jsonschema.Schema) value.Type {
	if schema == nil {
		return unknown
	}
	t, known := s.known[schema]
	if known {
		return t
	}
	s.known[schema] = unknown // where it refers to itself
	t = both(s.own(schema), s.of(schema.Ref))
	for _, part := range schema.AllOf {
		t = both(t, s.of(part))
	}
	choices := slices.Concat(schema.AnyOf, schema.OneOf)
	if len(choices) > 0 {
		var chosen value.Type
		for _, choice := range choices {
			chosen = either(chosen, s.of(choice))
		}
		t = both(t, chosen)
	}
	s.known[schema] = t
	return t
}

// own returns the type that a schema's own keywords give.
func (s *shaper) own(schema *jsonschema.Schema) value.Type {
	var t value.Type
	switch {
	case schema.Types != nil:
		for _, name := range schema.Types.ToStrings() {
			t = either(t, s.named(schema, name))
		}
	case schema.Const != nil:
		t = typeOfConstant(*schema.Const)
	case schema.Enum != nil:
		for _, constant := range schema.Enum.Values {
			t = either(t, typeOfConstant(constant))
		}
	case schema.Properties != nil:
		t = s.object(schema)
	default:
		t = unknown
	}
	return t
}

func (s *shaper) named(schema *jsonschema.Schema, name string) value.Type {
	switch name {
	case "object":
		return s.object(schema)
	case "array":
		items, single := schema.Items.(*jsonschema.Schema)
		if !single && schema.PrefixItems == nil {
			items = schema.Items2020
		}
		return value.ListOf(s.of(items))
	case "string":
		if schema.Format != nil && schema.Format.Name == "date-time" {
			return value.Type{Kind: value.Timestamp}
		}
		return value.Type{Kind: value.Text}
	case "integer":
		return value.Type{Kind: integerKind(cmp.Or(schema.Minimum, schema.ExclusiveMinimum), cmp.Or(schema.Maximum, schema.ExclusiveMaximum))}
	case "number":
		return value.Type{Kind: value.Numeric}
	case "boolean":
		return value.Type{Kind: value.Boolean}
	}
	return value.Type{}
}

func (s *shaper) object(schema *jsonschema.Schema) value.Type {
	t := value.Type{Kind: value.Struct, Open: schema.AdditionalProperties != false || len(schema.PatternProperties) > 0}
	for _, name := range slices.SortedFunc(maps.Keys(schema.Properties), func(a, b string) int { return s.order[a] - s.order[b] }) {
		t.Fields = append(t.Fields, value.Field{Name: name, Type: s.of(schema.Properties[name])})
	}
	return t
}

func integerKind(least, greatest *big.Rat) value.Kind {
	if least == nil || greatest == nil {
		return value.Numeric
	}
	bits := 0
	for _, bound := range []*big.Rat{least, greatest} {
		bits = max(bits, new(big.Int).Quo(bound.Num(), bound.Denom()).BitLen())
	}
	return value.IntegerKind(bits, false)
}

func typeOfConstant(constant any) value.Type {
	switch constant.(type) {
	case nil:
		return value.Type{}
	case string:
		return value.Type{Kind: value.Text}
	case stdjson.Number:
		return value.Type{Kind: value.Numeric}
	case bool:
		return value.Type{Kind: value.Boolean}
	}
	return unknown
}

// both returns a type that holds the values which a and b have in common.
func both(a, b value.Type) value.Type {
	switch {
	case a.Kind == value.JSON:
		return b
	case a.Kind == value.Struct && b.Kind == value.Struct:
		return value.Type{Kind: value.Struct, Open: a.Open && b.Open, Fields: mergeFields(a, b, both)}
	}
	return a
}

// either returns a type that holds the values of a and those of b.
func either(a, b value.Type) value.Type {
	switch {
	case a.Kind == value.None:
		return b
	case b.Kind == value.None:
		return a
	case a.Kind == value.Struct && b.Kind == value.Struct:
		return value.Type{Kind: value.Struct, Open: a.Open || b.Open, Fields: mergeFields(a, b, either)}
	case a.Kind == value.List && b.Kind == value.List:
		return value.ListOf(either(*a.Elem, *b.Elem))
	case a.Kind == b.Kind:
		return a
	case isNumber(a.Kind) && isNumber(b.Kind):
		return value.Type{Kind: max(a.Kind, b.Kind)}
	}
	return unknown
}

func isNumber(k value.Kind) bool {
	return k == value.Integer || k == value.Bigint || k == value.Numeric
}

func mergeFields(a, b value.Type, merge func(a, b value.Type) value.Type) []value.Field {
	fields, names := slices.Clone(a.Fields), a.Names()
	for _, f := range b.Fields {
		i := slices.Index(names, f.Name)
		if i >= 0 {
			fields[i].Type = merge(fields[i].Type, f.Type)
		} else {
			fields = append(fields, f)
		}
	}
	return fields
}
