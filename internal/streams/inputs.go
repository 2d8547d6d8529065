package streams

import (
	"context"
	"math"
	"slices"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
)

// nowhere is below every checkpoint. It is as far as a dependant may go while it cannot read an input.
const nowhere = -2

// A limit is how far its inputs let a table go.
type limit struct {
	whole, final int64
	// awaited names what sets whole.
	awaited string
}

func (f *follower) isDependant() bool { return f.factory != nil || f.lookups != nil }

// followInputs brings a dependant in line with its factories and the inputs of its lookups.
func (f *follower) followInputs(ctx context.Context, head source.Head) (limit, error) {
	found := limit{whole: math.MaxInt64, final: math.MaxInt64}
	if f.factory != nil {
		known, err := f.followFactory(ctx)
		if err != nil {
			return found, err
		}
		found = limit{whole: known, final: f.factory.Final, awaited: f.factory.Parents.String()}
	}
	if f.lookups != nil {
		known, err := f.followLookups(ctx, head)
		if err != nil {
			return found, err
		}
		if known < found.whole {
			found.whole = known
			found.awaited = f.lookups.awaited()
		}
		found.final = min(found.final, f.lookups.Final)
	}
	return found, nil
}

// onNodesFork returns the height through which some inputs are whole, and on the node's fork.
func (t *eventTable) onNodesFork(ctx context.Context, inputs store.Horizon) (int64, error) {
	if inputs.Whole <= t.checkpoint().Height {
		return inputs.Whole, nil
	}
	var checked []source.Seal
	for _, input := range inputs.Reaches {
		seal := input.Whole
		if seal == input.Final || seal.Hash == "" || slices.Contains(checked, seal) {
			continue
		}
		verdict, err := t.feed.Check(ctx, seal)
		if verdict != source.Stands || err != nil {
			return min(inputs.Final, inputs.Whole), err
		}
		checked = append(checked, seal)
	}
	return inputs.Whole, nil
}

// inputsKeepUpWith reports whether each input is in a cohort, or is complete beyond the table: it has ended, or is yet to start.
func (f *follower) inputsKeepUpWith(c *cohort) bool {
	var inputs []store.Reach
	if f.factory != nil {
		inputs = append(inputs, f.factory.Reaches...)
	}
	if f.lookups != nil {
		inputs = append(inputs, f.lookups.Reaches...)
	}
	holdsUp := func(input store.Reach) bool {
		return input.Final.Height <= f.checkpoint().Height && !c.has(input.Stream)
	}
	return !slices.ContainsFunc(inputs, holdsUp)
}
