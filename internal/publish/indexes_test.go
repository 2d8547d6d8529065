package publish_test

import (
	"slices"
	"testing"
)

func TestIndexesFollowTheConfigAndLeaveAUsersAlone(t *testing.T) {
	f := newFixture(t, "")
	f.sql("CREATE INDEX mine ON trades (_tx)")
	const indexed = `SELECT pg_get_indexdef(indexrelid, 1, true) FROM pg_index WHERE indrelid = 'trades'::regclass AND indisvalid AND NOT indisprimary`
	before := f.sql(indexed)
	moved := []string{", index: true", "", "type: integer", "type: integer, index: true"}
	f.Must(f.run(moved...))
	after := f.sql(indexed)
	if !slices.Equal(lacking(after, before), []string{"who"}) || !slices.Equal(lacking(before, after), []string{"n"}) {
		t.Errorf("the indexes were on %q, and are on %q", before, after)
	}

	// A concurrent build that is cut short leaves an index that is not valid.
	f.sql("UPDATE pg_index SET indisvalid = false WHERE indrelid = 'trades'::regclass AND pg_get_indexdef(indexrelid, 1, true) = 'n'")
	f.Must(f.run(moved...))
	f.expect("SELECT count(*) FROM ("+indexed+") AS i (key) WHERE key = 'n'", "1")
}

func TestANewIndexComesWithStatistics(t *testing.T) {
	f := newFixture(t, "")
	const analyzed = `SELECT attname FROM pg_stats WHERE schemaname = 'public' AND tablename = 'trades' AND attname IN ('n', 'who') ORDER BY attname`
	f.expect(analyzed, "who")
	f.Must(f.run("events: {a: 1}", "events: {a: 1}\n    indexes: [[n, who], [n]]"))
	f.expect(analyzed, "n", "who")
}
