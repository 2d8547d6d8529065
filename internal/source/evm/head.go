package evm

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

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

// pollsPerBothTags is how many polls share one reading of the tag that the source does not follow.
const pollsPerBothTags = 8

// polledTags is what the last polls of a node have shown.
type polledTags struct {
	// finalized is nil on a node without the tag, and with finality_depth.
	latest, finalized *header
	// lag is how much older the finalized block was than the latest, when both were last read.
	lag time.Duration
	// pollsLeft is how many more polls may ask for one tag only.
	pollsLeft int
}

func (c *chain) head(ctx context.Context, n *node) (source.Head, error) {
	polled, err := c.pollTags(ctx, n)
	if err != nil {
		return source.Head{}, err
	}
	n.polled.Store(&polled)
	n.known.notePoll(c.followed(polled))
	latest := polled.latest
	before := c.latest.Swap(latest.height())
	if latest.height() < before-nearHead {
		n.synced.Store(false)
	}
	head := source.Head{Latest: latest.height(), Hash: latest.Hash.String(), FinalLag: polled.lag}
	switch {
	case polled.finalized != nil:
		head.Final = min(polled.finalized.height(), head.Latest)
	case c.FinalityDepth != nil:
		head.Final = max(head.Latest-*c.FinalityDepth, -1)
	default:
		head.Final = max(head.Latest-fallbackDepth, -1)
	}
	head.SyncingTo, err = n.syncingTo(ctx, head.Latest)
	return head, err
}

func (c *chain) followsFinalized(polled polledTags) bool {
	return !c.cfg.Follow.Tip && polled.finalized != nil
}

// followed returns the block that the source's streams go by.
func (c *chain) followed(polled polledTags) *header {
	if c.followsFinalized(polled) {
		return polled.finalized
	}
	return polled.latest
}

// pollTags asks only for the tag that the streams follow. Both are read now and then, and whenever the chain has fallen back or leapt.
func (c *chain) pollTags(ctx context.Context, n *node) (polledTags, error) {
	polled := *n.polled.Load()
	if polled.pollsLeft == 0 || c.FinalityDepth != nil {
		return c.readBothTags(ctx, n)
	}
	tag, before := "latest", c.followed(polled)
	if c.followsFinalized(polled) {
		tag = "finalized"
	}
	var now *header
	if err := n.send(ctx, headerCall(tag, &now)); err != nil {
		return polledTags{}, err
	}
	if now == nil || now.height() < before.height() || now.height() > before.height()+nearLaggingHead {
		return c.readBothTags(ctx, n)
	}
	if c.followsFinalized(polled) {
		polled.finalized = now
	}
	if now.height() >= polled.latest.height() {
		polled.latest = now
	}
	polled.pollsLeft--
	return polled, nil
}

func (c *chain) readBothTags(ctx context.Context, n *node) (polledTags, error) {
	var latest, finalized *header
	calls := []*jsonrpc.Call{headerCall("latest", &latest)}
	if c.FinalityDepth == nil {
		calls = append(calls, headerCall("finalized", &finalized))
	}
	err := n.send(ctx, calls...)
	if err != nil && latest == nil && len(calls) > 1 && isRefusal(err) {
		// A gateway may refuse a whole batch for one call in it.
		err = n.send(ctx, calls[0])
		if err == nil {
			err = n.send(ctx, calls[1])
		}
	}
	// A refusal that leaves the latest block answered is of the tag.
	if err != nil && (latest == nil || !isRefusal(err) || n.hasFinalized.Load()) {
		return polledTags{}, err
	}
	if latest == nil {
		return polledTags{}, errNoLatest
	}
	polled := polledTags{latest: latest, finalized: finalized, pollsLeft: pollsPerBothTags - 1}
	switch {
	case finalized != nil:
		n.hasFinalized.Store(true)
		if finalized.Time.value > 0 && latest.Time.known {
			polled.lag = latest.Time.asTime().Sub(finalized.Time.asTime())
		}
	case n.hasFinalized.Load():
		return polledTags{}, errors.New("the node no longer names its finalized block; if that lasts, set finality_depth")
	case c.FinalityDepth == nil && !n.lacksFinalized.Swap(true):
		return polledTags{}, errors.New("the node names no finalized block") // believed when it repeats
	}
	return polled, nil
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
	_, answered := errors.AsType[*source.StatusError](err)
	if mustWait(ctx, err) || diagnose(err) == failed && !answered {
		return 0, err
	}
	highest := int64(status.Highest.value)
	if highest > latest+nearHead {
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
		b, err := n.readBlock(ctx, h, anyLog, nil, true)
		if err != nil {
			return err
		}
		same := func(r source.Raw) bool { return r.Index == stored.Index && bytes.Equal(r.Data, stored.Data) }
		disproved = b.counted && len(b.records) > 0 && !slices.ContainsFunc(b.records, same)
		return nil
	})
	return disproved, err
}

func (f *feed) Check(ctx context.Context, seal source.Seal) (source.Verdict, error) {
	return f.chain.check(ctx, seal)
}

// check compares a seal with the block at its height. A fetch by hash would prove nothing, as nodes serve orphans.
func (c *chain) check(ctx context.Context, seal source.Seal) (verdict source.Verdict, err error) {
	err = c.try(ctx, func(n *node) error {
		// A check may follow a broken link, and the header that broke it must not be used again.
		n.known.forgetPoll()
		headers, err := n.headers(ctx, seal.Height)
		switch {
		case diagnose(err) == behind, diagnose(err) == pruned:
			verdict = source.Unknown
		case err != nil:
			return err
		case headers[0].Hash.String() == seal.Hash:
			verdict = source.Stands
		default:
			verdict = source.Forked
			n.known.forget()
		}
		return nil
	})
	return verdict, err
}
