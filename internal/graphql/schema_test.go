package graphql

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/testkit"
)

func TestSchemaFollowsTablesAndConfig(t *testing.T) {
	a := tokenAPI(t, "  later: SELECT 1\n")
	a.expectError(`{later {x}}`, "", `Cannot query field "later"`)
	a.sql(`CREATE VIEW later AS SELECT 1 AS x`)
	a.expect(`{later {x}}`, "", `{"later": [{"x": 1}]}`)

	a.sql(`DROP VIEW later; CREATE VIEW later AS SELECT 'new' AS y`)
	a.expectError(`{later {x}}`, "", `Cannot query field "x"`)
	a.expect(`{later {y}}`, "", `{"later": [{"y": "new"}]}`)

	a.server.Apply(parse(t, tokenYAML))
	a.expectError(`{later {y}}`, "", `Cannot query field "later"`)
}

func TestSwapIsNeverSeenHalfDone(t *testing.T) {
	a := tokenAPI(t, "")
	a.sql(`DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET default_transaction_isolation = serializable', current_database()); END $$`)
	swapping := make(chan struct{})
	var readers sync.WaitGroup
	for range 3 {
		readers.Go(func() {
			for {
				select {
				case <-swapping:
					return
				default:
					a.expect(`{totals {transfers}}`, "", `{"totals": [{"transfers": "4"}]}`)
				}
			}
		})
	}
	for range 15 {
		a.sql(`CREATE TABLE next AS TABLE totals; DROP TABLE totals; SELECT pg_sleep(0.01); ALTER TABLE next RENAME TO totals`)
	}
	close(swapping)
	readers.Wait()
}

// The swap commits after the catalog's statement has taken its snapshot, and before it looks up the tables.
func TestCatalogIsReadInOneSnapshot(t *testing.T) {
	a := tokenAPI(t, "")
	a.sql(`CREATE FUNCTION held_up() RETURNS boolean LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock(1); LOCK shop.secrets IN ACCESS SHARE MODE; RETURN true; END';
		CREATE OR REPLACE VIEW shop_indexerd.relations AS SELECT relname::text AS name FROM pg_class WHERE (SELECT held_up())`)
	swap, err := pgx.Connect(t.Context(), a.database)
	must(t, err)
	defer func() { must(t, swap.Close(t.Context())) }()
	_, err = swap.Exec(t.Context(), `BEGIN; SET search_path = shop; SELECT pg_advisory_xact_lock(1);
		CREATE TABLE next AS TABLE totals; DROP TABLE totals; ALTER TABLE next RENAME TO totals`)
	must(t, err)
	var reader sync.WaitGroup
	reader.Go(func() {
		if s, err := a.server.engine.schemaSince(t.Context(), time.Now()); err != nil || s.tables["totals"] == nil {
			t.Errorf("the schema lacks the table: %v", err)
		}
	})
	testkit.Eventually(t, "the catalog's statement to wait", func() bool {
		return a.sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'advisory' AND datname = current_database()")[0] == "1"
	})
	_, err = swap.Exec(t.Context(), "COMMIT")
	must(t, err)
	reader.Wait()
}

func TestInterruptedQueryRunsAgain(t *testing.T) {
	a := tokenAPI(t, "  once: SELECT 1\n")
	a.sql(`CREATE TABLE pause AS SELECT 600 AS seconds; CREATE VIEW once AS SELECT pg_sleep(seconds)::text AS x FROM pause`)
	var reader sync.WaitGroup
	reader.Go(func() { a.expect("{once {x}}", "", `{"once": [{"x": ""}]}`) })
	const sleepers = " FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()"
	testkit.Eventually(t, "the query to start", func() bool { return a.sql("SELECT count(*)" + sleepers)[0] == "1" })
	a.sql("UPDATE pause SET seconds = 0")
	a.sql("SELECT pg_cancel_backend(pid)" + sleepers) // as a swap does
	reader.Wait()
}

func TestAnyNameIsServed(t *testing.T) {
	t.Parallel()
	a := serve(t, testkit.Postgres(t), sourceYAML+`
streams:
  odd: {source: chain, table: order, events: {name: x}}
  pg_roles: {source: chain, events: {name: x}}
`)
	a.sql(schemaSQL + `CREATE TABLE "order" ("select" int PRIMARY KEY, "a""b %s" int, "__typename" int, "null" int, "2-größe" int);
		INSERT INTO "order" VALUES (1, 2, 3, 4, 5)`)
	a.expect(`{order(where: {a_b__s: {_eq: 2}}, order_by: {null: asc}) {select a_b__s _typename null _2_gr__e}}`, "",
		`{"order": [{"select": 1, "a_b__s": 2, "_typename": 3, "null": 4, "_2_gr__e": 5}]}`)
	a.expectError(`{pg_roles {rolname}}`, "", `Cannot query field "pg_roles"`)
}

func TestSDLOfTemporaryTables(t *testing.T) {
	t.Parallel()
	conn, err := pgx.Connect(t.Context(), testkit.Postgres(t))
	must(t, err)
	defer func() { must(t, conn.Close(t.Context())) }()

	for _, c := range []struct{ yaml, sql, want string }{
		{"views:\n  a: {sql: x, description: 'One \"thing\".'}", "a (x int)", "\"One \\\"thing\\\".\"\ntype a {\n  x: Int\n}"},
		{"views:\n  a: x\n  a_aggregate: x", "a (x int); CREATE TEMP TABLE a_aggregate (x int)",
			`indexerd.yaml:7: views.a_aggregate: the table "a_aggregate" needs the GraphQL name a_aggregate, which the table "a" has`},
		{"views:\n  numeric: x", `"numeric" (x int)`, "which the API itself has"},
		{"views:\n  a: x", `a ("x-y" int, x_y int)`, `:6: views.a: the column "x_y" needs the GraphQL name x_y, which the column "x-y" has`},
		{"views:\n  a:\n    sql: x\n    key: di", "a (id int)", `:8: views.a.key: a has no column "di"; `},
		{"views:\n  a:\n    sql: x\n    relations:\n      up: {column: x, references: a.z}", "a (x int)", `:9: views.a.relations.up: a has no column "z"`},
		{"views:\n  a: {sql: x, relations: {up: {column: x, references: a.y}}}", "a (x int, y text)", "x is Int, and a.y is String"},
		{"views:\n  a: {sql: x, relations: {up: {column: x, references: a.y, reverse: x}}}", "a (x int, y bigint)", `which the column "x" has`},
	} {
		tx, err := conn.Begin(t.Context())
		must(t, err)
		_, err = tx.Exec(t.Context(), "CREATE TEMP TABLE "+c.sql)
		must(t, err)
		got, err := SDL(t.Context(), tx, parse(t, sourceYAML+c.yaml+"\nstreams: {s: {source: chain, events: {name: x}}}"))
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s\n got %.400s\nwant %s", c.yaml, got, c.want)
		}
		must(t, tx.Rollback(t.Context()))
	}
}

func TestRollupsAndViewsCanBeHidden(t *testing.T) {
	a := tokenAPI(t, "")
	a.server.Apply(parse(t, strings.NewReplacer(
		"totals:\n    - {from: transfers, count: transfers}", "totals: {graphql: false, inputs: [{from: transfers, count: transfers}]}",
		"key: owner", "graphql: false",
	).Replace(tokenYAML)))
	a.expectError("{totals {transfers}}", "", `Cannot query field "totals"`)
	a.expectError("{owners {owner}}", "", `Cannot query field "owners"`)
	a.expect("{by_memo(limit: 1) {total}}", "", `{"by_memo": [{"total": "8"}]}`)
}
