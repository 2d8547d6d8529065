package graphql

import (
	"slices"

	"github.com/indexerd/indexerd/internal/config"
)

// setMembers declares a view as the union of some streams, whose commits alone change it.
func (d *declaration) setMembers(members []config.Stream) {
	d.members = members
	for _, member := range members {
		d.streams = append(d.streams, member.Name)
		d.descriptions = columnDescriptions(member)
	}
}

// ofUnion adds to the shape of a union's view what PostgreSQL says only of its members' tables: the key, whose columns are never NULL.
func (s shape) ofUnion(members []config.Stream, shapes map[string]shape) shape {
	// A member that has just joined the config may have no table yet.
	i := slices.IndexFunc(members, func(member config.Stream) bool { return len(shapes[member.Table].Key) > 0 })
	if i < 0 {
		return s
	}
	s.Key = slices.Concat(shapes[members[i].Table].Key, []string{config.SourceColumn})
	s.Columns = slices.Clone(s.Columns)
	for i, c := range s.Columns {
		s.Columns[i].NotNull = slices.Contains(s.Key, c.Name)
	}
	return s
}
