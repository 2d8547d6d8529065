package graphql

import (
	"crypto/rand"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/testkit"
)

// asOwner serves the same tables through a new role that owns transfers, and has some options.
func (a *api) asOwner(options, yaml string) (owner *api, role string) {
	role = "role_" + strings.ToLower(rand.Text())
	a.sql(strings.ReplaceAll(`CREATE ROLE @ LOGIN PASSWORD 'test' `+options+`; GRANT USAGE ON SCHEMA shop, shop_indexerd TO @;
		GRANT SELECT ON ALL TABLES IN SCHEMA shop, shop_indexerd TO @; ALTER TABLE transfers OWNER TO @`, "@", role))
	address, err := url.Parse(a.database)
	must(a.t, err)
	query := address.Query()
	query.Set("user", role)
	query.Set("password", "test")
	address.RawQuery = query.Encode()
	return serve(a.t, address.String(), tokenYAML+yaml), role
}

const napYAML = "  nap: SELECT 1\n"

func TestRoleWithFewConnections(t *testing.T) {
	a := tokenAPI(t, "")
	a.sql("CREATE VIEW nap AS SELECT pg_sleep(0.2)::text AS x")
	owner, role := a.asOwner("CONNECTION LIMIT 10", napYAML+"graphql: {timeout: 1m}")
	burst := func() {
		var clients sync.WaitGroup
		for range 12 {
			clients.Go(func() { owner.expect("{nap {x}}", "", `{"nap": [{"x": ""}]}`) })
		}
		clients.Wait()
	}
	burst()
	if used := a.sql("SELECT count(*) FROM pg_stat_activity WHERE usename = '" + role + "'")[0]; used != "2" {
		t.Errorf("GraphQL has %s of the 10 connections", used)
	}

	owner.server.engine.db.pool.Reset()
	for range 9 {
		testkit.Eventually(t, "a connection for indexing", func() bool {
			conn, err := pgx.Connect(t.Context(), owner.database)
			if err == nil {
				t.Cleanup(func() { _ = conn.Close(t.Context()) })
			}
			return err == nil
		})
	}
	burst()

	a.sql("ALTER ROLE " + role + " CONNECTION LIMIT 9")
	serve(t, owner.database, tokenYAML+"graphql: {timeout: 2s}").expectError("{totals {transfers}}", "", "raise the role's CONNECTION LIMIT")
}

// Before PostgreSQL 17 there is no transaction_timeout, and this tests the other two.
func TestRoleWithTimeouts(t *testing.T) {
	a := tokenAPI(t, "")
	a.sql("CREATE VIEW nap AS SELECT pg_sleep(4.5)::text AS x")
	owner, role := a.asOwner("", napYAML+"graphql: {timeout: 1m}")
	for _, setting := range a.sql("SELECT name FROM pg_settings WHERE name IN ('transaction_timeout', 'statement_timeout', 'lock_timeout')") {
		a.sql("ALTER ROLE " + role + " SET " + setting + " = '4s'") // enough for the statements that lift the timeouts
	}
	owner.expect("{nap {x}}", "", `{"nap": [{"x": ""}]}`)
}

func TestForcedRowSecurityHidesNoRowInSilence(t *testing.T) {
	a := tokenAPI(t, "")
	owner, _ := a.asOwner("", "")
	const count = "{transfers_aggregate {aggregate {count}}}"
	a.sql("ALTER TABLE transfers ENABLE ROW LEVEL SECURITY")
	owner.expect(count, "", `{"transfers_aggregate": {"aggregate": {"count": 4}}}`)
	a.sql("ALTER TABLE transfers FORCE ROW LEVEL SECURITY")
	testkit.Eventually(t, "the cause", func() bool { return strings.Contains(owner.ask(count, "").text(), "FORCE ROW LEVEL SECURITY") })
	owner.expectLog(`row-level security policy for table \"transfers\"`)
	owner.expect("{totals {transfers}}", "", `{"totals": [{"transfers": "4"}]}`)
}
