package evm_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"

	sim "github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/source"
)

// readAll fetches a range prefix by prefix, and spells each record.
func (s subject) readAll(t *testing.T, request source.Request) []string {
	t.Helper()
	rows, err := s.tryReadAll(t, request)
	must(t, err)
	return rows
}

// tryReadAll is readAll up to the first fetch that fails.
func (s subject) tryReadAll(t *testing.T, request source.Request) (rows []string, err error) {
	t.Helper()
	for previous := ""; request.From <= request.To; {
		batch, err := s.Fetch(t.Context(), request)
		if err != nil {
			return rows, err
		}
		must(t, batch.Validate(request, s.Info()))
		if previous != "" && batch.Parent != previous {
			t.Fatalf("block %d does not follow the batch before", batch.From)
		}
		rows = append(rows, s.spell(t, batch)...)
		request.From, previous = batch.Seal.Height+1, batch.Seal.Hash
	}
	return rows, nil
}

func (s subject) spell(t *testing.T, batch source.Batch) (rows []string) {
	t.Helper()
	for _, raw := range batch.Records {
		record, err := s.Decode(raw)
		must(t, err)
		rows = append(rows, fmt.Sprint(raw.Position, raw.Time.Unix(), record.Tx, record.Value.Field("address"), record.Value.Field("block_hash")))
	}
	return rows
}

// expectChain reads a node's whole chain, and wants the logs that pass keep, or all if it is nil.
func (s subject) expectChain(t *testing.T, node *sim.Node, request source.Request, keep func(*sim.Block, sim.Log) bool) {
	t.Helper()
	request.To = int64(len(node.Blocks()) - 1)
	got, want := s.readAll(t, request), spellChain(node.Blocks()[request.From:], keep)
	if !slices.Equal(got, want) || len(want) == 0 {
		t.Fatalf("read %d logs, want %d:\n%q\n%q", len(got), len(want), got[:min(len(got), 3)], want[:min(len(want), 3)])
	}
}

// spellChain spells the logs of some blocks as readAll does.
func spellChain(blocks []*sim.Block, keep func(*sim.Block, sim.Log) bool) (want []string) {
	for _, b := range blocks {
		tx := -1
		for i, l := range b.Logs {
			if !l.SameTx || i == 0 {
				tx++
			}
			if keep == nil || keep(b, l) {
				want = append(want, fmt.Sprintf("{%d %d} %d%s%s %s", b.Number, i, sim.GenesisTime+sim.BlockSeconds*b.Number, b.Tx(tx), l.Address, b.Hash))
			}
		}
	}
	return want
}

var final = source.Request{Final: true}

func TestTimesInLogsSaveHeaders(t *testing.T) {
	node := busy(sim.Behaviour{}, 500, 1)
	open(t, node, tokenTransfers).expectChain(t, node, final, nil)
	if headers, requests := node.Calls("eth_getBlockByNumber"), node.Requests(); headers != 3 || requests != 4 {
		t.Errorf("%d headers in %d requests; want the two ends and the head", headers, requests)
	}
}

func TestMissingTimesAreReadInBatchesOnce(t *testing.T) {
	node := busy(sim.Behaviour{NoTimestamps: true}, 500, 2)
	s := open(t, node, tokenTransfers)
	s.expectChain(t, node, final, nil)
	s.expectChain(t, node, final, nil)
	if headers, requests := node.Calls("eth_getBlockByNumber"), node.Requests(); headers != 505 || requests != 13 {
		t.Errorf("%d headers in %d requests", headers, requests)
	}
}

func TestAStatedBlockLimitCostsOneRefusal(t *testing.T) {
	for _, message := range []string{
		"",
		"range 3001 exceeds limit of 1000",
		"eth_getLogs is limited to a 1,000 range",
		"You can make eth_getLogs requests with up to a 1K block range. This block range should work: [0x0, 0x3e7]",
		"requested too many blocks from 0 to 3000, maximum is set to 1000",
		"Maximum allowed number of requested blocks is 1000",
	} {
		for _, status := range []int{0, http.StatusRequestEntityTooLarge, http.StatusForbidden} {
			node := busy(sim.Behaviour{MaxBlocks: 1000, Refusal: message, RefusalStatus: status}, 1, 1)
			node.MineEmpty(2999)
			open(t, node, tokenTransfers).expectChain(t, node, final, nil)
			if queries := node.RangeQueries(); queries != 4 {
				t.Errorf("%q with status %d: %d queries, want 4", message, status, queries)
			}
		}
	}
}

