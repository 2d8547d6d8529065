package thru

import (
	"bytes"
	"context"
	"time"

	"github.com/indexerd/indexerd/internal/source"
)

// quietAdvance is how often the checkpoint moves while no account changes.
const quietAdvance = time.Second

// store commits what the finished slots have changed, as far as that is known.
func (f *follower) store(ctx context.Context) error {
	now := f.current()
	if err := f.put(ctx, f.snapshots); err != nil {
		return err
	}
	f.snapshots, f.dirty = nil, false
	var partial []*account
	for key, h := range f.waiting {
		switch first := h[0]; {
		case first.needsRead:
		case f.settles(first) && (!now.closed || f.selects(first.account) || first.deleted && bytes.Equal(first.owner, f.program)):
			// While a listing is under way, even a stranger's delete is kept: the listing may be about to store that account.
			f.apply(key, nil)
		default:
			partial = append(partial, first.account)
		}
	}
	if err := inParts(partial, func(part []*account) error { return f.buildOnStored(ctx, part, now) }); err != nil {
		return err
	}
	if err := f.repair(ctx); err != nil {
		return err
	}
	through := f.tally()
	if !now.closed || len(f.ready) == 0 && time.Since(f.advanced) < quietAdvance {
		return f.commit(ctx)
	}
	records := f.ready
	f.ready, f.advanced = nil, time.Now()
	return f.advance(ctx, records, f.newestEvidence().seal(through))
}

// apply replays an account's history. What is left of it waits for a read.
func (f *follower) apply(key string, base *account) {
	reached, rest := f.replay(base, f.waiting[key])
	// A stored account has no owner, and is not written again.
	if reached != nil && (reached.owner != nil || reached.deleted) {
		f.ready = append(f.ready, f.record(reached))
	}
	if delete(f.waiting, key); len(rest) > 0 {
		rest[0].needsRead = true
		f.waiting[key] = rest
	}
}

// buildOnStored overlays pages on the stored bytes, where the stream has missed no change to those.
func (f *follower) buildOnStored(ctx context.Context, changed []*account, now coverage) error {
	keys := make([]string, len(changed))
	for i, a := range changed {
		keys[i] = a.key
	}
	if err := f.commitIfLarge(ctx); err != nil {
		return err
	}
	raws, err := f.replica.Get(ctx, keys)
	if err != nil {
		return err
	}
	stored := make(map[string]source.Raw, len(raws))
	for _, raw := range raws {
		stored[raw.Key] = raw
	}
	for _, key := range keys {
		raw, known := stored[key]
		base, err := storedAccount(raw)
		h := f.waiting[key]
		switch {
		case len(h) == 1 && f.settles(h[0]) && (!known || raw.Deleted):
			delete(f.waiting, key) // the table has no such account to lose
		case err == nil && !raw.Deleted && (now.closed || raw.Height > now.gap):
			base.data = bytes.Clone(base.data)
			f.apply(key, &base)
		default:
			f.apply(key, nil)
		}
	}
	return nil
}

// repair reads the accounts whose bytes are unknown, once the node has stored the slot that is needed.
// It does not wait for that, so that other accounts stay current.
func (f *follower) repair(ctx context.Context) error {
	if len(f.waiting) == 0 || time.Since(f.repaired) < f.poll {
		return nil
	}
	f.repaired = time.Now()
	var at cursor
	if err := f.try(ctx, func(n *node) (err error) {
		at, err = n.cursor(ctx)
		return err
	}); err != nil {
		return err
	}
	var wanted []*account
	for key, h := range f.waiting {
		if h[0].version.Height <= at.stored {
			wanted = append(wanted, &account{key: key, size: h[len(h)-1].size})
		}
	}
	return inParts(wanted, func(part []*account) error {
		if err := f.commitIfLarge(ctx); err != nil {
			return err
		}
		found, err := f.read(ctx, part, at.stored)
		if err != nil {
			return err
		}
		for _, a := range found {
			// An account that is missing has been deleted since, and the stream will say so.
			switch {
			case a == nil || !a.reaches(f.waiting[a.key][0].version):
			case a.whole():
				f.apply(a.key, a)
			default:
				delete(f.waiting, a.key) // archived, and its bytes are not to be had
			}
		}
		return nil
	})
}

// tally counts the bytes that still wait, and returns the last slot of which nothing does.
func (f *follower) tally() (through int64) {
	through, f.bytes = f.finished, 0
	for _, h := range f.waiting {
		through, f.bytes = min(through, h[0].version.Height-1), f.bytes+h.size()
	}
	f.bytes += history(f.open).size()
	return through
}

func (f *follower) commitIfLarge(ctx context.Context) error {
	size := 0
	for _, raw := range f.ready {
		size += len(raw.Data)
	}
	if size < source.MaxBatchBytes {
		return nil
	}
	return f.commit(ctx)
}

func (f *follower) commit(ctx context.Context) error {
	records := f.ready
	f.ready = nil
	return f.put(ctx, records)
}
