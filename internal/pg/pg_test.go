package pg_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/testkit"
)

// A server is a database with a table `t`, and a role that owns both.
type server struct {
	t                    *testing.T
	superuser, role, url string
}

func newServer(t *testing.T) server {
	t.Parallel()
	s := server{t: t, superuser: testkit.Postgres(t)}
	s.role, s.url = testkit.Owner(t, s.superuser)
	s.sql("SET ROLE " + s.role + "; CREATE TABLE t (n integer CHECK (n > 0))")
	return s
}

func (s server) sql(sql string) []string { return testkit.Rows(s.t, s.superuser, sql) }

// open has a timeout that no test outlasts.
func (s server) open(url string) *pg.DB {
	db, err := pg.Open(s.t.Context(), config.Database{URL: url, Schema: "public", Timeout: time.Hour})
	s.must(err)
	s.t.Cleanup(db.Close)
	return db
}

func (s server) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s server) exec(db *pg.DB, sql string) error {
	return db.InTx(s.t.Context(), "testing", func(ctx context.Context, tx *pg.Tx) error { return tx.Exec(ctx, sql) })
}

func (s server) awaitLockWaiters(want int) {
	testkit.Eventually(s.t, "transactions to wait for a lock", func() bool {
		return len(s.sql("SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'")) == want
	})
}

// directAndPooled runs a test with the role's own URL, and with one that goes through PgBouncer.
func directAndPooled(t *testing.T, test func(s server, url string)) {
	t.Run("direct", func(t *testing.T) {
		s := newServer(t)
		test(s, s.url)
	})
	t.Run("pooled", func(t *testing.T) {
		s := newServer(t)
		test(s, testkit.PgBouncer(t, s.url, 12))
	})
}

func TestTransactionsThatAreStuckOnLocksStarveNoOthers(t *testing.T) {
	directAndPooled(t, func(s server, url string) {
		db := s.open(url)
		release := testkit.Hold(s.t, s.superuser, "LOCK t")
		var stuck errgroup.Group
		for range 8 {
			// All but one wait behind another of the replica's own.
			stuck.Go(func() error { return s.exec(db, "DO $$ BEGIN PERFORM pg_advisory_xact_lock(1); LOCK t; END $$") })
		}
		s.awaitLockWaiters(8)
		s.must(s.exec(db, "SELECT 1"))
		release()
		err := stuck.Wait()
		if err == nil || !strings.Contains(err.Error(), "gave up waiting for a lock") || pg.IsPermanent(err) {
			s.t.Errorf("got %v, want an error that names the lock and may pass", err)
		}
	})
}

func TestTransactionsThatWaitForEachOtherAreLeftAlone(t *testing.T) {
	s := newServer(t)
	db := s.open(s.url)
	var all errgroup.Group
	for range 12 {
		all.Go(func() error { return s.exec(db, "SELECT pg_advisory_xact_lock(1), pg_sleep(0.2)") })
	}
	s.must(all.Wait())
}

func TestAReplicaLeavesRoomUnderTheRolesLimit(t *testing.T) {
	s := newServer(t)
	s.sql("ALTER ROLE " + s.role + " CONNECTION LIMIT 10")
	load := func(replicas ...*pg.DB) {
		var all errgroup.Group
		for _, db := range slices.Repeat(replicas, 20) {
			all.Go(func() error { return s.exec(db, "SELECT pg_sleep(0.05)") })
		}
		s.must(all.Wait())
	}
	first, second, third := s.open(s.url), s.open(s.url), s.open(s.url)
	load(first)
	connections := len(s.sql("SELECT 1 FROM pg_stat_activity WHERE usename = '" + s.role + "'"))
	if connections > 6 {
		t.Errorf("the pools have %d connections, which leaves too few for GraphQL, notifications and a command", connections)
	}
	s.must(errors.Join(s.exec(second, "SELECT"), s.exec(third, "SELECT")))
	load(first, second, third)
}

func TestTheRolesTimeoutsCutNothingShort(t *testing.T) {
	directAndPooled(t, func(s server, url string) {
		s.sql("CREATE FUNCTION slow(n integer) RETURNS integer IMMUTABLE LANGUAGE sql AS 'SELECT n FROM pg_sleep(4.5)'; INSERT INTO t VALUES (1)")
		timeouts := s.sql("SELECT name FROM pg_settings WHERE name IN ('statement_timeout', 'transaction_timeout', 'lock_timeout')")
		for _, name := range timeouts {
			s.sql(fmt.Sprintf("ALTER ROLE %s SET %s = '4s'", s.role, name)) // enough for any statement but the slow ones
		}
		db := s.open(url)
		s.must(s.exec(db, "SELECT slow(1)"))
		s.must(db.ExecAlone(s.t.Context(), "job", "indexing", "CREATE INDEX CONCURRENTLY ON t (slow(n))"))
		if !pg.HasCode(db.ExecAlone(s.t.Context(), "job", "indexing", "CREATE INDEX CONCURRENTLY ON t ((1 / (n - 1)))"), pg.CodeBadData) {
			s.t.Error("a statement's error was lost")
		}
		// The pooler takes its sessions in turns.
		for range 12 {
			got := testkit.Rows(s.t, url, "SHOW statement_timeout")[0]
			if got != "4s" {
				s.t.Errorf("a later client's statement_timeout is %s", got)
			}
		}
	})
}