func TestRangesAdaptWhateverTheWording(t *testing.T) {
	for name, behaviour := range map[string]sim.Behaviour{
		"new words":            {MaxBlocks: 100, Refusal: "the oracle frowns"},
		"new words in a 400":   {MaxBlocks: 100, Refusal: "nope", RefusalStatus: http.StatusBadRequest},
		"a bare 500":           {MaxBlocks: 100, Refusal: "oops", RefusalStatus: http.StatusInternalServerError},
		"words of lag":         {MaxBlocks: 100, Refusal: "invalid block range"},
		"words of a quota":     {MaxBlocks: 100, Refusal: "request limit exceeded: span too wide"},
		"no number":            {MaxBlocks: 100, Refusal: "block range is too wide"},
		"a wrong number":       {MaxBlocks: 100, Refusal: "Max range: 800"},
		"a suggested range":    {MaxLogs: 150},
		"a useless suggestion": {MaxLogs: 150, Refusal: "query exceeds max results 150, retry with the range 5-2"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			node := busy(behaviour, 1000, 2)
			open(t, node, tokenTransfers).expectChain(t, node, final, nil)
			if queries := node.RangeQueries(); queries > 30 {
				t.Errorf("%d queries", queries)
			}
		})
	}
}

func TestRangesGrowAgainAfterADenseStretch(t *testing.T) {
	node := busy(sim.Behaviour{MaxLogs: 10}, 4, 10)
	node.MineEmpty(5000)
	open(t, node, tokenTransfers).expectChain(t, node, final, nil)
	if queries := node.RangeQueries(); queries > 100 {
		t.Errorf("%d queries", queries)
	}
}

func TestARateLimitDoesNotShrinkTheRange(t *testing.T) {
	var calls atomic.Int64
	node := busy(sim.Behaviour{Before: func(method string) error {
		if method == "eth_getLogs" && calls.Add(1) <= 2 {
			return errors.New("project ID request rate exceeded")
		}
		return nil
	}}, 50, 1)
	batch, err := open(t, node, tokenTransfers).Fetch(t.Context(), source.Request{From: 1, To: 50, Final: true})
	if err != nil || len(batch.Records) != 50 {
		t.Errorf("%d records, %v; want the whole range at once", len(batch.Records), err)
	}
}

func TestABlockTooLargeForAQueryIsReadFromReceipts(t *testing.T) {
	node := busy(sim.Behaviour{MaxLogs: 5}, 3, 6)
	node.Mine(append(slices.Clone(node.Blocks()[1].Logs), sim.Transfer(sim.Address(9), 1, 2, 3), sim.Log{Address: sim.Token})...)
	s := open(t, node, tokenTransfers)
	s.expectChain(t, node, final, func(_ *sim.Block, l sim.Log) bool { return l.Address == sim.Token && l.Topics != nil })

	node.Change(func(b *sim.Behaviour) { b.NoReceipts = true })
	_, err := s.Fetch(t.Context(), source.Request{From: 1, To: 1, Final: true})
	wantError(t, err, "more than 5 results")
}

func TestABatchStaysBounded(t *testing.T) {
	node := busy(sim.Behaviour{Disorder: true}, 30, 1000)
	s := open(t, node, tokenTransfers)
	batch, err := s.Fetch(t.Context(), source.Request{From: 1, To: 30, Final: true})
	must(t, err)
	if size := len(batch.Records) * len(batch.Records[0].Data); size > 2*source.MaxBatchBytes || int64(len(batch.Records)) != 1000*batch.Seal.Height {
		t.Errorf("%d records and %d bytes through block %d", len(batch.Records), size, batch.Seal.Height)
	}
}

func TestAShortAnswerIsNeverBelieved(t *testing.T) {
	for name, behaviour := range map[string]sim.Behaviour{
		"no header yet":        {Lag: 1},
		"no batches":           {Lag: 3, MaxCalls: 1},
		"logs from elsewhere":  {LogLag: 2},
		"logs from far behind": {LogLag: 100},
	} {
		for _, isFinal := range []bool{true, false} {
			t.Run(fmt.Sprint(name, " ", isFinal), func(t *testing.T) {
				t.Parallel()
				node := busy(behaviour, 10, 1)
				s := open(t, node, tokenTransfers)
				batch, err := s.Fetch(t.Context(), source.Request{From: 9, To: 10, Final: isFinal})
				if err == nil && int64(len(batch.Records)) != batch.Seal.Height-8 {
					t.Fatalf("believed %d logs through block %d", len(batch.Records), batch.Seal.Height)
				}
				node.Change(func(b *sim.Behaviour) { b.Lag, b.LogLag = 0, 0 })
				s.expectChain(t, node, source.Request{Final: isFinal}, nil)
			})
		}
	}
}

