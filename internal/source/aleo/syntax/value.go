package syntax

import (
	"fmt"
	"slices"

	"github.com/indexerd/indexerd/internal/value"
)

// ParseValue reads a plaintext, a record or a future. Types and visibility are dropped,
// and a future becomes the struct {program_id, function_name, arguments}.
func ParseValue(text string) (value.Value, error) {
	s := scanner{text: text}
	v, err := s.argument(0)
	s.skip()
	if err == nil && s.rest() != "" {
		err = s.expected("the end")
	}
	if err != nil {
		return value.Value{}, fmt.Errorf("invalid Aleo value: %w", err)
	}
	return v, nil
}

var (
	errTooDeep = fmt.Errorf("it nests deeper than %d levels", maxDepth)

	futureNames        = []string{"program_id", "function_name", "arguments"}
	dynamicFutureNames = []string{"_program_id", "_function_name", "_checksum"}
	// builtinNames are the members that the language adds to records and dynamic values.
	builtinNames = []string{"_nonce", "_version", "_root", "_program_name", "_program_network", "_function_name", "_checksum"}
)

// argument reads a value where a future may stand, inside depth others.
func (s *scanner) argument(depth int) (value.Value, error) {
	from := s.at
	if s.accept('{') {
		// A struct may have the same member names, but holds no program id.
		name, err := s.label()
		if err == nil && (name == futureNames[0] || name == dynamicFutureNames[0]) {
			program := s.word()
			if IsProgramID(program) {
				return s.future(name == dynamicFutureNames[0], program, depth)
			}
		}
	}
	s.at = from
	return s.plaintext(0)
}

// future reads what follows the program id.
func (s *scanner) future(dynamic bool, program string, depth int) (value.Value, error) {
	if depth > maxDepth {
		return value.Value{}, errTooDeep
	}
	names := futureNames
	if dynamic {
		names = dynamicFutureNames
	}
	if err := s.nextMember(names[1]); err != nil {
		return value.Value{}, err
	}
	function := s.word()
	if !IsName(function) {
		return value.Value{}, s.expected("a function's name")
	}
	if err := s.nextMember(names[2]); err != nil {
		return value.Value{}, err
	}
	var last value.Value
	var err error
	if dynamic {
		last, err = s.literal()
	} else {
		last, err = s.arguments(depth)
	}
	if err == nil && !s.accept('}') {
		err = s.expected(`"}"`)
	}
	return value.OfStruct(names, []value.Value{value.OfText(program), value.OfText(function), last}), err
}

func (s *scanner) nextMember(want string) error {
	if s.accept(',') {
		name, err := s.label()
		if err == nil && name == want {
			return nil
		}
	}
	return s.expected("the member " + want)
}

// label reads a member's name and its colon.
func (s *scanner) label() (string, error) {
	s.skip()
	name := s.word()
	if name == "" || !s.accept(':') {
		return "", s.expected("a member's name and a colon")
	}
	s.skip()
	return name, nil
}

func (s *scanner) arguments(depth int) (value.Value, error) {
	if !s.accept('[') {
		return value.Value{}, s.expected(`"["`)
	}
	if s.accept(']') {
		return value.OfList(nil), nil
	}
	return s.elements(func() (value.Value, error) { return s.argument(depth + 1) })
}

func (s *scanner) plaintext(depth int) (value.Value, error) {
	switch {
	case depth > maxDepth:
		return value.Value{}, errTooDeep
	case s.accept('{'):
		return s.members(depth)
	case s.accept('['):
		return s.elements(func() (value.Value, error) { return s.plaintext(depth + 1) })
	}
	return s.literal()
}

func (s *scanner) elements(element func() (value.Value, error)) (value.Value, error) {
	var items []value.Value
	for more := true; more; more = s.accept(',') {
		item, err := element()
		if err != nil {
			return value.Value{}, err
		}
		items = append(items, item)
	}
	if !s.accept(']') {
		return value.Value{}, s.expected(`"," or "]"`)
	}
	return value.OfList(items), nil
}

// members reads a struct or a record.
func (s *scanner) members(depth int) (value.Value, error) {
	var names []string
	var fields []value.Value
	limit := maxMembers
	for {
		name, err := s.label()
		builtin := depth == 0 && slices.Contains(builtinNames, name)
		switch {
		case err != nil:
			return value.Value{}, err
		case !builtin && (!IsName(name) || isLiteralType(name)):
			return value.Value{}, fmt.Errorf("%.40q cannot name a member", name)
		case slices.Contains(names, name):
			return value.Value{}, fmt.Errorf("the member %s is repeated", name)
		case builtin || depth == 0 && name == "owner":
			limit++
		}
		field, err := s.plaintext(depth + 1)
		if err != nil {
			return value.Value{}, err
		}
		names, fields = append(names, name), append(fields, field)
		if len(names) > limit {
			return value.Value{}, fmt.Errorf("a struct has more than %d members", maxMembers)
		}
		comma := s.accept(',')
		if s.accept('}') {
			return value.OfStruct(names, fields), nil
		}
		if !comma {
			return value.Value{}, s.expected(`"," or "}"`)
		}
	}
}
