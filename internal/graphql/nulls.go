package graphql

import (
	"slices"
	"strings"

	"github.com/indexerd/indexerd/internal/config"
	plan "github.com/indexerd/indexerd/internal/table"
)

// neverNull lists, for each stream and rollup by name, columns that have a value in every row, whatever PostgreSQL would allow.
type neverNull map[string][]string

func findNeverNull(cfg *config.Config, plans []*plan.Plan) neverNull {
	known := neverNull{}
	for _, p := range plans {
		known[p.Stream.Name] = p.NeverNull()
	}
	for _, r := range cfg.Rollups {
		known[r.Name] = known.ofRollup(r)
	}
	for _, v := range cfg.Views {
		known[v.Name] = known.ofUnion(v.Members)
	}
	return known
}

// ofUnion returns the columns that are never NULL in any of some streams.
func (known neverNull) ofUnion(members []config.Stream) []string {
	if len(members) == 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(known[members[0].Name]), func(column string) bool {
		return slices.ContainsFunc(members, func(member config.Stream) bool { return !slices.Contains(known[member.Name], column) })
	})
}

// ofRollup returns the columns that every input fills with a plain column which is never NULL.
func (known neverNull) ofRollup(r config.Rollup) []string {
	var names []string
	fillers := map[string]int{}
	for _, input := range r.Inputs {
		if len(input.By) == 0 {
			return nil // the only row exists even without events
		}
		for _, e := range slices.Concat(input.By, input.Min, input.Max, input.First, input.Last) {
			if slices.Contains(known[input.From], strings.Trim(strings.TrimSpace(e.SQL), `"`)) {
				fillers[e.Name]++
			}
			if fillers[e.Name] == len(r.Inputs) {
				names = append(names, e.Name)
			}
		}
	}
	return names
}
