package streams

import (
	"math"
	"slices"
	"sync"

	"github.com/indexerd/indexerd/internal/source"
)

// A pool lets the followers of one source ask once for the heights that several of them need.
//
// Whoever first cuts a range books it for all that keep up, whoever first needs it asks for all of those, and each takes its part
// when it is ready. Nobody waits for a follower that falls behind: its bookings are cancelled, and it goes on with ranges of its own.
type pool struct {
	// budget is the bytes of the answers that may wait for slower members.
	budget int

	mu      sync.Mutex // guards the members, their bookings, and the bookings' spans and answers
	members []*poolMember
}

// A poolMember is one follower in a pool.
type poolMember struct {
	pool   *pool
	feed   *Feed
	cutter *cutter
	// key is equal for the members that one request can serve, and empty for a member that shares nothing.
	key        string
	start, end int64
	checkpoint func() source.Seal
	isCaughtUp func() bool

	// bookings are the ranges that the member has yet to take. reach is the highest height that it has been booked for.
	bookings []*booking
	reach    int64
	// copiesThrough is the last height that the member may get from stored records, and so is not to be booked for.
	copiesThrough int64
	// children are the addresses that the member's factory has named, which are complete through childrenThrough.
	children        *source.Children
	childrenThrough int64
}

// A booking is a range that is asked for once, for all the members that have it.
type booking struct {
	span
	final  bool
	flight source.Flights[struct{}, *sharedAnswer]
	answer *sharedAnswer
}

// shareKey tells which feeds one request can serve.
func shareKey(feed *Feed) string {
	sharer, shares := feed.Feed.(source.Sharer)
	switch {
	case shares:
		return "shared: " + sharer.ShareKey()
	case feed.Info.Factory != nil:
		return ""
	}
	return "equal: " + feed.FetchKey
}

// join adds a member, until it leaves.
func (p *pool) join(m *poolMember) {
	p.mu.Lock()
	defer p.mu.Unlock()
	m.pool, m.key = p, shareKey(m.feed)
	m.reach, m.childrenThrough = math.MinInt64, math.MinInt64
	if m.feed.Info.Factory != nil {
		m.children = &source.Children{}
	}
	p.members = append(p.members, m)
}

func (m *poolMember) leave() {
	m.pool.mu.Lock()
	defer m.pool.mu.Unlock()
	m.pool.members = slices.DeleteFunc(m.pool.members, func(other *poolMember) bool { return other == m })
}

// setChildren tells the pool how far the member's factory has come.
func (m *poolMember) setChildren(children *source.Children, through int64) {
	m.pool.mu.Lock()
	defer m.pool.mu.Unlock()
	m.children, m.childrenThrough = children, through
}

func (m *poolMember) setCopiesThrough(height int64) {
	m.pool.mu.Lock()
	defer m.pool.mu.Unlock()
	m.copiesThrough = height
}

func (m *poolMember) isBookedAt(height int64) bool {
	m.pool.mu.Lock()
	defer m.pool.mu.Unlock()
	return m.bookingAt(height) != nil
}

// cancelThrough gives up the member's bookings that begin at or below a height.
func (m *poolMember) cancelThrough(height int64) {
	m.pool.mu.Lock()
	defer m.pool.mu.Unlock()
	m.bookings = slices.DeleteFunc(m.bookings, func(b *booking) bool { return b.from <= height })
}

// cancelAll is for when what was fetched for the member may be of another fork.
func (m *poolMember) cancelAll() {
	m.pool.mu.Lock()
	defer m.pool.mu.Unlock()
	m.dropBookings()
}

func (m *poolMember) dropBookings() { m.bookings, m.reach = nil, math.MinInt64 }

// cut returns the next range to fetch, which is a prefix of a gap: one that is booked for the member, or else a new booking.
// No new booking spans the final height, since final data needs no seals.
func (m *poolMember) cut(gap span, final int64) span {
	m.pool.mu.Lock()
	defer m.pool.mu.Unlock()
	isFinal := gap.from <= final
	booked := m.bookingAt(gap.from)
	if booked != nil && booked.from == gap.from && booked.to <= gap.to && (booked.final || !isFinal) {
		return booked.span
	}
	m.drop(booked)
	m.pool.shed()
	b := &booking{span: m.cutter.cut(gap), final: isFinal}
	if isFinal {
		b.to = min(b.to, final)
	}
	if gap.from <= m.copiesThrough {
		return b.span
	}
	for _, other := range m.pool.members {
		if other == m || other.canJoin(m, gap.from) {
			b.to = min(b.to, other.lastFrom(gap.from))
			other.bookings = append(other.bookings, b)
		}
	}
	for _, taker := range m.pool.bookedFor(b) {
		taker.reach = max(taker.reach, b.to)
	}
	return b.span
}

// canJoin reports whether the member needs the range that another one is cutting from a height, and will soon be ready for it.
func (m *poolMember) canJoin(cutting *poolMember, from int64) bool {
	height := m.checkpoint().Height
	needs := height < from && from <= m.end && m.copiesThrough < from && m.bookingAt(from) == nil
	keepsUp := max(height, m.reach) >= from-1
	// A state feed adds keys to its first range.
	beginsAlike := m.feed.Info.Key == nil || (m.start == from) == (cutting.start == from)
	return m.key != "" && m.key == cutting.key && needs && keepsUp && beginsAlike && m.hasAddressesFor(cutting, from)
}

// hasAddressesFor reports whether a request is likely to have all the member's addresses. At the tip a factory names a new one in few blocks.
func (m *poolMember) hasAddressesFor(cutting *poolMember, from int64) bool {
	own, other := m.feed.Info.Factory, cutting.feed.Info.Factory
	return own == nil || slices.Equal(own, other) || from <= m.childrenThrough || m.isCaughtUp() && m.checkpoint().Height == from-1
}

// lastFrom returns the last height of the longest range from a height that the member can take whole.
func (m *poolMember) lastFrom(from int64) int64 {
	last := m.end
	if from <= m.childrenThrough {
		last = min(last, m.childrenThrough)
	}
	for _, b := range m.bookings {
		if b.from > from {
			last = min(last, b.from-1)
		}
	}
	return last
}

func (m *poolMember) bookingAt(height int64) *booking {
	for _, b := range m.bookings {
		if b.from <= height && height <= b.to {
			return b
		}
	}
	return nil
}

func (m *poolMember) drop(b *booking) {
	m.bookings = slices.DeleteFunc(m.bookings, func(other *booking) bool { return other == b })
}

func (p *pool) bookedFor(b *booking) []*poolMember {
	return slices.DeleteFunc(slices.Clone(p.members), func(m *poolMember) bool { return !slices.Contains(m.bookings, b) })
}

// shed cancels the bookings of the members that have left the most untaken, until the rest fit the budget.
func (p *pool) shed() {
	for {
		var slowest *poolMember
		total, most, counted := 0, 0, map[*booking]bool{}
		for _, m := range p.members {
			waiting := 0
			for _, b := range m.bookings {
				if b.answer == nil {
					continue
				}
				waiting += b.answer.cost.Bytes
				if !counted[b] {
					counted[b] = true
					total += b.answer.cost.Bytes
				}
			}
			if waiting > most {
				slowest, most = m, waiting
			}
		}
		if total <= p.budget {
			return
		}
		slowest.dropBookings()
	}
}
