package source

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/indexerd/indexerd/internal/value"
)

// A Feed is a source's answer to one selector. It is also a Fetcher or a Mirror.
type Feed interface {
	Info() Info
	// Decode is pure. It returns ErrSkip for a record that the selector does not mean, and any other
	// error for one to quarantine; either way with Tx set, if known. It never sees a pending or deleted record.
	Decode(raw Raw) (Record, error)
	// Check says whether the chain still holds what a seal stood for. It bypasses every cache.
	Check(ctx context.Context, seal Seal) (Verdict, error)
}

// A BatchDecoder is a feed whose decoder may live in another process. Callers go through DecodeAll.
type BatchDecoder interface {
	// DecodeAll is Decode for each record, in order. Its own error means that the decoder
	// could not be asked, and says nothing of the records: none is to be quarantined.
	DecodeAll(ctx context.Context, raws []Raw) ([]Decoded, error)
}

// Decoded is what Decode returns for one record.
type Decoded struct {
	Record
	Err error
}

// ErrSkip marks a record that belongs to another event, function or account type.
var ErrSkip = errors.New("not selected")

// A Misfit is the ErrSkip of an event that has the name that the selector means, and another layout. It says what differs.
// A few are normal, but a stream that has nothing else probably has a wrong signature.
type Misfit string

func (m Misfit) Error() string { return string(m) }
func (Misfit) Unwrap() error   { return ErrSkip }

// Info describes a feed.
type Info struct {
	// FetchKey spells what is asked of the node, readably. Feeds of one source with equal keys fetch
	// equal raw records. It is stored: when it changes, history is fetched again.
	FetchKey string
	// DecodeKey changes when Decode may give another answer for the same raw record, and so not
	// with an ABI's comments. It is stored: when it changes, the table is rebuilt from raw records.
	DecodeKey string
	// Shape is the struct type of a decoded record.
	Shape value.Type
	// IDs is how the chain spells the values of the kind value.ID, and transactions.
	IDs value.IDSpelling
	// AlwaysTx says that every record names its transaction.
	AlwaysTx bool
	// Columns are default columns, which come before the fields of the record's `data`.
	Columns []Column
	// OmitsData says that the fields of `data` are not default columns.
	OmitsData bool
	// Start is where the stream begins if its config gives no height.
	Start int64
	// Linked says that every batch names its parent, so that a seal vouches for all before it.
	Linked bool
	// Order says how the indexes of events compare with those of the source's other feeds.
	Order Order
	// Page, unless 0, keeps each request within one multiple of itself and the next.
	Page int64
	// Key is set for a state feed.
	Key *Key
	// Factory is set for a feed that follows the addresses that other streams name.
	Factory Factory
	// Inquiry, unless nil, adds fields of Shape to what Decode returns.
	Inquiry Inquiry
	// Warnings tell what the feed cannot see, and what to do about it.
	Warnings []string
}

// A Column is a default column.
type Column struct {
	Name string
	Path value.Path
}

// Key describes the key column of a state table.
type Key struct {
	Name string
	Kind value.Kind
	// Value turns a Raw.Key into the column's value. Different keys give different values.
	Value func(key string) value.Value
}

// A Position orders events. For state it is a key's version: the greater one wins, and an equal one overwrites.
type Position struct {
	Height int64
	// Index is not negative, and comes from the record's own coordinates, never from a count of matches.
	Index int64
}

// Compare orders positions as cmp.Compare orders numbers.
func (p Position) Compare(q Position) int {
	return cmp.Or(cmp.Compare(p.Height, q.Height), cmp.Compare(p.Index, q.Index))
}

// Raw is a record as the node gave it. Reading it again gives the same bytes.
type Raw struct {
	Position
	Time time.Time // the block's; zero when unknown
	// Data is the source's own compact form. It is stored, so later versions must go on decoding it.
	Data []byte
	// Key names a state record, in any bytes.
	Key string
	// Deleted says that the key is gone.
	Deleted bool
	// Pending says that the content is still to be had, from the feed as a Completer.
	Pending bool
}

