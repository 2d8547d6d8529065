package aleo

import (
	"bytes"
	"errors"
	"io"
	"slices"
)

// splitBlocks passes each outermost object of a JSON stream to yield, with its `authority` emptied.
//
// That member is nearly all of a block, and a JSON decoder would spend longer on it than the download takes.
// So the splitter visits only braces and backslashes, and counts the quotes between them to tell whether it
// is inside a string. What it keeps is checked when it is decoded.
func splitBlocks(r io.Reader, yield func(text []byte) error) error {
	s := splitter{yield: yield}
	chunk := make([]byte, 128<<10)
	for {
		n, err := r.Read(chunk)
		failure := s.scan(chunk[:n])
		if failure != nil {
			return failure
		}
		switch {
		case err == nil:
		case !errors.Is(err, io.EOF):
			return err
		case s.depth != 0:
			return io.ErrUnexpectedEOF
		default:
			return nil
		}
	}
}

type splitter struct {
	yield    func(text []byte) error
	kept     []byte
	depth    int
	quoted   bool
	escaped  bool // the next byte follows a backslash
	skipping bool
}

const marks = `{}\`

func (s *splitter) scan(chunk []byte) error {
	next := [len(marks)]int{-1, -1, -1} // where each mark comes next
	for at := 0; at < len(chunk); {
		if s.escaped {
			s.keep(chunk[at : at+1])
			s.escaped, at = false, at+1
			continue
		}
		for i := range next {
			if next[i] < at {
				before, _, _ := bytes.Cut(chunk[at:], []byte{marks[i]})
				next[i] = at + len(before)
			}
		}
		mark := slices.Min(next[:])
		if bytes.Count(chunk[at:mark], []byte{'"'})%2 == 1 {
			s.quoted = !s.quoted
		}
		s.keep(chunk[at:mark])
		at = mark + 1
		if mark < len(chunk) {
			if err := s.visit(chunk[mark:at]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *splitter) keep(text []byte) {
	if s.depth > 0 && !s.skipping {
		s.kept = append(s.kept, text...)
	}
}

func (s *splitter) visit(mark []byte) error {
	switch {
	case s.quoted || mark[0] == '\\':
		s.escaped = mark[0] == '\\'
		s.keep(mark)
	case mark[0] == '{':
		s.depth++
		opensAuthority := s.depth == 2 && endsInAuthority(s.kept)
		s.keep(mark)
		s.skipping = s.skipping || opensAuthority
	default:
		s.skipping = s.skipping && s.depth > 2
		s.keep(mark)
		s.depth--
		if s.depth == 0 {
			text := s.kept
			s.kept = s.kept[:0]
			return s.yield(text)
		}
	}
	return nil
}

func endsInAuthority(text []byte) bool {
	before, found := bytes.CutSuffix(bytes.TrimRight(text, ": \t\r\n"), []byte(`"authority"`))
	return found && !bytes.HasSuffix(before, []byte(`\`))
}
