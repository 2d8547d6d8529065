package evm_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	sim "github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/source"
)

func TestASilentCapLosesNothing(t *testing.T) {
	for _, c := range []struct{ limit, blocks, each int }{{256, 750, 1}, {1000, 60, 70}, {37, 100, 3}, {50, 4, 80}} {
		for _, keepsLast := range []bool{false, true} {
			t.Run(fmt.Sprint(c, keepsLast), func(t *testing.T) {
				t.Parallel()
				node := busy(sim.Behaviour{SilentCap: c.limit, CapKeepsLast: keepsLast, Blooms: sim.StaleBlooms}, c.blocks, c.each)
				node.MineEmpty(100)
				open(t, node, tokenTransfers).expectChain(t, node, final, nil)
			})
		}
	}
}

func TestACapThatAppearsLaterIsFound(t *testing.T) {
	node := busy(sim.Behaviour{}, 600, 1)
	node.MineEmpty(100)
	s := open(t, node, tokenTransfers)
	s.expectChain(t, node, final, nil)
	node.Change(func(b *sim.Behaviour) { b.SilentCap = 500 })
	s.expectChain(t, node, final, nil)
}

func TestABlockThatIsAlwaysCutIsAnError(t *testing.T) {
	node := busy(sim.Behaviour{SilentCap: 20, NoReceipts: true}, 10, 5)
	node.Mine(slices.Repeat([]sim.Log{sim.Transfer(sim.Token, 1, 2, 3)}, 30)...)
	rows, err := open(t, node, tokenTransfers).tryReadAll(t, source.Request{To: 11, Final: true})
	if wantError(t, err, "block 11: the node cuts its answers at 20 logs"); len(rows) != 50 {
		t.Errorf("%d rows came before the block", len(rows))
	}
}

// The range's last block has no log, so its header does not show that the answer came from a backend that lags.
func TestABackendThatLagsOnAChainThatIsFinalAtOnce(t *testing.T) {
	node := busy(sim.Behaviour{LogLag: 5}, 100, 1)
	node.MineEmpty(2)
	s := open(t, node, tokenTransfers)
	rows, err := s.tryReadAll(t, source.Request{From: 90, To: 102, Final: true})
	if err == nil && len(rows) != 11 {
		t.Errorf("believed %d of 11 logs", len(rows))
	}
	node.Change(func(b *sim.Behaviour) { b.LogLag = 0 })
	s.expectChain(t, node, final, nil)
}

func TestAProxyThatSendsEachCallToAnyBackend(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			var mu sync.Mutex // guards random
			random, node := rand.New(rand.NewPCG(seed, 2)), busy(sim.Behaviour{}, 20, 1)
			draw := func(n int) int {
				mu.Lock()
				defer mu.Unlock()
				return random.IntN(n)
			}
			node.Change(func(b *sim.Behaviour) {
				b.Before = func(string) error {
					lag := int64(5 * (draw(3) / 2))
					node.Change(func(b *sim.Behaviour) { b.Lag = lag })
					return nil
				}
			})
			s, next := open(t, node, tokenTransfers), int64(0)
			var got []string
			for range 6 {
				for range 1 + draw(8) {
					node.Mine(slices.Repeat([]sim.Log{sim.Transfer(sim.Token, 1, 2, 3)}, draw(2))...)
				}
				head, err := s.Head(t.Context())
				must(t, err)
				for next <= head.Final {
					batch, err := s.Fetch(t.Context(), source.Request{From: next, To: head.Final, Final: true})
					if source.Classify(err).Permanent {
						t.Fatal(err)
					}
					if err == nil {
						got, next = append(got, s.spell(t, batch)...), batch.Seal.Height+1
					}
				}
			}
			if want := spellChain(node.Blocks(), nil); !slices.Equal(got, want) {
				t.Errorf("read %d logs, want %d", len(got), len(want))
			}
		})
	}
}

