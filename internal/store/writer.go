package store

import (
	"context"

	"github.com/indexerd/indexerd/internal/source"
)

// A Writer writes one table of a claimed stream, and its raw records. It is the part that EventWriter and StateWriter share.
type Writer struct {
	claim *Claim
	build int64
}

// newWriter also has every write to the same dataset give the table its rows.
func (c *Claim) newWriter(build int64, shaper Shaper) Writer {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.shapers[build] = shaper
	return Writer{claim: c, build: build}
}

// Build returns the table as of the last write, or no build once the table has been replaced.
func (w Writer) Build() Build {
	st := w.claim.State()
	for _, b := range st.builds() {
		if b.ID == w.build {
			return *b
		}
	}
	return Build{}
}

func (w Writer) write(ctx context.Context, step string, apply func(context.Context, change) error) error {
	return w.claim.write(ctx, w.build, step, nil, apply)
}

// MarkBackfilled notes that the table has reached its target, so that its commits may carry its derived tables from now on.
func (w Writer) MarkBackfilled(ctx context.Context) error {
	if w.Build().Backfilled {
		return nil
	}
	return w.write(ctx, "ending the backfill", func(_ context.Context, c change) error {
		c.build.Backfilled = true
		return nil
	})
}

// Identify binds the dataset to the node's chain. It fails, and changes nothing, if the stream's data is from another.
func (w Writer) Identify(ctx context.Context, chain string) error {
	st := w.claim.State()
	for _, b := range st.builds() {
		if b.HasHistory() && !source.SameChain(b.Dataset.Chain, chain) {
			return &WrongChain{Stored: b.Dataset.Chain, Node: chain}
		}
	}
	if w.Build().Dataset.Chain == chain {
		return nil
	}
	return w.write(ctx, "recording the chain", func(_ context.Context, c change) error {
		c.dataset().Chain = chain
		return nil
	})
}

// WrongChain is the error of Identify.
type WrongChain struct{ Stored, Node string }

func (e *WrongChain) Error() string {
	return "the node is on the chain " + e.Node + ", but the stream's data is from " + e.Stored +
		"; correct the source's url, or start all streams afresh on the node's chain with `indexerd reset`"
}
