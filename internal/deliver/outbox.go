package deliver

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/store"
)

// vacuumBytes is how much an outbox may leave behind in dead rows. A busy one writes gigabytes between two visits of autovacuum.
const vacuumBytes = 3 << 20

// An outbox is a follower's row of book.cursors: its cursor, and for a webhook the messages that lead there.
// The write log keeps every change after that cursor.
type outbox struct {
	name     string
	progress progress
	// messages are packed, and nil once all have been acknowledged. messageID names the one that is due.
	messages  []byte
	messageID string
	// version counts the saves, and unvacuumed their bytes since the last vacuum.
	version    int64
	unvacuumed int
	// removedThrough is the last of the follower's rows in book.removals that has been dealt with. A save deletes those above deletedThrough.
	removedThrough, deletedThrough int64
}

// progress is stored as JSON.
type progress struct {
	Cursor cursor `json:"cursor"`
	// Delivered is the height through which the receiver has acknowledged rows.
	Delivered int64 `json:"delivered"`
	// Final is the table's final height when the cursor was stored.
	Final int64 `json:"final,omitzero"`
	Form  form  `json:"form,omitzero"`
	// Sweep says that a topic may have keys that the table lacks, and of which no log knows.
	Sweep bool `json:"sweep,omitzero"`
	// State is what a sink's destination wants remembered.
	State string `json:"state,omitzero"`
}

// A testimony is what book.witnesses says of an outbox. migrations/0002.sql explains how that table can know.
type testimony int

const (
	// noWitness means that the outbox is new, or that the database has failed over, crashed or been restored from its files.
	noWitness testimony = iota
	// copied means that the database has been restored from a dump, or cloned, since the outbox was saved.
	copied
	// intact means that the database has lost no save of the outbox.
	intact
)

// loadOutbox returns an outbox with the version 0 if none is stored.
func loadOutbox(ctx context.Context, db *pg.DB, name string) (o outbox, witness testimony, err error) {
	o.name = name
	o.progress.Delivered = -1
	err = db.InTx(ctx, "reading the cursor of "+name, func(ctx context.Context, tx *pg.Tx) error {
		err := tx.Scan(ctx, tx.SQL(`SELECT coalesce((
				SELECT CASE WHEN w.xmin = written_by AND database = d.oid THEN $2::integer ELSE $3::integer END
				FROM book.witnesses w, pg_database d WHERE reader = $1 AND datname = current_database()), $4::integer)`),
			[]any{name, int(intact), int(copied), int(noWitness)}, &witness)
		if err != nil {
			return err
		}
		var stored string
		err = tx.Scan(ctx, tx.SQL("SELECT place, message_id, message, version FROM book.cursors WHERE reader = $1"),
			[]any{name}, &stored, &o.messageID, &o.messages, &o.version)
		if errors.Is(err, pgx.ErrNoRows) {
			return nil
		}
		if err != nil {
			return err
		}
		return json.Unmarshal([]byte(stored), &o.progress)
	})
	return o, witness, err
}

// save fails with store.ErrConflict unless the stored outbox is the one that was loaded or last saved.
func (o *outbox) save(ctx context.Context, db *pg.DB) error {
	stored, err := json.Marshal(o.progress)
	if err != nil {
		return fmt.Errorf("encoding the cursor: %w", err)
	}
	write := `UPDATE book.cursors SET stream = $2, sequence = $3, place = $4, message_id = $5, message = $6, version = $7 + 1, wants_removals = $8
		WHERE reader = $1 AND version = $7`
	if o.version == 0 {
		write = `INSERT INTO book.cursors (reader, stream, sequence, place, message_id, message, version, wants_removals)
			VALUES ($1, $2, $3, $4, $5, $6, $7::bigint + 1, $8) ON CONFLICT DO NOTHING`
	}
	var saved int64
	err = db.InTx(ctx, "saving the cursor of "+o.name, func(_ context.Context, tx *pg.Tx) error {
		c := o.progress.Cursor
		tx.Tally(&saved, 1, tx.Routine(`WITH saved AS (`+write+` RETURNING reader)
			INSERT INTO book.witnesses (reader, database) SELECT reader, oid FROM saved, pg_database WHERE datname = current_database()
			ON CONFLICT (reader) DO UPDATE SET written_by = excluded.written_by, database = excluded.database`),
			o.name, c.Stream, c.Sequence, string(stored), o.messageID, o.messages, o.version, o.progress.Form == formRecords)
		if o.removedThrough > o.deletedThrough {
			tx.Queue(tx.SQL("DELETE FROM book.removals WHERE reader = $1 AND number > $2 AND number <= $3"), o.name, o.deletedThrough, o.removedThrough)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if saved == 0 {
		return store.ErrConflict
	}
	o.version++
	o.deletedThrough = o.removedThrough
	o.unvacuumed += len(stored) + len(o.messages)
	if o.unvacuumed >= vacuumBytes {
		o.unvacuumed = 0
		_ = db.Vacuum(ctx, db.SQL("book.cursors")) // if it fails, autovacuum will do
	}
	return nil
}

// saveMessageID makes another of the stored messages the one that is due. It fails with store.ErrConflict as save does.
//
// It does not wait for the disk. If PostgreSQL crashes, either this replica remembers the id, or the lost witness has the rows sent again.
func (o *outbox) saveMessageID(ctx context.Context, db *pg.DB, id string) error {
	var saved int64
	err := db.InTx(ctx, "saving the cursor of "+o.name, func(_ context.Context, tx *pg.Tx) error {
		tx.Set("synchronous_commit", "off")
		tx.Tally(&saved, 1, tx.Routine("UPDATE book.cursors SET message_id = $4 WHERE reader = $1 AND version = $2 AND message_id = $3"),
			o.name, o.version, o.messageID, id)
		return nil
	})
	if err != nil {
		return err
	}
	if saved == 0 {
		return store.ErrConflict
	}
	o.messageID = id
	return nil
}
