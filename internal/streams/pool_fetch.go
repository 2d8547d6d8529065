package streams

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
)

// A sharedAnswer is what the node said to a booking.
type sharedAnswer struct {
	source.Shared
	// takers are the members that it was asked for.
	takers []*poolMember
	cost   source.Cost
	err    error
	// packed holds the packed records of each fetch key.
	packed map[string]func() store.Packed
}

// fetch returns a prefix of a request, from the member's booking if that can tell its records, and otherwise by asking alone.
func (m *poolMember) fetch(ctx context.Context, request source.Request) (source.Batch, error) {
	b := m.bookingFor(request)
	if b == nil {
		return m.fetchAlone(ctx, request)
	}
	answer, err := b.flight.Do(ctx, struct{}{}, func() (*sharedAnswer, error) { return m.answer(ctx, b, request) })
	switch {
	case err != nil:
		return source.Batch{}, err
	case !slices.Contains(answer.takers, m):
		return m.fetchAlone(ctx, request)
	case answer.err != nil && len(answer.takers) == 1:
		return source.Batch{}, answer.err
	case answer.err != nil:
		// The fault may be another member's.
		if errors.Is(answer.err, source.ErrTimeout) {
			m.cutter.timedOut(span{request.From, request.To})
		}
		return m.fetchAlone(ctx, request)
	}
	batch, ok := answer.BatchOf(source.Peer{Feed: m.feed.Feed, Children: request.Children})
	if !ok {
		return m.fetchAlone(ctx, request)
	}
	source.Charge(ctx, answer.cost)
	return batch, nil
}

func (m *poolMember) bookingFor(request source.Request) *booking {
	m.pool.mu.Lock()
	defer m.pool.mu.Unlock()
	b := m.bookingAt(request.From)
	if b == nil || b.from != request.From || b.to > request.To || request.Final && !b.final {
		return nil
	}
	return b
}

// answer returns a booking's answer. If there is none yet, the member asks for all that have the booking.
func (m *poolMember) answer(ctx context.Context, b *booking, request source.Request) (*sharedAnswer, error) {
	takers := []*poolMember{m}
	var others []source.Peer
	m.pool.mu.Lock()
	answer := b.answer
	request.To, request.Final = b.to, b.final
	for _, other := range m.pool.bookedFor(b) {
		if other != m {
			takers = append(takers, other)
			others = append(others, source.Peer{Feed: other.feed.Feed, Children: other.children})
		}
	}
	m.pool.mu.Unlock()
	if answer != nil {
		return answer, nil
	}

	answer = &sharedAnswer{takers: takers, packed: map[string]func() store.Packed{}}
	answer.Shared, answer.err = m.ask(ctx, request, others)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	answer.cost = source.Spent(ctx)
	answer.cost.Bytes, answer.cost.Takers = sizeOf(answer.Records), len(takers)
	m.pool.keep(b, answer)
	return answer, nil
}

func (m *poolMember) ask(ctx context.Context, request source.Request, others []source.Peer) (source.Shared, error) {
	sharer, shares := m.feed.Feed.(source.Sharer)
	if shares {
		return sharer.FetchShared(ctx, request, others)
	}
	batch, err := m.feed.Feed.(source.Fetcher).Fetch(ctx, request)
	return source.Shared{Batch: batch}, err
}

func (m *poolMember) fetchAlone(ctx context.Context, request source.Request) (source.Batch, error) {
	own, err := m.ask(ctx, request, nil)
	return own.Batch, err
}

// keep stores a booking's answer. If that is for a prefix, the rest can be booked again.
func (p *pool) keep(b *booking, answer *sharedAnswer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	b.answer = answer
	if answer.err == nil && answer.Seal.Height >= b.from {
		b.to = min(b.to, answer.Seal.Height)
	}
}

// pack packs a batch once for all the members that it is equal for, and returns how many those are.
func (m *poolMember) pack(batch source.Batch) (packed store.Packed, owners int) {
	pack, owners := func() store.Packed { return store.Pack(batch.Records) }, 1
	m.pool.mu.Lock()
	b := m.bookingAt(batch.From)
	if b != nil && b.answer != nil && b.from == batch.From && b.answer.Seal == batch.Seal && m.feed.Info.Factory == nil {
		key := m.feed.FetchKey
		if b.answer.packed[key] == nil {
			b.answer.packed[key] = sync.OnceValue(pack)
		}
		isOther := func(taker *poolMember) bool { return taker.feed.FetchKey != key }
		pack, owners = b.answer.packed[key], len(slices.DeleteFunc(slices.Clone(b.answer.takers), isOther))
	}
	m.pool.mu.Unlock()
	return pack(), max(owners, 1)
}

// release ends the booking from a height, once the member has taken its part or has failed to.
func (m *poolMember) release(from int64) {
	m.pool.mu.Lock()
	defer m.pool.mu.Unlock()
	m.bookings = slices.DeleteFunc(m.bookings, func(b *booking) bool { return b.from == from })
}
