package publish

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/pg/attachment"
	"github.com/indexerd/indexerd/internal/store"
)

// Logical replication sends changes of rows under their table's name, and nothing of a swap. So a swap sends subscribers
// a TRUNCATE and all new rows. It sends no DDL either, so a swap that changes the table's shape waits for a person.

// A publication is one that has a table.
type publication struct {
	Name string
	// Truncates says that a subscriber that is sent the table's rows is also sent its TRUNCATE.
	Truncates bool
	// HasAside says that the tables of the bookkeeping schema are published too, and so those that are being built.
	HasAside bool
}

// subscribedPublications returns the publications of a name in the users' schema. There are none unless the database has a subscriber.
func subscribedPublications(ctx context.Context, tx *pg.Tx, name string) ([]publication, error) {
	found, err := pg.Collect(ctx, tx, pgx.RowToStructByPos[publication], `
		SELECT pubname::text, pubtruncate OR NOT pubinsert, puballtables OR to_regnamespace($3) = ANY (schemas)
		FROM pg_publication p, LATERAL (SELECT ARRAY(SELECT pnnspid FROM pg_publication_namespace WHERE pnpubid = p.oid)) AS published (schemas)
		WHERE (puballtables OR to_regnamespace($2) = ANY (schemas) OR p.oid IN (SELECT prpubid FROM pg_publication_rel WHERE prrelid = to_regclass($1)))
			AND EXISTS (SELECT FROM pg_replication_slots WHERE slot_type = 'logical' AND database = current_database())`,
		tx.Public(name), pg.Quote(tx.Schema), pg.Quote(tx.Book))
	if err != nil {
		return nil, fmt.Errorf("listing the publications of %s: %w", name, err)
	}
	return found, nil
}

// awaitSubscribers fails, with the steps to take, while subscribers could not follow the swap.
func (s swap) awaitSubscribers(ctx context.Context, tx *pg.Tx) error {
	publications, err := subscribedPublications(ctx, tx, s.old.name)
	if err != nil || len(publications) == 0 {
		return err
	}
	for _, p := range publications {
		if !p.Truncates {
			return pg.Permanent("the swap of %s waits, since the subscribers of the publication %s would keep the old rows beside the new; "+
				"add truncate to its publish parameter, or take the table out of it", s.old.name, p.Name)
		}
	}
	var confirmed bool
	err = tx.Scan(ctx, tx.SQL("WITH used AS (DELETE FROM book.subscribers_ready WHERE build = $1 RETURNING 1) SELECT EXISTS (TABLE used)"), []any{s.id}, &confirmed)
	if err != nil || confirmed {
		return err
	}
	steps, err := s.subscribersSteps(ctx, tx, slices.ContainsFunc(publications, func(p publication) bool { return p.HasAside }))
	if err != nil || len(steps) == 0 {
		return err
	}
	return pg.Permanent("the swap of %s waits for its subscribers, which logical replication sends no DDL. On each subscriber run: %s; "+
		"Then run here: INSERT INTO %s VALUES (%d);", s.old.name, strings.Join(steps, "; "), pg.Quote(tx.Book, "subscribers_ready"), s.id)
}

// A shape is what a subscriber's table must have in common with the published one.
type shape struct {
	columns []shapeColumn
	// key is the definition of the unique index, from its list of columns on.
	key string
}

type shapeColumn struct {
	Name, Type string
	NotNull    bool
}

func readShape(ctx context.Context, tx *pg.Tx, table string, id int64) (s shape, err error) {
	pg.Gather(tx.Queue(`SELECT quote_ident(attname), format_type(atttypid, atttypmod), attnotnull FROM pg_attribute
		WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum`, table), &s.columns, pgx.RowToStructByPos[shapeColumn])
	err = tx.Scan(ctx, `SELECT string_agg(pg_get_indexdef(indexrelid, n, true), ', ' ORDER BY n)
		FROM pg_index JOIN pg_class i ON i.oid = indexrelid, generate_series(1, indnatts) AS n
		WHERE indrelid = to_regclass($1) AND relname = $2`, []any{table, store.KeyIndex(id)}, &s.key)
	if err != nil {
		return s, fmt.Errorf("reading the shape of %s: %w", table, err)
	}
	return s, nil
}

