package store

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/table"
)

// OwnedName is the name of a build's table while it is not serving.
func OwnedName(id int64) string { return fmt.Sprintf("ixd_%d", id) }

// OwnedPrefix begins the names of the indexes and constraints that indexerd gives a build's table.
func OwnedPrefix(id int64) string { return OwnedName(id) + "_" }

// KeyIndex is the name of the unique index that marks a table as that of a build.
func KeyIndex(id int64) string { return OwnedPrefix(id) + "key" }

// IndexName names one of a build's other indexes by what it holds, so that a change shows as one index missing and one too many.
func IndexName(id int64, words []string) string {
	const longestLabel = 30
	label := table.SnakeCase(strings.Join(words, "_"))
	label = strings.ToValidUTF8(label[:min(len(label), longestLabel)], "")
	return fmt.Sprintf("%s_%s_%s", OwnedName(id), label, table.Digest(words)[:6])
}

// Aside returns the qualified name of a build's table while it is not serving.
func Aside(db *pg.DB, id int64) string { return pg.Quote(db.Book, OwnedName(id)) }

// Owns reports whether the table of a name in the users' schema is the one that was made for a build.
func Owns(ctx context.Context, tx *pg.Tx, name string, id int64) (owns bool, err error) {
	err = tx.Scan(ctx, tx.Routine("SELECT EXISTS (SELECT FROM pg_index WHERE indexrelid = to_regclass($1) AND indrelid = to_regclass($2))"),
		[]any{tx.Public(KeyIndex(id)), tx.Public(cmp.Or(name, "-"))}, &owns)
	if err != nil {
		return false, fmt.Errorf("looking for the table %s: %w", name, err)
	}
	return owns, nil
}

// ReserveName fails if a table or view has the name in the users' schema, and otherwise prepares to give it to one.
func ReserveName(ctx context.Context, tx *pg.Tx, name string) error {
	// Someone may have dropped the schema, with its tables.
	if err := PrepareSchemas(ctx, tx); err != nil {
		return err
	}
	LockLongName(tx, name)
	var taken, ours bool
	err := tx.Scan(ctx, tx.SQL("SELECT to_regclass($1) IS NOT NULL, $2 IN (TABLE book.relations)"), []any{tx.Public(name), name}, &taken, &ours)
	switch {
	case err != nil:
		return fmt.Errorf("looking for the name %s: %w", name, err)
	case !taken:
		return nil
	case ours:
		return NameTaken(tx.Public(name))
	}
	return pg.Permanent("%s exists, and indexerd did not create it; choose another name or schema, or drop it", tx.Public(name))
}

// NameTaken is the error for a name that something else of indexerd's has.
func NameTaken(name string) error {
	return pg.Permanent("the name %s is taken by another stream, rollup, projection or view; if that has left the config, run `indexerd prune`", name)
}

// ClaimNames fails if any of the names that a derived table and its job need is that of a stream, or of another job or its table.
func ClaimNames(ctx context.Context, tx *pg.Tx, kind status.Kind, job string, names []string) error {
	taken, err := pg.Collect(ctx, tx, pgx.RowTo[string], tx.SQL(`SELECT stream FROM book.datasets WHERE stream = ANY ($1)
		UNION ALL SELECT name FROM book.derived WHERE name = ANY ($1) AND (kind, name) <> ($2, $3)
		UNION ALL SELECT t.name FROM book.projection_tables t JOIN book.streams s ON t.build IN (s.serving, s.next)
			WHERE t.name = ANY ($1) AND ('projection', s.name) <> ($2, $3)`), names, kind, job)
	if err != nil {
		return fmt.Errorf("looking for others of the same name: %w", err)
	}
	if len(taken) > 0 {
		return NameTaken(taken[0])
	}
	return nil
}

// LockLongName makes the tables that get the longest names take turns. PostgreSQL cuts
// such a name short to name the table's array type, and two transactions could pick the same.
func LockLongName(tx *pg.Tx, name string) {
	if len(name) >= pg.MaxNameBytes-1 {
		tx.LockName("long names of " + tx.Book)
	}
}

// dropOwned drops a serving table, unless someone has put their own in its place.
func dropOwned(ctx context.Context, tx *pg.Tx, name string, id int64) error {
	owned, err := Owns(ctx, tx, name, id)
	if !owned || err != nil {
		return err
	}
	return tx.Exec(ctx, "DROP TABLE "+tx.Public(name))
}

// DropTable drops a build's table, whether it is serving under a name or aside, and its quarantine.
func DropTable(ctx context.Context, tx *pg.Tx, name string, id int64) error {
	tx.Queue(tx.SQL("DELETE FROM book.quarantine WHERE build = $1"), id)
	err := dropOwned(ctx, tx, name, id)
	if err == nil {
		err = tx.Exec(ctx, "DROP TABLE IF EXISTS "+Aside(tx.DB, id))
	}
	if err != nil {
		return fmt.Errorf("dropping a table of %s: %w", name, err)
	}
	return nil
}

// RestartStreamsOf has the streams whose serving tables have some names start afresh, on whichever replica runs them.
func (s *Store) RestartStreamsOf(ctx context.Context, tables []string) error {
	return s.DB.InTx(ctx, "restarting the streams of "+strings.Join(tables, ", "), func(_ context.Context, tx *pg.Tx) error {
		tx.Queue(tx.SQL(`UPDATE book.streams SET epoch = epoch + 1 WHERE name IN (SELECT s.name FROM book.streams s
			JOIN book.builds b ON b.id = s.serving WHERE b.definition ->> 'table' = ANY ($1) ORDER BY s.name FOR UPDATE OF s)`), tables)
		return nil
	})
}
