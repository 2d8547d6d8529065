package streams

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
)

const verifyPage = 5000

// verifyState compares every key. A node tells only its present state, so what has changed since the checkpoint is passed over where that shows.
func (v *Verification) verifyState(ctx context.Context) error {
	dataset := v.state.Serving.Dataset
	v.From = dataset.Start
	v.To = dataset.Checkpoint.Height
	node := &snapshot{records: map[string]source.Raw{}, height: v.To}
	mirror, mirrors := v.feed.Feed.(source.Mirror)
	if mirrors {
		return v.verifyMirror(ctx, mirror, node)
	}
	if err := v.readState(ctx, node); err != nil {
		return err
	}
	// A traced key's value is read from the node's head, and so does not rest on the walk.
	if v.tracer == nil {
		node.noteWalked()
	}
	return v.compareState(ctx, node, source.Raw{Deleted: true})
}

// compareState compares a snapshot with what is stored. absent is the record that stands for a stored key which the snapshot lacks.
func (v *Verification) compareState(ctx context.Context, node *snapshot, absent source.Raw) error {
	err := v.eachStoredKey(ctx, func(r source.Raw) {
		_, onNode := node.records[r.Key]
		if !onNode {
			absent.Position = r.Position
			absent.Key = r.Key
			node.records[r.Key] = absent
		}
	})
	if err != nil {
		return err
	}
	var known []string
	for keys := range slices.Chunk(slices.Sorted(maps.Keys(node.records)), verifyPage) {
		for _, key := range keys {
			known = append(known, v.feed.Plan.KeyText(key))
		}
		if err := v.compareKeys(ctx, node, keys); err != nil {
			return err
		}
	}
	stray, err := v.table.KeysBut(ctx, known, min(v.To, node.height))
	if err != nil {
		return err
	}
	for _, key := range stray {
		v.Report("key "+key, "the table has a row that no record gave")
	}
	if !v.Repair || len(stray) == 0 {
		return nil
	}
	return v.table.RepairKeys(ctx, store.Put{}, stray)
}

// eachStoredKey visits the stored records that are not deleted, without their data.
func (v *Verification) eachStoredKey(ctx context.Context, visit func(source.Raw)) error {
	for after := ""; ; {
		live, err := v.db.EntriesAfter(ctx, v.state.Serving.Dataset.ID, after, verifyPage, false)
		if err != nil || len(live) == 0 {
			return err
		}
		for _, r := range live {
			visit(r)
		}
		after = live[len(live)-1].Key
	}
}

func (v *Verification) readState(ctx context.Context, node *snapshot) error {
	d := v.state.Serving.Dataset
	lastWrites := map[string]source.Write{}
	err := v.reread(ctx, v.feed, nil, d.Start, span{d.Start, d.Checkpoint.Height}, func(p *piece) error {
		for _, w := range p.writes {
			lastWrites[w.KeyHash] = w
		}
		return node.Put(ctx, p.records)
	})
	if err != nil {
		return err
	}
	if v.tracer != nil {
		if err := v.traceWrites(ctx, node, lastWrites); err != nil {
			return err
		}
	}
	completer, completes := v.feed.Feed.(source.Completer)
	if !completes {
		return nil
	}
	pending := slices.DeleteFunc(slices.Collect(maps.Values(node.records)), func(r source.Raw) bool { return !r.Pending })
	for due := range slices.Chunk(pending, pendingBatch) {
		arrived, err := completer.Complete(ctx, due)
		if err != nil {
			return fmt.Errorf("reading the keys' values: %w", err)
		}
		if err := node.Put(ctx, arrived); err != nil {
			return err
		}
	}
	return nil
}

func (v *Verification) compareKeys(ctx context.Context, node *snapshot, keys []string) error {
	entries, err := v.db.Entries(ctx, v.state.Serving.Dataset.ID, keys)
	if err != nil {
		return err
	}
	stored := map[string]source.Raw{}
	for _, r := range entries {
		stored[r.Key] = r
	}
	var (
		wanted []source.Raw
		texts  []string
		found  = map[string]string{}
	)
	for _, key := range keys {
		fresh := node.records[key]
		text := v.feed.Plan.KeyText(key)
		old, isStored := stored[key]
		if fresh.Pending || fresh.Height > v.To || old.Height > min(v.To, node.height) {
			continue
		}
		exists := isStored && !old.Deleted
		switch {
		case isStored && node.isSilentAbout(old, fresh):
			v.Report("key "+text, fmt.Sprintf("the node lacks its last change, at height %d, and does not show that it is false", old.Height))
			v.kept++
			fresh = old
		case exists && fresh.Deleted:
			found[text] = "it is stored, and not on the node"
		case !exists && !fresh.Deleted:
			found[text] = "the node has it, and it is not stored"
		case exists && !bytes.Equal(old.Data, fresh.Data):
			found[text] = "the stored value is not the node's"
		}
		if isStored && (found[text] == "" || fresh.Compare(old.Position) < 0) {
			fresh.Position = old.Position
		}
		wanted = append(wanted, fresh)
		texts = append(texts, text)
	}
	want, err := v.feed.Rows(ctx, wanted)
	if err != nil {
		return fmt.Errorf("decoding the node's records: %w", err)
	}
	mismatches, err := v.table.Keys(ctx, texts, want.Rows)
	if err != nil {
		return err
	}
	for _, m := range mismatches {
		found[m.Key] = cmp.Or(found[m.Key], describeMismatch(m))
	}
	return v.reportKeys(ctx, wanted, found)
}

// reportKeys reports the records for which a difference was found, and in a repair rewrites those records.
func (v *Verification) reportKeys(ctx context.Context, records []source.Raw, found map[string]string) error {
	records = slices.DeleteFunc(records, func(r source.Raw) bool { return found[v.feed.Plan.KeyText(r.Key)] == "" })
	for _, r := range records {
		text := v.feed.Plan.KeyText(r.Key)
		v.Report("key "+text, found[text])
	}
	if !v.Repair || len(records) == 0 {
		return nil
	}
	put, err := v.feed.completePut(ctx, records, store.Put{Arrived: v.settled(records)})
	if err != nil {
		return fmt.Errorf("decoding the records to repair: %w", err)
	}
	return v.table.RepairKeys(ctx, put, nil)
}

// A snapshot is a node's state in memory.
type snapshot struct {
	mu      sync.Mutex // guards the rest
	records map[string]source.Raw
	height  int64
	// walked has the positions of the records, if they are only what a walk through history came upon.
	walked map[source.Position]bool
}

func (s *snapshot) noteWalked() {
	s.walked = make(map[source.Position]bool, len(s.records))
	for _, r := range s.records {
		s.walked[r.Position] = true
	}
}

// isSilentAbout reports whether a walk has found neither a stored change of a key, nor a later one, nor another record in its place.
func (s *snapshot) isSilentAbout(stored, fresh source.Raw) bool {
	return s.walked != nil && fresh.Compare(stored.Position) <= 0 && !s.walked[stored.Position]
}

func (s *snapshot) Put(_ context.Context, records []source.Raw) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range records {
		old, exists := s.records[r.Key]
		if !exists || r.Compare(old.Position) >= 0 {
			s.records[r.Key] = r
		}
	}
	return nil
}
