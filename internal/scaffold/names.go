package scaffold

import (
	"strconv"
	"strings"
	"unicode"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/table"
)

// streamName respells a chain's name as one that both SQL and GraphQL take.
func streamName(prefix, name string) string {
	ascii := func(r rune) rune {
		if r > unicode.MaxASCII {
			return '_'
		}
		return r
	}
	name = table.SnakeCase(strings.Map(ascii, prefix+"_"+name))
	if name == "" || unicode.IsDigit(rune(name[0])) {
		return table.SnakeCase("stream_" + name)
	}
	return name
}

// names holds the names that are taken.
type names map[string]bool

func sourceNames(c *config.Config) names {
	taken := names{}
	for _, s := range c.Sources {
		taken[s.Name] = true
	}
	return taken
}

func tableNames(c *config.Config) names {
	taken := names{}
	for _, section := range []string{"streams", "rollups", "views"} {
		for _, e := range c.At.Get(section).Entries() {
			taken[e.Name] = true
		}
	}
	for _, s := range c.Streams {
		taken[s.Table] = true
	}
	return taken
}

// unique takes a name, or else the first of name_2, name_3 and so on that is free.
func (n names) unique(name string) string {
	free := name
	for i := 2; n[free]; i++ {
		free = name + "_" + strconv.Itoa(i)
	}
	n[free] = true
	return free
}