// Whichever calls a fork comes and goes between, the batch is all of one chain.
func TestUnfinalizedLogsAreOfOneFork(t *testing.T) {
	for seed := range uint64(60) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			random, node := rand.New(rand.NewPCG(seed, 0)), busy(sim.Behaviour{}, 5, 1)
			known := map[string]*sim.Block{}
			remember := func() {
				for _, b := range node.Blocks() {
					known[b.Hash] = b
				}
			}
			remember()
			calls, at := 0, []int{2 + random.IntN(6), 2 + random.IntN(9)}
			node.Change(func(b *sim.Behaviour) {
				b.Before = func(string) error {
					if calls++; slices.Contains(at, calls) {
						fork := make([][]sim.Log, 1+random.IntN(5))
						for i := range fork {
							fork[i] = slices.Repeat([]sim.Log{sim.Transfer(sim.Token, 1, 2, 3)}, random.IntN(2))
						}
						node.Reorg(len(fork), fork...)
						remember()
					}
					return nil
				}
			})
			s := open(t, node, tokenTransfers)
			batch, err := s.Fetch(t.Context(), source.Request{From: 1, To: 5})
			must(t, err)
			var got, want []string
			for _, raw := range slices.Backward(batch.Records) {
				record, _ := s.Decode(raw)
				got = append(got, record.Tx)
			}
			for b := known[batch.Seal.Hash]; b.Hash != batch.Parent; b = known[b.Parent] {
				if len(b.Logs) > 0 {
					want = append(want, b.Tx(0))
				}
			}
			if !slices.Equal(got, want) {
				t.Errorf("transactions = %q, want %q", got, want)
			}
		})
	}
}

func TestBatchLimits(t *testing.T) {
	for _, c := range []struct {
		behaviour sim.Behaviour
		keys      []string
	}{
		{sim.Behaviour{MaxCalls: 1}, nil},
		{sim.Behaviour{MaxCalls: 10}, nil},
		{sim.Behaviour{MaxCalls: 10, Refusal: "oops", RefusalStatus: http.StatusInternalServerError}, nil},
		{sim.Behaviour{MaxCalls: 1, Refusal: "oops"}, []string{"batch_size: 1"}},
		{sim.Behaviour{MaxCalls: 1, Refusal: "Parse error"}, nil},
		{sim.Behaviour{MaxCalls: 1, Refusal: "no", RefusalStatus: http.StatusForbidden}, nil},
		{sim.Behaviour{MaxCalls: 1, Refusal: "no", RefusalStatus: http.StatusInternalServerError}, nil},
	} {
		c.behaviour.NoTimestamps = true
		node := busy(c.behaviour, 150, 1)
		open(t, node, tokenTransfers, c.keys...).expectChain(t, node, final, nil)
		open(t, node, tokenTransfers, c.keys...).expectChain(t, node, source.Request{}, nil)
	}
}

func TestFactories(t *testing.T) {
	for _, c := range []struct {
		children, queries int
		behaviour         sim.Behaviour
	}{
		{3, 1, sim.Behaviour{}},
		{2500, 3, sim.Behaviour{MaxAddresses: 1000}},
		{900, 1 + 2, sim.Behaviour{MaxAddresses: 500}},
		{50_000, 1, sim.Behaviour{MaxAddresses: 1000}},
		{50_000, 1 + 50, sim.Behaviour{MaxAddresses: 1000, NeedsAddress: true}},
	} {
		node, children := sim.New(c.behaviour), new(source.Children)
		for i := 1; i <= c.children; i++ {
			children.Add(sim.Address(i), int64(2+(i-1)*3/c.children))
		}
		for range 5 {
			node.Mine(sim.Transfer(sim.Address(1), 1, 2, 3), sim.Transfer(sim.Token, 1, 2, 3), sim.Transfer(sim.Address(c.children), 1, 2, 3))
		}
		node.Mine()
		s := open(t, node, childTransfers)
		if rows := s.readAll(t, source.Request{To: 1, Children: children}); rows != nil || node.Calls("eth_getLogs") > 0 {
			t.Errorf("without children, logs were asked for: %q", rows)
		}
		s.expectChain(t, node, source.Request{Final: true, Children: children}, func(b *sim.Block, l sim.Log) bool {
			return l.Address == sim.Address(1) && b.Number >= 2 || l.Address == sim.Address(c.children) && b.Number >= 4
		})
		const capCheck = 2
		if queries := node.RangeQueries(); queries < c.queries || queries > c.queries+capCheck {
			t.Errorf("%d children: %d queries, want %d", c.children, queries, c.queries)
		}
	}
}

func TestAChildMustBeAnAddress(t *testing.T) {
	children := new(source.Children)
	children.Add("42", 0)
	_, err := open(t, sim.New(sim.Behaviour{}), childTransfers).Fetch(t.Context(), source.Request{Children: children})
	wantError(t, err, `"42", a value of parent.child, is not an address`)
}

func TestAddressesAndMatch(t *testing.T) {
	node := sim.New(sim.Behaviour{})
	for i := range 60 {
		node.Mine(sim.Transfer(sim.Address(10+i%3), i%4, i%5, i))
	}
	events := fmt.Sprintf("address: [0x%040X, %s], %s, match: {to: [%s, %s]}", 11, sim.Address(10), transfer, sim.Address(4), sim.Address(1))
	open(t, node, events).expectChain(t, node, final, func(_ *sim.Block, l sim.Log) bool {
		return l.Address != sim.Address(12) && (l.Topics[2] == sim.Word(1) || l.Topics[2] == sim.Word(4))
	})
}