func (s shape) column(name string) (shapeColumn, bool) {
	i := slices.IndexFunc(s.columns, func(c shapeColumn) bool { return c.Name == name })
	if i < 0 {
		return shapeColumn{}, false
	}
	return s.columns[i], true
}

// subscribersSteps returns the DDL after which a subscriber can take the new table's rows. What SQL cannot say is a comment.
func (s swap) subscribersSteps(ctx context.Context, tx *pg.Tx, asideIsPublished bool) ([]string, error) {
	table, aside := tx.Public(s.old.name), store.Aside(tx.DB, s.id)
	old, err := readShape(ctx, tx, table, s.old.id)
	if err != nil {
		return nil, err
	}
	next, err := readShape(ctx, tx, aside, s.id)
	if err != nil {
		return nil, err
	}
	var steps []string
	if asideIsPublished {
		columns := pg.Join(next.columns, ", ", func(c shapeColumn) string { return c.Name + " " + c.Type })
		steps = append(steps, "CREATE SCHEMA IF NOT EXISTS "+pg.Quote(tx.Book), "CREATE TABLE IF NOT EXISTS "+aside+" ("+columns+")")
	}
	for _, change := range columnChanges(old, next) {
		steps = append(steps, "ALTER TABLE "+table+" "+change)
	}
	if old.key != next.key {
		steps = append(steps, fmt.Sprintf("/* once the swap is done, empty %s and make (%s) its key */", table, next.key))
	}
	if s.old.name != s.name {
		steps = append(steps, fmt.Sprintf("/* once the swap is done: ALTER TABLE %s RENAME TO %s */", table, pg.Quote(s.name)))
	}
	return steps, nil
}

// columnChanges leaves a table able to take the rows of both shapes, as far as that is possible, since the old table is still written.
func columnChanges(old, next shape) (changes []string) {
	for _, c := range next.columns {
		before, existed := old.column(c.Name)
		switch {
		case !existed:
			changes = append(changes, "ADD COLUMN IF NOT EXISTS "+c.Name+" "+c.Type)
		case before.Type != c.Type:
			changes = append(changes, fmt.Sprintf("ALTER COLUMN %s TYPE %s USING %[1]s::text::%[2]s", c.Name, c.Type))
		}
	}
	for _, c := range old.columns {
		after, _ := next.column(c.Name)
		if c.NotNull && !after.NotNull {
			changes = append(changes, "ALTER COLUMN "+c.Name+" DROP NOT NULL")
		}
	}
	return changes
}

// resend sends subscribers a TRUNCATE and all rows of the new table, while the name is free.
// A stand-in takes the name for that, since it has no indexes to update and no triggers to fire.
func (s swap) resend(ctx context.Context, tx *pg.Tx, publications attachment.List) error {
	standIn, aside := tx.Public(s.name), store.Aside(tx.DB, s.id)
	if err := tx.Exec(ctx, "CREATE TABLE "+standIn+" (LIKE "+aside+")"); err != nil {
		return fmt.Errorf("making a stand-in for %s: %w", s.name, err)
	}
	if err := publications.PutOn(ctx, tx, attachment.Relation{Name: standIn}); err != nil {
		return err
	}
	tx.AllowScans()
	if err := tx.Exec(ctx, "TRUNCATE "+standIn, "INSERT INTO "+standIn+" TABLE "+aside, "DROP TABLE "+standIn); err != nil {
		return fmt.Errorf("sending the rows of %s to its subscribers: %w", s.name, err)
	}
	return nil
}
