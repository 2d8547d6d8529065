package source

import (
	"math"
	"sync"
	"time"

	"github.com/indexerd/indexerd/internal/backoff"
)

// Rates are in requests a second.
const (
	// leastRate is as low as refusals take the rate. Rests make up the difference for a node that allows less.
	leastRate = 1
	// leastFirstRate is assumed if the first refusal comes too early to say anything about the limit.
	leastFirstRate = 8
	// highestRate is where a rate that has kept rising stops being a limit.
	highestRate = 20_000

	// cut is the share of the rate that a refusal leaves.
	cut = 0.85
	// A rate rises by its growth with each accepted request, and so by that share of itself in each second of full use.
	// After a cut the growth is small, since the limit is known to be near and each refusal costs a rest.
	// The growth then doubles every few seconds, so that a limit that was lifted is soon found.
	growthAfterCut = 0.01
	growthDoubles  = 3 * time.Second
	fullGrowth     = 1

	// provenHalfLife is how quickly a rate that the node has sustained stops counting as allowed.
	provenHalfLife = 30 * time.Second
	provenMargin   = 1.05
)

// rests are the pauses after refusals in a row, unless the node asks for longer.
var rests = backoff.Doubling(minThrottle, longestRetry)

// A pace is the rate that one URL allows, as learned from its refusals. The zero value is no limit.
type pace struct {
	mu           sync.Mutex // guards the rest
	rate, growth float64
	next         time.Time
	restUntil    time.Time
	sent         lastSecond

	// refusedAt is when the last burst of refusals began, and accepted counts the requests sent and accepted since.
	refusedAt time.Time
	accepted  int
	// fruitlessRests counts the rests in a row after which nothing was accepted.
	fruitlessRests uint64
	// proven is the best rate that the node has lately sustained from one refusal to the next. No cut goes below it,
	// or a node that refuses some requests at any rate would bring the source to a crawl.
	proven float64
}

// reserve returns when the next request may be sent, rests aside.
func (p *pace) reserve() time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	at := later(time.Now(), p.next)
	switch {
	case p.fruitlessRests > 0 && p.accepted == 0:
		// One request is enough to learn whether the node still refuses all.
		p.next = at.Add(max(seconds(1/p.rate), minThrottle))
	case p.rate > 0:
		p.next = at.Add(seconds(1 / p.rate))
	}
	return at
}

func (p *pace) noteSent() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sent.add(time.Now(), 1)
}

func (p *pace) noteAccepted(sent time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.rate == 0 || !sent.After(p.refusedAt) {
		return
	}
	p.accepted++
	p.rate += p.growth
	p.growth = min(p.growth*math.Exp2(1/p.rate/growthDoubles.Seconds()), fullGrowth)
	if p.rate > highestRate {
		p.rate = 0
	}
}

// noteRefused rests for at least wait, and slows down. Requests that were in flight together count as one refusal.
func (p *pace) noteRefused(sent time.Time, wait time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	if sent.After(p.refusedAt) && !now.Before(p.restUntil) {
		p.slowDown(now)
		rest, _ := rests(p.fruitlessRests)
		wait = max(wait, rest)
		p.refusedAt, p.accepted = now, 0
	}
	p.restUntil = later(p.restUntil, now.Add(wait))
}

func (p *pace) slowDown(now time.Time) {
	if p.rate > 0 && p.accepted == 0 {
		// The node counts over a longer time than the last rest, so this refusal says nothing of the rate.
		p.fruitlessRests++
		return
	}
	p.fruitlessRests = 0
	used := max(float64(p.sent.count(now)), leastFirstRate)
	elapsed := now.Sub(p.refusedAt).Seconds()
	p.proven = max(p.proven*math.Exp2(-elapsed/provenHalfLife.Seconds()), float64(p.accepted)/elapsed)
	switch {
	case p.rate == 0 || p.rate > 2*used:
		// The requests were not held to the rate, so their number is the only hint of the limit.
		p.rate, p.growth = max(used, p.proven), fullGrowth
	case p.rate < p.proven*provenMargin:
		// The node has allowed this rate, so the cuts before were no cure, and are taken back.
		p.rate, p.growth = 2*p.rate, fullGrowth
	default:
		p.rate, p.growth = max(p.rate*cut, p.proven, leastRate), growthAfterCut
	}
}

// restEnds returns when requests may be sent again.
func (p *pace) restEnds() time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.restUntil
}

// limit returns the rate, or 0 for none.
func (p *pace) limit() float64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.rate
}
