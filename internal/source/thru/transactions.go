package thru

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	pb "github.com/indexerd/indexerd/api/gen/thruv1"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/thru/abi"
	"github.com/indexerd/indexerd/internal/value"
)

// A transactionFeed is the instructions that transactions send to one program.
// It fetches the failed ones too, so that `failed` changes only the decoding.
type transactionFeed struct {
	*chain
	selection
	layout     layout
	info       source.Info
	names      []string
	withFailed bool
}

const transactionProgram = "transaction.header.program_pubkey.value"

// condition also takes transactions whose header the node has not stored, since their program reads as zero.
func (f *transactionFeed) condition(programs programList) string {
	return f.narrow("(" + transactionProgram + " == params.pubkey" + programs.orOthers(transactionProgram) + " || transaction.header.version == uint(0))")
}

func (c *chain) openTransactions(ctx context.Context, selector source.Selector, s eventsSelector) (_ source.Feed, err error) {
	f := &transactionFeed{chain: c, withFailed: s.Failed}
	if f.program, err = address(selector.Section.Get("program"), s.Program); err != nil {
		return nil, err
	}
	if f.layout, err = c.openLayout(ctx, selector, instructionRoot); err != nil {
		return nil, err
	}
	fetchKey, err := f.readFilter(selector.Section.Get("filter"), "transactions to "+s.Program)
	if err != nil {
		return nil, err
	}
	f.info = f.layout.describe(fetchKey,
		value.Member("program", value.ID), value.Member("fee_payer", value.ID), value.Field{Name: "accounts", Type: value.ListOf(value.Type{Kind: value.ID})},
		value.Member("payload", value.Bytes), value.Member("fee", value.Numeric),
		value.Member("status", value.Text), value.Member("vm_error", value.Integer), value.Member("error_code", value.Numeric))
	f.info.AlwaysTx = true
	f.names = f.info.Shape.Names()
	columns := []string{"fee_payer", "accounts"}
	if s.Failed {
		columns = append(columns, "status")
		f.info.DecodeKey += " with failed"
	}
	for _, name := range columns {
		f.info.Columns = append(f.info.Columns, source.Column{Name: name, Path: value.Path{value.Step(name)}})
	}
	return f, nil
}

func (f *transactionFeed) Info() source.Info { return f.info }

func (f *transactionFeed) Decode(raw source.Raw) (source.Record, error) {
	t, err := storedTransaction(raw)
	if err != nil {
		return source.Record{}, err
	}
	record, status := source.Record{Tx: string(abi.AppendSignature(nil, t.signature))}, "succeeded"
	if t.failed() {
		status = "failed"
	}
	if t.failed() && !f.withFailed {
		return record, source.ErrSkip
	}
	data, root, err := f.layout.decode(t.data)
	if err != nil {
		return record, err
	}
	accounts := make([]value.Value, 0, len(t.accounts)/abi.AddressSize)
	for key := range slices.Chunk(t.accounts, abi.AddressSize) {
		accounts = append(accounts, abi.AsAddress.Of(key))
	}
	feePayer, program := accounts[0], accounts[1]
	record.Value = value.OfStruct(f.names, []value.Value{
		data, root, program, feePayer, value.OfList(accounts), value.OfBytes(t.data), value.OfUint(t.fee),
		value.OfText(status), value.OfSmall(int64(t.vmError)), value.OfUint(t.errorCode),
	})
	return record, nil
}

func (f *transactionFeed) ShareKey() string { return "transactions where " + f.userFilter }

func (f *transactionFeed) Fetch(ctx context.Context, request source.Request) (source.Batch, error) {
	shared, err := f.FetchShared(ctx, request, nil)
	return shared.Batch, err
}

func (f *transactionFeed) FetchShared(ctx context.Context, request source.Request, others []source.Peer) (source.Shared, error) {
	return fetchSlots(ctx, f.chain, lister[transaction]{f.programsWith(transactionProgram, others), f.list, f.records}, request)
}

func (f *transactionFeed) list(ctx context.Context, n *node, programs programList, from, to int64, page *pb.PageRequest) ([]transaction, *pb.PageResponse, error) {
	program := &pb.FilterParamValue{Kind: &pb.FilterParamValue_PubkeyValue{PubkeyValue: &pb.Pubkey{Value: f.program}}}
	response, err := n.ListTransactions(ctx, &pb.ListTransactionsRequest{Page: page, Filter: &pb.Filter{
		Expression: fmt.Sprintf("transaction.slot >= uint(%d) && transaction.slot < uint(%d) && %s", from, to+1, f.condition(programs)),
		Params:     map[string]*pb.FilterParamValue{"pubkey": program},
	}})
	if err != nil {
		return nil, nil, err
	}
	transactions := make([]transaction, len(response.GetTransactions()))
	for i, m := range response.GetTransactions() {
		if m.GetExecutionResult() == nil || len(m.GetSignature().GetValue()) != abi.SignatureSize {
			return nil, nil, fmt.Errorf("the node listed a transaction of slot %d without its result or signature", m.GetSlot())
		}
		transactions[i] = listedTransaction(m)
	}
	if err := f.readUnknownCalls(ctx, n, transactions); err != nil {
		return nil, nil, err
	}
	transactions = slices.DeleteFunc(transactions, func(t transaction) bool { return !programs.has(t.program()) })
	return transactions, response.GetPage(), nil
}

// readUnknownCalls asks for the wire form of each transaction whose listing did not show its call.
func (f *transactionFeed) readUnknownCalls(ctx context.Context, n *node, transactions []transaction) error {
	group, ctx := source.NewGroup(ctx)
	group.SetLimit(f.concurrency)
	for i := range transactions {
		t := &transactions[i]
		if t.accounts != nil {
			continue
		}
		group.Go(func() error {
			raw, err := n.GetRawTransaction(ctx, &pb.GetRawTransactionRequest{Signature: &pb.Signature{Value: t.signature}, VersionContext: currentOrArchived})
			if err == nil && !t.readWire(raw.GetRawTransaction()) {
				return fmt.Errorf("the node sent transaction %s in an unknown form", abi.AppendSignature(nil, t.signature))
			}
			return err
		})
	}
	return group.Wait()
}

// records sorts the transactions, drops repeats, and adds the times that only their blocks have.
func (f *transactionFeed) records(ctx context.Context, n *node, transactions []transaction) (recordsByProgram, error) {
	slices.SortFunc(transactions, func(a, b transaction) int {
		return cmp.Or(cmp.Compare(a.slot, b.slot), cmp.Compare(a.offset, b.offset), bytes.Compare(a.signature, b.signature))
	})
	slots := make([]int64, len(transactions))
	for i, t := range transactions {
		slots[i] = t.slot
	}
	times, err := n.blockTimes(ctx, slices.Compact(slots))
	if err != nil {
		return nil, err
	}
	return divide(transactions, transaction.program, func(own []transaction) []source.Raw { return transactionRecords(own, times) }), nil
}

func transactionRecords(transactions []transaction, times map[int64]time.Time) []source.Raw {
	raws := make([]source.Raw, 0, len(transactions))
	for i, t := range transactions {
		// A transaction has the index of its first possible event, so that the two kinds compare.
		position := source.Position{Height: t.slot, Index: (&event{offset: uint64(t.offset)}).index()}
		if i > 0 && transactions[i-1].slot == t.slot {
			if bytes.Equal(transactions[i-1].signature, t.signature) {
				continue
			}
			position.Index = max(position.Index, raws[len(raws)-1].Index+1)
		}
		raws = append(raws, source.Raw{Position: position, Time: times[t.slot], Data: t.encode()})
	}
	return raws
}
