package config

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/indexerd/indexerd/internal/value"
)

// UnmarshalText reads "finalized", "latest" or a number of confirmations.
func (f *Follow) UnmarshalText(text []byte) error {
	switch word := strings.ToLower(string(text)); word {
	case "finalized", "latest":
		*f = Follow{Tip: word == "latest"}
	default:
		confirmations, err := strconv.ParseInt(withoutUnderscores(word), 10, 64)
		if err != nil || confirmations < 0 {
			return fmt.Errorf("must be finalized, latest or a number of confirmations, not %q", text)
		}
		*f = Follow{Tip: true, Confirmations: confirmations}
	}
	return nil
}

func (c *Config) settleSources() error {
	return each(c.Sources, func(s *Source) error {
		s.Type = strings.ToLower(s.Type)
		var err error
		s.Start, err = readStart(s.At.Get("start"))
		return cmp.Or(checkLabel(s.Entry), s.checkURL(), checkHeaders(s.At.Get("headers")), err)
	})
}

func (s *Source) checkURL() error {
	if len(s.URL) > 0 || s.Type == "plugin" {
		return nil
	}
	if near, ok := nearest("url", namesOf(s.Options.Entries())); ok {
		return s.At.Get(near).Errorf(`unknown key; did you mean "url"?`)
	}
	return s.At.Get("url").Errorf("is required (the node's URL, or a list of them for failover)")
}

// checkHeaders quotes nothing, since a misplaced secret can be on either side of the colon.
func checkHeaders(at Section) error {
	for _, header := range at.Entries() {
		at.line = header.At.line
		if !httpguts.ValidHeaderFieldName(header.Name) {
			return at.Errorf("a header's name holds a space or another character that HTTP forbids")
		}
		if !httpguts.ValidHeaderFieldValue(header.At.Text()) {
			return header.At.Errorf("holds a line break or another control character")
		}
	}
	return nil
}

// numberLike is too short to match a hash that happens to have only digits.
var numberLike = regexp.MustCompile(`^[-+]?\d[\d_,.]{0,30}$`)

// readStart spells a height and "latest" in one way, and leaves other forms to the source.
func readStart(at Section) (string, error) {
	text := at.Text()
	if strings.EqualFold(text, "latest") {
		return "latest", nil
	}
	if !numberLike.MatchString(text) {
		return text, nil
	}
	height, err := strconv.ParseInt(withoutUnderscores(text), 10, 64)
	if err != nil || height < 0 {
		return "", at.Errorf("must be a height such as 0 or 1_500_000, or latest, not %q", text)
	}
	return strconv.FormatInt(height, 10), nil
}

func (c *Config) settleStreams() error {
	return each(c.Streams, func(s *Stream) error {
		source, err := find(c.Sources, s.At.Get("source"), "source")
		if err != nil {
			return err
		}
		start, err := readStart(s.At.Get("start"))
		s.Source = source.Name
		s.Start, s.Table = cmp.Or(start, source.Start), cmp.Or(s.Table, s.Name)
		return cmp.Or(err, s.checkKind(), s.checkRange(), s.checkColumns(), checkIndexes(s.At.Get("indexes")))
	})
}

func (s *Stream) checkKind() error {
	switch {
	case !s.Events.Present() && !s.State.Present():
		return s.At.Errorf("needs `events: {…}` for a row per event, or `state: {…}` for a row per key")
	case !s.State.Present():
		return nil
	case s.Events.Present():
		return s.State.Errorf("a stream has events or state, not both; make two streams")
	case s.End != nil:
		return s.At.Get("end").Errorf("a state stream follows the head, so it has no end; remove this")
	}
	return nil
}

func (s *Stream) checkRange() error {
	if start, err := strconv.ParseInt(s.Start, 10, 64); err == nil && s.End != nil && *s.End < start {
		return s.At.Get("end").Errorf("%d is before the start, %d", *s.End, start)
	}
	return nil
}

func (s *Stream) checkColumns() error {
	switch {
	case s.Columns != nil && s.ExtraColumns != nil:
		return s.At.Get("extra_columns").Errorf("adds to the default columns, which `columns` replaces; move these under `columns`")
	case s.Columns != nil && len(s.Columns) == 0:
		return s.At.Get("columns").Errorf("is empty; name a column, or remove it to get the default columns")
	}
	return cmp.Or(checkPath(s.At.Get("each"), s.Each), each(slices.Concat(s.Columns, s.ExtraColumns), (*Column).check))
}

func (c *Column) check() error {
	switch {
	case c.Path == "" && c.SQL == "" && c.Lookup == "":
		return c.At.Errorf("needs a `path`, such as data.%s, an `sql` expression or a `lookup`", c.Name)
	case c.Path != "" && c.SQL != "":
		return c.At.Errorf("a column has a `path` or an `sql` expression, not both; make two columns")
	case c.Lookup != "" && c.Path+c.SQL != "":
		return c.At.Errorf("a column with a `lookup` has neither a `path` nor an `sql` expression; make two columns")
	}
	return cmp.Or(checkColumnName(c.Entry, streamColumns...), checkPath(c.At, c.Path))
}

func checkPath(at Section, path string) error {
	if _, err := value.ParsePath(path); err != nil && path != "" {
		return at.Errorf("%w; to compute a value, use a column with `sql`", err)
	}
	return nil
}

func checkIndexes(at Section) error {
	for _, index := range at.Items() {
		if len(index.Items()) == 0 {
			return index.Errorf("an index needs a column")
		}
	}
	return nil
}
