package evm_test

import (
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"

	sim "github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/source"
)

var stranger = sim.Transfer(sim.Address(9), 1, 2, 3)

func ofToken(_ *sim.Block, l sim.Log) bool { return l.Address == sim.Token }

// sparse returns a node with a transfer in every so-manyth block. If it is crowded, every block has a stranger's log too.
func sparse(behaviour sim.Behaviour, blocks, every int, crowded bool) *sim.Node {
	node := sim.New(behaviour)
	for block := 1; block <= blocks; block++ {
		var logs []sim.Log
		if crowded {
			logs = append(logs, stranger)
		}
		if block%every == every/2 {
			logs = append(logs, sim.Transfer(sim.Token, 1, 2, block))
		}
		node.Mine(logs...)
	}
	return node
}

func wantPruned(t *testing.T, err error, first int) {
	t.Helper()
	wantError(t, err, fmt.Sprintf("its first block with them is %d;", first))
	if !source.Classify(err).Permanent {
		t.Errorf("%v is worth a retry", err)
	}
}

func TestAPrunedNodeFailsAndNamesItsFirstBlock(t *testing.T) {
	for name, behaviour := range map[string]sim.Behaviour{
		"null receipts":      {Pruning: sim.NullReceipts},
		"empty receipts":     {Pruning: sim.EmptyReceipts},
		"no receipts at all": {NoReceipts: true},
		"no blooms":          {Blooms: sim.ZeroBlooms},
		"only the index":     {Pruning: sim.KeepsReceipts},
		"null headers":       {Pruning: sim.NullBlocks},
		"in other words":     {Pruning: sim.RefusesLogs},
		"due to pruning":     {Pruning: sim.SaysPruning},
		"code 4444":          {Pruning: sim.Code4444},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			behaviour.PrunedBelow = 600
			node := sparse(behaviour, 1000, 100, true)
			for _, from := range []int64{0, 3, 590} {
				rows, err := open(t, node, tokenTransfers).tryReadAll(t, source.Request{From: from, To: 1000, Final: true})
				if wantPruned(t, err, 600); rows != nil {
					t.Errorf("from %d, rows were read past the gap: %q", from, rows)
				}
			}
			open(t, node, tokenTransfers).expectChain(t, node, source.Request{From: 600, Final: true}, ofToken)
		})
	}
}

func TestHeightsWithoutABlockDoNotPassForPruned(t *testing.T) {
	for _, vacancies := range []sim.Vacancies{sim.VacantNull, sim.VacantError, sim.VacantPrevious} {
		node := sim.New(sim.Behaviour{Vacancies: vacancies, PrunedBelow: 21})
		for block := range 100 {
			node.Mine(sim.Transfer(sim.Token, 1, 2, block))
			node.Skip()
		}
		node.Mine()
		_, err := open(t, node, tokenTransfers).Fetch(t.Context(), source.Request{From: 1, To: 201, Final: true})
		wantPruned(t, err, 21)
	}
}

func TestPruningIsFoundOnAQuietChain(t *testing.T) {
	for _, behaviour := range []sim.Behaviour{{PrunedBelow: 600}, {PrunedBelow: 600, NoReceipts: true}} {
		_, err := open(t, sparse(behaviour, 1000, 100, false), tokenTransfers).tryReadAll(t, source.Request{To: 1000, Final: true})
		if wantError(t, err, "no logs for block 50"); !source.Classify(err).Permanent {
			t.Errorf("%v is worth a retry", err)
		}
	}
}

func TestNoFirstBlockIsNamedOnAGuess(t *testing.T) {
	for _, behaviour := range []sim.Behaviour{{PrunedBelow: 600, NoReceipts: true}, {PrunedBelow: 5000}} {
		_, err := open(t, sparse(behaviour, 1000, 100, behaviour.PrunedBelow > 1000), tokenTransfers).tryReadAll(t, source.Request{To: 1000, Final: true})
		if wantError(t, err, "give the stream a later start"); !source.Classify(err).Permanent {
			t.Errorf("%v is worth a retry", err)
		}
	}
}

func TestPrunedBlocksWithoutLogsAreNoLoss(t *testing.T) {
	node := sim.New(sim.Behaviour{PrunedBelow: 2000})
	node.MineEmpty(2500)
	node.Mine(sim.Transfer(sim.Token, 1, 2, 3))
	open(t, node, tokenTransfers).expectChain(t, node, final, nil)
}

func TestPruningThatOvertakesABackfillIsFound(t *testing.T) {
	for _, crowded := range []bool{true, false} {
		node := sparse(sim.Behaviour{}, 1000, 20, crowded)
		s := open(t, node, tokenTransfers)
		s.readAll(t, source.Request{To: 300, Final: true})

		node.Change(func(b *sim.Behaviour) { b.PrunedBelow = 250 })
		if rows := s.readAll(t, source.Request{From: 301, To: 400, Final: true}); len(rows) != 5 {
			t.Errorf("above the pruned blocks, %d rows were read", len(rows))
		}
		node.Change(func(b *sim.Behaviour) { b.PrunedBelow = 415 })
		_, err := s.Fetch(t.Context(), source.Request{From: 401, To: 500, Final: true})
		wantPruned(t, err, 415)
	}
}

func TestFailoverReturnsFromAPrunedURL(t *testing.T) {
	for _, lacking := range []sim.Behaviour{{PrunedBelow: 900}, {PrunedBelow: 900, Pruning: sim.EmptyReceipts}} {
		archive, pruned := sparse(sim.Behaviour{MaxBlocks: 100}, 1000, 40, false), sparse(lacking, 1000, 40, false)
		var requests atomic.Int64
		flaky := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if requests.Add(1) == 12 {
				w.WriteHeader(http.StatusBadGateway)
				return
			}
			archive.ServeHTTP(w, r)
		})
		s, err := tryOpen(t, fmt.Sprintf("url: [%s, %s]", serve(t, flaky), serve(t, pruned)), tokenTransfers, "")
		must(t, err)
		s.expectChain(t, archive, final, nil)
		if pruned.Calls("eth_getLogs") == 0 {
			t.Error("the pruned node was never asked")
		}
	}
}

func TestAPrunedDevelopmentChainHasAnIdentity(t *testing.T) {
	node := busy(sim.Behaviour{ChainID: 1337, PrunedBelow: 50, Pruning: sim.Code4444}, 100, 1)
	s := open(t, node, tokenTransfers)
	if identity, err := s.Identity(t.Context()); identity != "evm chain 1337" || err != nil {
		t.Errorf("identity = %q, %v", identity, err)
	}
	s.expectChain(t, node, source.Request{From: 50, Final: true}, nil)
}

func TestStreamsShareWhatANodeHasShown(t *testing.T) {
	node := sparse(sim.Behaviour{}, 1000, 300, false)
	s := open(t, node, tokenTransfers)
	s.expectChain(t, node, final, nil)
	before := node.Calls("eth_getBlockByNumber")
	other := s.another(t, "address: "+sim.Address(9)+", "+transfer)
	if rows := other.readAll(t, source.Request{To: 1000, Final: true}); !slices.Equal(rows, nil) {
		t.Errorf("rows = %q", rows)
	}
	if headers := node.Calls("eth_getBlockByNumber") - before; headers != 2 {
		t.Errorf("the second stream read %d headers, want only its range's ends", headers)
	}
}
