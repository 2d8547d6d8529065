package conformance

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/value"
)

// mirror runs a mirror until it first moves the checkpoint.
func (t *trial) mirror(ctx context.Context, feed source.Feed, replica *Replica) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- source.Guard(func() error { return feed.(source.Mirror).Mirror(ctx, replica) }) }()
	select {
	case err := <-done:
		return errors.Join(errors.New("the mirror ended before it was complete"), err)
	case <-replica.advanced:
		cancel()
		<-done
		return nil
	}
}

func (t *trial) checkMirror(ctx context.Context) error {
	if t.fetches() {
		return errSkipped
	}
	replica := NewReplica()
	if err := t.mirror(ctx, t.feed, replica); err != nil {
		return err
	}
	t.fetched, t.seals = live(replica), []source.Seal{replica.Seal()}
	if len(t.fetched) == 0 {
		return errors.New("the state is empty: select some that exists")
	}
	return nil
}

// checkReconcile starts from a replica that missed a delete, a change and a new key.
func (t *trial) checkReconcile(ctx context.Context) error {
	if t.fetches() {
		return errSkipped
	}
	ghost := source.Raw{Key: t.fetched[0].Key, Data: t.fetched[0].Data}
	for slices.ContainsFunc(t.fetched, func(r source.Raw) bool { return r.Key == ghost.Key }) {
		ghost.Key = nextKey(ghost.Key)
	}
	stale := slices.Clone(t.fetched[1:])
	if len(stale) > 0 && stale[0].Position != (source.Position{}) {
		stale[0].Position, stale[0].Data = source.Position{}, t.fetched[0].Data
	}
	replica := NewReplica()
	replica.put(append(stale, ghost))

	feed, err := t.reopen(ctx, t.recall)
	if err != nil {
		return err
	}
	if err := t.mirror(ctx, feed, replica); err != nil {
		return err
	}
	records := live(replica)
	if slices.ContainsFunc(records, func(r source.Raw) bool { return r.Key == ghost.Key }) {
		return fmt.Errorf("the stored key %.80q, which the node does not have, was not deleted", ghost.Key)
	}
	// On a chain that moves, two listings may differ.
	head, err := t.source.Head(ctx)
	if err != nil || head.Latest != t.head.Latest {
		return err
	}
	return compare(t.fetched, records)
}

// nextKey counts up in the last bytes of a key, and so keeps its length.
func nextKey(key string) string {
	b := []byte(key)
	for i := range slices.Backward(b) {
		if b[i]++; b[i] != 0 {
			return string(b)
		}
	}
	return key + "0"
}

func live(replica *Replica) []source.Raw {
	return slices.DeleteFunc(replica.Records(), func(r source.Raw) bool { return r.Deleted })
}

func (t *trial) checkKeys(context.Context) error {
	key := t.info.Key
	if key == nil {
		return errSkipped
	}
	owners := map[string]string{}
	for _, r := range t.fetched {
		v := key.Value(r.Key)
		if v.IsNull() {
			return fmt.Errorf("%s has no value for the column %s", describe(r), key.Name)
		}
		if _, err := (value.Type{Kind: key.Kind}).Convert(v); err != nil {
			return fmt.Errorf("%s: %w", describe(r), err)
		}
		other, taken := owners[v.String()]
		if taken {
			return fmt.Errorf("the keys %.80q and %.80q both give %.80q", other, r.Key, v.String())
		}
		owners[v.String()] = r.Key
	}
	return nil
}
