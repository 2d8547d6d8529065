package store

import (
	"bytes"
	"context"
	"fmt"
	"math"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/table"
)

// An EventWriter writes a table that has a row for each event.
type EventWriter struct{ Writer }

// Events returns the writer of one of the stream's builds.
func (c *Claim) Events(build int64, shaper Shaper) EventWriter {
	return EventWriter{c.newWriter(build, shaper)}
}

// A Write replaces a range of an event stream: its raw records, rows, derived tables and quarantine, in one transaction.
// An append, a preview, a late record, a repair and a rewind are all this one operation.
type Write struct {
	// Range is nil when only the checkpoint moves.
	Range *Range
	Raw   Packed
	table.Output
	Progress
}

// Write commits a write.
func (w EventWriter) Write(ctx context.Context, write Write) (result Result, err error) {
	err = w.write(ctx, "writing events", func(ctx context.Context, c *eventChange) (err error) {
		result, err = c.write(ctx, write)
		return err
	})
	return result, err
}

// A Late is the write of one record that has arrived, and the pending record that was asked for.
type Late struct {
	Write
	Asked source.Raw
}

// WriteLate commits late records, except those whose block a fork has replaced since they were asked for.
func (w EventWriter) WriteLate(ctx context.Context, records []Late) (total Result, err error) {
	err = w.write(ctx, "writing late records", func(ctx context.Context, c *eventChange) error {
		lowest := int64(math.MaxInt64)
		for _, late := range records {
			lowest = min(lowest, late.Asked.Height)
		}
		if err := c.readLookups(ctx); err != nil {
			return err
		}
		c.lockDependants(lowest)
		for _, late := range records {
			pending, err := pendingIn(ctx, c.tx, c.dataset().ID, *late.Range)
			if err != nil {
				return err
			}
			if len(pending) == 0 || !bytes.Equal(pending[0].Data, late.Asked.Data) || !pending[0].Time.Equal(late.Asked.Time) {
				continue
			}
			result, err := c.replace(ctx, late.Write)
			if err != nil {
				return err
			}
			total.Rows += result.Rows
			total.Rejects += result.Rejects
		}
		return nil
	})
	return total, err
}

// Rewind removes everything above a seal, and makes the seal the checkpoint.
func (w EventWriter) Rewind(ctx context.Context, to source.Seal) error {
	return w.write(ctx, "rewinding the events", func(ctx context.Context, c *eventChange) error { return c.rewind(ctx, to) })
}

// ErrStale means that raw records changed after a replay or refresh had read them, or that the inputs of its lookups did.
// It begins again from where the table stands.
const ErrStale pg.Answer = "the raw records have changed since they were read"

// BeginReplay comes before raw records are read for Replay.
func (w EventWriter) BeginReplay() { w.claim.beginPass(pass{build: w.build}) }

// Replay adds the rows of the raw records in the heights that follow the table's.
func (w EventWriter) Replay(ctx context.Context, from, through int64, out table.Output) (result Result, err error) {
	err = w.write(ctx, "replaying raw records", func(ctx context.Context, c *eventChange) (err error) {
		if err := c.readLookups(ctx); err != nil {
			return err
		}
		if w.claim.changedFrom[pass{build: w.build}] <= through || from != c.build.Height+1 || !c.canDerive(Heights(from, through)) {
			return ErrStale
		}
		result, err = c.replay(ctx, through, out)
		return err
	})
	return result, err
}

// ReplayRest reads, decodes and adds one more batch of raw records, up to end, while no other write can come between.
// So the table gets in step with its dataset however busy that is. It also returns how many records there were.
// The table has no lookups.
func (w EventWriter) ReplayRest(ctx context.Context, end int64) (result Result, records int, err error) {
	err = w.write(ctx, "replaying the newest raw records", func(ctx context.Context, c *eventChange) error {
		from, to := c.build.Height+1, min(c.dataset().Tip, end)
		if from > to {
			return nil
		}
		batch, err := readEvents(ctx, c.tx, c.dataset().ID, from, to)
		if err != nil {
			return err
		}
		records = len(batch.Records)
		out, err := c.shapers[c.build.ID].Rows(ctx, batch.Records)
		if err != nil {
			return fmt.Errorf("decoding: %w", err)
		}
		result, err = c.replay(ctx, batch.Seal.Height, out)
		return err
	})
	return result, records, err
}

func (w EventWriter) write(ctx context.Context, step string, apply func(context.Context, *eventChange) error) error {
	return w.Writer.write(ctx, step, func(ctx context.Context, c change) error {
		events := newEventChange(c)
		err := apply(ctx, events)
		w.claim.noteChange(events.changedFrom)
		return err
	})
}