// A Record is a decoded raw record.
type Record struct {
	Tx    string
	Value value.Value
}

// A Seal is evidence of the chain up to a height: a block's hash, or any text that Check understands.
type Seal struct {
	Height int64
	Hash   string // empty when there is no evidence; such a seal is never checked
}

// A Verdict is the answer of Check.
type Verdict uint8

// Only Forked changes data, so it needs proof: a node that merely lags is Unknown.
const (
	Unknown Verdict = iota
	Stands
	Forked
)

// A Fetcher is a feed that is read by height.
type Fetcher interface {
	// Fetch returns every record of a prefix of the range: at least its first height, and whole heights only.
	// It stops early rather than hold much more than MaxBatchBytes. An answer that may be short is an error.
	Fetch(ctx context.Context, request Request) (Batch, error)
}

// MaxBatchBytes is about the most raw data that a Fetcher gathers, unless one height has more.
const MaxBatchBytes = 2 << 20

// A Request is an inclusive range of heights.
type Request struct {
	From, To int64
	// Final says that the whole range is final, and so may be cached.
	Final bool
	// First says that From is the stream's start, where a state feed adds the keys that it knows without any block.
	First bool
	// Children is set for a feed with a Factory, and is complete through To.
	Children *Children
}

// A Batch holds every record from the height From to its seal's. Events ascend strictly by position.
// Nobody changes a batch once it is returned, since streams share it.
type Batch struct {
	From    int64
	Seal    Seal
	Records []Raw
	// Writes are those of a KeyHasher, in order.
	Writes []Write
	// Parent is, on a linked feed, the hash that the seal of From-1 must have.
	Parent string
}

// A Disprover is an event feed that can show a stored record to be false. An answer that lacks the record does not.
type Disprover interface {
	// Disproves reports whether the node has another block at a final record's height, or shows that whole block without the record.
	Disproves(ctx context.Context, stored Raw) (bool, error)
}

// A Completer is a feed that yields pending records.
type Completer interface {
	// Complete returns those that have arrived, with their positions and keys unchanged.
	// It may return some together with an error. An outage is an error, not an absence.
	Complete(ctx context.Context, pending []Raw) ([]Raw, error)
}

// A Previewer is an event feed whose node pushes records before it can list them.
type Previewer interface {
	// Preview emits batches until ctx ends or emit fails, and reconnects by itself. Each stands in for
	// its range, which may be emitted again as it fills. Fetch later confirms or repairs it,
	// so a preview may be incomplete, and never moves the checkpoint.
	Preview(ctx context.Context, emit func(Batch) error) error
}

// A Mirror is a state feed that lists and subscribes, since its node has no history to read by height.
type Mirror interface {
	// Mirror makes the replica equal to the node's state, and keeps it so until ctx ends or it fails.
	Mirror(ctx context.Context, replica Replica) error
}

// A Replica is a state stream's stored data. It is safe for concurrent use.
type Replica interface {
	// Put commits records, except those older than what is stored. Deletes are remembered too.
	// A pending record marks a key whose value the node cannot give, until a record of that version or a later one is put.
	Put(ctx context.Context, records []Raw) error
	// Advance is Put that also moves the checkpoint: every change through the seal's height is now stored.
	Advance(ctx context.Context, records []Raw, seal Seal) error
	// Get returns the stored records of those keys that have one, deleted ones included.
	Get(ctx context.Context, keys []string) ([]Raw, error)
	// Versions returns up to limit keys that are not deleted, above `after` in byte order, without their data.
	Versions(ctx context.Context, after string, limit int) ([]Raw, error)
}

// A ChildReplica is the Replica of a feed with a Factory.
type ChildReplica interface {
	Replica
	// Children returns the addresses that the factory has named, and the height through which they are complete.
	// The checkpoint must not pass that height. During one call of Mirror, addresses are only ever appended.
	Children(ctx context.Context) (addresses []string, through int64, err error)
}
