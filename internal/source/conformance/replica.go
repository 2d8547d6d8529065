package conformance

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/indexerd/indexerd/internal/source"
)

// A Replica is a source.Replica in memory, which refuses what the contract forbids.
type Replica struct {
	advanced chan struct{} // closed by the first Advance

	mu      sync.Mutex // guards the rest
	records map[string]source.Raw
	pending map[string]source.Position
	seal    source.Seal
}

// NewReplica returns an empty replica.
func NewReplica() *Replica {
	return &Replica{advanced: make(chan struct{}), records: map[string]source.Raw{}, pending: map[string]source.Position{}, seal: source.Seal{Height: -1}}
}

// Put implements source.Replica.
func (r *Replica) Put(ctx context.Context, records []source.Raw) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	for _, record := range records {
		if record.Key == "" || record.Height < 0 || record.Index < 0 {
			return fmt.Errorf("%s needs a key and a version that is not negative", describe(record))
		}
	}
	r.put(records)
	return nil
}

func (r *Replica) put(records []source.Raw) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, record := range records {
		stored, known := r.records[record.Key]
		if record.Pending || known && record.Compare(stored.Position) < 0 {
			continue
		}
		r.records[record.Key] = record
		if record.Compare(r.pending[record.Key]) >= 0 {
			delete(r.pending, record.Key)
		}
	}
	for _, record := range records {
		if record.Pending && record.Compare(r.records[record.Key].Position) >= 0 {
			r.pending[record.Key] = record.Position
		}
	}
}

// Pending returns the keys whose values the node could not give.
func (r *Replica) Pending() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Sorted(maps.Keys(r.pending))
}

// Advance implements source.Replica.
func (r *Replica) Advance(ctx context.Context, records []source.Raw, seal source.Seal) error {
	if err := r.Put(ctx, records); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if seal.Height < max(r.seal.Height, 0) {
		return fmt.Errorf("the checkpoint went from height %d to %d", r.seal.Height, seal.Height)
	}
	if r.seal.Height < 0 {
		close(r.advanced)
	}
	r.seal = seal
	return nil
}

// Get implements source.Replica.
func (r *Replica) Get(ctx context.Context, keys []string) ([]source.Raw, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var found []source.Raw
	for _, key := range keys {
		record, known := r.records[key]
		if known {
			found = append(found, record)
		}
	}
	return found, ctx.Err()
}

// Versions implements source.Replica.
func (r *Replica) Versions(ctx context.Context, after string, limit int) ([]source.Raw, error) {
	var versions []source.Raw
	for _, record := range r.Records() {
		if record.Key > after && !record.Deleted && len(versions) < limit {
			record.Data = nil
			versions = append(versions, record)
		}
	}
	return versions, ctx.Err()
}

// Records returns all that is stored, deletes included, by key.
func (r *Replica) Records() []source.Raw {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.SortedFunc(maps.Values(r.records), func(a, b source.Raw) int { return strings.Compare(a.Key, b.Key) })
}

// Seal returns the checkpoint. Its height is -1 before the first Advance.
func (r *Replica) Seal() source.Seal {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.seal
}
