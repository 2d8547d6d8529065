package deliver

import (
	"context"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/table"
)

// An Archive keeps the final rows of one event stream by their heights, as a folder of Parquet files does.
// One is opened for each attempt of a job. Its errors must hold no credentials.
type Archive interface {
	// Update does the next piece of work, such as one file. It is called after each commit of the stream, and every few seconds.
	// Its Outcome is stored together with the place in the write log. After an error or a crash, the same State and Stale come again.
	Update(ctx context.Context, u Update) (Outcome, error)
	Close() error
}

// An Update is what has happened to a table since an Archive's last Outcome.
type Update struct {
	Table EventTable
	// State is that of the last Outcome, or nil if there has been none.
	State jsontext.Value
	// Stale lists the heights in which rows have come, gone or changed, in ascending order and without overlap.
	// Each is told once, so an Archive that puts work off notes the heights in its State.
	// Stale is AllHeights at first, and whenever the write log cannot tell, as after a restore. State may then be out of date too.
	Stale []Heights
	// Finishing says that a single run is about to end, so that no work may be put off.
	Finishing bool
}

// An Outcome is what an Archive has made of an Update.
type Outcome struct {
	// State is JSON of the Archive's own.
	State jsontext.Value
	// Height is that through which the Archive has the table's rows, or -1. Rows counts those that this Update wrote.
	Height, Rows int64
	// More asks for the next Update at once. Otherwise the Archive counts as caught up.
	More bool
	// Due, unless zero, is when work that has been put off is to be done. Until then the heights that wait do not count as lag.
	Due time.Time
	// Detail is shown in status.
	Detail string
}

// Heights is a range of heights, both ends included.
type Heights struct{ From, To int64 }

// ErrTableReplaced means that another table has taken over since the Update began. An Archive returns it, and gets a new Update.
const ErrTableReplaced pg.Answer = "another table has taken over"

// An EventTable is the serving table of an event stream.
type EventTable interface {
	// Definition has the columns, in the order in which Read gives them.
	Definition() table.Definition
	// Types has the OID of each column's type, also where the definition leaves the type to PostgreSQL.
	Types() []uint32
	// Final is the last height that the table has and no fork can undo, or -1. `checkpoint set` can lower it.
	Final() int64
	// Read calls each for the rows of some heights in chain order, with nil for NULL. values is valid only during the call.
	// formats has pgx.TextFormatCode or pgx.BinaryFormatCode for each column. Text is as rowjson.Settings makes it.
	// No transaction is open while each runs. A change during the read is in the next Update's Stale. An error from each ends the read, and is returned.
	Read(ctx context.Context, heights Heights, formats []int16, each func(values [][]byte) error) error
}
