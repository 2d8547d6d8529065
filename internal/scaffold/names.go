package scaffold

import (
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/graphql"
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

// unique takes a name, or else the first of name_2, name_3 and so on that is free.
func (n names) unique(name string) string {
	free := firstFree(name, func(candidate string) bool { return !n[candidate] })
	n[free] = true
	return free
}

func firstFree(name string, isFree func(string) bool) string {
	free := name
	for i := 2; !isFree(free); i++ {
		free = name + "_" + strconv.Itoa(i)
	}
	return free
}

// tables are those of a config, with the new ones. GraphQL derives further names from each, and keeps some for itself.
type tables struct {
	taken  names
	served config.Config
}

func tablesOf(c *config.Config) (*tables, error) {
	t := &tables{taken: names{}, served: *c}
	for _, section := range []string{"streams", "rollups", "views"} {
		for _, e := range c.At.Get(section).Entries() {
			t.taken[e.Name] = true
		}
	}
	for _, s := range c.Streams {
		t.taken[s.Name] = true
		t.taken[s.Table] = true
	}
	for _, v := range c.Views {
		t.taken[v.Name] = true
	}
	return t, graphql.CheckNames(c)
}

// unique adds a stream's table, under a name that is free in both SQL and GraphQL.
func (t *tables) unique(name string) string {
	before := slices.Clip(t.served.Streams)
	free := firstFree(name, func(candidate string) bool {
		t.served.Streams = append(before, config.Stream{Table: candidate, GraphQL: true})
		return !t.taken[candidate] && graphql.CheckNames(&t.served) == nil
	})
	t.taken[free] = true
	return free
}
