package projection

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/store"
)

// A Goal is how far a build's streams let it go.
type Goal struct {
	// Target is the height through which all streams are complete.
	Target int64
	// Settled is the height through which no fork or late record is expected.
	Settled int64

	inputs []store.Input
}

// latePatience is how long a pending record is expected. One that comes later costs a replay.
const latePatience = "1 hour"

// GoalFor needs the snapshot in which the build and its streams were loaded.
func (b *Build) GoalFor(ctx context.Context, tx *pg.Tx, all []store.Input) (Goal, error) {
	g := Goal{Target: math.MaxInt64}
	final, highest := int64(math.MaxInt64), int64(-1)
	for _, stream := range b.Streams() {
		in := inputNamed(all, stream)
		wholeSeal, finalSeal := in.Complete()
		belowStart := in.Serving.Definition.Start - 1
		g.Target = min(g.Target, max(wholeSeal.Height, belowStart))
		final = min(final, max(finalSeal.Height, belowStart))
		highest = max(highest, in.Serving.Height)
		g.inputs = append(g.inputs, in)
	}
	g.Target = min(g.Target, highest) // once every stream has ended, nothing else bounds it

	// Rows of two forks would give tables that no chain ever had.
	safe := max(final, b.ValidThrough())
	if g.Target > safe && len(g.inputs) > 1 {
		parted, err := g.mayBeOnTwoForks(ctx, tx)
		if err != nil {
			return g, err
		}
		if parted {
			g.Target = safe
		}
	}

	expected, err := b.lowestExpectedChange(ctx, tx, g)
	g.Settled = min(final, expected-1)
	return g, err
}

func (g Goal) datasets() []int64 {
	return pg.Array(g.inputs, func(in store.Input) int64 { return in.Serving.Dataset.ID })
}

// mayBeOnTwoForks reports whether a stream's checkpoint is not final, and another stream has a different hash there
// or is final beyond it. That happens when the first stream is paused or failing during a reorg.
func (g Goal) mayBeOnTwoForks(ctx context.Context, tx *pg.Tx) (parted bool, err error) {
	err = tx.Scan(ctx, tx.SQL(`SELECT EXISTS (SELECT FROM book.datasets behind, book.datasets ahead
		WHERE behind.id = ANY ($1) AND ahead.id = ANY ($1) AND behind.height > behind.final_height AND behind.hash <> ''
			AND CASE WHEN ahead.final_height > behind.height THEN true
				WHEN ahead.final_height = behind.height THEN ahead.final_hash NOT IN ('', behind.hash)
				ELSE (SELECT hash FROM book.seals WHERE dataset = ahead.id AND height = behind.height) NOT IN ('', behind.hash) END)`),
		[]any{g.datasets()}, &parted)
	if err != nil {
		return false, fmt.Errorf("comparing the streams' checkpoints: %w", err)
	}
	return parted, nil
}

// lowestExpectedChange returns the lowest height within the journal's reach at which a record is pending, or a stream is deriving its rows again.
func (b *Build) lowestExpectedChange(ctx context.Context, tx *pg.Tx, g Goal) (height int64, err error) {
	// Through a lookup, a late record of any stream of the chain may change an input.
	looksUp := slices.ContainsFunc(g.inputs, func(in store.Input) bool { return in.Serving.Definition.HasLookups() })
	err = tx.Scan(ctx, tx.SQL(`SELECT coalesce(min(height), $1) FROM book.pending
		WHERE dataset = ANY (ARRAY(SELECT id FROM book.datasets WHERE id = ANY ($2) OR $5 AND chain = $6))
			AND height > $3 AND since > now() - $4::text::interval`),
		[]any{int64(math.MaxInt64), g.datasets(), b.undoAbove, latePatience, looksUp, g.inputs[0].Serving.Dataset.Chain}, &height)
	if err != nil {
		return 0, fmt.Errorf("finding the lowest pending record: %w", err)
	}
	for _, in := range g.inputs {
		staleFrom := in.Serving.Derivation.StaleFrom
		if b.journaled && staleFrom != nil && *staleFrom > b.undoAbove {
			height = min(height, *staleFrom)
		}
	}
	return height, nil
}

// CanReach reports whether the journal holds all that must be undone on the way to a goal.
func (b *Build) CanReach(g Goal) bool { return min(b.ValidThrough(), g.Target) >= b.undoAbove }

// IsAt reports whether the tables are those of a goal.
func (b *Build) IsAt(g Goal) bool { return b.Height == g.Target && b.ValidThrough() == b.Height }
