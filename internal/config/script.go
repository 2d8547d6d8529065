package config

import (
	"cmp"
	"strings"
)

// A Script is SQL of many lines, which stands in the config or in a file that the config names.
type Script struct {
	SQL string
	// At is the script's place in the config.
	At Section
	// file is the path as the config gives it, or "".
	file string
}

// ReadScript reads SQL that is written in place, or as {file: path}. Its lines end in LF, however the file was saved.
func ReadScript(at Section) (Script, error) {
	if !at.IsMapping() {
		if at.kind() != scalar {
			return Script{}, at.Errorf("must be SQL, or {file: path}, not %s", at.kind())
		}
		return Script{SQL: at.Text(), At: at}, nil
	}
	for _, e := range at.Entries() {
		if e.Name != "file" {
			return Script{}, e.At.Errorf("unknown key; write the SQL after a |, or name its file as {file: path}")
		}
	}
	text, err := at.Get("file").ReadFile()
	if err != nil {
		return Script{}, err
	}
	lineEnds := strings.NewReplacer("\r\n", "\n", "\r", "\n")
	return Script{SQL: lineEnds.Replace(string(text)), At: at, file: at.Get("file").Text()}, nil
}

// Errorf returns an *Error at a line of the script, which counts from 1.
func (s Script) Errorf(line int, format string, args ...any) error {
	e := s.At.errorf(format, args...)
	switch {
	case s.file != "":
		e.File = s.file
		e.Line = line
	case s.At.Present() && s.At.node.keepsLines:
		e.Line = s.At.node.line + line
	case s.At.Present():
		e.Line = cmp.Or(s.At.node.line, e.Line) // YAML has joined the lines
	}
	return e
}
