package pg

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// PostgreSQL takes longer to plan most bookkeeping statements than to run them. It keeps the plan of a prepared statement,
// but only for one session, so nothing is prepared behind a pooler.

// Routine is SQL for a statement that is sent again and again, and so is worth preparing.
// Its best plan must depend neither on its arguments nor on how far a table has grown.
func (db *DB) Routine(statement string) string {
	sql := db.SQL(statement)
	db.routines.LoadOrStore(sql, true)
	return sql
}

// sentRoutines are those that a connection has sent. They are among its custom data, unless it goes through a pooler.
type sentRoutines map[string]bool

const sentRoutinesKey = "sent routines"

// allowRoutines lets a new connection prepare statements, if it has its session to itself.
func allowRoutines(ctx context.Context, conn *pgx.Conn) error {
	pooled, err := isPooled(ctx, conn)
	if err == nil && !pooled {
		conn.PgConn().CustomData()[sentRoutinesKey] = sentRoutines{}
	}
	return err
}

// prepareRoutines prepares a routine at its second use, since that takes a round trip. pgx then finds the statement by its text.
func (tx *Tx) prepareRoutines(ctx context.Context, batch *pgx.Batch) error {
	sent, mayPrepare := tx.conn.PgConn().CustomData()[sentRoutinesKey].(sentRoutines)
	if !mayPrepare {
		return nil
	}
	for _, query := range batch.QueuedQueries {
		if sent[query.SQL] {
			if _, err := tx.conn.Prepare(ctx, query.SQL, query.SQL); err != nil {
				return err
			}
		}
		_, isRoutine := tx.routines.Load(query.SQL)
		if isRoutine {
			sent[query.SQL] = true
		}
	}
	return nil
}
