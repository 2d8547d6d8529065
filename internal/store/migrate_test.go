package store_test

import (
	"context"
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

// A running replica of format 1 waits for a preview, so the preview's cost must not grow with the tables.
func TestOnlyTheRealMigrationReadsTheTables(t *testing.T) {
	t.Parallel()
	url := testkit.Postgres(t)
	db := storetest.Open(t, url)
	db.Timeout = 10 * time.Second
	formatOne, err := os.ReadFile("migrations/0001.sql")
	if err != nil {
		t.Fatal(err)
	}
	testkit.Rows(t, url, db.SQL(`CREATE SCHEMA public_indexerd; CREATE TABLE book.format AS SELECT 1 AS version;`+string(formatOne)+`;
		INSERT INTO book.datasets (id, stream, fetch_key, start, height, final_height, tip) VALUES (1, 'notes', 'all', 0, 0, 0, 0);
		INSERT INTO book.builds (id, dataset, definition, height) VALUES (2, 1, '{"table": "notes", "columns": [{"name": "note", "type": "text"}]}', 0);
		CREATE TABLE notes AS SELECT U&'ab\FFFD' AS note;
		CREATE UNIQUE INDEX ixd_2_key ON notes (note)`))
	s := store.New(db, rollup.Upkeep{})

	release := testkit.Hold(t, url, "LOCK TABLE notes")
	err = s.Preview(t.Context(), "previewing", func(context.Context, *pg.Tx) error { return nil })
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
