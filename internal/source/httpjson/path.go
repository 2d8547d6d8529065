package httpjson

import (
	"slices"
	"strings"

	"github.com/indexerd/indexerd/internal/value"
)

// A path is a value.Path whose steps may be wildcards, as in transactions[*].calls[*].
type path []value.Step

const wildcard value.Step = "*"

func (p *path) UnmarshalText(text []byte) error {
	parsed, err := value.ParsePath(strings.TrimPrefix(strings.ReplaceAll(string(text), "[*]", ".*"), "."))
	*p = path(parsed)
	return err
}

func (p path) String() string {
	return strings.ReplaceAll(value.Path(p).String(), ".*", "[*]")
}

// fixed returns the steps before the first wildcard.
func (p path) fixed() path {
	i := slices.Index(p, wildcard)
	if i >= 0 {
		return p[:i]
	}
	return p
}

// wild returns the steps through the last wildcard.
func (p path) wild() path {
	for len(p) > 0 && p[len(p)-1] != wildcard {
		p = p[:len(p)-1]
	}
	return p
}
