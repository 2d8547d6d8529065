package syntax

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// MaxProgramBytes is well above what the chain accepts, to leave room for comments.
const MaxProgramBytes = 8 << 20

// ConstructorName is a reserved word, so it names no other function.
const ConstructorName = "constructor"

// A Program is what program text declares.
type Program struct {
	ID        string
	Structs   map[string][]Member
	Mappings  []*Mapping
	Functions []*Function
	// Constructor runs at each deployment. It has only writes.
	Constructor Function
}

// A Mapping is a table of public state.
type Mapping struct {
	Name       string
	Key, Value Type
}

// A Function is what a transition calls.
type Function struct {
	Name            string
	Inputs, Outputs []Parameter
	// Finalize holds the inputs of the finalize block, which are the arguments of the function's future.
	Finalize []Parameter
	Writes   []Write
}

// A Parameter is an input or an output.
type Parameter struct {
	Mode Mode
	Type Type // of a public or private one
}

// A Mode says how a parameter shows on the chain.
type Mode uint8

// Constants count as public.
const (
	Public Mode = iota
	Private
	Record
	Future
)

var errNotInstructions = errors.New("this is not a program in Aleo instructions; for Leo source, use the .aleo file that `leo build` writes")

// ParseProgram reads Aleo instructions. It passes over sections and statements that it does not know.
func ParseProgram(text string) (*Program, error) {
	if len(text) > MaxProgramBytes {
		return nil, fmt.Errorf("the program is larger than %d MiB", MaxProgramBytes>>20)
	}
	p := &Program{Structs: map[string][]Member{}}
	s, read := scanner{text: text}, p.readPreamble
	for s.skip(); s.rest() != ""; s.skip() {
		from := s.at
		words, header, err := s.statement()
		switch {
		case err != nil || len(words) == 0:
		case header:
			read, err = p.openSection(words[0], strings.Join(words[1:], " "))
		default:
			err = read(words)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", 1+strings.Count(text[:from], "\n"), err)
		}
	}
	if p.ID == "" {
		return nil, errNotInstructions
	}
	return p, nil
}

func (p *Program) readPreamble(words []string) error {
	if words[0] == "program" {
		p.ID = strings.Join(words[1:], " ")
		if !IsProgramID(p.ID) {
			return fmt.Errorf("%.70q is not a program id", p.ID)
		}
	}
	return nil
}

// openSection returns the reader of a section's statements.
func (p *Program) openSection(kind, name string) (func(words []string) error, error) {
	switch {
	case p.ID == "":
		return nil, errNotInstructions
	case kind == ConstructorName:
		p.Constructor.Name = kind
		return newTracer(p, &p.Constructor).read, nil
	case !slices.Contains([]string{"struct", "mapping", "function", "finalize"}, kind):
		return func([]string) error { return nil }, nil
	case !IsName(name):
		return nil, fmt.Errorf("%.40q cannot name a %s", name, kind)
	case kind == "struct":
		return func(words []string) error {
			t, err := parseType(declared(words), 0)
			p.Structs[name] = append(p.Structs[name], Member{Name: words[0], Type: t})
			return err
		}, nil
	case kind == "mapping":
		p.Mappings = append(p.Mappings, &Mapping{Name: name})
		return p.Mappings[len(p.Mappings)-1].read, nil
	case kind == "function":
		p.Functions = append(p.Functions, &Function{Name: name})
		return p.Functions[len(p.Functions)-1].read, nil
	}
	last := len(p.Functions) - 1
	if last >= 0 && p.Functions[last].Name == name {
		return newTracer(p, p.Functions[last]).read, nil
	}
	return nil, fmt.Errorf("finalize %s does not follow its function", name)
}

// declared returns what follows the last "as" of a statement.
func declared(words []string) string {
	for i, word := range slices.Backward(words) {
		if word == "as" {
			return strings.Join(words[i+1:], "")
		}
	}
	return ""
}

func (m *Mapping) read(words []string) error {
	parameter, err := parseParameter(words)
	switch words[0] {
	case "key":
		m.Key = parameter.Type
	case "value":
		m.Value = parameter.Type
	}
	return err
}

func (f *Function) read(words []string) (err error) {
	switch words[0] {
	case "input":
		f.Inputs, err = appendParameter(f.Inputs, words)
	case "output":
		f.Outputs, err = appendParameter(f.Outputs, words)
	}
	return err
}

func appendParameter(list []Parameter, words []string) ([]Parameter, error) {
	parameter, err := parseParameter(words)
	return append(list, parameter), err
}

func parseParameter(words []string) (Parameter, error) {
	text, visibility := cutVisibility(declared(words))
	switch {
	case strings.HasSuffix(text, ".record"):
		return Parameter{Mode: Record}, nil
	case strings.HasSuffix(text, ".future"):
		return Parameter{Mode: Future}, nil
	}
	t, err := parseType(text, 0)
	if visibility == "private" {
		return Parameter{Mode: Private, Type: t}, err
	}
	return Parameter{Mode: Public, Type: t}, err
}
