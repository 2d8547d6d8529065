package evm

import (
	"context"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/indexerd/indexerd/internal/source/jsonrpc"
)

type listingKey struct {
	attachment *attachment
	block      hash
}

// A listing is all the transactions of a block, or all its receipts, from one call.
type listing struct {
	listingKey
	// ready is closed once the listing has been read, or could not be. The other fields do not change after that.
	ready chan struct{}
	// objects are by the hash of their transaction.
	objects map[hash]jsontext.Value
	bytes   int64
}

// claimListing returns the listing that the source's streams share, and whether the caller has to read it.
func (c *chain) claimListing(ctx context.Context, key listingKey) (*listing, bool) {
	fresh := &listing{listingKey: key, ready: make(chan struct{})}
	shared, _ := c.listings.Get(context.WithoutCancel(ctx), key, func() (*listing, int, error) { // nothing here fails
		return fresh, int(c.listingSize.bytes()), nil
	})
	return shared, shared == fresh
}

// readListings reads listings that the caller has claimed.
func (c *chain) readListings(ctx context.Context, listings []*listing) error {
	if len(listings) == 0 {
		return nil
	}
	defer func() {
		for _, l := range listings {
			close(l.ready)
		}
	}()
	return c.try(ctx, func(n *node) error { return n.readListings(ctx, listings) })
}

// readListings leaves a listing empty if the node refuses it.
func (n *node) readListings(ctx context.Context, listings []*listing) error {
	var calls []*jsonrpc.Call
	for _, l := range listings {
		switch {
		case len(l.objects) > 0:
		case l.attachment == withTransaction:
			calls = append(calls, &jsonrpc.Call{Method: withBlock.method, Params: []any{l.block, true}, Result: l})
		case !n.lacksReceipts.Load():
			calls = append(calls, &jsonrpc.Call{Method: receiptsMethod, Params: []any{l.block}, Result: l})
		}
	}
	err := n.send(ctx, calls...)
	for _, l := range listings {
		if len(l.objects) > 0 {
			n.chain.listingSize.note(l.bytes)
		}
	}
	isUnknownMethod := func(call *jsonrpc.Call) bool { return call.Method == receiptsMethod && lacksMethod(call.Err) }
	if slices.ContainsFunc(calls, isUnknownMethod) {
		n.lacksReceipts.Store(true)
	}
	if isRefusal(err) || lacksMethod(err) {
		return nil
	}
	return err
}

// UnmarshalJSONFrom takes a list of receipts, or a block.
func (l *listing) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	if l.attachment == withReceipt {
		return l.readObjects(dec)
	}
	return readEach(dec, '{', func() error {
		name, err := dec.ReadToken()
		if err != nil {
			return err
		}
		if name.String() == "transactions" {
			return l.readObjects(dec)
		}
		return dec.SkipValue()
	})
}

func (l *listing) readObjects(dec *jsontext.Decoder) error {
	objects, began := map[hash]jsontext.Value{}, dec.InputOffset()
	err := readEach(dec, '[', func() error {
		text, err := dec.ReadValue()
		var named struct {
			Transaction hash `json:"hash"`
			Receipt     hash `json:"transactionHash"`
		}
		// An object without a readable hash answers no question.
		if err != nil || json.Unmarshal(text, &named, lenient) != nil {
			return err
		}
		if l.attachment == withReceipt {
			named.Transaction = named.Receipt
		}
		objects[named.Transaction] = text.Clone()
		return nil
	})
	if err == nil {
		l.objects, l.bytes = objects, dec.InputOffset()-began
	}
	return err
}

// answer answers the questions whose objects the listing has.
func (l *listing) answer(questions []*openQuestion) error {
	for _, q := range questions {
		_, tx := splitDetail(q.Question)
		text, isListed := l.objects[hash(tx)]
		if !isListed {
			continue
		}
		var object nodeObject
		if err := json.Unmarshal(text, &object, lenient); err != nil {
			return err
		}
		if err := l.attachment.offer(q, object); err != nil {
			return err
		}
	}
	return nil
}
