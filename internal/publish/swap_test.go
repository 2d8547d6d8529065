package publish_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

const customize = `
	CREATE ROLE $owner_group; GRANT $owner_group TO $owner; GRANT CREATE ON SCHEMA public TO $owner_group; SET ROLE $owner;
	ALTER TABLE totals OWNER TO $owner_group; ALTER VIEW bigger OWNER TO $owner_group;
	REVOKE ALL ON trades, bigger FROM $user; GRANT SELECT (n) ON trades TO $user WITH GRANT OPTION; GRANT SELECT ON totals TO PUBLIC;
	REVOKE TRUNCATE ON trades FROM $owner;
	ALTER TABLE trades SET (fillfactor = 70, toast.autovacuum_enabled = false), ENABLE ROW LEVEL SECURITY,
		ALTER who SET STORAGE MAIN, ALTER who SET COMPRESSION pglz, ALTER n SET STATISTICS 7, ALTER n SET (n_distinct = -1),
		ALTER n SET DEFAULT 4, ALTER n SET NOT NULL, ADD CONSTRAINT positive CHECK (n > 0) NOT VALID, ADD CONSTRAINT once UNIQUE (n, _height) WITH (fillfactor = 60);
	ALTER TABLE trades SET TABLESPACE $owner_space;
	ALTER TABLE totals RESET (fillfactor); ALTER TABLE overall ADD PRIMARY KEY (trades), SET UNLOGGED;
	CREATE UNIQUE INDEX by_n ON trades (n) TABLESPACE $owner_space; CREATE INDEX doubled ON trades ((n * 2)); ALTER INDEX doubled ALTER 1 SET STATISTICS 9;
	ALTER TABLE trades REPLICA IDENTITY USING INDEX by_n;
	CREATE TABLE notes (n integer REFERENCES trades (n) ON DELETE CASCADE);
	CREATE POLICY few ON trades AS RESTRICTIVE FOR SELECT TO $user USING (n IN (SELECT total FROM totals));
	CREATE POLICY traded ON notes USING (n IN (SELECT n FROM trades));
	CREATE TRIGGER quiet BEFORE UPDATE ON trades FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
	ALTER TABLE trades DISABLE TRIGGER quiet;
	CREATE RULE tell AS ON UPDATE TO trades DO ALSO NOTIFY traded; ALTER TABLE trades ENABLE REPLICA RULE tell;
	CREATE RULE never AS ON DELETE TO big DO INSTEAD NOTHING;
	CREATE STATISTICS together ON who, n FROM trades; ALTER STATISTICS together SET STATISTICS 11;
	CREATE FUNCTION count_trades() RETURNS bigint BEGIN ATOMIC SELECT count(*) FROM trades; END;
	CREATE PUBLICATION some_trades FOR TABLE trades (n, who) WHERE (n > 2);
	ALTER VIEW big SET (security_invoker, check_option = local); ALTER VIEW bigger SET (security_barrier); ALTER VIEW big ALTER n SET DEFAULT 6;
	CREATE VIEW mine WITH (security_invoker) AS SELECT n FROM trades;
	COMMENT ON TABLE trades IS 'it''s 100%'; COMMENT ON COLUMN trades.n IS 'a'; COMMENT ON COLUMN totals.total IS 'b'; COMMENT ON VIEW big IS 'c';
	COMMENT ON COLUMN bigger.n IS 'd'; COMMENT ON INDEX by_n IS 'e'; COMMENT ON CONSTRAINT positive ON trades IS 'f'; COMMENT ON POLICY few ON trades IS 'g';
	COMMENT ON TRIGGER quiet ON trades IS 'h'; COMMENT ON RULE tell ON trades IS 'i'; COMMENT ON STATISTICS together IS 'j';
	COMMENT ON CONSTRAINT notes_n_fkey ON notes IS 'k';
	ALTER TABLE trades CLUSTER ON $key; COMMENT ON INDEX $key IS 'l'; COMMENT ON CONSTRAINT $key ON trades IS 'm'; ALTER INDEX $key SET (fillfactor = 80)`

// dump returns the lines of pg_dump's schema, sorted, and without the numbers of builds. So PostgreSQL says what there is to keep.
func (f *fixture) dump() []string {
	text := f.pgDump("--schema-only", "--exclude-schema=public_indexerd")
	text = regexp.MustCompile(`CONSTRAINT \w+_not_null |ixd_\d+|restrict \w+|(?m),$`).ReplaceAllString(text, "")
	return slices.Sorted(strings.Lines(text))
}

func lacking(in, wanted []string) []string {
	return slices.DeleteFunc(slices.Clone(wanted), func(line string) bool { return slices.Contains(in, line) })
}