func TestLateLogsAreWaitedFor(t *testing.T) {
	for name, behaviour := range map[string]sim.Behaviour{
		"receipts":    {},
		"no receipts": {NoReceipts: true},
		"no blooms":   {Blooms: sim.ZeroBlooms},
	} {
		for _, isFinal := range []bool{true, false} {
			t.Run(fmt.Sprint(name, " ", isFinal), func(t *testing.T) {
				t.Parallel()
				node := busy(behaviour, 20, 1)
				var queries atomic.Int64
				node.Change(func(b *sim.Behaviour) {
					b.Unexecuted = 1
					b.Before = func(method string) error {
						if method == "eth_getLogs" && queries.Add(1) == 4 {
							node.Change(func(b *sim.Behaviour) { b.Unexecuted = 0 })
						}
						return nil
					}
				})
				open(t, node, tokenTransfers).expectChain(t, node, source.Request{From: 19, Final: isFinal}, nil)
			})
		}
	}
}

func TestABloomThatTellsNothingStallsNothing(t *testing.T) {
	for _, blooms := range []sim.Blooms{sim.ZeroBlooms, sim.FullBlooms, sim.StaleBlooms} {
		for _, behaviour := range []sim.Behaviour{{}, {NoReceipts: true}, {NoReceipts: true, IgnoresHash: true}, {NoReceipts: true, NeedsAddress: true}} {
			for _, request := range []source.Request{{}, final} {
				behaviour.Blooms = blooms
				node := sparse(behaviour, 100, 7, true)
				node.MineEmpty(4)
				open(t, node, tokenTransfers).expectChain(t, node, request, ofToken)
			}
		}
	}
}

func TestAGatewayThatTurnsReceiptsDownStallsNothing(t *testing.T) {
	for _, status := range []int{http.StatusBadRequest, http.StatusForbidden, http.StatusInternalServerError} {
		node := sparse(sim.Behaviour{Blooms: sim.FullBlooms}, 100, 7, true)
		open(t, refusing(node, "eth_getBlockReceipts", status), tokenTransfers).expectChain(t, node, final, ofToken)
	}
}

func TestBareErrorsInABatchAreARateLimit(t *testing.T) {
	var limited atomic.Bool
	node := busy(sim.Behaviour{BareErrors: true, Before: func(method string) error {
		if method == "eth_getLogs" && limited.CompareAndSwap(false, true) {
			return errors.New("Too Many Requests")
		}
		return nil
	}}, 5, 1)
	s := open(t, node, tokenTransfers)
	s.expectChain(t, node, final, nil)
	if queries := node.RangeQueries(); queries != 1 {
		t.Errorf("the range was read in %d parts", queries)
	}
}

func TestHeightsWithoutABlock(t *testing.T) {
	for _, vacancies := range []sim.Vacancies{sim.VacantNull, sim.VacantError, sim.VacantPrevious} {
		node := sim.New(sim.Behaviour{Vacancies: vacancies, NoTimestamps: true})
		for block := range 12 {
			node.Mine(sim.Transfer(sim.Token, 1, 2, block))
			for range block % 4 * (block % 3) {
				node.Skip()
			}
		}
		node.Mine()
		for _, page := range []int64{1, 3, 100} {
			for _, isFinal := range []bool{true, false} {
				s, blocks := open(t, node, tokenTransfers), node.Blocks()
				for from := int64(1); from < int64(len(blocks)); from += page {
					to := min(from+page, int64(len(blocks))) - 1
					got := s.readAll(t, source.Request{From: from, To: to, Final: isFinal})
					if want := spellChain(blocks[from:to+1], nil); !slices.Equal(got, want) {
						t.Fatalf("answer %d, blocks %d to %d: %q, want %q", vacancies, from, to, got, want)
					}
					if verdict, err := s.Check(t.Context(), source.Seal{Height: to, Hash: blocks[to].Hash}); verdict != source.Stands {
						t.Fatalf("answer %d: the seal of %d is %v, %v", vacancies, to, verdict, err)
					}
				}
			}
		}
	}
}

