package graphql

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"
)

// A node is a lazy value of introspection, which appends its JSON for a field's selections. Nil is null.
type node func(b []byte, f *field) []byte

// An introspector answers questions about the schema.
type introspector struct {
	*compiler
	ast *ast.Schema
	// collected spares collecting a field's selections again for each object in a list.
	collected map[*field][]*field
}

// introspect answers a root field whose name begins with two underscores.
func (c *compiler) introspect(f *field) []byte {
	in := introspector{compiler: c, ast: c.schema.ast, collected: map[*field][]*field{}}
	answer := text(f.ObjectDefinition.Name) // for __typename
	switch f.Name {
	case "__schema":
		answer = in.schemaNode()
	case "__type":
		answer = nil
		if name := c.argument(f.Arguments, "name"); name != nil {
			answer = in.namedType(in.ast.Types[name.Raw])
		}
	}
	b := answer.append(nil, f)
	c.constantBytes += len(b)
	return b
}

func (n node) append(b []byte, f *field) []byte {
	if n == nil {
		return append(b, "null"...)
	}
	return n(b, f)
}

// text is null for the empty string.
func text(s string) node {
	if s == "" {
		return nil
	}
	return func(b []byte, _ *field) []byte { return appendString(b, s) }
}

func boolean(v bool) node {
	return func(b []byte, _ *field) []byte { return strconv.AppendBool(b, v) }
}

func listOf[T any](items []T, each func(T) node) node {
	return func(b []byte, f *field) []byte {
		b = append(b, '[')
		for i, item := range items {
			b = each(item).append(appendComma(b, i), f)
		}
		return append(b, ']')
	}
}

func appendComma(b []byte, i int) []byte {
	if i > 0 {
		return append(b, ',')
	}
	return b
}

func sortedValues[T any](m map[string]T) []T {
	values := make([]T, 0, len(m))
	for _, name := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[name])
	}
	return values
}

// described returns an object with what most of them have: a name, a description, and no deprecation.
// more gives its other members, and may be nil.
func (in introspector) described(name, description string, more func(member string) node) node {
	member := func(f *field) node {
		switch f.Name {
		case "__typename":
			return text(f.ObjectDefinition.Name)
		case "name":
			return text(name)
		case "description":
			return text(description)
		case "isDeprecated":
			return boolean(false)
		}
		if more == nil {
			return nil
		}
		return more(f.Name)
	}
	return func(b []byte, parent *field) []byte {
		fields, known := in.collected[parent]
		if !known {
			fields = in.collect(parent.selections)
			in.collected[parent] = fields
			if in.fields += len(fields); in.fields > 10*maxFields { // the usual query spreads one fragment many times
				in.fail(tooManyFields(parent.Position))
			}
		}
		if most := maxRequestBytes + maxIntrospection*len(in.schema.sdl); in.constantBytes+len(b) > most {
			in.fail(refusal(codeLimit, nil, "the introspection takes more than %d bytes: ask for each part of the schema once", most))
		}
		if in.errs != nil {
			return b
		}
		b = append(b, '{')
		for i, f := range fields {
			b = member(f).append(append(appendString(appendComma(b, i), f.Alias), ':'), f)
		}
		return append(b, '}')
	}
}

func (in introspector) schemaNode() node {
	return in.described("", "", func(member string) node {
		switch member {
		case "types":
			return listOf(sortedValues(in.ast.Types), in.namedType)
		case "queryType":
			return in.namedType(in.ast.Query)
		case "subscriptionType":
			return in.namedType(in.ast.Subscription)
		case "directives":
			return listOf(sortedValues(in.ast.Directives), in.directive)
		}
		return nil
	})
}

func (in introspector) namedType(def *ast.Definition) node {
	if def == nil {
		return nil
	}
	return in.described(def.Name, def.Description, func(member string) node {
		switch {
		case member == "kind":
			return text(string(def.Kind))
		case member == "fields" && def.Kind == ast.Object:
			implicit := func(f *ast.FieldDefinition) bool { return strings.HasPrefix(f.Name, "__") }
			return listOf(slices.DeleteFunc(slices.Clone(def.Fields), implicit), in.field)
		case member == "interfaces" && def.Kind == ast.Object:
			return listOf(nil, in.namedType)
		case member == "inputFields" && def.Kind == ast.InputObject:
			return listOf(def.Fields, in.field)
		case member == "isOneOf" && def.Kind == ast.InputObject:
			return boolean(false)
		case member == "enumValues" && def.Kind == ast.Enum:
			return listOf(def.EnumValues, func(v *ast.EnumValueDefinition) node { return in.described(v.Name, v.Description, nil) })
		}
		return nil
	})
}

func (in introspector) typeOf(t *ast.Type) node {
	kind, inner := "LIST", t.Elem
	if t.NonNull {
		kind, inner = "NON_NULL", &ast.Type{NamedType: t.NamedType, Elem: t.Elem}
	}
	if inner == nil {
		return in.namedType(in.ast.Types[t.NamedType])
	}
	return in.described("", "", func(member string) node {
		switch member {
		case "kind":
			return text(kind)
		case "ofType":
			return in.typeOf(inner)
		}
		return nil
	})
}

// field serves both __Field and __InputValue.
func (in introspector) field(def *ast.FieldDefinition) node {
	return in.described(def.Name, def.Description, func(member string) node {
		switch {
		case member == "type":
			return in.typeOf(def.Type)
		case member == "args":
			return listOf(def.Arguments, in.inputValue)
		case member == "defaultValue" && def.DefaultValue != nil:
			return text(def.DefaultValue.String())
		}
		return nil
	})
}

func (in introspector) inputValue(arg *ast.ArgumentDefinition) node {
	return in.field(&ast.FieldDefinition{Name: arg.Name, Description: arg.Description, Type: arg.Type, DefaultValue: arg.DefaultValue})
}

func (in introspector) directive(def *ast.DirectiveDefinition) node {
	return in.described(def.Name, def.Description, func(member string) node {
		switch member {
		case "args":
			return listOf(def.Arguments, in.inputValue)
		case "locations":
			return listOf(def.Locations, func(l ast.DirectiveLocation) node { return text(string(l)) })
		}
		return boolean(def.IsRepeatable)
	})
}
