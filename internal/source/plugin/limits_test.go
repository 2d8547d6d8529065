package plugin_test

import (
	"errors"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/indexerd/indexerd/api/gen/pluginv1"
	"github.com/indexerd/indexerd/internal/source"
)

func fetch(t *testing.T, urls string, request source.Request) (source.Batch, error) {
	_, feed, err := open(t, "url: ["+urls+"]", "events: {}")
	must(t, err)
	return feed.(source.Fetcher).Fetch(t.Context(), request)
}

func TestARangeThatIsTooWideIsNarrowed(t *testing.T) {
	batch, err := fetch(t, newFake(t, nil).url, source.Request{From: 1, To: 32})
	if err != nil || batch.Seal.Height != 16 {
		t.Errorf("it reached height %d: %v", batch.Seal.Height, err)
	}
}

func TestARateLimitNarrowsNothing(t *testing.T) {
	var refusals atomic.Int32
	limited := newFake(t, func(response any) error {
		if _, fetching := response.(*pb.FetchResponse); fetching && refusals.Add(1) <= 2 {
			return status.Error(codes.ResourceExhausted, "Rate limit exceeded")
		}
		return nil
	})
	batch, err := fetch(t, limited.url, source.Request{From: 1, To: 20})
	if err != nil || len(batch.Records) != 20 || limited.count("Head") != 1 {
		t.Errorf("got %d records, after %d calls of Head: %v", len(batch.Records), limited.count("Head"), err)
	}
}

func TestAnEmptyAnswerFromAPluginThatLagsIsNotBelieved(t *testing.T) {
	lagging := newFake(t, func(response any) error {
		switch r := response.(type) {
		case *pb.HeadResponse:
			r.Latest, r.Final = 5, 5
		case *pb.FetchResponse:
			r.Records = nil
		}
		return nil
	})
	request := source.Request{From: 10, To: 19, Final: true}
	if _, err := fetch(t, lagging.url, request); !errors.Is(err, source.ErrPastHead) {
		t.Errorf("alone, it gives %v", err)
	}
	batch, err := fetch(t, lagging.url+", "+newFake(t, nil).url, request)
	if err != nil || len(batch.Records) != 10 {
		t.Errorf("beside a sound plugin, it gives %d records: %v", len(batch.Records), err)
	}
}
