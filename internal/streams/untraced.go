package streams

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
)

// relistAfter is the least pause between two listings that look for untraced keys.
const relistAfter = time.Minute

// A tracer finds the keys of writes that a chain names only by a hash. One goroutine uses it at a time.
type tracer struct {
	hasher  source.KeyHasher
	db      *store.Store
	dataset int64

	// hashedAll says that no stored key lacks its hash.
	hashedAll bool
	// listedAt is when the node was last asked for its keys, and listedAll says that no write has been untraced since.
	listedAt  time.Time
	listedAll bool
}

// newTracer returns nil for a feed whose records name all their keys.
func newTracer(feed *Feed, db *store.Store, dataset int64) *tracer {
	hasher, hashes := feed.Feed.(source.KeyHasher)
	if !hashes {
		return nil
	}
	return &tracer{hasher: hasher, db: db, dataset: dataset}
}

// hashKeys returns keys by their hashes.
func (t *tracer) hashKeys(keys []string) map[string]string {
	slices.Sort(keys)
	byHash := map[string]string{}
	for _, key := range slices.Compact(keys) {
		byHash[t.hasher.HashKey(key)] = key
	}
	delete(byHash, "")
	return byHash
}

// trace returns a pending record for each written key that these records or earlier ones name. Of the writes to one key, the last counts.
func (t *tracer) trace(ctx context.Context, records []source.Raw, writes []source.Write) ([]source.Raw, store.Trace, error) {
	keys := make([]string, len(records))
	for i, r := range records {
		keys[i] = r.Key
	}
	trace := store.Trace{Keys: t.hashKeys(keys)}
	unknown := map[string]source.Write{}
	for _, w := range writes {
		unknown[w.KeyHash] = w
	}
	pending := takeKnown(unknown, trace.Keys)
	if len(unknown) == 0 {
		return pending, trace, nil
	}

	stored, err := t.db.KeysOf(ctx, t.dataset, slices.Collect(maps.Keys(unknown)))
	if err != nil {
		return nil, trace, err
	}
	pending = append(pending, takeKnown(unknown, stored)...)
	if len(unknown) > 0 && !t.hashedAll {
		keys, err := t.db.UnhashedKeys(ctx, t.dataset)
		if err != nil {
			return nil, trace, err
		}
		maps.Copy(trace.Keys, t.hashKeys(keys))
		pending = append(pending, takeKnown(unknown, trace.Keys)...)
		t.hashedAll = true
	}
	trace.Untraced = slices.Collect(maps.Values(unknown))
	t.listedAll = t.listedAll && len(unknown) == 0
	return pending, trace, nil
}

// takeKnown turns the writes whose hashes have a key into pending records.
func takeKnown(writes map[string]source.Write, keys map[string]string) (pending []source.Raw) {
	for hash, key := range keys {
		w, written := writes[hash]
		if written {
			pending = append(pending, source.Raw{Position: w.Position, Key: key, Data: w.Data, Pending: true})
			delete(writes, hash)
		}
	}
	return pending
}

// relist looks for the untraced keys in a listing, if the node gives one. A backfill would list in vain for keys that were later removed,
// so this is for a table at its target.
func (t *stateTable) relist(ctx context.Context) error {
	tracer := t.tracer
	if t.dataset().Untraced == 0 || tracer.listedAll || time.Since(tracer.listedAt) < relistAfter {
		return nil
	}
	tracer.listedAt = time.Now()
	tracer.listedAll = true
	keys, err := tracer.hasher.ListKeys(ctx, t.checkpoint().Height)
	if err != nil || len(keys) == 0 {
		return err
	}
	writes, err := t.db.Untraced(ctx, tracer.dataset)
	if err != nil {
		return err
	}
	unknown := map[string]source.Write{}
	for _, w := range writes {
		unknown[w.KeyHash] = w
	}
	// Each key that is found becomes pending as it becomes known. Any other is above the checkpoint, and waits for its write.
	listed := tracer.hashKeys(keys)
	maps.DeleteFunc(listed, func(hash, _ string) bool { return unknown[hash].KeyHash == "" })
	defer t.notePending()
	return t.put(ctx, takeKnown(unknown, listed), store.Put{Trace: store.Trace{Keys: listed}})
}

// traceWrites adds to a snapshot the keys that only hashes name, and the stored keys that the walk did not come upon.
// Those may be from a listing, so nothing but a read can show that they are gone.
func (v *Verification) traceWrites(ctx context.Context, node *snapshot, writes map[string]source.Write) error {
	pending, trace, err := v.tracer.trace(ctx, slices.Collect(maps.Values(node.records)), slices.Collect(maps.Values(writes)))
	if err != nil {
		return err
	}
	v.trace = trace
	if err := node.Put(ctx, pending); err != nil {
		return err
	}
	return v.eachStoredKey(ctx, func(r source.Raw) {
		_, walked := node.records[r.Key]
		if !walked && v.tracer.hasher.HashKey(r.Key) != "" {
			node.records[r.Key] = source.Raw{Position: r.Position, Key: r.Key, Pending: true}
		}
	})
}

// verifyUntraced compares the stored untraced keys with those of the walk. It fails if the walk has any, since no repair can give them rows.
func (v *Verification) verifyUntraced(ctx context.Context) error {
	stored, err := v.db.Untraced(ctx, v.tracer.dataset)
	if err != nil {
		return err
	}
	found := map[string]bool{}
	for _, w := range v.trace.Untraced {
		if !w.Removed {
			found[w.KeyHash] = true
		}
	}
	shared, surplus := 0, 0
	for _, w := range stored {
		switch {
		case found[w.KeyHash]:
			shared++
		case w.Height <= v.To:
			surplus++
		}
	}
	differs := shared < len(found) || surplus > 0
	if differs {
		v.Report("untraced keys", fmt.Sprintf("%d are not counted, and %d are counted that are known or gone", len(found)-shared, surplus))
	}
	if differs && v.Repair {
		err = v.table.RepairKeys(ctx, store.Put{Trace: v.trace}, nil)
	}
	if err != nil || len(found) == 0 {
		return err
	}
	return fmt.Errorf("%s is incomplete: the chain has %d keys that it names only by their hashes, and they have no rows. "+
		"Give them under `keys` or `triggers`, or use a node that lists them", v.Config.Name, len(found))
}
