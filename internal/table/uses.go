package table

import (
	"slices"

	"github.com/indexerd/indexerd/internal/sqltext"
)

// IsComputed reports whether PostgreSQL gives the column its value.
func (c Column) IsComputed() bool { return c.SQL != "" || c.Lookup != nil }

// Expressions returns the SQL in which the column may use other columns of its table.
func (c Column) Expressions() []string {
	var texts []string
	if c.SQL != "" {
		texts = append(texts, c.SQL)
	}
	if c.Lookup != nil {
		for _, match := range c.Lookup.Match {
			texts = append(texts, match.SQL)
		}
	}
	return texts
}

func namesIn(expressions []string) []string {
	var names []string
	for _, sql := range expressions {
		names = append(names, sqltext.Names(sql)...)
	}
	return names
}

// usedBy returns the columns that some expressions use, also through other columns.
func (d Definition) usedBy(expressions ...string) []Column { return d.withUsed(namesIn(expressions)) }

// withUsed returns the columns of some names, and all that those use.
func (d Definition) withUsed(names []string) []Column {
	var used []Column
	seen := map[string]bool{}
	for waiting := slices.Clone(names); len(waiting) > 0; waiting = waiting[1:] {
		c, exists := d.Column(waiting[0])
		if exists && !seen[c.Name] {
			seen[c.Name] = true
			used = append(used, c)
			waiting = append(waiting, namesIn(c.Expressions())...)
		}
	}
	return used
}
