package store

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/source"
)

// An Input is an event stream as its dependants see it: a factory's child, a stream with lookups, or a derived table.
type Input struct {
	State
	Config config.Stream

	// tableIsGone says that someone has dropped the serving table, and the stream is yet to make another.
	tableIsGone bool
}

// LoadInputs reads the streams that a dependant takes its rows from.
func LoadInputs(ctx context.Context, tx *pg.Tx, streams []config.Stream) ([]Input, error) {
	inputs := make([]Input, len(streams))
	for i, stream := range streams {
		st, err := Load(ctx, tx, stream.Name)
		if err != nil && !errors.Is(err, ErrUnknownStream) {
			return nil, err
		}
		owned, err := Owns(ctx, tx, st.Serving.Definition.Table, st.Serving.ID)
		if err != nil {
			return nil, err
		}
		inputs[i] = Input{State: st, Config: stream, tableIsGone: st.Serving.ID != 0 && !owned}
	}
	return inputs, nil
}

// HoldInput keeps a stream from being written until the transaction ends. It waits for a commit that is under way.
func HoldInput(tx *pg.Tx, stream string) {
	tx.Queue(tx.Routine("SELECT FROM book.streams WHERE name = $1 FOR SHARE"), stream)
}

// Started reports whether the input's active build is the one that its config asks for.
func (in Input) Started() bool {
	return in.Active().ID != 0 && !in.tableIsGone && in.claimedAs == in.Config.At.Digest()
}

// Serves reports whether the input has a table under its name.
func (in Input) Serves() bool { return in.Serving.ID != 0 && !in.tableIsGone }

// Complete returns the checkpoint through which the serving table is whole, and the one through which no fork can change it.
// Once the input's end is final, the table is whole for ever.
func (in Input) Complete() (whole, final source.Seal) {
	b := in.Serving
	whole = b.Dataset.Checkpoint
	if whole.Height > b.Height {
		whole = source.Seal{Height: b.Height}
	}
	final = b.Dataset.Final
	end := in.Config.End
	if end != nil && min(whole.Height, final.Height) >= *end {
		forever := source.Seal{Height: math.MaxInt64}
		return forever, forever
	}
	return whole, final
}

// Settled returns the height through which no commit is expected to change the active table: it is final, and no record is pending.
func (in Input) Settled(ctx context.Context, tx *pg.Tx) (height int64, err error) {
	b := in.Active()
	err = tx.Scan(ctx, tx.SQL("SELECT least($2, (SELECT height - 1 FROM book.pending WHERE dataset = $1 ORDER BY key LIMIT 1))"),
		[]any{b.Dataset.ID, min(b.Height, b.Dataset.Final.Height)}, &height)
	if err != nil {
		return 0, fmt.Errorf("finding the lowest pending record of %s: %w", in.Stream, err)
	}
	return height, nil
}

// A Reach is how far an input's serving table is whole, and how far no fork can change it.
type Reach struct {
	Stream       string
	Whole, Final source.Seal
	revision     int64
}

// A Horizon is how far a dependent stream may go.
type Horizon struct {
	// Reaches has one for each input. Whole and Final are their lowest heights.
	Reaches      []Reach
	Whole, Final int64
}

func horizonOf(inputs []Input) Horizon {
	h := Horizon{Whole: math.MaxInt64, Final: math.MaxInt64}
	for _, input := range inputs {
		whole, final := input.Complete()
		h.Reaches = append(h.Reaches, Reach{Stream: input.Config.Name, Whole: whole, Final: final, revision: input.revision})
		h.Whole = min(h.Whole, whole.Height)
		h.Final = min(h.Final, final.Height)
	}
	return h
}
