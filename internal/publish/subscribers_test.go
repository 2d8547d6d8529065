package publish_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/store/storetest"
	"github.com/indexerd/indexerd/internal/testkit"
)

// subscribe returns the URL of a database that has the fixture's schemas, and subscribes to its publication.
func (f *fixture) subscribe() string {
	subscriber := testkit.Postgres(f.T)
	testkit.RunTool(f.T, f.pgDump("--schema-only", "--no-publications"), testkit.PostgresTool(f.T, "psql"), "--set=ON_ERROR_STOP=1", subscriber)
	// A subscription cannot make its own slot in the same cluster.
	f.sql("SELECT FROM pg_create_logical_replication_slot('$owner', 'pgoutput')")
	testkit.Rows(f.T, subscriber, f.roles.Replace("CREATE SUBSCRIPTION copy CONNECTION '"+f.superuser+"' PUBLICATION feed WITH (create_slot = false, slot_name = $owner)"))
	f.T.Cleanup(func() { testkit.Rows(f.T, subscriber, "DROP SUBSCRIPTION copy") })
	testkit.Eventually(f.T, "the first copy", func() bool {
		return len(testkit.Rows(f.T, subscriber, "SELECT 1 FROM pg_subscription_rel WHERE srsubstate NOT IN ('s', 'r')")) == 0
	})
	return subscriber
}

func (f *fixture) pgDump(args ...string) string {
	return testkit.RunTool(f.T, "", testkit.PostgresTool(f.T, "pg_dump"), append(args, f.superuser)...)
}

// expectExact changes some rows, and waits until the subscriber has just the publisher's.
func (f *fixture) expectExact(subscriber string) {
	f.T.Helper()
	f.extend(3)
	f.Must(f.trades.TryWrite(store.Heights(f.height-2, f.height), store.Progress{}, storetest.Event(f.height, 0, `{"n": 100}`)))
	// A query of several tables could deadlock with the subscriber's worker, which truncates them in its own order.
	differs := func(table string) bool {
		rows := "SELECT to_jsonb(t) FROM " + table + " t ORDER BY 1"
		return !slices.Equal(testkit.Rows(f.T, subscriber, rows), f.sql(rows))
	}
	testkit.Eventually(f.T, "an exact copy", func() bool { return !slices.ContainsFunc([]string{"trades", "totals", "overall"}, differs) })
}

// follow takes the steps that a waiting swap names, and swaps.
func (f *fixture) follow(waiting error, subscriber string) {
	f.T.Helper()
	for waiting != nil {
		f.expectError(waiting, "waits for its subscribers")
		_, steps, _ := strings.Cut(waiting.Error(), "On each subscriber run:")
		there, here, _ := strings.Cut(steps, "Then run here:")
		testkit.Rows(f.T, subscriber, there)
		f.sql(here)
		waiting = f.swap()
	}
}

func TestASubscriberEndsExactAfterRebuilds(t *testing.T) {
	for _, published := range []string{"TABLE trades, totals, overall", "TABLES IN SCHEMA public", "ALL TABLES"} {
		t.Run(published, func(t *testing.T) {
			everything := published == "ALL TABLES"
			create := "CREATE PUBLICATION feed FOR " + published + "; "
			var f *fixture
			if everything {
				f = newFixture(t, create)
			} else {
				f = newFixture(t, "")
				f.sql(create)
			}
			if strings.HasPrefix(published, "TABLE ") {
				f.sql("ALTER PUBLICATION feed OWNER TO $owner")
			}
			subscriber := f.subscribe()
			f.expectExact(subscriber)

			waiting := f.run(fewerRows...)
			if (waiting != nil) != everything {
				t.Fatalf("a rebuild with the same columns: %v", waiting)
			}
			f.follow(waiting, subscriber)
			f.expectExact(subscriber)

			waiting = f.run(slices.Concat(columnInFront, otherSelector)...)
			f.expectError(waiting, "ADD COLUMN IF NOT EXISTS first bigint")
			f.follow(waiting, subscriber)
			f.expectExact(subscriber)
		})
	}
}

func TestASwapWaitsForAPublicationThatSendsNoTruncate(t *testing.T) {
	f := newFixture(t, "")
	f.sql("SET ROLE $owner; CREATE PUBLICATION feed FOR TABLE trades WITH (publish = 'insert, delete')")
	f.Must(f.run(columnInFront...)) // nobody subscribes yet
	f.sql("SELECT FROM pg_create_logical_replication_slot('$owner', 'pgoutput')")
	f.expectError(f.run(slices.Concat(columnInFront, fewerRows)...), "publication feed", "add truncate")
	f.sql("ALTER PUBLICATION feed SET (publish = 'insert, delete, truncate')")
	f.Must(f.swap())
}
