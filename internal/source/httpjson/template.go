package httpjson

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// longestValue is the most chain data that one placeholder takes.
const longestValue = 4 << 10

var (
	placeholderPattern = regexp.MustCompile(`\{([A-Za-z_]+)([.\[][^{}\s:]*)?(?::(\w+))?\}`)
	escapePattern      = regexp.MustCompile(`\\.`)

	// heightNames are never taken for the braces of a GraphQL query.
	heightNames = []string{"height", "from", "to", "until", "count"}
	// dataNames begin a path into chain data.
	dataNames = []string{"block", "last"}
)

// A span is an inclusive range of heights.
type span struct{ from, to int64 }

// A scope holds what the placeholders of a request stand for.
type scope struct {
	numbers map[string]int64
	data    map[string]*node
}

func (s span) scope() scope {
	return scope{
		numbers: map[string]int64{"height": s.from, "from": s.from, "to": s.to, "until": s.to + 1, "count": s.to - s.from + 1},
		data:    map[string]*node{},
	}
}

// A place is where in a request a placeholder stands. It decides how chain data is escaped.
type place uint8

const (
	inURL place = iota
	inJSON
	inJSONString
)

// after returns the place that follows some literal text.
func (p place) after(literal string) place {
	quotes := strings.Count(escapePattern.ReplaceAllString(literal, ""), `"`)
	switch {
	case p == inURL || quotes%2 == 0:
		return p
	case p == inJSON:
		return inJSONString
	}
	return inJSON
}

// A template is a URL's path or a body, cut at its placeholders.
type template struct {
	slots []slot
	tail  string
}

// A slot is a placeholder, and the literal text before it.
type slot struct {
	before  string
	written string
	name    string
	path    path
	hex     bool
	place   place
}

// parseTemplate finds the allowed placeholders. Other braces in a body, such as those of a GraphQL query, stay.
func parseTemplate(text string, start place, allowed []string) (template, error) {
	var t template
	place, done := start, 0
	for _, bounds := range placeholderPattern.FindAllStringIndex(text, -1) {
		s, isSlot, err := parseSlot(text[bounds[0]:bounds[1]], start, allowed)
		if err != nil {
			return template{}, err
		}
		if !isSlot {
			continue
		}
		s.before = text[done:bounds[0]]
		place = place.after(s.before)
		s.place = place
		t.slots = append(t.slots, s)
		done = bounds[1]
	}
	t.tail = text[done:]
	return t, nil
}

func parseSlot(written string, where place, allowed []string) (s slot, isSlot bool, err error) {
	match := placeholderPattern.FindStringSubmatch(written)
	name, steps, format := match[1], match[2], match[3]
	s = slot{written: written, name: name, hex: format == "hex"}
	known := slices.Contains(allowed, name)
	switch {
	case steps != "" && !slices.Contains(allowed, "block"):
		return s, false, nil
	case steps == "" && !known && where != inURL && !slices.Contains(heightNames, name):
		return s, false, nil
	case len(allowed) == 0:
		return s, false, fmt.Errorf("this request has no placeholders, so %s means nothing", written)
	case !known || steps != "" && !s.isData():
		return s, false, fmt.Errorf("%s is not one of this request's placeholders: %s", written, spellPlaceholders(allowed))
	case format != "" && s.isData():
		return s, false, fmt.Errorf("%s: chain data is passed on as it came, so it takes no :%s", written, format)
	case format != "" && !s.hex:
		return s, false, fmt.Errorf("%s: a placeholder is decimal, or hex as in {%s:hex}", written, name)
	case steps != "":
		err = s.path.UnmarshalText([]byte(steps))
	}
	return s, true, err
}

func spellPlaceholders(names []string) string {
	spelled := make([]string, len(names))
	for i, name := range names {
		if slices.Contains(dataNames, name) {
			name += ".PATH"
		}
		spelled[i] = "{" + name + "}"
	}
	return strings.Join(spelled, ", ")
}

func (s slot) isData() bool { return slices.Contains(dataNames, s.name) }

// sample fills every placeholder with 0, so that a config's syntax can be checked.
func (t template) sample() string {
	var text strings.Builder
	for _, s := range t.slots {
		text.WriteString(s.before + s.spellNumber(0))
	}
	return text.String() + t.tail
}

func (t template) fill(values scope) (string, error) {
	var text strings.Builder
	for _, s := range t.slots {
		text.WriteString(s.before)
		if !s.isData() {
			text.WriteString(s.spellNumber(values.numbers[s.name]))
			continue
		}
		escaped, err := s.spellData(values.data[s.name])
		if err != nil {
			return "", fmt.Errorf("cannot fill in %s: %w", s.written, err)
		}
		text.WriteString(escaped)
	}
	return text.String() + t.tail, nil
}

func (s slot) spellNumber(n int64) string {
	if s.hex {
		return "0x" + strconv.FormatInt(n, 16)
	}
	return strconv.FormatInt(n, 10)
}

// spellData escapes a value of the chain, so that the value cannot change the request around it.
func (s slot) spellData(root *node) (string, error) {
	found := root.at(s.path)
	text := found.scalar().String()
	switch {
	case text == "":
		return "", fmt.Errorf("it needs a single value that is not empty: %s", root.explain(s.path))
	case len(text) > longestValue:
		return "", fmt.Errorf("the value has %d bytes, and the limit is %d", len(text), longestValue)
	case s.place == inJSON:
		return string(found.text), nil
	case s.place == inJSONString:
		quoted, err := jsontext.AppendQuote(nil, text)
		if err != nil {
			return "", err
		}
		return string(quoted[1 : len(quoted)-1]), nil
	case text == "." || text == "..":
		return "", fmt.Errorf("the value %q would lead to another URL", text)
	}
	// A plus stands for a space in a query, but not in a path.
	return strings.ReplaceAll(url.QueryEscape(text), "+", "%20"), nil
}
