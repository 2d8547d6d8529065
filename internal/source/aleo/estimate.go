package aleo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/indexerd/indexerd/internal/source"
)

// What an estimate assumes where the config does not say.
const (
	nodeRate       = 10
	hostedRate     = 5
	hostedQuota    = 100_000 // requests a day
	megabitsSecond = 100
)

const (
	estimateSamples = 3
	// About what one element of /blocks/headers and of /blocks/hashes takes.
	headerBytes = 900
	hashBytes   = 64
)

// A sample is what the node's routes and a few stretches of a range show. Its figures are for one block, on average.
type sample struct {
	hasTransactions, hasHeaders, hasHashes, hasList bool
	blockBytes, transactionBytes                    float64
	// picks is how many requests it takes to read the blocks that need a time, and pickedBlocks how many blocks those bring.
	picks, pickedBlocks float64
}

// Estimate leaves out the reads of a mapping's values, which take one request for each key.
func (w walker) Estimate(ctx context.Context, from, to int64) (source.Estimate, error) {
	heights := span{from, to}
	s, err := w.sample(ctx, heights)
	if err != nil {
		return source.Estimate{}, err
	}
	requests, bytes := s.cost(float64(heights.length()), float64(w.chain.ledger.page))
	estimate := source.Estimate{Advice: []string{"A later `start` reads fewer blocks."}}
	switch {
	case w.state().list != nil:
		calls, err := w.chain.listedCalls(ctx, w.program, 10*listPage, from)
		if err != nil {
			return source.Estimate{}, err
		}
		requests, bytes = s.listedCost(heights, calls, requests, bytes)
	case s.hasList && w.program != creditsID:
		estimate.Advice = append(estimate.Advice, "If the program is quiet, `call_list: true` on the source reads only the blocks that this API says have calls. "+
			"Nothing proves that list complete.")
	case !s.hasTransactions:
		estimate.Advice = append(estimate.Advice, "A node with /blocks/transactions, such as snarkOS 4.12, sends about 3% of these bytes.")
	}

	rate := w.chain.rateLimit
	switch {
	case rate > 0:
	case s.hasList:
		rate = hostedRate
	default:
		rate = nodeRate
	}
	seconds := max(requests/rate, bytes*8/(megabitsSecond*1e6))
	estimate.Pace = fmt.Sprintf("at %g requests a second and %d Mbit/s", rate, megabitsSecond)
	days := requests / hostedQuota
	if s.hasList && days > 1 {
		seconds = max(seconds, days*(24*time.Hour).Seconds())
		estimate.Pace = fmt.Sprintf("at the hosted API's %d requests a day", hostedQuota)
		estimate.Advice = append(estimate.Advice, "A node of your own has no daily limit.")
	}
	estimate.Requests, estimate.Bytes, estimate.Time = int64(requests), int64(bytes), time.Duration(seconds)*time.Second
	return estimate, nil
}

// cost follows the choices that a walk without the call list makes.
func (s sample) cost(blocks, page float64) (requests, bytes float64) {
	wholeRequests, wholeBytes := blocks/page, blocks*s.blockBytes
	requests, bytes = blocks/transactionsPage, blocks*s.transactionBytes
	if s.hasHashes {
		requests, bytes = requests+blocks/hashesPage, bytes+blocks*hashBytes
	} else {
		requests, bytes = requests+blocks/batchHeights, bytes+blocks/batchHeights*s.blockBytes
	}
	if s.hasHeaders {
		pages := blocks * min(s.picks, 1.0/headersPage)
		requests, bytes = requests+pages, bytes+pages*headersPage*headerBytes
	} else {
		requests, bytes = requests+blocks*s.picks, bytes+blocks*s.pickedBlocks*s.blockBytes
	}
	if !s.hasTransactions || !s.hasHeaders && requests > wholeRequests {
		return wholeRequests, wholeBytes
	}
	return requests, bytes
}

// listedCost scales the newest calls of a list up to a range, unless the list saves nothing on the given cost.
func (s sample) listedCost(heights span, newest []int64, requests, bytes float64) (float64, float64) {
	calls := float64(len(newest))
	if len(newest) >= 10*listPage {
		calls *= float64(heights.length()) / float64(max(heights.to-newest[len(newest)-1], 1))
	}
	const testedPages = listSamples + listMargin/transactionsPage
	blocks := calls + float64(heights.length())/listedBatchHeights
	if calls > longestList || blocks > requests {
		return requests, bytes
	}
	return blocks + calls/listPage + testedPages, blocks*s.blockBytes + testedPages*transactionsPage*s.transactionBytes
}

func (w walker) sample(ctx context.Context, heights span) (s sample, err error) {
	ledger, middle := w.chain.ledger, (heights.from+heights.to)/2
	has := func(failure error) bool {
		if !errors.Is(failure, errNoRoute) {
			err = errors.Join(err, failure)
		}
		return failure == nil
	}
	_, failure := readAt(ctx, ledger.transactions, middle)
	s.hasTransactions = has(failure)
	_, failure = readAt(ctx, ledger.headers, middle)
	s.hasHeaders = has(failure)
	_, failure = readAt(ctx, ledger.hashes, middle)
	s.hasHashes = has(failure)
	if err != nil {
		return s, err
	}
	s.hasList, err = ask(ctx, w.chain, func(n node) (bool, error) { return n.hasCallList(ctx) })
	if err != nil {
		return s, err
	}
	bytes, err := ask(ctx, w.chain, func(n node) (int64, error) { return n.blockBytes(ctx, middle) })
	s.blockBytes = float64(bytes)
	if err != nil || !s.hasTransactions {
		return s, err
	}
	const sampled = estimateSamples * transactionsPage
	for i := range int64(estimateSamples) {
		height := heights.from + heights.length()*(2*i+1)/(2*estimateSamples)
		first := max(heights.from, height-height%transactionsPage)
		blocks, err := readSpan(ctx, ledger.transactions, span{first, min(first+transactionsPage-1, heights.to)})
		if err != nil {
			return s, err
		}
		for _, b := range blocks {
			s.transactionBytes += float64(b.bytes) / sampled
		}
		for _, cover := range ledger.covers(w.timedHeights(blocks)) {
			s.picks += 1.0 / sampled
			s.pickedBlocks += float64(cover.length()) / sampled
		}
	}
	return s, nil
}

// blockBytes measures a whole block, of which the ledger keeps only a part.
func (n node) blockBytes(ctx context.Context, height int64) (bytes int64, err error) {
	err = n.stream(ctx, "blocks", fmt.Sprintf("/blocks?start=%d&end=%d", height, height+1), func(body io.Reader) (err error) {
		bytes, err = io.Copy(io.Discard, body)
		return err
	})
	return bytes, err
}

func (n node) hasCallList(ctx context.Context) (bool, error) {
	_, err := n.callList(ctx, creditsID, 1, listCursor{})
	if unserved(err) && !isOutage(err) {
		return false, nil
	}
	return err == nil, err
}
