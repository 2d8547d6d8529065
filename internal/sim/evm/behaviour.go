package evm

import "time"

// Behaviour is how a node answers. The zero value is a sound node without limits, whose head is final.
type Behaviour struct {
	// ChainID is 31337 unless set.
	ChainID int64
	// Finality is how far the finalized block is below the head. FinalAt, if set, holds it at one height instead.
	Finality int64
	FinalAt  *int64
	// SyncingTo, unless 0, is the height that the node says it has yet to reach.
	SyncingTo int64
	Latency   time.Duration

	MaxBlocks, MaxLogs, MaxCalls, MaxAddresses int
	// NeedsAddress refuses log queries for any contract.
	NeedsAddress bool
	// Refusal replaces the wording of an exceeded limit, and RefusalStatus its HTTP status.
	Refusal       string
	RefusalStatus int
	// BareErrors sends an error's code and message in place of the answer, without an id.
	BareErrors bool
	// SilentCap cuts an answer to so many logs without an error: the first, or with CapKeepsLast the last.
	SilentCap    int
	CapKeepsLast bool

	NoTimestamps, NoFinalized, NoReceipts bool
	// Milliseconds is the unit of times.
	Milliseconds bool
	// Disorder sends logs backwards, and one of them twice.
	Disorder bool
	// IgnoresHash answers a log query by block hash for the head.
	IgnoresHash bool
	Numbering   Numbering
	Blooms      Blooms
	Vacancies   Vacancies
	// NoGenesis is a chain that begins at 1, and gives that block when asked for 0.
	NoGenesis bool

	// Lag hides the newest blocks from all but the tags, as when another backend announces the head.
	// LogLag hides them only from log ranges, as when a proxy splits batches. Both cut ranges short without an error.
	// Unexecuted is how many of the newest blocks have a header, and as yet neither logs nor receipts.
	Lag, LogLag, Unexecuted int64

	// PrunedBelow is the first block that the node has logs for.
	PrunedBelow int64
	Pruning     Pruning
	// Unindexed, unless 0, is a block that log queries pass over.
	Unindexed int64
	// CodeFrom is the first block in which every address has code. Below it there is none, or the state is gone.
	CodeFrom int64

	// Call answers eth_call, which the node lacks without it. A nil answer is a revert.
	Call func(height int64, to string, input []byte) []byte

	// Traces turns on debug_traceBlockByHash.
	Traces bool

	// Before runs before each call, and may change the node. An error becomes the call's answer.
	Before func(method string) error
}

// Pruning is how a node answers for the blocks that it has pruned.
type Pruning uint8

// The first five leave logs out without an error.
const (
	NullReceipts  Pruning = iota // as reth
	EmptyReceipts                // an empty list, even for a block with transactions
	KeepsReceipts                // only queries with a filter find nothing, as on Erigon
	NullBlocks                   // headers are gone too
	RefusesLogs                  // in words that do not name pruning, with empty receipts, as Nethermind
	SaysPruning                  // refuses logs and receipts, as newer Erigon
	Code4444                     // refuses headers too, as geth
)

// Numbering is what logIndex counts.
type Numbering uint8

// The ways to number logs.
const (
	ByBlock       Numbering = iota
	ByTransaction           // restarts in each transaction
	Repeating               // the second log of a block has the index of the first
)

// Blooms is what a header's logsBloom holds.
type Blooms uint8

// The kinds of bloom.
const (
	TrueBlooms Blooms = iota
	ZeroBlooms
	FullBlooms
	StaleBlooms // that of three blocks before
)

// Vacancies is how a node answers for a height without a block.
type Vacancies uint8

// The answers for such a height.
const (
	VacantNull     Vacancies = iota
	VacantError              // also for a log query that begins or ends there
	VacantPrevious           // the block before
)
