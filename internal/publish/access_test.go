package publish_test

import (
	"testing"

	"github.com/indexerd/indexerd/internal/publish"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/store/storetest"
)

const (
	allRightsEverywhere = `ALTER DEFAULT PRIVILEGES FOR ROLE $owner GRANT ALL ON TABLES TO $user;
		ALTER DEFAULT PRIVILEGES FOR ROLE $owner GRANT ALL ON SEQUENCES TO $user;
		ALTER DEFAULT PRIVILEGES FOR ROLE $owner GRANT ALL ON SCHEMAS TO $user`
	allRightsInPublic = "ALTER DEFAULT PRIVILEGES FOR ROLE $owner IN SCHEMA public GRANT ALL ON TABLES TO $user"

	writable = `SELECT relname FROM pg_class WHERE relnamespace::regnamespace::text LIKE 'public%' AND CASE relkind
		WHEN 'i' THEN false WHEN 'S' THEN has_sequence_privilege('$user', oid, 'USAGE, UPDATE')
		ELSE has_table_privilege('$user', oid, 'DELETE, TRUNCATE, TRIGGER') OR has_any_column_privilege('$user', oid, 'INSERT, UPDATE, REFERENCES') END
		UNION ALL SELECT 'the bookkeeping schema' WHERE has_schema_privilege('$user', 'public_indexerd', 'CREATE')`
	readEverything = "SET ROLE $user; SELECT (SELECT count(*) FROM trades), (SELECT count(*) FROM totals), (SELECT count(*) FROM bigger)"
)

func TestDefaultPrivilegesLetARoleReadAndNothingElse(t *testing.T) {
	for name, defaults := range map[string]string{"everywhere": allRightsEverywhere, "in one schema": allRightsInPublic} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, defaults)
			check := func() {
				t.Helper()
				f.expect(writable)
				f.expect(readEverything, "10|3|3")
			}
			check()
			f.Must(f.run(columnInFront...))
			check()
			f.sql("DROP TABLE trades, totals CASCADE")
			f.Must(f.run(columnInFront...))
			check()
		})
	}
}

func TestRightsThatWereGrantedLaterWriteNothingAndGoAtTheNextStart(t *testing.T) {
	f := newFixture(t, "")
	f.sql(`GRANT ALL ON SCHEMA public_indexerd TO $user; GRANT ALL ON ALL SEQUENCES IN SCHEMA public_indexerd TO $user;
		GRANT ALL ON ALL TABLES IN SCHEMA public, public_indexerd TO $user WITH GRANT OPTION;
		GRANT UPDATE (n) ON trades TO PUBLIC; SET ROLE $user; GRANT DELETE ON trades TO PUBLIC`)
	for _, write := range []string{"DELETE FROM trades", "UPDATE big SET n = 0", "INSERT INTO totals TABLE totals", "DELETE FROM public_indexerd.segments"} {
		f.expectRefusal("SET ROLE $user; "+write, "only its owner may write")
	}
	// Format 1 had neither triggers nor replica identities.
	f.sql("DROP TRIGGER ixd_guard ON trades; ALTER TABLE totals REPLICA IDENTITY DEFAULT")
	f.Must(f.Store.Migrate(t.Context()))
	f.expect(writable)
	f.expect(readEverything, "10|3|3")
	f.expectRefusal("TRUNCATE trades", "indexerd keeps the table")
	f.expect("SELECT relreplident FROM pg_class WHERE relname = 'totals'", "f")
}

func TestTruncateIsRefusedEvenToASuperuser(t *testing.T) {
	f := newFixture(t, "")
	for _, edits := range [][]string{nil, fewerRows} {
		f.Must(f.run(edits...))
		for _, table := range []string{"trades", "totals", "public_indexerd.segments"} {
			f.expectRefusal("TRUNCATE "+table, "would not fill it again")
		}
	}
}

func TestATableThatIsAsideShowsNoRows(t *testing.T) {
	f := newFixture(t, allRightsEverywhere)
	const readable = "SELECT relname FROM pg_class WHERE relname ~ '^ixd_[0-9]+$' AND has_any_column_privilege('$user', oid, 'SELECT')"
	f.sql("ALTER TABLE trades ENABLE ROW LEVEL SECURITY; REVOKE SELECT ON totals FROM $user")
	retired := store.Aside(f.DB, f.trades.Claim.State().Serving.ID)
	f.build(otherSelector...)
	f.expect(readable)
	f.expect("SET ROLE pg_read_all_data; SELECT count(*) FROM "+f.aside(), "0")

	f.Must(f.swap())
	f.expect(readable)
	f.expect("SELECT count(*) FROM "+retired+"; SET ROLE pg_read_all_data; SELECT count(*) FROM "+retired, "10", "0")
	f.expect("SET ROLE $user; SELECT count(*), has_table_privilege('totals', 'SELECT') FROM trades", "0|f")

	f.sql("GRANT SELECT ON ALL TABLES IN SCHEMA public_indexerd TO $user")
	f.Must(f.Store.Migrate(t.Context()))
	f.expect(readable)
}

func TestForcedRowSecurityIsNamedAndLosesNoRow(t *testing.T) {
	f := newFixture(t, "")
	f.Must(f.run(fewerRows...))
	f.sql("ALTER TABLE trades ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY; CREATE POLICY few ON trades USING (n < 3) WITH CHECK (true)")
	err := f.trades.TryWrite(store.Heights(11, 11), store.Progress{}, storetest.Event(11, 0, `{"n": 1}`))
	f.expectError(err, "row-level security", "trades", "NO FORCE ROW LEVEL SECURITY")
	f.expectError(f.trades.TryWrite(store.Heights(5, 10), store.Progress{}), "row-level security")
	faults, err := publish.FindFaults(t.Context(), f.DB, f.Config)
	if err != nil || len(faults.Hidden) != 1 {
		t.Errorf("got %q and %v, want the one table", faults.Hidden, err)
	}

	f.sql("ALTER ROLE $owner BYPASSRLS")
	f.extend(1)
	f.expect("SELECT (SELECT count(*) FROM trades), trades FROM overall", "10|10")
}

func TestAStreamsSQLObeysThePoliciesOfAUsersTable(t *testing.T) {
	f := newFixture(t, `CREATE TABLE watched AS SELECT generate_series(1, 5) AS n; GRANT SELECT ON watched TO $owner;
		ALTER TABLE watched ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON watched USING (n < 3)`)
	f.Must(f.run("events: {a: 1}", "events: {a: 1}\n    where: n IN (TABLE watched)"))
	f.expect("SELECT n FROM trades ORDER BY 1", "1", "2")
}
