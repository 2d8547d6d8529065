package graphql

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/config"
)

// A Querier is a connection or a transaction, whose search_path leads to the tables.
type Querier interface {
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// A catalog holds the shapes of the tables that exist, by name.
type catalog map[string]shape

type shape struct {
	Namespace string `json:"namespace"`
	Columns   []struct {
		Name    string `json:"name"`
		Type    string `json:"type"`
		NotNull bool   `json:"not_null"`
		Address bool   `json:"address"`
	} `json:"columns"`
	Key []string `json:"key"`
}

const catalogSQL = `
SELECT coalesce(json_object_agg(c.relname, json_build_object(
	'namespace', n.nspname,
	'columns', (
		SELECT json_agg(json_build_object(
			'name', a.attname, 'type', t.typname, 'not_null', a.attnotnull,
			'address', a.attcollation = '"C"'::regcollation) ORDER BY a.attnum)
		FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
		WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped),
	'key', (
		SELECT ARRAY(
			SELECT a.attname FROM unnest(i.indkey) WITH ORDINALITY k (attnum, position)
			JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = k.attnum
			WHERE k.position <= i.indnkeyatts ORDER BY k.position)
		FROM pg_index i
		WHERE i.indrelid = c.oid AND (i.indisprimary OR i.indisunique AND i.indnullsnotdistinct)
			AND i.indpred IS NULL AND i.indexprs IS NULL
		ORDER BY i.indisprimary DESC, i.indexrelid LIMIT 1)
	) ORDER BY c.relname), '{}')::text
FROM unnest($1::text[]) name
JOIN pg_class c ON c.oid = to_regclass(quote_ident(name))
JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'v') AND n.nspname <> 'pg_catalog'`

// plannedSQL is catalogSQL for a rehearsal.
const plannedSQL = catalogSQL + " AND n.oid = pg_my_temp_schema()"

// ownedSQL is catalogSQL for what indexerd has made. A user's own table must not be published because a stream has its name.
func ownedSQL(cfg *config.Config) string {
	return catalogSQL + " AND name IN (TABLE " + bookkeeping(cfg, "relations") + ")"
}

func bookkeeping(cfg *config.Config, name string) string {
	return pgx.Identifier{cfg.Database.Schema + "_indexerd", name}.Sanitize()
}

// tableNames returns the argument of catalogSQL.
func tableNames(cfg *config.Config) []string {
	names := []string{}
	for _, d := range declarations(cfg) {
		names = append(names, d.table)
	}
	return names
}

func parseCatalog(text []byte) (catalog, error) {
	var shapes catalog
	if err := json.Unmarshal(text, &shapes); err != nil {
		return nil, fmt.Errorf("reading the tables' columns: %w", err)
	}
	return shapes, nil
}

// A declaration is what the config says of a stream, rollup or view.
type declaration struct {
	config.Entry
	table        string
	description  string
	descriptions map[string]string // of columns
	relations    []config.Relation
	key          []string // of a view
	// streams fill the table. They are unknown for a view, which may read anything.
	streams []string
	rollup  bool
}

var systemDescriptions = map[string]string{
	"_height": "The height of the block that made the row, or that last changed it.",
	"_index":  "The place in the block. It ascends in chain order, with gaps.",
	"_item":   "The place in the array that the row was taken from.",
	"_time":   "The time of the block.",
	"_tx":     "The transaction.",
}

// declarations lists what the config publishes.
func declarations(cfg *config.Config) []declaration {
	var all []declaration
	for _, s := range cfg.Streams {
		if !s.GraphQL {
			continue
		}
		descriptions := maps.Clone(systemDescriptions)
		for _, c := range slices.Concat(s.Columns, s.ExtraColumns) {
			descriptions[c.Name] = c.Description
		}
		all = append(all, declaration{
			Entry: s.Entry, table: s.Table, description: s.Description, descriptions: descriptions,
			relations: s.Relations, streams: []string{s.Name},
		})
	}
	for _, r := range cfg.Rollups {
		d := declaration{Entry: r.Entry, table: r.Name, description: r.Description, relations: r.Relations, rollup: true}
		for _, input := range r.Inputs {
			d.streams = append(d.streams, input.From)
		}
		all = append(all, d)
	}
	for _, v := range cfg.Views {
		all = append(all, declaration{Entry: v.Entry, table: v.Name, description: v.Description, relations: v.Relations, key: v.Key})
	}
	return all
}
