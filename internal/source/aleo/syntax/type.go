package syntax

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/indexerd/indexerd/internal/value"
)

// A Type is a plaintext type: a literal's, a struct or an array.
type Type struct {
	// Name is a literal type's or a struct's, and empty for an array.
	Name string
	// Program declares the struct, if that is another program.
	Program string
	// Members are a struct's, once it is resolved.
	Members []Member
	Elem    *Type
	Length  int
}

// A Member is a part of a struct.
type Member struct {
	Name string
	Type Type
}

func parseType(text string, depth int) (Type, error) {
	if depth > maxDepth {
		return Type{}, errTooDeep
	}
	cut := strings.LastIndexByte(text, ';')
	if cut > 0 && text[0] == '[' && strings.HasSuffix(text, "]") {
		digits := strings.ReplaceAll(strings.TrimSuffix(text[cut+1:len(text)-1], "u32"), "_", "")
		length, err := strconv.ParseUint(digits, 10, 31)
		if err == nil && length > 0 {
			elem, err := parseType(text[1:cut], depth+1)
			return Type{Elem: &elem, Length: int(length)}, err
		}
	}
	program, name, _ := strings.Cut(text, "/")
	if IsProgramID(program) && IsName(name) {
		return Type{Name: name, Program: program}, nil
	}
	if !IsName(text) {
		return Type{}, fmt.Errorf("%.70q is not a type", text)
	}
	return Type{Name: text}, nil
}

// maxTypeParts bounds a resolved type, which a few lines of text could make astronomically large.
const maxTypeParts = 1 << 16

// Resolve fills in the structs of one of p's types. It calls load only for the imports that the type needs.
func (p *Program) Resolve(t Type, load func(id string) (*Program, error)) (Type, error) {
	r := resolver{load: load}
	return r.resolve(p, t, 0)
}

type resolver struct {
	load  func(id string) (*Program, error)
	parts int
}

func (r *resolver) resolve(p *Program, t Type, depth int) (Type, error) {
	r.parts++
	if depth > maxDepth || r.parts > maxTypeParts {
		return Type{}, fmt.Errorf("a type of %s has more than %d levels or %d parts", p.ID, maxDepth, maxTypeParts)
	}
	if t.Elem != nil {
		elem, err := r.resolve(p, *t.Elem, depth+1)
		return Type{Elem: &elem, Length: t.Length}, err
	}
	if isLiteralType(t.Name) || t.Members != nil {
		return t, nil
	}
	var err error
	if cmp.Or(t.Program, p.ID) != p.ID {
		p, err = r.load(t.Program)
		if err != nil {
			return Type{}, err
		}
	}
	if len(p.Structs[t.Name]) == 0 {
		return Type{}, fmt.Errorf("%s declares no struct %s", p.ID, t.Name)
	}
	for _, m := range p.Structs[t.Name] {
		m.Type, err = r.resolve(p, m.Type, depth+1)
		if err != nil {
			return Type{}, err
		}
		t.Members = append(t.Members, m)
	}
	return t, nil
}

// String spells t, and a resolved struct by its members.
func (t Type) String() string {
	if t.Elem != nil {
		return fmt.Sprintf("[%s; %du32]", t.Elem, t.Length)
	}
	if t.Members == nil {
		return t.Name
	}
	members := make([]string, len(t.Members))
	for i, m := range t.Members {
		members[i] = m.Name + ": " + m.Type.String()
	}
	return "{ " + strings.Join(members, ", ") + " }"
}

// Shape returns the shape of the values of a resolved type.
func (t Type) Shape() value.Type {
	if t.Elem != nil {
		return value.ListOf(t.Elem.Shape())
	}
	if t.Members == nil {
		return value.Type{Kind: literalTypes[t.Name].kind}
	}
	fields := make([]value.Field, len(t.Members))
	for i, m := range t.Members {
		fields[i] = value.Always(m.Name, m.Type.Shape())
	}
	return value.StructOf(fields...)
}
