package table

import (
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// longestInferredName leaves room for a suffix within PostgreSQL's 63 bytes.
const longestInferredName = 58

// reserved are the names that no column of the user's can have: ours, and PostgreSQL's own.
var reserved = []string{Height, Index, Time, Tx, Item, "ctid", "xmin", "xmax", "cmin", "cmax", "tableoid"}

// SnakeCase respells a chain's name: tokenID and _tokenId both give token_id.
func SnakeCase(name string) string {
	var b strings.Builder
	runes, gap := []rune(name), false
	for i, r := range runes {
		if !isWordRune(r) {
			gap = true
			continue
		}
		if i > 0 && unicode.IsUpper(r) {
			endsAcronym := i+1 < len(runes) && unicode.IsLower(runes[i+1])
			gap = gap || !unicode.IsUpper(runes[i-1]) || endsAcronym
		}
		if gap && b.Len() > 0 {
			b.WriteByte('_')
		}
		b.WriteRune(unicode.ToLower(r))
		gap = false
	}
	return strings.ToValidUTF8(b.String()[:min(b.Len(), longestInferredName)], "")
}

func isWordRune(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

// inferName names the column for a field at a position, and numbers it if the name is taken.
func inferName(field string, position int, taken []string) string {
	base := SnakeCase(field)
	if base == "" {
		base = strconv.Itoa(position)
	}
	if unicode.IsDigit(rune(base[0])) {
		base = SnakeCase("field_" + base)
	}
	name := base
	for n := 2; slices.Contains(taken, name) || slices.Contains(reserved, name); n++ {
		name = base + "_" + strconv.Itoa(n)
	}
	return name
}
