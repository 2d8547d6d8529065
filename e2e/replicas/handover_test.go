package replicas

import (
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/testkit"
)

// With -v, each case logs the time from the signal until every stream has committed a newer block.
func TestHandover(t *testing.T) {
	for name, signal := range map[string]syscall.Signal{"SIGTERM": syscall.SIGTERM, "SIGKILL": syscall.SIGKILL, "SIGSTOP": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, 4)
			first := f.start()
			first.WaitSynced()
			second := f.start()
			f.waitForShares(second, 2)

			release := f.holdWritersInMidTransaction()
			began := time.Now()
			first.Signal(signal)
			release()
			f.mine()
			f.waitForHeight(f.height())
			t.Logf("handover took %s", time.Since(began).Round(10*time.Millisecond))
			f.waitForShares(second, 1)

			switch signal {
			case syscall.SIGTERM:
				if result := first.Wait(); result.Code != 0 {
					t.Errorf("exit %d", result.Code)
				}
			case syscall.SIGSTOP:
				// It wakes with a half-sent block that its successor has since written.
				first.Signal(syscall.SIGCONT)
				f.waitForShares(second, 2)
			}
			f.mine()
			f.expectExact()
		})
	}
}

// holdWritersInMidTransaction mines a block, and returns once a writer of each source is blocked in committing it.
func (f fleet) holdWritersInMidTransaction() (release func()) {
	ctx := f.t.Context()
	conn, err := pgx.Connect(ctx, f.DatabaseURL)
	if err != nil {
		f.t.Fatal(err)
	}
	lock := "BEGIN"
	for i := range f.streams {
		lock += "; LOCK " + streamName(i) + " IN SHARE MODE"
	}
	if _, err := conn.Exec(ctx, lock); err != nil {
		f.t.Fatal(err)
	}
	f.mine()
	testkit.Eventually(f.t, "the writers to block", func() bool {
		blocked := f.Rows("SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'")
		return len(blocked) >= f.sources()
	})
	return func() { _ = conn.Close(ctx) }
}

func TestRollingUpdateEndsOnTheNewConfig(t *testing.T) {
	f := newFleet(t, 4)
	f.WriteFile("new.yaml", f.config("extra_columns: {doubled: {sql: value * 2, type: numeric}}"))
	stop := f.keepMining()
	old := []*testkit.Process{f.start(), f.start()}
	f.waitForShares(old[0], 2)

	const tables = "SELECT attrelid FROM pg_attribute JOIN pg_class c ON c.oid = attrelid WHERE attname = 'doubled' AND relnamespace = 'public'::regnamespace ORDER BY 1"
	updated := f.start("run", "-c", "new.yaml")
	testkit.Eventually(t, "the new column, while the old replicas live", func() bool { return len(f.Rows(tables)) == f.streams })
	swapped := f.Rows(tables)
	// A swap back and forth would show as other tables under the same names.
	expectNoSwap := func() {
		t.Helper()
		f.waitForHeight(f.height() + 15)
		f.expectRows(tables, swapped)
	}

	old[0].Kill()
	old[0] = f.start() // an old pod that restarts is the newest process, but not the newest config
	expectNoSwap()
	old[0].Stop()
	f.start("run", "-c", "new.yaml")
	old[1].Stop()
	f.waitForShares(updated, 2)
	expectNoSwap()
	stop()
	f.expectExact()
	f.expectRows("SELECT count(*) FROM token_00 WHERE doubled IS DISTINCT FROM value * 2", []string{"0"})
}

func TestRollbackAppliesOnceTheNewReplicasHaveGone(t *testing.T) {
	f := newFleet(t, 1)
	f.WriteFile("new.yaml", f.config("where: value < 0"))
	f.start().WaitSynced()
	updated := f.start("run", "-c", "new.yaml")
	rows := func(n int) func() bool { return func() bool { return len(f.Rows("SELECT 1 FROM token_00")) == n } }
	testkit.Eventually(t, "the new filter", rows(0))
	updated.Stop()
	testkit.Eventually(t, "the old rows", rows(1))
	f.expectExact()
}
