package config

import (
	"regexp"
	"slices"
	"strings"
)

// maxNameBytes is where PostgreSQL would cut a name short.
const maxNameBytes = 63

var (
	identifier = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	label      = regexp.MustCompile(`^\w[\w.-]*$`)

	upkeepColumn    = regexp.MustCompile(`^_(rows|since|at|at_.*)$`)
	reservedColumns = []string{"_cursor", "cmax", "cmin", "ctid", "tableoid", "xmax", "xmin"}
	streamColumns   = []string{"_height", "_index", "_item", "_time", "_tx"}
)

// checkIdentifier accepts a name that both PostgreSQL and GraphQL can use as it is.
func checkIdentifier(at Section, name string) error {
	switch {
	case !identifier.MatchString(name):
		return at.Errorf("%q cannot be a name in GraphQL; use letters from a to z, digits and _, and no digit first", name)
	case strings.HasPrefix(name, "__"):
		return at.Errorf("GraphQL reserves names that start with __; choose another")
	}
	return checkLength(at, name, maxNameBytes)
}

// checkLabel accepts the name of a source or webhook, which shows in URLs, logs and metrics.
func checkLabel(e Entry) error {
	if !label.MatchString(e.Name) {
		return e.At.Errorf("%q cannot be a name; use letters from a to z, digits, _ and -", e.Name)
	}
	return checkLength(e.At, e.Name, maxNameBytes)
}

func checkLength(at Section, name string, most int) error {
	if len(name) > most {
		return at.Errorf("the name has %d bytes; shorten it to %d", len(name), most)
	}
	return nil
}

func checkColumnName(e Entry, alsoReserved ...string) error {
	if slices.Contains(reservedColumns, e.Name) || slices.Contains(alsoReserved, e.Name) {
		return e.At.Errorf("%s is the name of a system column; choose another", e.Name)
	}
	return checkIdentifier(e.At, e.Name)
}

// A namespace holds names that must differ, with the place that took each.
type namespace map[string]Section

func (n namespace) claim(at Section, name string) error {
	if first, taken := n[name]; taken {
		return at.Errorf("the name %q is taken by %s on line %d; rename one of the two", name, first.key, first.line)
	}
	n[name] = at
	return nil
}
