package streams

import (
	"context"
	"errors"
	"fmt"

	"github.com/indexerd/indexerd/internal/store"
)

// copyState gives a new dataset the keys of another that was asked the same. The replay that follows fills the table.
func (t *stateTable) copyState(ctx context.Context) error {
	b := t.writer.Build()
	isNew := b.ReplayKey != nil && *b.ReplayKey == "" && b.Dataset.Checkpoint.Height < b.Dataset.Start
	if !isNew {
		return nil
	}
	donors, err := t.findDonors(ctx)
	if err != nil || len(donors) == 0 {
		return err
	}
	if err := t.identify(ctx); err != nil {
		return err
	}
	for _, d := range donors {
		onChain, err := d.isOnChain(ctx, t.db, t.feed, t.dataset().Chain)
		if err != nil {
			return fmt.Errorf("checking the records of %s: %w", d.Stream, err)
		}
		if !onChain {
			continue
		}
		t.explain("copying the state of " + d.Stream)
		err = t.keys.CopyState(ctx, d.Donor, t.stream.end())
		if !errors.Is(err, store.ErrDonorChanged) {
			return err
		}
	}
	return nil
}
