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

// A catalog is what PostgreSQL says of the tables that exist.
type catalog struct {
	Shapes            map[string]shape `json:"shapes"`
	ForcesRowSecurity bool             `json:"forces_row_security"`
}

type shape struct {
	Namespace string `json:"namespace"`
	Columns   []struct {
		Name    string `json:"name"`
		Type    string `json:"type"`
		NotNull bool   `json:"not_null"`
		Address bool   `json:"address"`
	} `json:"columns"`
	Key     []string   `json:"key"`
	Indexes [][]string `json:"indexes"`
}

// catalogSQL takes the names to describe, and is completed by a condition that says which relations are indexerd's.
// It finds them by name in its own snapshot. to_regclass would look past the snapshot, and so miss a table that was just swapped.
const catalogSQL = `
WITH ours AS (
	SELECT c.oid, c.relname, c.relforcerowsecurity, n.nspname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
	WHERE c.relkind IN ('r', 'p', 'v') AND %s
), indexes AS NOT MATERIALIZED (
	SELECT i.*, ARRAY(
		SELECT a.attname FROM unnest(i.indkey) WITH ORDINALITY k (attnum, position)
		JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = k.attnum
		WHERE k.position <= i.indnkeyatts ORDER BY k.position) AS columns
	FROM pg_index i WHERE i.indisvalid AND i.indpred IS NULL AND i.indexprs IS NULL
)
SELECT json_build_object(
	'forces_row_security', bool_or(c.relforcerowsecurity AND row_security_active(c.oid)),
	'shapes', json_object_agg(c.relname, json_build_object(
		'namespace', c.nspname,
		'columns', (
			SELECT json_agg(json_build_object(
				'name', a.attname, 'type', coalesce(base.typname, t.typname), 'not_null', a.attnotnull,
				'address', a.attcollation = '"C"'::regcollation) ORDER BY a.attnum)
			FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid LEFT JOIN pg_type base ON base.oid = t.typbasetype
			WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped),
		'key', (
			SELECT columns FROM indexes WHERE indrelid = c.oid AND (indisprimary OR indisunique AND indnullsnotdistinct)
			ORDER BY indisprimary DESC, indexrelid LIMIT 1),
		'indexes', (SELECT json_agg(columns ORDER BY indexrelid) FROM indexes WHERE indrelid = c.oid)
	) ORDER BY c.relname) FILTER (WHERE c.relname = ANY ($1::text[])))::text
FROM ours c`

// plannedSQL is catalogSQL for a rehearsal.
var plannedSQL = fmt.Sprintf(catalogSQL, "n.oid = pg_my_temp_schema()")

// ownedCatalog asks for what indexerd has made. A user's own table must not be published because a stream has its name.
func ownedCatalog(cfg *config.Config) query {
	owned := "n.nspname = $2 AND c.relname = ANY (ARRAY(TABLE " + bookkeeping(cfg, "relations") + ")::name[])"
	return query{sql: fmt.Sprintf(catalogSQL, owned), args: [][]byte{arrayText(tableNames(cfg)), []byte(cfg.Database.Schema)}}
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
	var found catalog
	if err := json.Unmarshal(text, &found); err != nil {
		return found, fmt.Errorf("reading the tables' columns: %w", err)
	}
	return found, nil
}

// A declaration is what the config says of a stream, rollup or view.
type declaration struct {
	config.Entry
	section      string // of the config: streams, rollups or views
	table        string
	description  string
	descriptions map[string]string // of columns
	relations    []config.Relation
	key          []string // of a view
	// streams fill the table. They are unknown for a user's view, which may read anything.
	streams []string
	// anyText says that all text columns have the collation of addresses, whatever they hold.
	anyText bool
	// members are the streams of a union.
	members []config.Stream
}

var systemDescriptions = map[string]string{
	"_height": "The height of the block that made the row, or that last changed it.",
	"_index":  "The place in the block. It ascends in chain order, with gaps.",
	"_item":   "The place in the array that the row was taken from.",
	"_source": "The source that the row is from.",
	"_time":   "The time of the block.",
	"_tx":     "The transaction.",
}

func columnDescriptions(s config.Stream) map[string]string {
	descriptions := maps.Clone(systemDescriptions)
	for _, c := range slices.Concat(s.Columns, s.ExtraColumns) {
		descriptions[c.Name] = c.Description
	}
	return descriptions
}

// declarations lists what the config publishes.
func declarations(cfg *config.Config) []declaration {
	var all []declaration
	for _, s := range cfg.Streams {
		if !s.GraphQL {
			continue
		}
		all = append(all, declaration{
			Entry: s.Entry, section: "streams", table: s.Table, description: s.Description, descriptions: columnDescriptions(s),
			relations: s.Relations, streams: []string{s.Name},
		})
	}
	for _, r := range cfg.Rollups {
		if !r.GraphQL {
			continue
		}
		d := declaration{Entry: r.Entry, section: "rollups", table: r.Name, description: r.Description, relations: r.Relations}
		for _, input := range r.Inputs {
			d.streams = append(d.streams, input.From)
		}
		all = append(all, d)
	}
	for _, p := range cfg.Projections {
		for _, t := range p.Tables {
			if t.GraphQL {
				all = append(all, projectionTable(p, t))
			}
		}
	}
	for _, v := range cfg.Views {
		if !v.GraphQL {
			continue
		}
		d := declaration{Entry: v.Entry, section: "views", table: v.Name, description: v.Description, relations: v.Relations, key: v.Key}
		d.setMembers(v.Members)
		all = append(all, d)
	}
	return all
}

func projectionTable(p config.Projection, t config.ProjectionTable) declaration {
	d := declaration{
		Entry: t.Entry, section: "projections." + p.Name + ".tables", table: t.Name, description: t.Description, descriptions: map[string]string{},
		relations: t.Relations, streams: []string{t.Name}, anyText: true,
	}
	for _, c := range t.Columns {
		d.descriptions[c.Name] = c.Description
	}
	return d
}
