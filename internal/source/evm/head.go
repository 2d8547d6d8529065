package evm

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/jsonrpc"
)

func (c *chain) Head(ctx context.Context) (head source.Head, err error) {
	err = c.try(ctx, func(n *node) error {
		head, err = c.head(ctx, n)
		return err
	})
	return head, err
}

func (c *chain) head(ctx context.Context, n *node) (source.Head, error) {
	var latest, finalized *header
	calls, depth := []*jsonrpc.Call{headerCall("latest", &latest)}, int64(fallbackDepth)
	if c.FinalityDepth != nil {
		depth = *c.FinalityDepth
	} else {
		calls = append(calls, headerCall("finalized", &finalized))
	}
	err := n.send(ctx, calls...)
	if err != nil && latest == nil && len(calls) > 1 && isRefusal(err) {
		// A gateway may refuse a whole batch for one call in it.
		if err = n.send(ctx, calls[0]); err == nil {
			err = n.send(ctx, calls[1])
		}
	}
	// A refusal that leaves the latest block answered is of the tag.
	if err != nil && (latest == nil || !isRefusal(err) || n.hasFinalized.Load()) {
		return source.Head{}, err
	}
	if latest == nil {
		return source.Head{}, errNoLatest
	}
	if before := c.latest.Swap(latest.height()); latest.height() < before-nearHead {
		n.synced.Store(false)
	}
	head := source.Head{Latest: latest.height(), Hash: latest.Hash.String()}
	switch {
	case finalized != nil:
		n.hasFinalized.Store(true)
		head.Final = min(finalized.height(), head.Latest)
		if finalized.Time.value > 0 && latest.Time.known {
			head.FinalLag = latest.Time.asTime().Sub(finalized.Time.asTime())
		}
	case n.hasFinalized.Load():
		return source.Head{}, errors.New("the node no longer names its finalized block; if that lasts, set finality_depth")
	case c.FinalityDepth == nil && !n.lacksFinalized.Swap(true):
		return source.Head{}, errors.New("the node names no finalized block") // believed when it repeats
	default:
		head.Final = max(head.Latest-depth, -1)
	}
	head.SyncingTo, err = n.syncingTo(ctx, head.Latest)
	return head, err
}

// syncStatus is the answer of eth_syncing, which is false or an object.
type syncStatus struct {
	Highest optional `json:"highestBlock"`
}

func (s *syncStatus) UnmarshalJSON(text []byte) error {
	type object syncStatus
	if json.Unmarshal(text, (*object)(s)) != nil {
		*s = syncStatus{}
	}
	return nil
}

// syncingTo returns the height that a node has yet to reach, or 0. A node is asked only until it has caught up.
// Some say that they are syncing at the very head, and many refuse the question.
func (n *node) syncingTo(ctx context.Context, latest int64) (int64, error) {
	if n.synced.Load() {
		return 0, nil
	}
	var status syncStatus
	err := n.send(ctx, &jsonrpc.Call{Method: "eth_syncing", Result: &status})
	if _, answered := errors.AsType[*source.StatusError](err); mustWait(ctx, err) || diagnose(err) == failed && !answered {
		return 0, err
	}
	if highest := int64(status.Highest.value); highest > latest+nearHead {
		return highest, nil
	}
	n.synced.Store(true)
	return 0, nil
}

// Disproves goes by the block's hash, and under the same hash only by the block's receipts, if those hold other logs.
func (f *feed) Disproves(ctx context.Context, stored source.Raw) (disproved bool, err error) {
	log, _ := splitStored(stored.Data) // a flawed log has its block too
	err = f.chain.try(ctx, func(n *node) error {
		headers, err := n.headers(ctx, stored.Height)
		if err != nil {
			return err
		}
		h := headers[0]
		if h.vacant || !bytes.Equal(h.Hash[:], log.block) {
			disproved = true
			return nil
		}
		b, err := n.readBlock(ctx, h, scope{}, nil, true)
		if err != nil {
			return err
		}
		same := func(r source.Raw) bool { return r.Index == stored.Index && bytes.Equal(r.Data, stored.Data) }
		disproved = b.counted && len(b.records) > 0 && !slices.ContainsFunc(b.records, same)
		return nil
	})
	return disproved, err
}

// Check compares a seal with the block at its height. A fetch by hash would prove nothing, as nodes serve orphans.
func (f *feed) Check(ctx context.Context, seal source.Seal) (verdict source.Verdict, err error) {
	err = f.chain.try(ctx, func(n *node) error {
		switch headers, err := n.headers(ctx, seal.Height); {
		case diagnose(err) == behind, diagnose(err) == pruned:
			verdict = source.Unknown
		case err != nil:
			return err
		case headers[0].Hash.String() == seal.Hash:
			verdict = source.Stands
		default:
			verdict = source.Forked
		}
		return nil
	})
	return verdict, err
}
