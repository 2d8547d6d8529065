package graphql

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/gqlerror"
)

// variables holds a request's variables as if they were literals, so that the compiler reads one form,
// and every number keeps its digits. A variable that was not given is missing.
type variables map[string]*ast.Value

func (s *schema) variables(op *ast.OperationDefinition, text jsontext.Value) (variables, gqlerror.List) {
	var given map[string]jsontext.Value
	_ = json.Unmarshal(text, &given, lenient) // the request has been checked, and may have no variables
	vars := variables{}
	for _, def := range op.VariableDefinitions {
		value, present := given[def.Variable]
		var err error
		switch {
		case present:
			vars[def.Variable], err = literal(jsontext.NewDecoder(bytes.NewBuffer(value), jsontext.AllowInvalidUTF8(true)))
			if err == nil {
				err = s.check(vars[def.Variable], def.Type)
			}
		case def.DefaultValue != nil:
			vars[def.Variable] = def.DefaultValue
		case def.Type.NonNull:
			err = errors.New("it is required")
		}
		if err != nil {
			return nil, refusal(codeInvalid, def.Position, "variable $%s: %v", def.Variable, err)
		}
	}
	return vars, nil
}

// literal converts the next value of JSON. The result has no Position.
func literal(decoder *jsontext.Decoder) (*ast.Value, error) {
	if decoder.StackDepth() > maxNesting {
		return nil, fmt.Errorf("it nests more than %d brackets", maxNesting)
	}
	token, err := decoder.ReadToken()
	if err != nil {
		return nil, err
	}
	v := &ast.Value{Kind: literalKinds[token.Kind()]}
	if v.Kind != ast.ListValue && v.Kind != ast.ObjectValue {
		v.Raw = token.String()
		return v, nil
	}
	for decoder.PeekKind() != ']' && decoder.PeekKind() != '}' {
		child := new(ast.ChildValue)
		if v.Kind == ast.ObjectValue {
			name, err := decoder.ReadToken()
			if err != nil {
				return nil, err
			}
			child.Name = name.String()
		}
		if child.Value, err = literal(decoder); err != nil {
			return nil, err
		}
		v.Children = append(v.Children, child)
	}
	_, err = decoder.ReadToken()
	return v, err
}

var literalKinds = map[jsontext.Kind]ast.ValueKind{
	'n': ast.NullValue, 't': ast.BooleanValue, 'f': ast.BooleanValue, '0': ast.FloatValue, '"': ast.StringValue,
	'[': ast.ListValue, '{': ast.ObjectValue,
}

// check does for a variable what validation does for a literal.
func (s *schema) check(v *ast.Value, t *ast.Type) error {
	def := s.ast.Types[t.Name()]
	switch {
	case v.Kind == ast.NullValue && !t.NonNull:
		return nil
	case t.Elem != nil && v.Kind == ast.ListValue:
		for _, item := range v.Children {
			if err := s.check(item.Value, t.Elem); err != nil {
				return err
			}
		}
		return nil
	case def.Kind == ast.InputObject && v.Kind == ast.ObjectValue:
		return s.checkFields(v, def)
	case fits(v, def):
		return nil
	}
	return fmt.Errorf("%.80s is not a valid %s", v, t)
}

func (s *schema) checkFields(object *ast.Value, def *ast.Definition) error {
	for _, child := range object.Children {
		field := def.Fields.ForName(child.Name)
		if field == nil {
			return fmt.Errorf("%s has no field %.80q", def.Name, child.Name)
		}
		if err := s.check(child.Value, field.Type); err != nil {
			return fmt.Errorf("%s: %w", child.Name, err)
		}
	}
	return nil
}

