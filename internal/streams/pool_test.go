package streams

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/indexerd/indexerd/internal/source"
)

const (
	toyPage        = 100
	toyRecordBytes = 1000
)

// A toyNode has one record at each height for each feed, and answers for at most toyPage heights.
type toyNode struct {
	requests atomic.Int64
	// prefixes makes some answers shorter still.
	prefixes bool
}

// A toyFeed's records have its number as their index.
type toyFeed struct {
	source.Feed
	node   *toyNode
	number int64
	broken bool
	// downloaded counts the records that the node has sent for this feed.
	downloaded atomic.Int64
}

var errToyBroken = errors.New("broken")

func (f *toyFeed) ShareKey() string { return "toy" }

func (f *toyFeed) FetchShared(_ context.Context, request source.Request, others []source.Peer) (source.Shared, error) {
	f.node.requests.Add(1)
	random := rand.New(rand.NewPCG(1, uint64(request.From)))
	time.Sleep(time.Duration(50+random.IntN(50)) * time.Millisecond)
	to := min(request.To, request.From+toyPage-1)
	if f.node.prefixes && random.IntN(3) == 0 {
		to = request.From + random.Int64N(to-request.From+1)
	}
	shared := source.Shared{Batch: source.Batch{From: request.From, Seal: source.Seal{Height: to}}}
	data := make([]byte, toyRecordBytes)
	for _, peer := range append(others, source.Peer{Feed: f}) {
		feed := peer.Feed.(*toyFeed)
		if feed.broken {
			return source.Shared{}, errToyBroken
		}
		feed.downloaded.Add(to - request.From + 1)
		for height := request.From; height <= to; height++ {
			shared.Records = append(shared.Records, source.Raw{Position: source.Position{Height: height, Index: feed.number}, Data: data})
		}
	}
	if len(others) > 0 {
		shared.Select = func(peer source.Peer) ([]source.Raw, bool) {
			isOthers := func(r source.Raw) bool { return r.Index != peer.Feed.(*toyFeed).number }
			return slices.DeleteFunc(slices.Clone(shared.Records), isOthers), true
		}
	}
	return shared, nil
}

// A toyStream walks some heights as a member of a pool.
type toyStream struct {
	span
	commitTime time.Duration
	broken     bool

	feed *toyFeed
	err  error
	took time.Duration
}

// runToys fails the test unless each stream that is not broken commits exactly its own records.
func runToys(t *testing.T, node *toyNode, streams []*toyStream) {
	shared, room, began := &pool{budget: 16 << 20}, newRoom(), time.Now()
	var walks []func()
	for i, s := range streams {
		var next atomic.Int64
		next.Store(s.from)
		s.feed = &toyFeed{node: node, number: int64(i), broken: s.broken}
		m := &poolMember{
			feed: &Feed{Feed: s.feed}, cutter: newCutter(0, leastTargetBytes), start: s.from, end: s.to, copiesThrough: -1,
			checkpoint: func() source.Seal { return source.Seal{Height: next.Load() - 1} },
		}
		shared.join(m)
		w := walk{cutter: m.cutter, workers: 8, budget: 32 << 20, room: room}
		w.cut = func(gap span) span { return m.cut(gap, math.MaxInt64) }
		w.load = func(ctx context.Context, asked span) (*piece, error) {
			defer m.release(asked.from)
			batch, err := m.fetch(ctx, source.Request{From: asked.from, To: asked.to, Final: true})
			p := newPiece(batch)
			p.records = batch.Records
			return p, err
		}
		w.commit = func(_ context.Context, pieces []*piece) error {
			time.Sleep(s.commitTime)
			for _, p := range pieces {
				for _, record := range p.records {
					if record.Index != int64(i) || !next.CompareAndSwap(record.Height, record.Height+1) {
						t.Errorf("stream %d got the record %v at height %d", i, record.Position, next.Load())
					}
				}
			}
			m.cancelThrough(next.Load() - 1)
			return nil
		}
		walks = append(walks, func() {
			defer m.leave()
			s.err = w.run(t.Context(), s.span)
			s.took = time.Since(began)
			if !s.broken && (s.err != nil || next.Load() != s.to+1) {
				t.Errorf("stream %d stopped before height %d: %v", i, next.Load(), s.err)
			}
		})
	}
	var running sync.WaitGroup
	for _, run := range walks {
		running.Go(run)
	}
	running.Wait()
}

func toys(count int, heights span) (streams []*toyStream) {
	for range count {
		streams = append(streams, &toyStream{span: heights, commitTime: 10 * time.Millisecond})
	}
	return streams
}

func TestStreamsOfAnyRangeAndPaceGetTheirOwnRecords(t *testing.T) {
	for seed := range uint64(30) {
		synctest.Test(t, func(t *testing.T) {
			random, streams := rand.New(rand.NewPCG(seed, 0)), toys(6, span{})
			for _, s := range streams {
				s.from = random.Int64N(2) * random.Int64N(1000)
				s.to = 3000 - random.Int64N(2)*random.Int64N(1000)
				s.commitTime = time.Duration(random.IntN(3)*random.IntN(1000)) * time.Millisecond
			}
			runToys(t, &toyNode{prefixes: true}, streams)
		})
	}
}

func TestStreamsThatKeepUpAskOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var one, many toyNode
		runToys(t, &one, toys(1, span{0, 9999}))
		runToys(t, &many, toys(16, span{0, 9999}))
		if many.requests.Load() > one.requests.Load()*5/4 {
			t.Errorf("one stream made %d requests, and sixteen %d", one.requests.Load(), many.requests.Load())
		}
	})
}

func TestAStreamThatFallsBehindOrFailsIsLeftAlone(t *testing.T) {
	const last = 199_999
	synctest.Test(t, func(t *testing.T) {
		alone, streams := toys(1, span{0, last}), toys(3, span{0, last})
		runToys(t, &toyNode{}, alone)
		quick, slow, broken := streams[0], streams[1], streams[2]
		slow.commitTime, broken.broken = time.Hour, true
		runToys(t, &toyNode{}, streams)
		if !errors.Is(broken.err, errToyBroken) {
			t.Errorf("the broken stream ended with %v", broken.err)
		}
		if quick.took > alone[0].took*5/4 {
			t.Errorf("the quick stream took %s beside the others, and %s alone", quick.took, alone[0].took)
		}
		if wasted := slow.feed.downloaded.Load() - last; wasted > last/10 {
			t.Errorf("%d records were downloaded for the slow stream in vain", wasted)
		}
	})
}
