package conformance

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/indexerd/indexerd/internal/source"
)

// farAhead is a distance past the head that no chain covers during a check.
const farAhead = 1 << 20

// fetch asks for as much of a range as one request may hold, and validates the answer.
func fetch(ctx context.Context, feed source.Feed, request source.Request) (source.Batch, error) {
	info := feed.Info()
	if info.Page > 0 {
		request.To = min(request.To, (request.From/info.Page+1)*info.Page-1)
	}
	batch, err := feed.(source.Fetcher).Fetch(ctx, request)
	if err != nil {
		return batch, fmt.Errorf("heights %d to %d: %w", request.From, request.To, err)
	}
	return batch, batch.Validate(request, info)
}

// read fetches a whole range, asking for less whenever the node refuses.
func read(ctx context.Context, feed source.Feed, whole source.Request) ([]source.Batch, error) {
	var batches []source.Batch
	for request := whole; request.From <= whole.To; {
		batch, err := fetch(ctx, feed, request)
		switch {
		case err == nil:
			batches = append(batches, batch)
			request.From, request.To, request.First = batch.Seal.Height+1, whole.To, false
		case source.Classify(err).Refused && request.To > request.From:
			request.To = request.From + (request.To-request.From)/2
		default:
			return nil, err
		}
	}
	return batches, nil
}

// join returns the records of consecutive batches.
func (t *trial) join(batches []source.Batch) ([]source.Raw, error) {
	var records []source.Raw
	for i, batch := range batches {
		if i > 0 && t.info.Linked && batch.Parent != batches[i-1].Seal.Hash {
			return nil, fmt.Errorf("height %d names the parent %q, but height %d has the hash %q",
				batch.From, batch.Parent, batch.From-1, batches[i-1].Seal.Hash)
		}
		records = append(records, batch.Records...)
	}
	if t.info.Key != nil {
		return newestByKey(records), nil
	}
	return records, nil
}

// newestByKey keeps each key's greatest version, pending or not, in the order of the keys.
func newestByKey(records []source.Raw) []source.Raw {
	newest := map[string]source.Raw{}
	for _, r := range records {
		if r.Compare(newest[r.Key].Position) >= 0 {
			newest[r.Key] = r
		}
	}
	return slices.SortedFunc(maps.Values(newest), func(a, b source.Raw) int { return cmp.Compare(a.Key, b.Key) })
}

func (t *trial) sample() source.Request {
	return source.Request{From: t.from, To: t.to, Final: true, First: true, Children: t.children}
}

func (t *trial) fetches() bool {
	_, ok := t.feed.(source.Fetcher)
	return ok
}

func (t *trial) checkFetch(ctx context.Context) (err error) {
	if !t.fetches() {
		return errSkipped
	}
	t.from, t.to = t.bounds(t.stream, t.info)
	if t.info.Factory != nil {
		t.children, err = t.findChildren(ctx)
		if err != nil {
			return fmt.Errorf("factory %s: %w", t.info.Factory, err)
		}
	}
	batches, err := read(ctx, t.feed, t.sample())
	if err != nil {
		return err
	}
	t.fetched, err = t.join(batches)
	if err != nil {
		return err
	}
	if len(t.fetched) == 0 {
		return fmt.Errorf("the final heights %d to %d hold no record: set the stream's start and end around some", t.from, t.to)
	}
	t.seals = append(t.seals, batches[len(batches)-1].Seal)
	return nil
}

// cut splits the sample at random, and around some records, where bounds that are off by one show.
func (t *trial) cut(seed uint64) []source.Request {
	const cuts = 8
	random := rand.New(rand.NewPCG(seed, 0))
	starts := []int64{t.from, t.from + 1, t.to, t.to + 1}
	for range cuts {
		height := t.fetched[random.IntN(len(t.fetched))].Height
		starts = append(starts, height, height+1, t.from+random.Int64N(t.to-t.from+1))
	}
	slices.Sort(starts)
	starts = slices.Compact(starts)
	requests := make([]source.Request, len(starts)-1)
	for i := range requests {
		requests[i] = source.Request{From: starts[i], To: starts[i+1] - 1, First: i == 0, Children: t.children}
	}
	return requests
}

