package streams

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/indexerd/indexerd/internal/source"
)

// A countingFetcher has a record at each height, and gives at most so many heights at once.
type countingFetcher struct {
	most int64

	mu    sync.Mutex
	given []int64
	calls int
}

func (f *countingFetcher) Fetch(_ context.Context, request source.Request) (source.Batch, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	to := min(request.To, request.From+f.most-1)
	batch := source.Batch{From: request.From, Parent: fmt.Sprint(request.From - 1), Seal: source.Seal{Height: to, Hash: fmt.Sprint(to)}}
	for height := request.From; height <= to; height++ {
		batch.Records = append(batch.Records, source.Raw{Position: source.Position{Height: height}})
		f.given = append(f.given, height)
	}
	f.calls++
	return batch, nil
}

func TestAReadAheadGivesEachHeightOnceInAnyOrder(t *testing.T) {
	const last, step = 1999, 10
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		fetcher := &countingFetcher{most: 1 + random.Int64N(300)}
		reader := &readAhead{fetcher: fetcher, info: source.Info{Linked: true}}
		var group source.Group
		group.SetLimit(8)
		for from := int64(0); from <= last; from += step {
			group.Go(func() error { return readWhole(t.Context(), reader, span{from, from + step - 1}, last) })
		}
		if err := group.Wait(); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		slices.Sort(fetcher.given)
		if len(fetcher.given) != last+1 || len(slices.Compact(fetcher.given)) != last+1 {
			t.Errorf("seed %d: the node gave %d heights", seed, len(fetcher.given))
		}
	}
}

func readWhole(ctx context.Context, reader *readAhead, heights span, limit int64) error {
	for heights.length() > 0 {
		batch, err := reader.fetch(ctx, heights, limit)
		if err != nil {
			return err
		}
		got := span{batch.From, batch.Seal.Height}
		rightHashes := slices.Contains([]string{"", fmt.Sprint(got.from - 1)}, batch.Parent) && slices.Contains([]string{"", fmt.Sprint(got.to)}, batch.Seal.Hash)
		if got.from != heights.from || got.to > heights.to || int64(len(batch.Records)) != got.length() || batch.Records[0].Height != got.from || !rightHashes {
			return fmt.Errorf("asked for %v, got %+v", heights, batch)
		}
		heights.from = got.to + 1
	}
	return nil
}

func TestAReadAheadDoesNotRepeatAnAnswerThatWasRefused(t *testing.T) {
	fetcher := &countingFetcher{most: 100}
	reader := &readAhead{fetcher: fetcher}
	for range 2 {
		if err := readWhole(t.Context(), reader, span{0, 9}, 99); err != nil {
			t.Fatal(err)
		}
	}
	if fetcher.calls != 2 {
		t.Errorf("the node was asked %d times", fetcher.calls)
	}
}
