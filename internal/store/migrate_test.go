package store_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/indexerd/indexerd/internal/derive/rollup"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/store/storetest"
	"github.com/indexerd/indexerd/internal/testkit"
)

// inFormatOne returns a store whose database has the empty bookkeeping of format 1.
func inFormatOne(t *testing.T) (s *store.Store, url string) {
	url = testkit.Postgres(t)
	db := storetest.Open(t, url)
	formatOne, err := os.ReadFile("migrations/0001.sql")
	if err != nil {
		t.Fatal(err)
	}
	testkit.Rows(t, url, db.SQL("CREATE SCHEMA public_indexerd; CREATE TABLE book.format AS SELECT 1 AS version;"+string(formatOne)))
	return store.New(db, rollup.Upkeep{}), url
}

func TestAMigrationOutlastsAReplicaThatLocksInAnyOrder(t *testing.T) {
	t.Parallel()
	for first, then := range map[string]string{"replicas": "streams", "builds": "streams", "streams": "leases", "heights": "replicas"} {
		t.Run(first+" then "+then, func(t *testing.T) {
			t.Parallel()
			s, url := inFormatOne(t)
			migrated := make(chan error, 1)
			err := s.DB.InTx(t.Context(), "being an older replica", func(ctx context.Context, tx *pg.Tx) error {
				if err := tx.Exec(ctx, "TABLE public_indexerd."+first); err != nil {
					return err
				}
				go func() { migrated <- s.Migrate(t.Context()) }()
				testkit.Eventually(t, "the migration to wait", func() bool {
					return len(testkit.Rows(t, url, "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'relation'")) > 0
				})
				return tx.Exec(ctx, "TABLE public_indexerd."+then)
			})
			if pg.HasCode(err, pg.CodeDeadlock) {
				err = nil // a replica tries again by itself
			}
			if err := errors.Join(err, <-migrated); err != nil {
				t.Error(err)
			}
		})
	}
}

// A running replica of format 1 waits for a preview, so the preview's cost must not grow with the tables.
func TestOnlyTheRealMigrationReadsTheTables(t *testing.T) {
	t.Parallel()
	s, url := inFormatOne(t)
	s.DB.Timeout = 10 * time.Second
	testkit.Rows(t, url, s.DB.SQL(`
		INSERT INTO book.datasets (id, stream, fetch_key, start, height, final_height, tip) VALUES (1, 'notes', 'all', 0, 0, 0, 0);
		INSERT INTO book.builds (id, dataset, definition, height) VALUES (2, 1, '{"table": "notes", "columns": [{"name": "note", "type": "text"}]}', 0);
		CREATE TABLE notes AS SELECT U&'ab\FFFD' AS note;
		CREATE UNIQUE INDEX ixd_2_key ON notes (note)`))

	release := testkit.Hold(t, url, "LOCK TABLE notes")
	err := s.Preview(t.Context(), "previewing", func(context.Context, *pg.Tx) error { return nil })
	release()
	if err != nil {
		t.Error(err)
	}

	if err := s.Migrate(t.Context()); err != nil {
		t.Fatal(err)
	}
	got := testkit.Rows(t, url, "SELECT outdated FROM public_indexerd.builds")
	if !slices.Equal(got, []string{"its text may have held NUL or invalid UTF-8"}) {
		t.Errorf("the table is outdated for %q", got)
	}
}
