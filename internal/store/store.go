// Package store keeps one stream's data: raw records, rows, the quarantine, the checkpoint and the write log.
// Every change to them is one transaction behind the stream's fence.
package store

import (
	"context"

	"github.com/indexerd/indexerd/internal/pg"
)

// A Store holds the streams of one deployment.
type Store struct {
	DB      *pg.DB
	derived Derived
}

// New returns the store in a database. It tells derived of every change to an event table.
func New(db *pg.DB, derived Derived) *Store { return &Store{DB: db, derived: derived} }

// The store's answers.
const (
	// ErrConflict means that someone else has written the stream: drop what was fetched, and claim it again.
	ErrConflict pg.Answer = "the stream was changed by someone else"
	// ErrNotOwner means that the stream is paused, or leased to another replica.
	ErrNotOwner pg.Answer = "this replica does not run the stream"
	// ErrRetired means that another table has taken over from the one that a writer was made for.
	ErrRetired       pg.Answer = "the table has been replaced"
	ErrUnknownStream pg.Answer = "unknown stream"
	ErrBadHeight     pg.Answer = "bad height"
	ErrNotNow        pg.Answer = "not possible"
)

// Derived keeps the tables that are derived from event tables.
type Derived interface {
	// Lock queues the locks on all that is derived from some builds at or above a height.
	// The stream is locked already, and no row has been touched.
	Lock(tx *pg.Tx, builds []int64, from int64) Dependants
	// Release makes all that is derived from a build stand still, since the build will not be written again.
	Release(ctx context.Context, tx *pg.Tx, build int64) error
}

// Dependants are locked derived tables. A derived table's own fault is no error here: the table falls behind instead.
type Dependants interface {
	// Added is called once a range of a build has its new rows.
	Added(ctx context.Context, build Build, rows Range) error
	// Removing is called before a range of a build loses its rows.
	Removing(ctx context.Context, build Build, rows Range) error
}
