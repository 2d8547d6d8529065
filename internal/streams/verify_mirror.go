package streams

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sort"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
)

// verifyMirror compares what the node can give, and names the keys that it cannot.
func (v *Verification) verifyMirror(ctx context.Context, mirror source.Mirror, node *snapshot) error {
	unreadable, err := v.readMirror(ctx, mirror, node)
	if err != nil {
		return err
	}
	// A key that the stream has stored in the meantime is passed over, as a pending one is.
	if err := v.compareState(ctx, node, source.Raw{Pending: true}); err != nil {
		return err
	}
	return v.reportUnreadable(ctx, unreadable)
}

// settled returns those repaired records that end a key's wait for its value. Only a mirror has no other way to end it.
func (v *Verification) settled(repaired []source.Raw) []source.Raw {
	_, mirrors := v.feed.Feed.(source.Mirror)
	if mirrors {
		return repaired
	}
	return nil
}

// readMirror fills a snapshot from a mirror, and returns the keys whose values the node cannot give.
//
// The first pass starts from nothing, so that every value is read. A stored key that it leaves out may be deleted,
// or merely not listed. A second pass, from a replica that has those keys, makes the mirror find out which.
// Whatever the mirror then leaves alone stays as it is stored, since a node's silence removes nothing.
func (v *Verification) readMirror(ctx context.Context, mirror source.Mirror, node *snapshot) (unreadable []source.Raw, err error) {
	var named *store.Named
	if v.parents != nil {
		named = store.NewNamed(v.parents)
		if err := named.Update(ctx, v.db); err != nil {
			return nil, err
		}
		if !named.Ready {
			return nil, fmt.Errorf("a table of %s is yet to be built for this config; let `indexerd run` finish that first", v.parents)
		}
	}
	// An address that was named above the checkpoint need not be stored yet, but may be.
	first := &memoryReplica{snapshot: node, named: named, namedThrough: v.To}
	if err := first.fill(ctx, mirror); err != nil {
		return nil, err
	}
	unconfirmed, err := v.unconfirmedRecords(ctx, first)
	if err != nil {
		return nil, err
	}
	if len(unconfirmed) > 0 {
		second := &memoryReplica{snapshot: &snapshot{records: maps.Clone(node.records)}, named: named, namedThrough: math.MaxInt64}
		for _, r := range unconfirmed {
			second.records[r.Key] = r
		}
		if err := second.fill(ctx, mirror); err != nil {
			return nil, err
		}
		for _, stored := range unconfirmed {
			first.adopt(stored, second)
		}
	}
	return v.withStoredMarks(ctx, first)
}

// unconfirmedRecords returns the stored records of the keys for which a pass has given no value.
func (v *Verification) unconfirmedRecords(ctx context.Context, pass *memoryReplica) (unconfirmed []source.Raw, err error) {
	var keys []string
	err = v.eachStoredKey(ctx, func(r source.Raw) {
		_, given := pass.records[r.Key]
		_, marked := pass.unreadable[r.Key]
		if !given || marked {
			keys = append(keys, r.Key)
		}
	})
	if err != nil {
		return nil, err
	}
	for page := range slices.Chunk(keys, verifyPage) {
		stored, err := v.db.Entries(ctx, v.state.Serving.Dataset.ID, page)
		if err != nil {
			return nil, err
		}
		unconfirmed = append(unconfirmed, stored...)
	}
	return unconfirmed, nil
}

// withStoredMarks returns the keys that a pass could not read, and those that the stream has marked and the node has not given since.
func (v *Verification) withStoredMarks(ctx context.Context, pass *memoryReplica) ([]source.Raw, error) {
	marks, err := v.db.PendingKeys(ctx, v.state.Serving.Dataset.ID, math.MaxInt32)
	if err != nil {
		return nil, err
	}
	marks = slices.DeleteFunc(marks, func(mark source.Raw) bool {
		r, given := pass.records[mark.Key]
		return given && !pass.silent[mark.Key] && r.Compare(mark.Position) >= 0
	})
	for _, r := range pass.unreadable {
		if r.Height <= v.To {
			marks = append(marks, r)
		}
	}
	return newestByKey(marks), nil
}

