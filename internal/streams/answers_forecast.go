package streams

import (
	"context"
	"math"

	"golang.org/x/sync/semaphore"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
)

const (
	// Heights are sampled at the start of each of so many equal stripes.
	sampledStripes = 8
	// A sample from the node begins short, and grows while it has few records and takes few calls.
	shortestSample, longestSample, sampleGrowth = 32, 8192, 16
	fewRecords, fewCalls                        = 8, 8
)

// A QuestionForecast says roughly what a stream's inquiry will ask of the node.
type QuestionForecast struct {
	// ForStored counts the calls for the questions of stored raw records that have no stored answer, and ForUnread those for the heights
	// that are yet to be read. Questions that only a new answer would raise are left out.
	ForStored, ForUnread int64
	// UnreadUnknown says that the unread heights could not be sampled, since they depend on a factory.
	UnreadUnknown bool
	// Lack, unless nil, says why the node cannot answer for the lowest height that would be asked about.
	Lack error
}

// ForecastQuestions samples the heights that a build of the stream lacks. db may be nil, and the build is zero for a new stream.
func (s *Stream) ForecastQuestions(ctx context.Context, db *store.Store, feed *Feed, build store.Build) (QuestionForecast, error) {
	forecast := QuestionForecast{UnreadUnknown: feed.Info.Factory != nil}
	head, err := s.node.head(ctx)
	if err != nil {
		return forecast, err
	}
	sampler := questionSampler{stream: s, db: db, feed: feed, lowest: math.MaxInt64}
	unread := span{feed.Plan.Start, min(s.node.target(head.Head, feed.Info), s.end())}
	if build.Dataset.ID != 0 {
		stored := span{feed.Plan.Start, min(build.Dataset.Tip, s.end())}
		if build.ID != 0 {
			stored.from = build.Height + 1
		}
		unread.from = max(unread.from, build.Dataset.Tip+1)
		forecast.ForStored, err = sampler.count(ctx, stored, func(ctx context.Context, stripe span) (source.Batch, error) {
			return db.Events(ctx, build.Dataset.ID, stripe.from, stripe.to)
		})
		if err != nil {
			return forecast, err
		}
	}
	if unread.length() > 0 {
		sampler.lowest = min(sampler.lowest, unread.from)
	}
	if sampler.lowest == math.MaxInt64 {
		return forecast, nil
	}
	forecast.Lack = feed.Info.Inquiry.Probe(ctx, sampler.lowest)
	if forecast.UnreadUnknown {
		return forecast, nil
	}
	forecast.ForUnread, err = sampler.count(ctx, unread, sampler.fetch)
	return forecast, err
}

type questionSampler struct {
	stream *Stream
	db     *store.Store
	feed   *Feed
	// lowest is the height of the first question without an answer.
	lowest int64
}

// count extrapolates from the prefix that read gives of each stripe of some heights.
func (s *questionSampler) count(ctx context.Context, heights span, read func(context.Context, span) (source.Batch, error)) (int64, error) {
	var total float64
	width := max((heights.length()+sampledStripes-1)/sampledStripes, shortestSample)
	for from := heights.from; from <= heights.to; from += width {
		stripe := span{from, min(from+width-1, heights.to)}
		batch, err := read(ctx, stripe)
		if err != nil {
			return 0, err
		}
		lacking, err := s.unanswered(ctx, batch.Records)
		if err != nil {
			return 0, err
		}
		total += float64(lacking) * float64(stripe.length()) / float64(batch.Seal.Height-from+1)
	}
	return int64(math.Round(total)), nil
}

func (s *questionSampler) fetch(ctx context.Context, stripe span) (source.Batch, error) {
	calls := &s.stream.node.transport.Usage().Calls
	for length := int64(shortestSample); ; length *= sampleGrowth {
		before := calls.Load()
		to := min(stripe.from+length-1, stripe.to)
		page := s.feed.Info.Page
		if page > 0 {
			to = min(to, stripe.from-stripe.from%page+page-1)
		}
		batch, err := s.feed.Feed.(source.Fetcher).Fetch(ctx, source.Request{From: stripe.from, To: to})
		isEnough := len(batch.Records) >= fewRecords || calls.Load()-before > fewCalls
		if err != nil || isEnough || to == stripe.to || length >= longestSample {
			return batch, err
		}
	}
}

// unanswered counts the calls for those questions of some records that have no stored answer.
func (s *questionSampler) unanswered(ctx context.Context, records []source.Raw) (calls int, err error) {
	counting := *s.feed
	counting.chunksAtWork = semaphore.NewWeighted(1) // so that the count needs no lock
	counting.answer = func(ctx context.Context, questions []source.Question, into map[source.Question][]byte) error {
		stored, err := s.findStored(ctx, questions)
		for _, found := range stored {
			into[questions[found.Place]] = found.Answer
		}
		lacking := without(questions, into)
		for _, q := range lacking {
			into[q] = nil
			s.lowest = min(s.lowest, q.Height)
		}
		calls += s.feed.Info.Inquiry.Calls(lacking)
		return err
	}
	_, err = counting.Rows(ctx, records)
	return calls, err
}

func (s *questionSampler) findStored(ctx context.Context, questions []source.Question) ([]store.StoredAnswer, error) {
	if s.db == nil {
		return nil, nil
	}
	return s.db.Answers(s.stream.Config.Name, s.stream.Config.Source).Find(ctx, questions)
}
