package evm

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/evm/abi"
	"github.com/indexerd/indexerd/internal/value"
)

// A feed is the logs of one event.
type feed struct {
	chain *chain
	info  source.Info
	event *abi.Event
	// lookalikes are the first topics of the named events that an anonymous one could be mistaken for.
	lookalikes []hash
	// addresses are sorted, and empty for any contract or a factory's children.
	addresses []address
	// contracts spells the addresses, or the factory that names them.
	contracts string
	topics    topicFilter
	// wasteful says that the feed's contracts have filled a shared query with logs that nobody wanted.
	wasteful atomic.Bool
	// blocks limits a query over the stretch of chain that is being read.
	blocks source.Ceiling
	// throttles counts the queries in a row that were turned down in the words of a rate limit.
	throttles atomic.Int64
	// lastCount is the records in the last batch, and so about the room that the next one needs.
	lastCount atomic.Int64
}

var recordFields = []string{"data", "address", "block_hash"}

func (c *chain) Open(_ context.Context, selector source.Selector) (source.Feed, error) {
	section := selector.Section
	if selector.State {
		return nil, section.Errorf("an evm source has only events; derive balances or owners from them with a rollup")
	}
	if selector.Start != "" {
		return nil, section.Errorf("the stream's start is %q; an evm source starts at a block number or latest", selector.Start)
	}
	k, err := kindOf(section)
	if err != nil {
		return nil, err
	}
	if k != logKind {
		return c.openBlockFeed(selector, k)
	}
	f := &feed{chain: c}
	if err := f.selectLogs(section); err != nil {
		return nil, err
	}
	f.describe()
	return f, c.inquire(selector, &f.info)
}

func (f *feed) describe() {
	f.info.Linked, f.info.Page = true, int64(f.chain.cfg.PageSize)
	id := value.Type{Kind: value.ID}
	f.info.Shape = value.StructOf(value.Always("data", f.event.Shape()), value.Always("address", id), value.Always("block_hash", id))
	f.info.AlwaysTx = true
	f.info.IDs = value.LowerHex
	f.info.Order = logKind.order()
	if len(f.addresses) != 1 {
		path, _ := value.ParsePath("address") // a plain name always parses
		f.info.Columns = []source.Column{{Name: "address", Path: path}}
	}
	f.contracts = spellContracts(f.addresses, f.info.Factory)
	f.info.FetchKey = "logs of " + f.contracts
	for i, choices := range f.topics {
		f.info.FetchKey += fmt.Sprintf("; topic %d is %s", i, spell(choices))
	}
	f.info.DecodeKey = f.event.String()
	if len(f.lookalikes) > 0 {
		f.info.DecodeKey += " unless " + spell(f.lookalikes)
	}
}

const childrenPrefix = "the children in "

func spellContracts(addresses []address, factory source.Factory) string {
	if factory != nil {
		return childrenPrefix + factory.String()
	}
	return spell(addresses)
}

// spell names a sorted list, and a long one by its digest.
func spell[T fmt.Stringer](list []T) string {
	text := spellInFull(list)
	if len(list) > 4 {
		return fmt.Sprintf("one of %d with the digest %x", len(list), sha256.Sum256([]byte(text)))
	}
	return text
}

func (f *feed) Info() source.Info { return f.info }

func (f *feed) Decode(raw source.Raw) (source.Record, error) {
	var record source.Record
	log, err := splitStored(raw.Data)
	if log.tx != nil {
		record.Tx = abi.Hex(log.tx)
	}
	if err != nil {
		return record, err
	}
	if len(log.topics) > 0 && slices.Contains(f.lookalikes, hash(log.topics)) {
		return record, source.ErrSkip
	}
	inputs, err := f.event.Decode(log.topics, log.data)
	miscount, miscounted := errors.AsType[abi.TopicCountError](err)
	if miscounted && !f.event.Anonymous { // an anonymous event's filter lets the logs of every other event through
		return record, source.Misfit(miscount.Error())
	}
	if errors.Is(err, abi.ErrOtherEvent) {
		return record, source.ErrSkip
	}
	if err != nil {
		return record, err
	}
	record.Value = value.OfStruct(recordFields, []value.Value{inputs, abi.InHex.Of(log.address), abi.InHex.Of(log.block)})
	return record, nil
}
