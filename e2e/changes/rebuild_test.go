package changes_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/testkit"
)

func TestAColumnIsAddedToAMillionRowsWhileReadersGoOn(t *testing.T) {
	const rows = 1_000_000
	f := newFixture(t, rows/500, 500)
	f.once()
	f.Exec("CREATE VIEW mine AS SELECT _height FROM transfers")
	reading, stop := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	for _, query := range []string{
		"SELECT count(*) FROM mine",
		"SELECT sum(_rows)::bigint FROM received WHERE EXISTS (SELECT FROM transfers WHERE _height = 2000) AND EXISTS (SELECT FROM big)",
	} {
		conn, err := pgx.Connect(t.Context(), f.DatabaseURL)
		if err != nil {
			t.Fatal(err)
		}
		readers.Go(func() {
			defer func() { _ = conn.Close(t.Context()) }()
			for count := 0; reading.Err() == nil; time.Sleep(10 * time.Millisecond) {
				if err := conn.QueryRow(t.Context(), query).Scan(&count); err != nil || count != rows {
					t.Errorf("%s: got %d, %v", query, count, err)
					return
				}
			}
		})
	}
	f.edit("value: data.value", addColumn)
	f.onceWithoutHistory()
	stop()
	readers.Wait()
	f.expectCount(`transfers WHERE "from" IS NOT NULL`, rows)
	f.expectExactRollup()
}

func TestCheckPrintsThePlan(t *testing.T) {
	f := newFixture(t, 20, 1)
	f.expectExit(0, "check", "created")
	f.expect("SELECT count(*) FROM pg_namespace WHERE nspname = 'public_indexerd'", "0")
	f.once()
	for _, c := range []struct{ old, new, plan, why string }{
		{"to: {path: data.to, index: true}\n      value: data.value", "value: data.value # moved\n      to: {index: true, path: data.to}", "unchanged", ""},
		{"source: eth", "source: eth\n    end: 500", "unchanged", ""},
		{"source: eth", "source: eth\n    indexes: [[value]]", "reindexed", "1 to build"},
		{"value: data.value", addColumn, "rebuilt from raw", "column from is new"},
		{"source: eth", "source: eth\n    where: value > 3", "rebuilt from raw", "where changed"},
		{"source: eth", "source: eth\n    start: 5", "rebuilt from raw", "start changed"},
		{"source: eth", "source: eth\n    end: 5", "rebuilt from raw", "end was lowered"},
		{"0x1111", "0x2222", "refetched", "something else"},
	} {
		f.edit(c.old, c.new)
		f.expectExit(0, "check", c.plan, c.why)
	}
}

func TestStartAndEndMoveWithinRawRecords(t *testing.T) {
	f := newFixture(t, 20, 1)
	f.once()
	for _, c := range [][2]string{{"start: 5\n    end: 10", "5|10|6"}, {"start: 5\n    end: 15", "5|15|11"}, {"start: 2", "2|20|19"}} {
		f.edit("source: eth", "source: eth\n    "+c[0])
		f.onceWithoutHistory()
		f.expect("SELECT min(_height), max(_height), count(*) FROM transfers", c[1])
		f.expectExactRollup()
	}
}

func TestARebuildNeedsNoNode(t *testing.T) {
	f := newFixture(t, 20, 1)
	f.once()
	f.server.Close()
	f.edit("value: data.value", addColumn)
	f.Start()
	testkit.Eventually(t, "the new column", func() bool { return len(f.TryRows(`SELECT "from" FROM transfers`)) == 20 })
}

func TestASwapKeepsWhatUsersAttached(t *testing.T) {
	f := newFixture(t, 60, 1)
	f.once()
	role := f.Rows("SELECT current_database() || '_reader'")[0]
	f.Exec(strings.ReplaceAll(`CREATE ROLE reader; GRANT SELECT ON transfers, big, bigger TO reader; GRANT SELECT (total) ON received TO reader;
		CREATE VIEW mine WITH (security_barrier) AS SELECT value FROM transfers; CREATE VIEW my_totals AS SELECT total FROM received;
		CREATE INDEX my_index ON transfers (value); ALTER TABLE transfers ADD CONSTRAINT my_check CHECK (value >= 0);
		ALTER TABLE transfers ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON transfers FOR SELECT TO reader USING (_height <= 3);
		CREATE TRIGGER my_trigger BEFORE UPDATE ON transfers FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
		CREATE PUBLICATION my_publication FOR TABLE transfers`, "reader", role))
	// A column in front changes the columns of the config's views, so those are dropped and made again.
	f.edit("to: {path", "from: data.from\n      to: {path")
	f.mine(1, 1)
	f.once()
	f.expectCount("mine", 61)
	f.expect("SELECT sum(total) FROM my_totals", fmt.Sprint(61*62/2))
	f.expect(`SELECT count("from") FROM big`, "11")
	f.expect("SELECT reloptions::text FROM pg_class WHERE relname = 'mine'", "{security_barrier=true}")
	f.expect(`SELECT (SELECT tablename FROM pg_indexes WHERE indexname = 'my_index'), (SELECT conrelid::regclass FROM pg_constraint WHERE conname = 'my_check'),
		(SELECT tgrelid::regclass FROM pg_trigger WHERE tgname = 'my_trigger'), (SELECT tablename FROM pg_publication_tables)`, "transfers|transfers|transfers|transfers")
	f.expect("SET ROLE "+role+"; SELECT (SELECT count(*) FROM transfers), (SELECT n FROM bigger), (SELECT count(total) FROM received)", "3|11|5")
	f.expectCount("pg_tables WHERE tablename LIKE 'ixd%'", 0)
}

