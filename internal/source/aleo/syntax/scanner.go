// Package syntax reads and writes Aleo's own notation: values, and programs in Aleo instructions.
package syntax

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Limits of the language.
const (
	maxDepth   = 32
	maxMembers = 32
	maxName    = 31
	maxString  = 255
)

type scanner struct {
	text string
	at   int
	// literally turns comments off.
	literally bool
}

func (s *scanner) rest() string { return s.text[s.at:] }

// peek returns the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	if s.at == len(s.text) {
		return 0
	}
	return s.text[s.at]
}

// skip passes white space and comments. It stops before a comment that never ends.
func (s *scanner) skip() {
	for {
		rest := s.rest()
		switch {
		case isSpace(s.peek()):
			s.at++
		case s.literally:
			return
		case strings.HasPrefix(rest, "//"):
			line, _, _ := strings.Cut(rest, "\n")
			s.at += len(line)
		case strings.HasPrefix(rest, "/*") && strings.Contains(rest[2:], "*/"):
			s.at += strings.Index(rest[2:], "*/") + len("/**/")
		default:
			return
		}
	}
}

// accept passes c, if it comes next.
func (s *scanner) accept(c byte) bool {
	s.skip()
	if s.peek() != c {
		return false
	}
	s.at++
	return true
}

// word reads a name, a program id or an unquoted literal. It may be empty.
func (s *scanner) word() string {
	from := s.at
	for c := s.peek(); isNamePart(c) || c == '.' || c == '-'; c = s.peek() {
		s.at++
	}
	return s.text[from:s.at]
}

func (s *scanner) expected(what string) error {
	if s.rest() == "" {
		return fmt.Errorf("expected %s, but the text ends", what)
	}
	return fmt.Errorf("expected %s at %.20q", what, s.rest())
}

// quoted reads a string. It admits control characters, since nodes print them unescaped.
func (s *scanner) quoted() (string, error) {
	var out []byte
	for s.at++; s.rest() != "" && len(out) <= maxString; {
		c := s.peek()
		s.at++
		switch c {
		case '"':
			return string(out), nil
		case '\\':
			var err error
			out, err = s.unescape(out)
			if err != nil {
				return "", err
			}
		default:
			out = append(out, c)
		}
	}
	return "", s.expected("a closing quote within 255 bytes")
}

func (s *scanner) unescape(out []byte) ([]byte, error) {
	i := strings.IndexByte(`"\/nrtbf`, s.peek())
	if i >= 0 {
		s.at++
		return append(out, "\"\\/\n\r\t\b\f"[i]), nil
	}
	if isSpace(s.peek()) {
		for isSpace(s.peek()) {
			s.at++
		}
		return out, nil
	}
	if rest, ok := strings.CutPrefix(s.rest(), "u{"); ok {
		digits, _, closed := strings.Cut(rest[:min(len(rest), len("10FFFF}"))], "}")
		code, err := strconv.ParseUint(digits, 16, 24)
		if closed && err == nil && utf8.ValidRune(rune(code)) {
			s.at += len("u{}") + len(digits)
			return utf8.AppendRune(out, rune(code)), nil
		}
	}
	return nil, s.expected(`an escape such as \n or \u{41}`)
}

func isSpace(c byte) bool    { return c == ' ' || c == '\n' || c == '\t' || c == '\r' }
func isLetter(c byte) bool   { return (c|0x20)-'a' < 26 }
func isDigit(c byte) bool    { return c-'0' < 10 }
func isNamePart(c byte) bool { return isLetter(c) || isDigit(c) || c == '_' }

// IsName reports whether text can name a function, a mapping or a member.
func IsName(text string) bool {
	for i := range len(text) {
		if !isNamePart(text[i]) {
			return false
		}
	}
	return text != "" && len(text) <= maxName && isLetter(text[0])
}

// IsProgramID reports whether text has the form of credits.aleo.
func IsProgramID(text string) bool {
	name, ok := strings.CutSuffix(text, ".aleo")
	return ok && IsName(name) && name == strings.ToLower(name)
}
