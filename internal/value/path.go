package value

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// A Path picks a value out of another: data.pool.reserves[0], inputs[-1], inputs.1, data["a.b"].
type Path []Step

// A Step is a field's name, or a position in a list written in decimal.
type Step string

// ItemStep stands for the position of a row's element of `each`, and so pairs up parallel lists: data.values[_item].
const ItemStep Step = "_item"

var (
	stepPattern = regexp.MustCompile(`^(?:\.([^.\[\]\s"]+)|\[(-?\d+|_item)\]|\[("(?:[^"\\]|\\.)*")\])`)
	plainName   = regexp.MustCompile(`^[^.\[\]\s"]+$`)
)

// ParsePath reads a path.
func ParsePath(text string) (Path, error) {
	if text == "" {
		return nil, errors.New("the path is empty")
	}
	rest := text
	if rest[0] != '[' {
		rest = "." + rest
	}
	var path Path
	for rest != "" {
		m := stepPattern.FindStringSubmatch(rest)
		if m == nil {
			return nil, fmt.Errorf("%q is not a path such as data.pool.reserves[0]: cannot read %q", text, rest)
		}
		step := m[1] + m[2]
		if m[3] != "" {
			var err error
			if step, err = strconv.Unquote(m[3]); err != nil {
				return nil, fmt.Errorf("%q has a bad escape in %s", text, m[3])
			}
		}
		path, rest = append(path, Step(step)), rest[len(m[0]):]
	}
	return path, nil
}

// String spells equal paths alike.
func (p Path) String() string {
	var b strings.Builder
	for i, step := range p {
		switch _, err := strconv.Atoi(string(step)); {
		case err == nil, step == ItemStep:
			b.WriteString("[" + string(step) + "]")
		case !plainName.MatchString(string(step)):
			b.WriteString("[" + strconv.Quote(string(step)) + "]")
		case i > 0:
			b.WriteString("." + string(step))
		default:
			b.WriteString(string(step))
		}
	}
	return b.String()
}

// position resolves a step in a list of n elements. Negative steps count from the end.
func (s Step) position(n int) (int, bool) {
	i, err := strconv.Atoi(string(s))
	if i < 0 {
		i += n
	}
	return i, err == nil && i >= 0 && i < n
}

// At follows a path, and gives null where it leads nowhere.
// It fails only when encoded text on the way does not parse.
func (v Value) At(path Path) (Value, error) {
	for _, step := range path {
		switch v.kind {
		case Struct:
			v = v.Field(string(step))
		case List:
			i, ok := step.position(len(v.Items()))
			if !ok {
				return Value{}, nil
			}
			v = v.Items()[i]
		default:
			return Value{}, nil
		}
		var err error
		if v, err = v.Open(); err != nil {
			return Value{}, err
		}
	}
	return v, nil
}

// A MissingField is a step of a path that a struct type lacks.
type MissingField struct {
	Within Path
	Name   string
	Known  []string
}

func (e *MissingField) Error() string {
	if len(e.Within) == 0 {
		return fmt.Sprintf("the record has no field %q", e.Name)
	}
	return fmt.Sprintf("%s has no field %q", e.Within, e.Name)
}

// At returns the type that a path leads to. Inside a value of unknown shape, every path is allowed.
func (t Type) At(path Path) (Type, error) {
	for i, step := range path {
		var err error
		if t, err = t.step(path[:i], step); err != nil {
			return Type{}, err
		}
	}
	return t, nil
}

func (t Type) step(within Path, step Step) (Type, error) {
	switch t.Kind {
	case None, JSON:
		return Type{}, nil
	case Struct:
		for _, f := range t.Fields {
			if f.Name == string(step) {
				return f.Type, nil
			}
		}
		if t.Open {
			return Type{}, nil
		}
		return Type{}, &MissingField{Within: within, Name: string(step), Known: t.Names()}
	case List:
		if _, err := strconv.Atoi(string(step)); err != nil && step != ItemStep {
			return Type{}, fmt.Errorf("%s is a list: pick an element, as in %[1]s[0]", within)
		}
		if t.Elem != nil {
			return *t.Elem, nil
		}
		if i, ok := step.position(len(t.Fields)); ok {
			return t.Fields[i].Type, nil
		}
		return Type{}, fmt.Errorf("%s has %d elements, counted from 0, so it has no [%s]", within, len(t.Fields), step)
	}
	return Type{}, fmt.Errorf("%s is a single %s value, so it has no part %q", within, t.Kind, string(step))
}