func TestASwapThatWouldBreakAUsersViewIsRefused(t *testing.T) {
	f := newFixture(t, 10, 1)
	f.edit("value: data.value", addColumn)
	f.once()
	for _, kind := range []string{"VIEW", "MATERIALIZED VIEW"} {
		f.Exec("CREATE " + kind + ` senders AS SELECT "from" FROM transfers`)
		f.edit()
		f.expectExit(1, "run --once", "view senders")
		f.expect(`SELECT count("from") FROM transfers`, "10")
		f.Exec("DROP " + kind + " senders")
	}
	f.onceWithoutHistory()
	f.expectCount("information_schema.columns WHERE column_name = 'from'", 0)
}

func TestATableOfTheUsersIsNeverTouched(t *testing.T) {
	f := newFixture(t, 10, 1)
	f.Exec("CREATE TABLE transfers AS SELECT 'mine' AS note")
	f.expectExit(1, "run --once", "indexerd did not create it")
	f.expect("TABLE transfers", "mine")
}

func TestADroppedTableComesBackFromRawRecords(t *testing.T) {
	f := newFixture(t, 60, 1)
	f.once()
	f.Exec("DROP TABLE transfers, received CASCADE")
	f.onceWithoutHistory()
	f.expect("TABLE bigger", "10")
	f.expectExactRollup()
}

func TestATableIsRenamed(t *testing.T) {
	f := newFixture(t, 60, 1)
	f.once()
	f.Exec("CREATE VIEW mine AS SELECT value FROM transfers")
	f.edit("source: eth", "source: eth\n    table: moves", "FROM transfers", "FROM moves")
	f.onceWithoutHistory()
	f.expect("SELECT to_regclass('transfers') IS NULL, (SELECT count(*) FROM moves), (SELECT count(*) FROM mine), (TABLE bigger)", "t|60|60|10")
}

func TestFixingAColumnRecoversTheQuarantine(t *testing.T) {
	f := newFixture(t, 300, 1)
	f.edit("value: data.value", "value: data.value\n      tiny: {sql: value::smallint * 200::smallint}")
	f.once()
	f.expectCount("transfers", 163)
	f.expectExit(0, "quarantine", `"height":164`, "smallint out of range")
	f.edit()
	f.onceWithoutHistory()
	f.expectCount("transfers", 300)
	if printed := f.MustRun("quarantine", "transfers").Stdout; printed != "" {
		t.Errorf("still quarantined: %s", printed)
	}
}

func TestRetiredDataComesBackUntilItIsPruned(t *testing.T) {
	f := newFixture(t, 20, 1)
	other := []string{"0x1111", "0x2222"}
	f.once()
	f.expectExit(0, "prune", "nothing to prune")
	f.edit(other...)
	f.once()
	f.expectCount("transfers", 0)
	f.expectCount("received", 0)

	f.edit()
	f.expectExit(0, "check", "restored")
	f.onceWithoutHistory()
	f.expectCount("transfers", 20)
	f.expectExactRollup()

	f.expectExit(1, "prune", "dataset", "0x2222", " kB", "nothing was changed")
	f.expectCount("public_indexerd.datasets", 2)
	f.expectExit(0, "prune --yes", "Dropped")
	f.expectCount("public_indexerd.datasets", 1)
	f.expectExit(0, "verify transfers")
	f.edit(other...)
	f.expectExit(0, "check", "refetched")
}

func TestWhatLeavesTheConfigStaysUntilItIsPruned(t *testing.T) {
	f := newFixture(t, 20, 1)
	f.once()
	f.edit("  transfers:", "  moves:", base[strings.Index(base, "rollups:"):], "")
	f.once()
	f.expect("SELECT (SELECT count(*) FROM transfers), (SELECT count(*) FROM received), (TABLE bigger)", "20|5|0")
	f.expectExit(0, "prune --yes", "stream ", "rollup ", "view ")
	f.expect("SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'v')", "moves")
	f.expect("SELECT DISTINCT stream FROM public_indexerd.segments LEFT JOIN public_indexerd.datasets ON id = dataset", "moves")
}

func TestANodeBehindACheckpointWithoutAHashIsNoProgress(t *testing.T) {
	f := newFixture(t, 20, 1)
	f.edit("rollups:", "supervisor: {stale_after: 2s}\nrollups:")
	f.once()
	f.Exec("UPDATE public_indexerd.datasets SET height = 1e6, final_height = 1e6, tip = 1e6, hash = '', final_hash = ''")
	daemon := f.Start()
	testkit.Eventually(t, "the stream to go stale", func() bool {
		f.node.Mine()
		return daemon.Stream("transfers").Stale
	})
}

func TestAViewGainsTheColumnsOfTheViewThatItReads(t *testing.T) {
	f := newFixture(t, 60, 1)
	stacked := []string{"views:", "views:\n  biggest: SELECT * FROM big"}
	f.edit(stacked...)
	f.once()
	f.edit(append(stacked, "value: data.value", addColumn)...)
	f.once()
	f.expect(`SELECT count("from") FROM biggest`, "10")
}
