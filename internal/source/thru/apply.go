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
		first := h[0]
		switch {
		case first.needsRead:
		case f.settles(first) && (!now.closed || f.children != nil || f.selects(first.account) || first.deleted && bytes.Equal(first.owner, f.program)):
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
	return f.advance(ctx, records, through)
}

// apply replays an account's history. What is left of it waits for a read.
func (f *follower) apply(key string, base *account) {
	reached, rest := f.replay(base, f.waiting[key])
	// A stored account has no owner, and is not written again.
	if reached != nil && (reached.owner != nil || reached.deleted) {
		f.ready = append(f.ready, f.record(reached))
	}
	f.awaitRead(key, rest)
}

// awaitRead leaves only the rest of an account's history waiting, to be applied once the account has been read.
func (f *follower) awaitRead(key string, rest history) {
	delete(f.waiting, key)
	if len(rest) > 0 {
		rest[0].needsRead = true
		f.waiting[key] = rest
	}
}

// buildOnStored overlays pages on the stored bytes, where the stream has missed no change to those.
func (f *follower) buildOnStored(ctx context.Context, changed []*account, now coverage) error {
	keys := keysOf(changed)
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
		case err == nil && !raw.Deleted && (now.closed || raw.Height > now.gap) && !f.children.unread(key):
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
	at, err := f.recentCursor(ctx)
	if err != nil {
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
		var doubts []doubt
		for i, a := range found {
			key := part[i].key
			h := f.waiting[key]
			readable := h.through(at.stored)
			last := readable[len(readable)-1]
			switch {
			case a.reaches(h[0].version) && (!last.archived || a.reaches(last.version)):
				f.apply(key, a)
			case last.archived:
				doubts = append(doubts, doubt{key: key, told: last.account, read: a, changed: readable.lastChange()})
				f.awaitRead(key, h[len(readable):])
			}
			// Any other account has been deleted or archived since, and the stream will say so.
		}
		return f.resolveAll(ctx, doubts)
	})
}

// resolveAll settles archived accounts against the replica, which must have all that was applied before.
func (f *follower) resolveAll(ctx context.Context, doubts []doubt) error {
	if len(doubts) == 0 {
		return nil
	}
	if err := f.commit(ctx); err != nil {
		return err
	}
	if err := f.addStored(ctx, doubts); err != nil {
		return err
	}
	for _, d := range doubts {
		f.ready = append(f.ready, f.resolve(d)...)
	}
	return nil
}

// tally sets f.bytes to the size of the waiting updates, and returns the last slot whose updates have all been applied.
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
