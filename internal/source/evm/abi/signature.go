package abi

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

var (
	tokenPattern = regexp.MustCompile(`[\w$]+|\[\s*\d*\s*\]|\S`)
	identifier   = regexp.MustCompile(`^[A-Za-z_$][\w$]*$`)
)

// ParseSignature reads an event as Solidity declares it, such as
// "Transfer(address indexed from, address indexed to, uint256 value)".
func ParseSignature(text string) (Declaration, error) {
	s := scanner{tokenPattern.FindAllString(text, -1)}
	s.accept("event")
	event := Declaration{Name: s.word()}
	if event.Name == "" {
		return event, s.expected("the event's name")
	}
	var err error
	if event.Inputs, err = s.parameters(0); err != nil {
		return event, err
	}
	event.Anonymous = s.accept("anonymous")
	if s.accept(";"); s.peek() != "" {
		return event, s.expected("the end")
	}
	return event, nil
}

type scanner struct{ tokens []string }

func (s *scanner) peek() string {
	if len(s.tokens) == 0 {
		return ""
	}
	return s.tokens[0]
}

func (s *scanner) take() string {
	token := s.tokens[0]
	s.tokens = s.tokens[1:]
	return token
}

func (s *scanner) accept(token string) bool {
	return s.peek() == token && s.take() == token
}

// word takes an identifier, if one is next.
func (s *scanner) word() string {
	if !identifier.MatchString(s.peek()) {
		return ""
	}
	return s.take()
}

func (s *scanner) expected(what string) error {
	if s.peek() == "" {
		return errors.New("expected " + what + ", but the signature ends")
	}
	return fmt.Errorf("expected %s, found %q", what, s.peek())
}

func (s *scanner) parameters(depth int) ([]Parameter, error) {
	if depth > maxDepth {
		return nil, errTooDeep
	}
	if !s.accept("(") {
		return nil, s.expected(`"("`)
	}
	var list []Parameter
	for !s.accept(")") {
		if len(list) > 0 && !s.accept(",") {
			return nil, s.expected(`"," or ")"`)
		}
		p, err := s.parameter(depth)
		if err != nil {
			return nil, err
		}
		list = append(list, p)
	}
	return list, nil
}

func (s *scanner) parameter(depth int) (p Parameter, err error) {
	if s.accept("tuple") || s.peek() == "(" {
		p.Type = "tuple"
		if p.Components, err = s.parameters(depth + 1); err != nil {
			return p, err
		}
	} else if p.Type = s.word(); p.Type == "" {
		return p, s.expected("a type")
	}
	s.accept("payable")
	for dimensions := 0; strings.HasPrefix(s.peek(), "["); dimensions++ {
		if dimensions > maxDepth {
			return p, errTooDeep
		}
		p.Type += strings.Join(strings.Fields(s.take()), "")
	}
	p.Indexed = depth == 0 && s.accept("indexed")
	p.Name = s.word()
	return p, nil
}