// fits reports whether v is of a scalar or enum type. The schema's own scalars are checked as they are bound.
func fits(v *ast.Value, def *ast.Definition) bool {
	switch def.Name {
	case "Int":
		_, err := strconv.ParseInt(v.Raw, 10, 32)
		return v.Kind == ast.FloatValue && err == nil
	case "String":
		return v.Kind == ast.StringValue
	case "Boolean":
		return v.Kind == ast.BooleanValue
	}
	if def.Kind == ast.Enum {
		return v.Kind == ast.StringValue && def.EnumValues.ForName(v.Raw) != nil
	}
	return def.Kind == ast.Scalar && v.Kind != ast.NullValue
}

// resolve returns nil for a variable that was not given.
func (vars variables) resolve(v *ast.Value) *ast.Value {
	if v.Kind == ast.Variable {
		return vars[v.Raw]
	}
	return v
}

// argument returns nil if the argument is absent or null.
func (vars variables) argument(args ast.ArgumentList, name string) *ast.Value {
	if arg := args.ForName(name); arg != nil {
		if v := vars.resolve(arg.Value); v != nil && v.Kind != ast.NullValue {
			return v
		}
	}
	return nil
}

func (vars variables) isTrue(args ast.ArgumentList, name string) bool {
	v := vars.argument(args, name)
	return v != nil && v.Raw == "true"
}

// members returns an object's fields, without those whose variable was not given.
func (vars variables) members(object *ast.Value) []ast.ChildValue {
	var members []ast.ChildValue
	for _, child := range object.Children {
		if v := vars.resolve(child.Value); v != nil {
			members = append(members, ast.ChildValue{Name: child.Name, Value: v})
		}
	}
	return members
}

// items returns a list's elements. A lone value is a list of one, and nil a list of none.
func (vars variables) items(list *ast.Value) []*ast.Value {
	if list == nil {
		return nil
	}
	if list.Kind != ast.ListValue {
		return []*ast.Value{list}
	}
	items := make([]*ast.Value, len(list.Children))
	for i, child := range list.Children {
		items[i] = cmp.Or(vars.resolve(child.Value), &ast.Value{Kind: ast.NullValue, Raw: "null"})
	}
	return items
}

// json writes a value as JSON.
func (vars variables) json(v *ast.Value) string {
	var parts []string
	switch v.Kind {
	case ast.ListValue:
		for _, item := range vars.items(v) {
			parts = append(parts, vars.json(item))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case ast.ObjectValue:
		for _, m := range vars.members(v) {
			parts = append(parts, string(appendString(nil, m.Name))+":"+vars.json(m.Value))
		}
		return "{" + strings.Join(parts, ",") + "}"
	case ast.StringValue, ast.BlockValue, ast.EnumValue:
		return string(appendString(nil, v.Raw))
	}
	return v.Raw
}

// A field is all the selections that share one key of the answer.
type field struct {
	*ast.Field
	selections ast.SelectionSet
}

// collect spreads fragments and applies @skip and @include. Every fragment that passed validation applies,
// since the schema has no interfaces or unions.
func (vars variables) collect(set ast.SelectionSet) []*field {
	var fields []*field
	spread := map[string]bool{}
	var walk func(ast.SelectionSet)
	walk = func(set ast.SelectionSet) {
		for _, selection := range set {
			switch s := selection.(type) {
			case *ast.Field:
				if !vars.includes(s.Directives) {
					continue
				}
				f := find(fields, func(f *field) bool { return f.Alias == s.Alias })
				if f == nil {
					f = &field{Field: s}
					fields = append(fields, f)
				}
				f.selections = append(f.selections, s.SelectionSet...)
			case *ast.InlineFragment:
				if vars.includes(s.Directives) {
					walk(s.SelectionSet)
				}
			case *ast.FragmentSpread:
				if vars.includes(s.Directives) && !spread[s.Name] {
					spread[s.Name] = true
					walk(s.Definition.SelectionSet)
				}
			}
		}
	}
	walk(set)
	return fields
}

func (vars variables) includes(directives ast.DirectiveList) bool {
	skip, include := directives.ForName("skip"), directives.ForName("include")
	return (skip == nil || !vars.isTrue(skip.Arguments, "if")) && (include == nil || vars.isTrue(include.Arguments, "if"))
}
