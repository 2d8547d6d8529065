package source_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
)

func TestPages(t *testing.T) {
	for name, c := range map[string]struct {
		requests []source.Request
		// A read fails below pruned, and above patience blocks with tooSlow.
		pruned, patience int64
		tooSlow          error
		blockBytes       int
		reads, answers   string
	}{
		"final pages are shared": {
			requests: []source.Request{{From: 11, To: 12, Final: true}, {From: 18, To: 25, Final: true}},
			reads:    "[10-19]", answers: "[[11 12] [18 19]]",
		},
		"the last page is not widened": {
			requests: []source.Request{{From: 33, To: 34, Final: true}, {From: 33, To: 34, Final: true}},
			reads:    "[33-34]", answers: "[[33 34] [33 34]]",
		},
		"unfinalized blocks are shared too": {
			requests: []source.Request{{From: 11, To: 11}, {From: 11, To: 11}},
			reads:    "[11-11]", answers: "[[11] [11]]",
		},
		"a pruned node": {
			requests: []source.Request{{From: 18, To: 19, Final: true}}, pruned: 15,
			reads: "[10-19 18-19]", answers: "[[18 19]]",
		},
		"a new block that ends a page is read alone": {
			requests: []source.Request{{From: 29, To: 35, Final: true}},
			reads:    "[29-29]", answers: "[[29]]",
		},
		"a slow node": {
			requests: []source.Request{{From: 10, To: 19, Final: true}}, patience: 3, tooSlow: source.ErrTimeout,
			reads: "[10-19 10-14 10-11]", answers: "[[10 11]]",
		},
		"a node that hangs up before the deadline": {
			requests: []source.Request{{From: 10, To: 19, Final: true}}, patience: 5, tooSlow: io.EOF,
			reads: "[10-19 10-19 10-14]", answers: "[[10 11 12 13 14]]",
		},
		"a gateway that gives up": {
			requests: []source.Request{{From: 10, To: 19, Final: true}}, patience: 5, tooSlow: &source.StatusError{Code: http.StatusGatewayTimeout},
			reads: "[10-19 10-19 10-14]", answers: "[[10 11 12 13 14]]",
		},
		"large blocks": {
			requests: []source.Request{{From: 0, To: 0, Final: true}, {From: 20, To: 29, Final: true}}, blockBytes: 4 << 20,
			reads: "[0-9 20-21]", answers: "[[0] [20 21]]",
		},
	} {
		transport, err := source.NewTransport(config.Source{URL: []string{"http://127.0.0.1"}, Concurrency: 1}, nil)
		if err != nil {
			t.Fatal(err)
		}
		var reads []string
		pages := source.NewPages(transport, 10, func(_ context.Context, _ *source.Endpoint, from, to int64) (blocks []int64, bytes int, err error) {
			reads = append(reads, fmt.Sprint(from, "-", to))
			switch {
			case from < c.pruned:
				return nil, 0, source.Permanent(errors.New("pruned"))
			case c.patience > 0 && to-from >= c.patience:
				return nil, 0, c.tooSlow
			}
			for height := from; height <= to; height++ {
				blocks = append(blocks, height)
			}
			return blocks, len(blocks) * c.blockBytes, nil
		})
		pages.SetFinal(35)
		var answers [][]int64
		for _, request := range c.requests {
			blocks, err := pages.Get(t.Context(), request)
			if err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			answers = append(answers, blocks)
		}
		if fmt.Sprint(reads) != c.reads || fmt.Sprint(answers) != c.answers {
			t.Errorf("%s: read %v for %v, want %s for %s", name, reads, answers, c.reads, c.answers)
		}
	}
}
