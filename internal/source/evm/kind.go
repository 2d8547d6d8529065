package evm

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/evm/abi"
	"github.com/indexerd/indexerd/internal/value"
)

// A kind is what a stream's records are.
type kind string

const (
	logKind         kind = "log"
	blockKind       kind = "block"
	transactionKind kind = "transaction"
	callKind        kind = "call"
)

// The stored forms of the other kinds begin as a log's does: with this byte, an address, the block's hash and the transaction's.
const (
	blockForm = flawedForm + 1 + iota
	transactionForm
	callForm
)

var (
	kinds = []string{string(logKind), string(blockKind), string(transactionKind), string(callKind)}

	// kindsOfKey has the keys of `events` that only some kinds take.
	kindsOfKey = map[string][]kind{
		"abi":       {logKind, transactionKind, callKind},
		"name":      {logKind, transactionKind, callKind},
		"signature": {logKind, transactionKind, callKind},
		"match":     {logKind},
		"every":     {blockKind},
		"from":      {transactionKind, callKind},
		"failed":    {transactionKind, callKind},
	}
)

// kindOf returns a selector's kind, and refuses the keys that mean nothing for that kind.
func kindOf(section config.Section) (kind, error) {
	chosen := logKind
	if hasKey(section, "kind") {
		name := section.Get("kind").Text()
		if !slices.Contains(kinds, name) {
			return "", section.Get("kind").Errorf("%q is not a kind of record; %s", name, config.Suggest(name, kinds))
		}
		chosen = kind(name)
	}
	for _, entry := range section.Entries() {
		takers, limited := kindsOfKey[entry.Name]
		if limited && !slices.Contains(takers, chosen) {
			return "", section.Get(entry.Name).Errorf("means nothing for %s; it is for %s", chosen, spell(takers))
		}
	}
	return chosen, nil
}

// order puts a transaction at the place of its outermost call. A log does not say which call has emitted it.
func (k kind) order() source.Order {
	const calls = "transactions and their calls"
	switch k {
	case blockKind:
		return source.Order{WholeBlock: true}
	case transactionKind:
		return source.Order{Counts: calls, Shift: framesBits}
	case callKind:
		return source.Order{Counts: calls}
	default:
		return source.Order{Counts: "logs"}
	}
}

func (k kind) String() string { return "`kind: " + string(k) + "`" }

// hasKey is also true of a key that was left blank.
func hasKey(section config.Section, key string) bool {
	return slices.ContainsFunc(section.Entries(), func(e config.Entry) bool { return e.Name == key })
}

// A blockFeed is blocks, transactions or calls. No query filters those, so they are picked from whole blocks.
type blockFeed struct {
	chain *chain
	info  source.Info
	kind  kind
	// addresses and senders are sorted. A feed with a factory has no addresses.
	addresses, senders []address
	// every is the distance between the heights that have records.
	every int64
	// function is nil for any input.
	function    *abi.Function
	keepsFailed bool
	// fields are the names in a decoded record.
	fields []string
	// blocks limits a scan over the stretch of chain that is being read.
	blocks source.Ceiling
}

var (
	_ source.Fetcher   = (*blockFeed)(nil)
	_ source.Sharer    = (*blockFeed)(nil)
	_ source.Disprover = (*blockFeed)(nil)
	_ source.Estimator = (*blockFeed)(nil)
	_ source.Prober    = (*blockFeed)(nil)
)

func (c *chain) openBlockFeed(selector source.Selector, k kind) (source.Feed, error) {
	section := selector.Section
	var s selection
	err := section.Decode(&s)
	if err != nil {
		return nil, err
	}
	f := &blockFeed{chain: c, kind: k, every: 1, keepsFailed: s.Failed}
	f.info = source.Info{Linked: true, IDs: value.LowerHex, Order: k.order()}
	f.blocks.Guess(firstScan)
	if hasKey(section, "address") {
		f.addresses, f.info.Factory, err = parseContracts(section.Get("address"))
		if err != nil {
			return nil, err
		}
	}
	if k == blockKind {
		err = f.selectHeights(section, s)
	} else {
		err = f.selectMessages(section, s)
	}
	if err != nil {
		return nil, err
	}
	f.fields = f.info.Shape.Names()
	return f, c.inquire(selector, &f.info)
}

func (f *blockFeed) hasAddresses() bool { return len(f.addresses) > 0 || f.info.Factory != nil }

func (f *blockFeed) addColumn(name string) {
	f.info.Columns = append(f.info.Columns, source.Column{Name: name, Path: value.Path{value.Step(name)}})
}

func (f *blockFeed) Info() source.Info { return f.info }

func (f *blockFeed) Decode(raw source.Raw) (source.Record, error) {
	if f.kind == blockKind {
		return f.decodeBlock(raw.Data)
	}
	return f.decodeMessage(raw.Data)
}

func (f *blockFeed) Check(ctx context.Context, seal source.Seal) (source.Verdict, error) {
	return f.chain.check(ctx, seal)
}

// Disproves goes by the block's hash alone, since nothing shows that a trace has all its frames.
func (f *blockFeed) Disproves(ctx context.Context, stored source.Raw) (disproved bool, err error) {
	if len(stored.Data) < topicsAt {
		return false, f.errOtherForm()
	}
	err = f.chain.try(ctx, func(n *node) error {
		headers, err := n.headers(ctx, stored.Height)
		if err != nil {
			return err
		}
		disproved = headers[0].vacant || !bytes.Equal(headers[0].Hash[:], stored.Data[blockAt:txAt])
		return nil
	})
	return disproved, err
}

func (f *blockFeed) errOtherForm() error {
	return errors.New("the raw record is not a " + string(f.kind))
}

// storedPrefix begins a record's stored form.
func storedPrefix(form byte, a address, block, tx hash) []byte {
	return slices.Concat([]byte{form}, a[:], block[:], tx[:])
}
