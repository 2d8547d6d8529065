package syntax

import (
	"fmt"
	"strings"

	"github.com/indexerd/indexerd/internal/value"
)

// Format spells v as a value of a resolved type, on one line. Equal values give equal text.
// A struct may be given as the list of its members.
func (t Type) Format(v value.Value) (string, error) {
	if t.Elem == nil && t.Members == nil {
		return t.formatLiteral(v)
	}
	if len(v.Items()) != t.Length+len(t.Members) || t.Elem != nil && v.Kind() != value.List {
		return "", t.mismatch(v)
	}
	parts := make([]string, len(v.Items()))
	for i, item := range v.Items() {
		label, part := "", t.Elem
		if part == nil {
			label, part = t.Members[i].Name+": ", &t.Members[i].Type
			if v.Kind() == value.Struct {
				item = v.Field(t.Members[i].Name)
			}
		}
		text, err := part.Format(item)
		if err != nil {
			return "", err
		}
		parts[i] = label + text
	}
	if t.Elem != nil {
		return "[" + strings.Join(parts, ", ") + "]", nil
	}
	return "{ " + strings.Join(parts, ", ") + " }", nil
}

func (t Type) formatLiteral(v value.Value) (string, error) {
	text, fits := v.String(), v.Kind() == value.Text
	switch t.Name {
	case "string":
		text = quote(text)
	case "identifier":
		text = "'" + text + "'"
	case "address":
		fits = strings.HasPrefix(text, "aleo1")
	case "signature":
		fits = strings.HasPrefix(text, "sign1")
	case "boolean":
		fits = v.Kind() == value.Boolean
	default:
		text, fits = text+t.Name, !fits
	}
	// Reading it back checks ranges and checksums.
	back, err := ParseValue(text)
	if !fits || err != nil || back.String() != v.String() {
		return "", t.mismatch(v)
	}
	return text, nil
}

func (t Type) mismatch(v value.Value) error {
	return fmt.Errorf("%.100s is not of the type %.100s", v.AppendJSON(nil), t)
}

// quote escapes all that a node might refuse in a string.
func quote(text string) string {
	out := []byte{'"'}
	for _, r := range text {
		if r < ' ' || r > '~' || r == '"' || r == '\\' {
			out = fmt.Appendf(out, `\u{%x}`, r)
		} else {
			out = append(out, byte(r))
		}
	}
	return string(out) + `"`
}