func TestAMissingBlockIsNoVacancyUnlessItsNeighboursLink(t *testing.T) {
	node := busy(sim.Behaviour{}, 10, 1)
	_, err := open(t, refusing(node, `["0x5",false]`, 0), tokenTransfers, "batch_size: 1").Fetch(t.Context(), source.Request{From: 5, To: 5, Final: true})
	wantError(t, err, "no block 5")
}

func TestAChainWithoutBlockZero(t *testing.T) {
	for _, behaviour := range []sim.Behaviour{{NoGenesis: true}, {PrunedBelow: 1, Pruning: sim.NullBlocks}, {PrunedBelow: 1, Pruning: sim.Code4444}} {
		node := busy(behaviour, 30, 1)
		s := open(t, node, tokenTransfers)
		_, err := s.Identity(t.Context())
		must(t, err)
		s.expectChain(t, node, final, nil)
		s.expectChain(t, node, source.Request{}, nil)
	}
}

func TestTimesInMilliseconds(t *testing.T) {
	for _, noTimestamps := range []bool{true, false} {
		node := busy(sim.Behaviour{Milliseconds: true, NoTimestamps: noTimestamps}, 5, 1)
		open(t, node, tokenTransfers).expectChain(t, node, final, nil)
	}
}

func TestLogsGetTheirPlaceInTheBlock(t *testing.T) {
	own, again := sim.Transfer(sim.Token, 1, 2, 3), sim.Transfer(sim.Token, 1, 2, 4)
	again.SameTx = true
	for _, behaviour := range []sim.Behaviour{
		{Numbering: sim.ByTransaction},
		{Numbering: sim.ByTransaction, NoReceipts: true},
		{Numbering: sim.ByTransaction, Disorder: true},
		{Numbering: sim.Repeating},
	} {
		node := sim.New(behaviour)
		for range 50 {
			node.Mine(stranger, own) // alone in its answer, and yet not the block's first
			node.Mine(stranger, again, own)
			node.Mine(own, again, own, stranger, own)
		}
		open(t, node, tokenTransfers).expectChain(t, node, final, ofToken)
	}
}

func TestAnOddFieldIsAcceptedOrQuarantined(t *testing.T) {
	for _, c := range []struct{ field, spelling, flaw string }{
		{"address", `"xdc` + sim.Token[2:] + `"`, ""},
		{"address", `"0X` + sim.Token[2:] + `"`, ""},
		{"topics", `["` + sim.Topic("Transfer(address,address,uint256)") + `","0x1","0x2",null]`, ""},
		{"data", fmt.Sprintf(`"%x"`, sim.Data(3)), ""},
		{"logIndex", `1`, ""},
		{"logIndex", `null`, ""},
		{"transactionIndex", `"0x0000000001"`, ""},
		{"transactionIndex", `null`, ""},
		{"blockNumber", `null`, ""},
		{"blockHash", `null`, ""},
		{"blockTimestamp", `"yesterday"`, ""},
		{"address", `17`, "address"},
		{"topics", `"none"`, "topics"},
		{"data", `"0xzz"`, "data"},
		{"transactionHash", `{}`, "transactionHash"},
	} {
		node, odd := busy(sim.Behaviour{}, 5, 1), sim.Transfer(sim.Token, 1, 2, 3)
		odd.Spelling = map[string]string{c.field: c.spelling}
		node.Mine(sim.Transfer(sim.Token, 1, 2, 1), odd, sim.Transfer(sim.Token, 1, 2, 5))
		node.MineEmpty(3)
		s := open(t, node, tokenTransfers)
		if c.flaw == "" {
			t.Run(c.field+" "+c.spelling, func(t *testing.T) { s.expectChain(t, node, final, nil) })
			continue
		}
		batch, err := s.Fetch(t.Context(), source.Request{From: 6, To: 9, Final: true})
		if err != nil || len(batch.Records) != 3 {
			t.Fatalf("%s %s: %d records, %v", c.field, c.spelling, len(batch.Records), err)
		}
		_, err = s.Decode(batch.Records[1])
		wantError(t, err, "unreadable in "+c.flaw)
	}
}

