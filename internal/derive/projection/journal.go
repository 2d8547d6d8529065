package projection

import (
	"context"
	"fmt"
	"strings"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/pg/attachment"
	"github.com/indexerd/indexerd/internal/store"
)

// The journal has an entry for each change to a row: its height, the row's key, and the row's old values, or NULL if it was new.
// It serves to undo heights, and to name the changed keys in the write log.

// heightSetting holds the height whose rows are being applied. While it is empty, as during an undo, nothing is journaled.
const heightSetting = "indexerd.height"

// journalTemplate takes an INSERT up to its last two values, the old key, the old row, and the new key.
const journalTemplate = `DECLARE
	applying bigint := nullif(current_setting('` + heightSetting + `', true), '');
BEGIN
	IF applying IS NULL THEN
		RETURN NULL;
	END IF;
	IF TG_OP <> 'INSERT' THEN
		%[1]s %[2]s, %[3]s);
	END IF;
	IF TG_OP = 'INSERT' OR TG_OP = 'UPDATE' AND %[4]s <> %[2]s THEN
		%[1]s %[4]s, NULL);
	END IF;
	RETURN NULL;
END`

// startJournal gives the tables their triggers. These run for every statement and row, so a backfill goes without them.
func (b *Build) startJournal(ctx context.Context, tx *pg.Tx) error {
	if b.journaled {
		return nil
	}
	for _, t := range b.Tables {
		id := b.TableIDs[t.Name]
		name := pg.Quote(tx.Book, store.OwnedPrefix(b.ID)+fmt.Sprint("journal_", id)) + "()"
		insert := fmt.Sprintf("INSERT INTO %s (build, owner, height, key, old) VALUES (%d, %d, applying,", tx.SQL("book.journal"), b.ID, id)
		body := fmt.Sprintf(journalTemplate, insert, texts("OLD.", t.Key), texts("OLD.", t.Names()), texts("NEW.", t.Key))
		err := tx.Exec(ctx,
			function(name+" RETURNS trigger", body),
			fmt.Sprintf("CREATE TRIGGER %s AFTER INSERT OR UPDATE OR DELETE ON %s FOR EACH ROW EXECUTE FUNCTION %s", attachment.JournalTrigger, b.Table(t.Name), name),
			store.Guard(tx.DB, b.Table(t.Name), store.AllWrites))
		if err != nil {
			return fmt.Errorf("starting the journal of %s: %w", t.Name, err)
		}
	}
	tx.Queue(tx.SQL("UPDATE book.projections SET journaled = true WHERE id = $1"), b.ID)
	b.journaled = true
	return nil
}

// logKeys tells the tables' followers of the keys that changed in some heights.
func (b *Build) logKeys(tx *pg.Tx, above, through int64) {
	if !b.isFollowed() {
		return
	}
	for _, t := range b.Tables {
		store.LogKeys(tx, t.Name, tx.SQL("SELECT DISTINCT to_json(key)::text FROM book.journal WHERE build = $2 AND owner = $3 AND height > $4 AND height <= $5"),
			b.ID, b.TableIDs[t.Name], above, through)
	}
}

// undo takes the tables and the quarantine back to a height.
func (b *Build) undo(tx *pg.Tx, to int64) {
	b.logKeys(tx, to, b.Height)
	for _, t := range b.Tables {
		tx.Queue(b.restoreSQL(t), b.ID, b.TableIDs[t.Name], to)
	}
	tx.Queue(tx.SQL(`WITH gone AS (DELETE FROM book.quarantine WHERE build = $1 AND key = ANY ($2) AND height > $3 RETURNING 1)
		UPDATE book.projections SET quarantined = quarantined - (SELECT count(*) FROM gone) WHERE id = $1`), b.ID, b.Streams(), to)
	b.Height = to
}

// restoreSQL gives each key the row of its oldest entry above the height $3. Keys are compared by value, since 1.0 and 1.00 are one.
func (b *Build) restoreSQL(t Table) string {
	key := parsed("_entry.key", t.KeyColumns())
	return fmt.Sprintf(`WITH _undone AS (DELETE FROM %[1]s WHERE build = $1 AND owner = $2 AND height > $3 RETURNING number, key, old),
		_oldest AS (SELECT DISTINCT ON (%[2]s) key, old FROM _undone AS _entry ORDER BY %[2]s, number),
		_deleted AS (DELETE FROM %[3]s WHERE ctid = ANY (ARRAY(
			SELECT (SELECT ctid FROM %[3]s AS _row WHERE (%[4]s) = (%[2]s)) FROM _oldest AS _entry WHERE old IS NULL)))
		INSERT INTO %[3]s (%[5]s) SELECT %[6]s FROM _oldest WHERE old IS NOT NULL ON CONFLICT (%[4]s) DO UPDATE SET %[7]s`,
		b.db.SQL("book.journal"), key, b.Table(t.Name), pg.QuoteAll(t.Key), pg.QuoteAll(t.Names()), parsed("old", t.Columns),
		pg.Join(t.Names(), ", ", func(name string) string { return pg.Quote(name) + " = excluded." + pg.Quote(name) }))
}

// parsed is the inverse of texts.
func parsed(array string, columns []Column) string {
	values := make([]string, len(columns))
	for i, c := range columns {
		values[i] = fmt.Sprintf("%s[%d]::%s", array, i+1, c.Type)
	}
	return strings.Join(values, ", ")
}
