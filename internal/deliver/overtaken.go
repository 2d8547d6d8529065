package deliver

import (
	"context"
	"log/slog"
	"time"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/store"
)

// No fence reaches a sink's destination. A replica that was frozen until it lost its lease may wake, and write rows that are
// older than those of its successor. That replica then finds that its outbox has moved on, and has the successor send everything again.

// beginWrite comes before a write to a sink's destination, which the next save confirms.
func (d *delivery) beginWrite() {
	d.last.seen = d.reader.Seen
	d.unconfirmed = d.outbox.version
}

// confess runs when an attempt has ended. If another replica has saved the outbox during a write, the outbox loses its witness.
func (d *delivery) confess(ctx context.Context) {
	const timeout = 2 * time.Second
	if d.unconfirmed == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	err := d.hub.db.InTx(ctx, "checking the cursor of "+d.Name, func(_ context.Context, tx *pg.Tx) error {
		tx.Queue(tx.SQL(`WITH overtaken AS (UPDATE book.cursors SET version = version + 1 WHERE reader = $1 AND version > $2 RETURNING reader)
			DELETE FROM book.witnesses WHERE reader IN (TABLE overtaken)`), d.outbox.name, d.unconfirmed)
		return nil
	})
	if err != nil {
		slog.Debug("it is not known whether another replica has taken the sink over", "sink", d.Name, "error", err)
	}
}

// mustBeCurrent fails with store.ErrConflict if another replica has written the outbox. An idle sink has no save to tell it so.
func (d *delivery) mustBeCurrent(ctx context.Context) error {
	stored, _, err := loadOutbox(ctx, d.hub.db, d.outbox.name)
	if err == nil && stored.version != d.outbox.version {
		return store.ErrConflict
	}
	return err
}