func TestErrorsNameTheBlockAndNoGoType(t *testing.T) {
	node := busy(sim.Behaviour{}, 9, 1)
	for old, changed := range map[string]string{`"result":{`: `"result":7,"x":{`, `"result":[`: `"result":{},"x":[`, `"number":"`: `"number":"z`} {
		_, err := open(t, respelling(node, old, changed), tokenTransfers).Fetch(t.Context(), source.Request{From: 7, To: 7, Final: true})
		if err != nil && (!strings.Contains(err.Error(), "block 7") || strings.Contains(err.Error(), "Go ") || strings.Contains(err.Error(), "evm.")) {
			t.Errorf("with %s: %v", changed, err)
		}
		if err == nil && old != `"result":[` { // receipts cannot be read either, or they would stand in
			t.Errorf("with %s there is no error", changed)
		}
	}
}

// Whatever faults a node combines, what is read is a prefix of the chain, and all of it unless the node is pruned.
func TestNoCombinationOfFaultsLosesALog(t *testing.T) {
	for seed := range uint64(150) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 1))
			sometimes := func(n int) int { return n * (random.IntN(3) / 2) }
			behaviour := sim.Behaviour{
				SilentCap: sometimes(12 + random.IntN(100)), CapKeepsLast: random.IntN(2) == 0,
				MaxBlocks: sometimes(5 + random.IntN(100)), MaxCalls: sometimes(1 + random.IntN(9)),
				PrunedBelow: int64(sometimes(20 + random.IntN(100))), Pruning: sim.Pruning(random.IntN(7)),
				Blooms: sim.Blooms(sometimes(1 + random.IntN(3))), Numbering: sim.Numbering(sometimes(1)),
				Vacancies: sim.Vacancies(random.IntN(3)), NoTimestamps: sometimes(1) > 0, Disorder: sometimes(1) > 0,
			}
			node, vacant, share := sim.New(behaviour), sometimes(1) > 0, 1+random.IntN(20)
			for range 200 {
				if vacant && random.IntN(10) == 0 {
					node.Skip()
				}
				logs := []sim.Log{stranger}
				for i := range random.IntN(6) * (random.IntN(share) / max(share-1, 1)) {
					logs = append(logs, sim.Transfer(sim.Token, 1, 2, i))
				}
				node.Mine(logs...)
			}
			blocks := node.Blocks()
			got, err := open(t, node, tokenTransfers).tryReadAll(t, source.Request{To: int64(len(blocks) - 1), Final: seed%4 > 0})
			want := spellChain(blocks, ofToken)
			if err != nil && behaviour.PrunedBelow > 0 && source.Classify(err).Permanent {
				want = want[:min(len(got), len(want))]
			} else if err != nil {
				t.Fatalf("%+v: %v", behaviour, err)
			}
			if !slices.Equal(got, want) {
				t.Errorf("%+v: read %d logs, want %d", behaviour, len(got), len(want))
			}
		})
	}
}

func TestALogWithoutTopicsIsQuarantined(t *testing.T) {
	s := open(t, respelling(busy(sim.Behaviour{}, 3, 1), `"topics"`, `"other"`), tokenTransfers)
	batch, err := s.Fetch(t.Context(), source.Request{From: 1, To: 3, Final: true})
	if err != nil || len(batch.Records) != 3 {
		t.Fatalf("%d records, %v", len(batch.Records), err)
	}
	_, err = s.Decode(batch.Records[0])
	wantError(t, err, "unreadable in topics")
}

func TestReceiptsWithoutAnyLogDisproveNothing(t *testing.T) {
	node := busy(sim.Behaviour{}, 3, 1)
	batch, err := open(t, node, tokenTransfers).Fetch(t.Context(), source.Request{From: 3, To: 3, Final: true})
	must(t, err)
	emptied := open(t, respelling(node, `"logs":`, `"logs":[],"other":`), tokenTransfers)
	disproved, err := emptied.Feed.(source.Disprover).Disproves(t.Context(), batch.Records[0])
	if disproved || err != nil {
		t.Errorf("disproved = %v, %v", disproved, err)
	}
}
