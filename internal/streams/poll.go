package streams

import (
	"context"
	"slices"
	"time"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
)

const (
	longestPollPause = 15 * time.Second
	// rememberedGaps is how many gaps between blocks set the pace, and leastGaps how many are needed.
	rememberedGaps, leastGaps = 16, 2
	// Of the longest and of the shortest gaps, one in gapsPerOddOne is left out, up to mostOddGaps.
	gapsPerOddOne, mostOddGaps = 4, 2
	// requestsPerPoll is how many other requests go between two polls while a rate limit keeps requests waiting.
	requestsPerPoll = 50
	// pollsPerFinality keeps polls a small part of the time that a block takes to become final. More would not make a table noticeably newer.
	pollsPerFinality = 32
)

// A poll is the head, when it was asked for, and when it is to be asked for next.
type poll struct {
	source.Head
	at, next time.Time
	// finalStill is how long the head has been moving on without the final height.
	finalStill time.Duration
}

// A poller reads a source's head for all its streams, at the chain's pace.
type poller struct {
	ask       func(context.Context) (source.Head, error)
	transport *source.Transport
	cfg       config.Source
	interval  time.Duration

	flights source.Flights[struct{}, poll] // lets one caller at a time use the rest
	last    poll
	rhythm  rhythm
	still   standstill
}

// head returns the last poll until the next one is due.
func (p *poller) head(ctx context.Context) (poll, error) {
	return p.flights.Do(ctx, struct{}{}, func() (poll, error) {
		asked := time.Now()
		if asked.Before(p.last.next) {
			return p.last, nil
		}
		if p.givesWay() {
			p.last.next = asked.Add(p.interval)
			return p.last, nil
		}
		head, err := p.ask(source.ForStream(ctx, ""))
		if err != nil {
			return poll{}, err
		}
		next := asked.Add(p.pause(head, asked))
		p.last = poll{Head: head, at: asked, next: next, finalStill: p.still.observe(head, asked)}
		return p.last, nil
	})
}

// givesWay reports whether a poll that is due should wait. While the streams have
// more to fetch than a rate limit allows, a newer head is of little use to them.
func (p *poller) givesWay() bool {
	rate, waited := p.transport.Rate(), time.Since(p.last.at)
	return rate > 0 && p.transport.Congested() && waited < longestPollPause && waited.Seconds()*rate < requestsPerPoll
}

// pause returns the time from a poll to the next.
func (p *poller) pause(head source.Head, asked time.Time) time.Duration {
	if p.cfg.PollInterval > 0 {
		return p.interval
	}
	height, shortest := head.Final, head.FinalLag/pollsPerFinality
	if p.cfg.Follow.Tip {
		height, shortest = head.Latest, 0
	}
	p.rhythm.observe(height, asked)
	untilBlock := p.rhythm.nextBlock(p.interval).Sub(asked)
	return max(min(max(untilBlock, shortest), longestPollPause), p.interval)
}

// A rhythm is the pace of a chain's blocks, as polls have seen it.
type rhythm struct {
	started bool
	height  int64
	// movedAt is when a poll last saw the height rise, and missed says that a poll since has seen no change.
	movedAt time.Time
	missed  bool
	gaps    []time.Duration
}

func (r *rhythm) observe(height int64, at time.Time) {
	if !r.started || height < r.height {
		// This is the first poll, or a node behind a balancer lags, or the chain was reset. The poll says nothing of when a block came.
		r.started = true
		r.height = height
		r.movedAt = time.Time{}
		return
	}
	if height == r.height {
		r.missed = true
		return
	}
	if !r.movedAt.IsZero() {
		gap := at.Sub(r.movedAt)
		// Heights that appear together right after a poll that saw none came together, as they do when an epoch becomes final.
		if !r.missed {
			gap /= time.Duration(height - r.height)
		}
		r.gaps = append(r.gaps[max(len(r.gaps)-rememberedGaps+1, 0):], gap)
	}
	r.height = height
	r.movedAt = at
	r.missed = false
}

// nextBlock returns when another block is first worth asking for, given the interval of the polls that would follow. It may be long past.
func (r *rhythm) nextBlock(interval time.Duration) time.Time {
	if len(r.gaps) < leastGaps {
		return r.movedAt
	}
	var sum time.Duration
	for _, gap := range r.gaps {
		sum += gap
	}
	// A steady chain misses a slot now and then, and a late block makes one gap long and the next short.
	odd, sorted := min(len(r.gaps)/gapsPerOddOne, mostOddGaps), slices.Sorted(slices.Values(r.gaps))
	mean, shortest, longest := sum/time.Duration(len(sorted)), sorted[odd], sorted[len(sorted)-1-odd]
	// Polls see each block up to an interval late, so gaps that differ by no more than that belong to a steady chain.
	// Asking a little early then keeps the polls from drifting behind the blocks, at the price of one miss in four.
	early := interval / 4
	if max(mean-shortest, longest-mean) <= interval+early {
		return r.movedAt.Add(mean - early)
	}
	return r.movedAt.Add(shortest)
}