func TestARebuildKeepsAllThatUsersHaveSet(t *testing.T) {
	f := newFixture(t, allRightsInPublic)
	f.sql("CREATE TABLESPACE $owner_space OWNER $owner LOCATION ''")
	key := f.sql("SELECT conname FROM pg_constraint WHERE conrelid = 'trades'::regclass AND contype = 'p'")[0]
	f.sql(strings.ReplaceAll(customize, "$key", key))
	before := f.dump()
	for _, step := range []struct {
		name   string
		edits  []string
		trades string
	}{
		{"from raw records", fewerRows, "9"},
		{"from the node", otherSelector, "10"},
		{"from retired data", fewerRows, "9"},
		{"with views that are dropped", columnInFront, "10"},
		{"as at first", nil, "10"},
	} {
		f.Must(f.run(step.edits...))
		after := f.dump()
		lost := lacking(after, before)
		gained := slices.DeleteFunc(lacking(before, after), func(line string) bool { return strings.Contains(line, "first") })
		if len(lost)+len(gained) > 0 {
			t.Errorf("%s: lost %q, and gained %q", step.name, lost, gained)
		}
		f.expect("SELECT count_trades(), count(*) FROM mine", step.trades+"|"+step.trades)
	}
}

func TestANewTableIsWrittenWhereAndAsTheServingOneIs(t *testing.T) {
	f := newFixture(t, "")
	f.sql("CREATE TABLESPACE $owner_space OWNER $owner LOCATION ''")
	f.sql("ALTER TABLE trades SET TABLESPACE $owner_space, SET (fillfactor = 70), ALTER who SET STORAGE EXTERNAL")
	f.build(fewerRows...)
	const storage = "SELECT reltablespace <> 0, reloptions, attstorage FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attname = 'who' WHERE c.oid = "
	f.expect(storage+"'"+f.aside()+"'::regclass", "t|{fillfactor=70}|e")

	f.sql("ALTER TABLE trades SET TABLESPACE pg_default, RESET (fillfactor), ALTER who SET STORAGE EXTENDED")
	f.Must(f.swap())
	f.expect(storage+"'trades'::regclass", "f||x")
}

func TestAViewKeepsItsSettingsWhileItCannotExist(t *testing.T) {
	f := newFixture(t, allRightsInPublic)
	f.sql("ALTER VIEW bigger SET (security_invoker); REVOKE ALL ON bigger FROM $user")
	const settings = "SELECT reloptions, has_table_privilege('$user', oid, 'SELECT') FROM pg_class WHERE relname = 'bigger'"
	f.Must(f.run("n > 7", "n > 8"))
	f.expect(settings, "{security_invoker=true}|f")
	f.Must(f.run("* FROM trades", "n FROM trades", "* FROM big ", "* FROM big, coming "))
	f.expect(settings)
	f.Must(f.run())
	f.expect(settings, "{security_invoker=true}|f")
}

func TestWhatCannotBeKeptRefusesTheSwap(t *testing.T) {
	for named, c := range map[string]struct{ do, undo string }{
		"the column note":           {"ALTER TABLE trades ADD note text", "ALTER TABLE trades DROP note"},
		"the column remark":         {"ALTER TABLE totals ADD remark text", "ALTER TABLE totals DROP remark"},
		"function latest()":         {"CREATE FUNCTION latest() RETURNS SETOF trades LANGUAGE sql AS 'TABLE trades'", "DROP FUNCTION latest"},
		"table child":               {"CREATE TABLE child () INHERITS (trades)", "DROP TABLE child"},
		"table parent":              {"CREATE TABLE parent (); ALTER TABLE trades INHERIT parent", "ALTER TABLE trades NO INHERIT parent"},
		"sequence counter":          {"SET ROLE $owner; CREATE SEQUENCE counter OWNED BY trades.n", "ALTER SEQUENCE counter OWNED BY NONE"},
		"may not move the view his": {"CREATE VIEW his AS SELECT n FROM trades", "ALTER VIEW his OWNER TO $owner"},
		"policy seen":               {"CREATE TABLE notes (); CREATE POLICY seen ON notes USING (EXISTS (TABLE big))", "DROP TABLE notes"},
		"the security label":        {"INSERT INTO pg_seclabel VALUES ('trades'::regclass, 'pg_class'::regclass, 0, 'absent', 'secret')", "DELETE FROM pg_seclabel"},
	} {
		t.Run(named, func(t *testing.T) {
			f := newFixture(t, "")
			f.sql(c.do)
			f.expectError(f.run(slices.Concat(columnInFront, otherSelector)...), named, "drop")
			const swapped = "SELECT count(*) FROM pg_attribute WHERE attrelid = 'trades'::regclass AND attname = 'first'"
			f.expect(swapped, "0")
			f.sql(c.undo)
			f.Must(f.swap())
			f.expect(swapped, "1")
		})
	}
}

func TestSettingsOfAColumnGoWithTheColumn(t *testing.T) {
	f := newFixture(t, "")
	f.Must(f.run(columnInFront...))
	f.sql("COMMENT ON COLUMN trades.first IS 'a'; COMMENT ON COLUMN big.first IS 'b'; GRANT SELECT (first, n) ON trades TO $user")
	f.Must(f.run())
	f.expect("SET ROLE $user; SELECT count(n) FROM trades", "10")
}
