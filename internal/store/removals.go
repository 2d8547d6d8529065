package store

import "github.com/indexerd/indexerd/internal/pg"

// noteRemovals lists the primary keys of rows that are about to be deleted, for each reader that wants them.
// Without such a reader it reads no row. The write log alone names only a range of events, or a key without its items.
func (c change) noteRemovals(b *Build, rows pg.Condition) {
	if b.ID != c.stream.Serving.ID {
		return
	}
	readers := c.tx.SQL("SELECT reader FROM book.cursors WHERE wants_removals AND stream = ") + pg.Literal(c.stream.Stream)
	key := pg.Join(b.Definition.PrimaryKey(), ", ", func(column string) string { return pg.Quote(column) + "::text" })
	c.tx.Queue(c.tx.SQL("INSERT INTO book.removals (reader, key) ")+"SELECT reader, key FROM ("+readers+") AS _readers, "+
		"(SELECT ARRAY["+key+"] FROM "+c.table(b)+" WHERE "+rows.SQL+") AS _rows (key) WHERE EXISTS ("+readers+")", rows.Args...)
}
