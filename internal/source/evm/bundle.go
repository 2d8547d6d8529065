package evm

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/jsonrpc"
)

const (
	// bytesForACall is how many more bytes are worth reading to save one call.
	bytesForACall = 64 << 10
	// A smallListing is worth reading for one transaction, since other streams may want the rest.
	smallListing = 8 << 10
	// guessedListing is about the size on Ethereum.
	guessedListing = 256 << 10
	// listingsInBatch is about the most bytes that one request should bring.
	listingsInBatch = 4 << 20
)

// A bundle is the questions that one listing answers.
type bundle struct {
	listingKey
	questions []*openQuestion
}

// bundleAll leaves the questions of reads and blocks single.
func bundleAll(questions []*openQuestion) (bundles []bundle, singles []*openQuestion) {
	places := map[listingKey]int{}
	for _, q := range questions {
		key := listingKey{attachment: attachmentOf(q.Question)}
		if key.attachment == nil || key.attachment == withBlock {
			singles = append(singles, q)
			continue
		}
		key.block, _ = splitDetail(q.Question)
		place, begun := places[key]
		if !begun {
			place = len(bundles)
			places[key] = place
			bundles = append(bundles, bundle{listingKey: key})
		}
		bundles[place].questions = append(bundles[place].questions, q)
	}
	return bundles, singles
}

func questionsOf(bundles []bundle) []*openQuestion {
	var all []*openQuestion
	for _, b := range bundles {
		all = append(all, b.questions...)
	}
	return all
}

// keepWorthwhile takes apart the bundles whose listings would cost more in bytes than they save in calls.
func (c *chain) keepWorthwhile(bundles []bundle) (worthwhile []bundle, singles []*openQuestion) {
	size := c.listingSize.bytes()
	for _, b := range bundles {
		savedCalls := int64(len(b.questions) - 1)
		if size <= smallListing+savedCalls*bytesForACall {
			worthwhile = append(worthwhile, b)
		} else {
			singles = append(singles, b.questions...)
		}
	}
	return worthwhile, singles
}

func (c *chain) bundlesInBatch() int {
	return int(min(max(listingsInBatch/c.listingSize.bytes(), 1), c.BatchSize))
}

// listingSize is a moving average of the bytes of listings.
type listingSize struct{ average atomic.Int64 }

func (s *listingSize) isKnown() bool { return s.average.Load() > 0 }

func (s *listingSize) bytes() int64 { return cmp.Or(s.average.Load(), guessedListing) }

func (s *listingSize) note(bytes int64) {
	before := cmp.Or(s.average.Load(), bytes)
	s.average.Store((3*before + bytes) / 4)
}

// answerBundles reads the listings that no other stream has read or is reading. It leaves unanswered what the listings lack.
func (c *chain) answerBundles(ctx context.Context, bundles []bundle) error {
	listings := make([]*listing, len(bundles))
	var own []*listing
	for i, b := range bundles {
		var isOwn bool
		listings[i], isOwn = c.claimListing(ctx, b.listingKey)
		if isOwn {
			own = append(own, listings[i])
		}
	}
	if err := c.readListings(ctx, own); err != nil {
		return err
	}
	for i, b := range bundles {
		select {
		case <-listings[i].ready:
		case <-ctx.Done():
			return ctx.Err()
		}
		if err := listings[i].answer(b.questions); err != nil {
			return err
		}
	}
	return nil
}

// searchBlock answers questions that the node has given null for, since most nodes find only their newest transactions by hash.
// The answer is null for a transaction that the block does not have.
func (n *node) searchBlock(ctx context.Context, b bundle) error {
	whole := &listing{listingKey: b.listingKey}
	if err := n.readListings(ctx, []*listing{whole}); err != nil {
		return err
	}
	if err := whole.answer(b.questions); err != nil {
		return err
	}
	lacking := unanswered(b.questions)
	if len(lacking) == 0 {
		return nil
	}
	height := lacking[0].Height
	var block *scannedBlock
	if err := n.send(ctx, &jsonrpc.Call{Method: withBlock.method, Params: []any{b.block, false}, Result: &block}); err != nil {
		return err
	}
	if block == nil || block.Hash != b.block || block.transactions == nil || block.lacksBody() {
		return fmt.Errorf("%w, or has replaced block %d: it has no block %s", errBehind, height, b.block)
	}
	for _, q := range lacking {
		_, tx := splitDetail(q.Question)
		if slices.ContainsFunc(block.transactions, func(t listedTransaction) bool { return t.Hash == hash(tx) }) {
			return source.Lacking(fmt.Errorf("the node lacks the %s of %s in block %d, which `with` needs", b.attachment.name, hash(tx), height))
		}
		q.setAnswer(nil)
	}
	return nil
}
