package syntax

import "strings"

// statement reads a section's header, which ends in a colon, or a statement, which ends in a semicolon.
// Brackets hold a word together and lose their white space: "[u8; 2u32].public" is one word.
func (s *scanner) statement() (words []string, header bool, err error) {
	for {
		s.skip()
		switch {
		case s.rest() == "":
			return nil, false, s.expected(`";"`)
		case s.accept(';'):
			return words, false, nil
		case s.accept(':'):
			return words, true, nil
		}
		word, err := s.bracketed()
		if err != nil {
			return nil, false, err
		}
		words = append(words, word)
	}
}

func (s *scanner) bracketed() (string, error) {
	var word strings.Builder
	for depth := 0; ; {
		before := s.at
		s.skip()
		from, c := s.at, s.peek()
		rest := s.rest()
		switch {
		case depth == 0 && (from > before || rest == "" || c == ';'):
			return word.String(), nil
		case rest == "":
			return "", s.expected(`"]"`)
		case strings.HasPrefix(rest, "/*"):
			return "", s.expected("a comment that ends")
		case c == '{':
			return "", errNotInstructions
		case c == '"':
			s.skipString()
		case strings.HasPrefix(rest, "::"):
			s.at += 2
		case depth == 0 && c == ':':
			return word.String(), nil
		default:
			s.at++
			depth = max(0, depth+strings.Count(rest[:1], "[")-strings.Count(rest[:1], "]"))
		}
		word.WriteString(s.text[from:s.at])
	}
}

// skipString passes a string, or just its quote if it is malformed: nodes print strings unescaped.
func (s *scanner) skipString() {
	from := s.at
	if _, err := s.quoted(); err != nil {
		s.at = from + 1
	}
}
