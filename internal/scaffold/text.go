package scaffold

import (
	"maps"
	"slices"
	"strings"
	"unicode"
)

var opening = []string{
	"# `indexerd run` makes each stream a PostgreSQL table with a GraphQL API. `indexerd check --sql` shows the tables.",
	"# They are kept in an embedded database, unless DATABASE_URL names another.",
}

var closingAdvice = []string{
	"",
	"# A stream gets a column for each field. To shape its table, add keys such as these:",
	"#   columns: {to: {path: data.to, index: true}, amount: data.amount}",
	"#   where: amount > 0",
	"# To keep running totals, add a section:",
	"#   rollups: {received: [{from: STREAM, by: {account: to}, sum: {total: amount}}]}",
	"# Such edits are rebuilt from stored records, without reading the chain again.",
}

func (r Request) sourceLines(name string) []string {
	lines := []string{"\t" + name + ":", "\t\ttype: " + r.Driver.Type, "\t\turl: " + quote(r.URL)}
	lines = append(lines, pairLines("\t\t", r.Settings)...)
	if len(r.Headers) > 0 {
		lines = slices.Concat(lines, []string{"\t\theaders:"}, pairLines("\t\t\t", r.Headers))
	}
	return lines
}

func pairLines(indent string, pairs map[string]string) []string {
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		lines = append(lines, indent+quote(key)+": "+quote(pairs[key]))
	}
	return lines
}

func streamLines(sourceName string, p draft) []string {
	var lines []string
	// The comment may hold the chain's words, so nothing in it may end a line unseen.
	for _, comment := range strings.FieldsFunc(p.Comment, func(r rune) bool { return !unicode.IsPrint(r) }) {
		lines = append(lines, "\t# "+comment)
	}
	lines = append(lines, "\t"+quote(p.Name)+":", "\t\tsource: "+quote(sourceName))
	if p.Start != "" {
		lines = append(lines, "\t\tstart: "+literal(p.Start))
	}
	selector := "\t\tevents:"
	if p.State {
		selector = "\t\tstate:"
	}
	if len(p.Selector)+len(p.Addresses)+len(p.factory) == 0 {
		selector += " {}"
	}
	lines = append(lines, selector)
	lines = append(lines, addressLines(p)...)
	for _, pair := range p.Selector {
		lines = append(lines, "\t\t\t"+literal(pair[0])+": "+literal(pair[1]))
	}
	return lines
}

func addressLines(p draft) []string {
	var values []string
	for _, address := range p.Addresses {
		values = append(values, literal(address))
	}
	for _, column := range p.factory {
		values = append(values, "{stream: "+quote(column.Stream)+", column: "+quote(column.Column)+"}")
	}
	switch len(values) {
	case 0:
		return nil
	case 1:
		return []string{"\t\t\taddress: " + values[0]}
	}
	lines := []string{"\t\t\taddress:"}
	for _, value := range values {
		lines = append(lines, "\t\t\t\t- "+value)
	}
	return lines
}