func TestNoStatementIsCompiled(t *testing.T) {
	directAndPooled(t, func(s server, url string) {
		const failIfCompiled = "SELECT 1 / (current_setting('jit') = 'off')::int"
		db := s.open(url)
		s.must(s.exec(db, failIfCompiled))
		batch := &pgx.Batch{}
		batch.Queue(failIfCompiled)
		s.must(db.Control(s.t.Context(), "testing", batch))
	})
}

func TestAReadOnlySessionIsNotUsedAgain(t *testing.T) {
	s := newServer(t)
	const insert = "INSERT INTO t VALUES (1)"
	for name, write := range map[string]func(*pg.DB) error{
		"a transaction":    func(db *pg.DB) error { return s.exec(db, insert) },
		"a lone statement": func(db *pg.DB) error { return db.ExecAlone(t.Context(), "job", "testing", insert) },
		"a control message": func(db *pg.DB) error {
			return db.Control(t.Context(), "testing", &pgx.Batch{QueuedQueries: []*pgx.QueuedQuery{{SQL: insert}}})
		},
	} {
		s.sql("ALTER ROLE " + s.role + " SET default_transaction_read_only = on")
		db := s.open(s.url)
		err := write(db)
		if !pg.HasCode(err, pg.CodeReadOnly) || pg.IsPermanent(err) {
			t.Errorf("%s: got %v, want an error that may pass", name, err)
		}
		s.sql("ALTER ROLE " + s.role + " RESET ALL")
		s.must(write(db))
	}
}

func TestSiftAppliesAllRowsButTheRefused(t *testing.T) {
	s := newServer(t)
	refusals, err := pg.Read(t.Context(), s.open(s.url), "testing", func(ctx context.Context, tx *pg.Tx) ([]pg.Refusal[int], error) {
		return pg.Sift(ctx, tx, []int{1, -2, 3, 4, -5}, func(rows []int) error {
			tx.Queue("INSERT INTO t SELECT unnest($1::integer[])", rows)
			return nil
		})
	})
	s.must(err)
	refused := pg.Array(refusals, func(r pg.Refusal[int]) int { return r.Row })
	kept := s.sql("TABLE t ORDER BY 1")
	if !slices.Equal(refused, []int{-2, -5}) || !slices.Equal(kept, []string{"1", "3", "4"}) {
		t.Errorf("refused %v, and kept %v", refused, kept)
	}
}

func TestAChangeToTheLayoutStepsBackUntilAReaderHasGone(t *testing.T) {
	s := newServer(t)
	db := s.open(s.url)
	release := testkit.Hold(t, s.superuser, "TABLE t")
	tries := 0
	s.must(db.Rearrange(t.Context(), []string{"t"}, func(ctx context.Context, turn pg.Turn) error {
		tries++
		if tries == 3 {
			release()
		}
		return db.InTx(ctx, "testing", turn.Wrap(func(ctx context.Context, tx *pg.Tx) error { return tx.Exec(ctx, "DROP TABLE t") }))
	}))
	if tries < 3 {
		t.Errorf("it took %d tries", tries)
	}
}

func TestAPageOfATableThatIsBeingLoadedReadsOnlyItsOwnRows(t *testing.T) {
	s := newServer(t)
	s.sql(`CREATE TABLE loaded (n bigint PRIMARY KEY, data text) WITH (autovacuum_enabled = off);
		INSERT INTO loaded SELECT n, md5(n::text) FROM generate_series(1, 100000) AS n`)
	const (
		page = "SELECT n FROM loaded WHERE n > $1 AND n <= $2 ORDER BY n LIMIT 1000"
		read = "SELECT pg_stat_get_xact_tuples_returned('loaded_pkey'::regclass)"
	)
	var byPage, byBoth int
	s.must(s.open(s.superuser).InTx(t.Context(), "testing", func(ctx context.Context, tx *pg.Tx) error {
		_, err := pg.CollectPage(ctx, tx, pgx.RowTo[int], page, 0, 100_000)
		s.must(err)
		s.must(tx.Scan(ctx, read, nil, &byPage))
		_, err = pg.Collect(ctx, tx, pgx.RowTo[int], page, 0, 100_000)
		s.must(err)
		return tx.Scan(ctx, read, nil, &byBoth)
	}))
	if byPage != 1000 || byBoth != 101_000 {
		t.Errorf("the page read %d rows, and the plain query after it %d", byPage, byBoth-byPage)
	}
}

func TestOnlyRoutinesArePreparedAndNeverBehindAPooler(t *testing.T) {
	directAndPooled(t, func(s server, url string) {
		db := s.open(url)
		var prepared []string
		s.must(db.InTx(s.t.Context(), "repeating", func(ctx context.Context, tx *pg.Tx) (err error) {
			for range 3 {
				tx.Queue(tx.Routine("INSERT INTO t VALUES (1)"))
				tx.Queue(tx.SQL("INSERT INTO t VALUES (2)"))
			}
			prepared, err = pg.Collect(ctx, tx, pgx.RowTo[string], "SELECT statement FROM pg_prepared_statements WHERE statement LIKE 'INSERT%'")
			return err
		}))
		var want []string
		if url == s.url {
			want = []string{"INSERT INTO t VALUES (1)"}
		}
		if sum := s.sql("SELECT sum(n) FROM t"); !slices.Equal(prepared, want) || sum[0] != "9" {
			s.t.Errorf("prepared %q, and inserted %s", prepared, sum)
		}
	})
}
