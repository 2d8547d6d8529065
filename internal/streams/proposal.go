package streams

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
)

// A member that lacks more than this in one round goes on alone, where its memory is bounded and its progress is kept.
const (
	mostHeightsTogether = 20_000
	mostBytesTogether   = 32 << 20
)

// A proposal is what one member has ready for a round. The round has the member to itself until it drops the proposal.
type proposal struct {
	*member
	// write has no progress if the member lacks no height.
	write   store.Write
	records int
	err     error
	// holdsTip says that previews are kept out, since the write was planned against those that are stored.
	holdsTip bool
}

func (p *proposal) advances() bool { return len(p.write.Seals) > 0 }

// seal is the checkpoint that the member will have.
func (p *proposal) seal() source.Seal {
	if p.advances() {
		return p.write.Seals[len(p.write.Seals)-1]
	}
	return p.checkpoint()
}

func (p *proposal) part() store.Part {
	part := store.Part{Writer: p.table.events, Write: p.write}
	if p.factory != nil {
		part.Factory = &p.factory.Factory
	}
	return part
}

func (p *proposal) drop() {
	if p.holdsTip {
		p.table.tip.Unlock()
	}
	p.inRound.Unlock()
}

// propose fetches all that the member lacks of a head. again says that it has done so before, and its factory has since named new addresses.
func (m *member) propose(ctx context.Context, head source.Head, again bool) *proposal {
	m.inRound.Lock()
	p := &proposal{member: m}
	p.err = source.Guard(func() error { return p.prepare(ctx, head, again) })
	return p
}

func (p *proposal) prepare(ctx context.Context, head source.Head, again bool) error {
	target := p.node.target(head, p.feed.Info)
	if p.gone || head.SyncingTo > 0 || target > p.stream.end() || p.checkpoint().Height >= p.stream.end() {
		return store.ErrOutOfStep
	}
	if p.factory != nil && !again {
		if err := p.catchUpWithFactory(ctx, target); err != nil {
			return err
		}
	}
	if p.lookups != nil && !again {
		if err := p.lookups.update(ctx); err != nil {
			return err
		}
		if p.lookups.Awaited != "" || p.lagsDataset() {
			return store.ErrOutOfStep
		}
	}
	missing := span{p.checkpoint().Height + 1, target}
	if missing.length() > mostHeightsTogether || p.factory != nil && p.factory.Children == nil {
		return store.ErrOutOfStep
	}
	if missing.length() <= 0 {
		return nil
	}
	var (
		pieces []*piece
		bytes  int64
	)
	err := p.fetchRange(ctx, missing, head.Final, func(_ context.Context, fetched []*piece) error {
		if bytes > mostBytesTogether {
			return store.ErrOutOfStep
		}
		for _, next := range fetched {
			bytes += next.bytes()
		}
		pieces = append(pieces, fetched...)
		return nil
	})
	if err != nil {
		return err
	}
	progress, err := p.link(pieces, head.Final)
	if err != nil {
		return err
	}
	p.table.tip.Lock()
	p.holdsTip = true
	p.write, p.records, err = p.table.planWrite(ctx, pieces, progress)
	return err
}

// catchUpWithFactory does not read the parents where there are blocks to commit, since that commit reads them.
func (p *proposal) catchUpWithFactory(ctx context.Context, target int64) error {
	checkpoint := p.checkpoint().Height
	if target > checkpoint && p.factory.IsCommitted() && p.factory.Whole == checkpoint {
		p.pooled.setChildren(p.factory.Children, checkpoint)
		return nil
	}
	_, err := p.followFactory(ctx)
	return err
}

// gather has some members make their proposals at once. Once enough of them have, it waits only briefly for the others.
func (r *round) gather(members []*member, enough int, again bool) {
	made := make(chan *proposal, len(members))
	for _, m := range members {
		ctx, cancel := context.WithCancel(m.ctx)
		defer cancel()
		go func() { made <- m.propose(ctx, r.head, again) }()
	}
	var deadline <-chan time.Time
	for waiting := slices.Clone(members); len(waiting) > 0; {
		if deadline == nil && len(members)-len(waiting) >= enough {
			deadline = time.After(store.HoldUp)
		}
		select {
		case p := <-made:
			waiting = slices.DeleteFunc(waiting, func(m *member) bool { return m == p.member })
			r.proposals = append(r.proposals, p)
		case <-deadline:
			for _, m := range waiting {
				r.release(m, nil)
				go func() { (<-made).drop() }()
			}
			waiting = nil
		}
	}
	slices.SortStableFunc(r.proposals, func(a, b *proposal) int { return lockOrder(a.stream, b.stream) })
	for _, p := range slices.Clone(r.proposals) {
		if p.err != nil && !isBrokenLink(p.err) {
			r.expel(p, p.err)
		}
	}
}

func isBrokenLink(err error) bool {
	_, broken := errors.AsType[*brokenLink](err)
	return broken
}
