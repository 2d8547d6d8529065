package rollup

import (
	"context"
	"slices"
	"strings"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/table"
)

// GroupIndexes returns the columns of a stream by whose hashes its rollups find a group's rows again after a rewind.
// Sums and counts need no index, since they are subtracted. An index on an expression could refuse a row of the stream.
func GroupIndexes(cfg *config.Config, plan *table.Plan) (indexes [][]string) {
	for _, r := range cfg.Rollups {
		for _, entry := range r.Inputs {
			keys := plainKeys(entry, plan.Names())
			if entry.From == plan.Stream.Name && len(keys) > 0 {
				indexes = append(indexes, pg.Array(keys, func(key config.Expression) string { return strings.TrimSpace(key.SQL) }))
			}
		}
	}
	return indexes
}

func plainKeys(entry config.RollupInput, columns []string) []config.Expression {
	if len(entry.Min)+len(entry.Max)+len(entry.First)+len(entry.Last) == 0 {
		return nil
	}
	keys := slices.DeleteFunc(slices.Clone(entry.By), func(key config.Expression) bool { return !slices.Contains(columns, strings.TrimSpace(key.SQL)) })
	slices.SortFunc(keys, func(a, b config.Expression) int {
		return strings.Compare(strings.TrimSpace(a.SQL), strings.TrimSpace(b.SQL))
	})
	return keys
}

// GroupIndex returns the name and the SQL keys of the index on some columns of a stream's build.
func GroupIndex(build int64, columns []string) (name, keys string) {
	return store.IndexName(build, append([]string{"group by"}, columns...)), hash("", columns) + ", " + table.Height
}

// hash returns SQL for one number from some columns, each after a prefix.
func hash(prefix string, columns []string) string {
	return store.HashSQL(pg.Join(columns, ", ", func(name string) string { return prefix + pg.Quote(name) }))
}

// A hashedKey is a key of a rollup that is a plain column of an input's table.
type hashedKey struct {
	Key    string `json:"key"`
	Column string `json:"column"`
}

func (in input) hashedColumns() []string {
	return pg.Array(in.Hashed, func(k hashedKey) string { return k.Column })
}

// hash is the expression of the index on the input's table, and hashOf the same of the rollup's row under an alias.
func (in input) hash() string { return hash("", in.hashedColumns()) }

func (in input) hashOf(alias string) string {
	return hash(alias+".", pg.Array(in.Hashed, func(k hashedKey) string { return k.Key }))
}

// findsGroupsByIndex reports whether one group's rows can be read without reading those of others.
// The streams build their indexes by themselves, and may not have done so yet.
func (b *Build) findsGroupsByIndex(ctx context.Context, tx *pg.Tx) (found bool, err error) {
	var tables, indexes []string
	for _, in := range b.Inputs {
		feedsExtreme := slices.ContainsFunc(b.extremeColumns(), func(c column) bool { return in.Values[c.Name] != "" })
		if !feedsExtreme || len(b.Keys()) == 0 {
			continue
		}
		if len(in.Hashed) < len(b.Keys()) {
			return false, nil
		}
		name, _ := GroupIndex(in.Build, in.hashedColumns())
		tables = append(tables, b.inputTable(in))
		indexes = append(indexes, name)
	}
	if len(indexes) == 0 {
		return true, nil
	}
	err = tx.Scan(ctx, `SELECT bool_and(EXISTS (SELECT FROM pg_index JOIN pg_class c ON c.oid = indexrelid
		WHERE indrelid = to_regclass(wanted.table) AND relname = wanted.index AND indisvalid))
		FROM unnest($1::text[], $2::text[]) AS wanted ("table", index)`, []any{tables, indexes}, &found)
	return found, err
}