// reread reads the sample in parts, last part first, and compares it with the first reading.
func (t *trial) reread(ctx context.Context, feed source.Feed, parts []source.Request, atOnce int) ([]source.Batch, error) {
	answers := make([][]source.Batch, len(parts))
	var group source.Group
	group.SetLimit(atOnce)
	for i, part := range slices.Backward(parts) {
		group.Go(func() (err error) {
			answers[i], err = read(ctx, feed, part)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	batches := slices.Concat(answers...)
	records, err := t.join(batches)
	if err != nil {
		return nil, err
	}
	return batches, compare(t.fetched, records)
}

func (t *trial) checkSplits(ctx context.Context) error {
	if !t.fetches() {
		return errSkipped
	}
	batches, err := t.reread(ctx, t.feed, t.cut(1), 1)
	for _, batch := range batches {
		t.seals = append(t.seals, batch.Seal)
	}
	return err
}

func (t *trial) checkConcurrency(ctx context.Context) error {
	if !t.fetches() {
		return errSkipped
	}
	feed, err := t.reopen(ctx, t.recall)
	if err != nil {
		return err
	}
	parts := t.cut(2)
	for i := range parts {
		parts[i].Final = true
	}
	_, err = t.reread(ctx, feed, parts, len(parts))
	return err
}

// compare names the first difference between two readings of the same records.
func compare(first, second []source.Raw) error {
	for i := range max(len(first), len(second)) {
		switch {
		case i >= len(first):
			return fmt.Errorf("%s came only in the second reading", describe(second[i]))
		case i >= len(second):
			return fmt.Errorf("%s came only in the first reading", describe(first[i]))
		case !same(first[i], second[i]):
			return fmt.Errorf("one reading has %s with data %.60q, and another in its place %s with data %.60q",
				describe(first[i]), first[i].Data, describe(second[i]), second[i].Data)
		}
	}
	return nil
}

// same allows for content that arrived between two readings.
// A pending key only says "read me again", so any version of it will do.
func same(a, b source.Raw) bool {
	if a.Pending || b.Pending {
		return a.Key == b.Key && (a.Key != "" || a.Position == b.Position)
	}
	return a.Key == b.Key && a.Position == b.Position && a.Deleted == b.Deleted && a.Time.Equal(b.Time) && bytes.Equal(a.Data, b.Data)
}

func describe(r source.Raw) string {
	if r.Key != "" {
		return fmt.Sprintf("the key %.80q at height %d, index %d", r.Key, r.Height, r.Index)
	}
	return fmt.Sprintf("the record at height %d, index %d", r.Height, r.Index)
}

func (t *trial) checkPastHead(ctx context.Context) error {
	if !t.fetches() {
		return errSkipped
	}
	for _, from := range []int64{t.head.Latest, t.head.Latest + 1, t.head.Latest + farAhead} {
		request := source.Request{From: from, To: from + 9, Children: t.children}
		// A source may also wait for the heights to come.
		bounded, cancel := context.WithTimeout(ctx, t.cfg.Timeout)
		batch, err := fetch(bounded, t.feed, request)
		cancel()
		if errors.Is(err, source.ErrPastHead) {
			return err
		}
		if err != nil {
			continue
		}
		head, err := t.source.Head(ctx)
		if err != nil {
			return err
		}
		if batch.Seal.Height > head.Latest {
			return fmt.Errorf("heights %d to %d were answered as complete, but the head is at %d", from, batch.Seal.Height, head.Latest)
		}
	}
	return nil
}

// checkCancel cuts requests short. Each must end, and none may spoil the later ones.
func (t *trial) checkCancel(ctx context.Context) error {
	if !t.fetches() {
		return errSkipped
	}
	feed, err := t.reopen(ctx, t.recall)
	if err != nil {
		return err
	}
	whole := t.sample()
	for wait := time.Duration(0); wait < 20*time.Millisecond; wait = 3*wait + 100*time.Microsecond {
		err := within(ctx, t.cfg.Timeout, func(ctx context.Context) error {
			brief, cancel := context.WithTimeout(ctx, wait)
			defer cancel()
			batches, err := read(brief, feed, whole)
			if err != nil {
				return ctx.Err() // only lateness counts
			}
			records, err := t.join(batches)
			return errors.Join(err, compare(t.fetched, records))
		})
		if err != nil {
			return fmt.Errorf("a request that was cancelled after %s: %w", wait, err)
		}
	}
	if _, err := t.reread(ctx, feed, []source.Request{whole}, 1); err != nil {
		return fmt.Errorf("after cancelled requests: %w", err)
	}
	return nil
}

// checkComplete also settles which records the later checks decode.
func (t *trial) checkComplete(ctx context.Context) error {
	type name struct {
		source.Position
		key string
	}
	var pending []source.Raw
	asked := map[name]bool{}
	for _, r := range t.fetched {
		switch {
		case r.Pending:
			pending, asked[name{r.Position, r.Key}] = append(pending, r), true
		case !r.Deleted:
			t.records = append(t.records, r)
		}
	}
	if len(pending) == 0 {
		return errSkipped
	}
	completer, ok := t.feed.(source.Completer)
	if !ok {
		return fmt.Errorf("%s is pending, but the feed cannot complete it", describe(pending[0]))
	}
	arrived, err := completer.Complete(ctx, pending)
	if err != nil {
		return err
	}
	for _, r := range arrived {
		switch {
		case !asked[name{r.Position, r.Key}]:
			return fmt.Errorf("%s was not asked for, or came twice", describe(r))
		case r.Pending:
			return fmt.Errorf("%s came back still pending", describe(r))
		case !r.Deleted:
			t.records = append(t.records, r)
		}
		delete(asked, name{r.Position, r.Key})
	}
	return nil
}