// reportUnreadable names the keys that no repair can mend. A repair marks them, so that status names them too.
func (v *Verification) reportUnreadable(ctx context.Context, unreadable []source.Raw) error {
	if len(unreadable) == 0 {
		return nil
	}
	for _, r := range unreadable {
		v.Report("key "+v.feed.Plan.KeyText(r.Key), fmt.Sprintf("the node cannot give its value of height %d, so its row is out of date or missing", r.Height))
	}
	if v.Repair {
		if err := v.table.RepairKeys(ctx, store.Put{Pending: unreadable}, nil); err != nil {
			return err
		}
	}
	return fmt.Errorf("keys whose values the node cannot give: %d; their rows are kept, and only a node that has the values can mend them", len(unreadable))
}

// A memoryReplica is a snapshot as a mirror sees it, for one pass.
type memoryReplica struct {
	*snapshot
	named        *store.Named
	namedThrough int64

	// versions are those of the records that the pass began with, by key.
	versions []source.Raw
	complete context.CancelCauseFunc
	// unreadable has the pending records, under the snapshot's lock, and silent the keys of which the node gave no value.
	unreadable map[string]source.Raw
	silent     map[string]bool
}

// fill runs a mirror until it first moves the checkpoint.
func (m *memoryReplica) fill(ctx context.Context, mirror source.Mirror) error {
	m.unreadable = map[string]source.Raw{}
	m.silent = map[string]bool{}
	for _, key := range slices.Sorted(maps.Keys(m.records)) {
		r := m.records[key]
		if !r.Deleted {
			m.versions = append(m.versions, source.Raw{Position: r.Position, Key: key})
		}
	}
	ctx, m.complete = context.WithCancelCause(ctx)
	defer m.complete(nil)
	err := mirror.Mirror(ctx, m)
	if errors.Is(context.Cause(ctx), errFinished) {
		return nil
	}
	return cmp.Or(err, errors.New("the node's listing ended early"))
}

// adopt takes what a second pass has found out about a stored record.
func (m *memoryReplica) adopt(stored source.Raw, second *memoryReplica) {
	found := second.records[stored.Key]
	delete(m.unreadable, stored.Key)
	mark, marked := second.unreadable[stored.Key]
	if marked {
		m.unreadable[stored.Key], found = mark, stored
	}
	if found.Deleted {
		found.Position = stored.Position // so that the delete counts, however far the node is ahead
	}
	m.records[stored.Key] = found
	m.silent[stored.Key] = !found.Deleted && found.Position == stored.Position
}

func (m *memoryReplica) Put(ctx context.Context, records []source.Raw) error {
	var values []source.Raw
	m.mu.Lock()
	for _, r := range records {
		if r.Pending {
			m.unreadable[r.Key] = r
		} else {
			values = append(values, r)
		}
	}
	m.mu.Unlock()
	return m.snapshot.Put(ctx, values)
}

func (m *memoryReplica) Advance(ctx context.Context, records []source.Raw, seal source.Seal) error {
	defer m.complete(errFinished)
	m.height = seal.Height
	return m.Put(ctx, records)
}

func (m *memoryReplica) Get(_ context.Context, keys []string) (records []source.Raw, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, key := range keys {
		r, exists := m.records[key]
		if exists {
			records = append(records, r)
		}
	}
	return records, nil
}

func (m *memoryReplica) Versions(_ context.Context, after string, limit int) ([]source.Raw, error) {
	first := sort.Search(len(m.versions), func(i int) bool { return m.versions[i].Key > after })
	return m.versions[first:min(first+limit, len(m.versions))], nil
}

func (m *memoryReplica) Children(context.Context) ([]string, int64, error) {
	return m.named.Addresses(m.namedThrough), math.MaxInt64, nil
}
