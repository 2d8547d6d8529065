package value

import (
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
)

// escapeMark is U+FFFD, the replacement character.
const escapeMark = string(utf8.RuneError)

var leadingEscape = regexp.MustCompile("^" + escapeMark + "[0-9A-F]{2}")

// Storable reports whether PostgreSQL's text can hold s, which it cannot with NUL or invalid UTF-8.
func Storable(s string) bool { return utf8.ValidString(s) && strings.IndexByte(s, 0) < 0 }

// Clean makes text storable: NUL and each invalid byte become U+FFFD and two hex digits.
// Different texts stay different, since a real U+FFFD that would read as such an escape is escaped in its turn.
func Clean(s string) string {
	if Storable(s) && !strings.Contains(s, escapeMark) {
		return s
	}
	clean := make([]byte, 0, len(s))
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		if r == 0 || r == utf8.RuneError && (size == 1 || leadingEscape.MatchString(s)) {
			clean = fmt.Appendf(clean, "%s%02X", escapeMark, s[0])
			size = 1
		} else {
			clean = append(clean, s[:size]...)
		}
		s = s[size:]
	}
	return string(clean)
}

// An IDSpelling says how a chain spells its addresses and hashes. Of several chains together, the least one holds.
type IDSpelling uint8

// The spellings, from the one of which least is known.
const (
	AnySpelling  IDSpelling = iota
	LowerHex                // hex in lower case
	BareLowerHex            // hex in lower case, without 0x
	NeverHex
)

var (
	hexID       = regexp.MustCompile(`(?i)\b(?:0x[0-9a-f]+|[0-9a-f]{40}|[0-9a-f]{64})\b`)
	prefixedHex = regexp.MustCompile(`\b0x([0-9a-f]+)\b`)
)

// Respell returns text with the hex in it as the chain would spell an address or hash.
func (s IDSpelling) Respell(text string) string {
	if s != LowerHex && s != BareLowerHex {
		return text
	}
	text = hexID.ReplaceAllStringFunc(text, strings.ToLower)
	if s == BareLowerHex {
		return prefixedHex.ReplaceAllString(text, "$1")
	}
	return text
}
