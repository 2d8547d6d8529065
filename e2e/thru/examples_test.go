package thru_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	sim "github.com/indexerd/indexerd/internal/sim/thru"
	"github.com/indexerd/indexerd/internal/sim/thru/thrutest"
	"github.com/indexerd/indexerd/internal/testkit"
)

func TestTokenExample(t *testing.T) {
	r := newExample(t, "thru-token", thrutest.Token(t, 400, 5, 30), sim.Switches{ShortPages: 300, EmptyPages: true, FailRate: 0.02})
	r.MustRun("run", "--once")
	r.expect(r.events("transfers", "_tx", "_time"))
	r.expect(r.accounts("token_accounts"))
	// Balances come from the accounts, and flows from the events.
	r.expect(check{fmt.Sprintf("SELECT count(*) FROM token_accounts JOIN flows ON account = address WHERE amount = %d + net", sim.OpeningBalance), []string{"30"}})
	r.expect(check{"SELECT transfers FROM volume", []string{"1500", "500"}})
}

func TestOrderBookExample(t *testing.T) {
	r := newExample(t, "thru-order-book", thrutest.Token(t, 1, 0, 2), sim.Switches{Lag: 3})
	program, market, trader := key("taAAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh_w"), sim.Named("market"), sim.Named("trader")
	u64 := func(n uint64) []byte { return binary.LittleEndian.AppendUint64(nil, n) }
	// The order at each place has that id. The arena spans several pages.
	arena := slices.Concat(market[:], make([]byte, 200*64))
	order := func(place, price, quantity, side uint64, events ...sim.Event) {
		arena = slices.Clone(arena)
		copy(arena[32+64*place:], slices.Concat(u64(place), trader[:], u64(price), u64(quantity), u64(side)))
		r.token.Add(sim.Tx{Events: events, Writes: []sim.Account{{Address: sim.Named("arena"), Owner: program, Data: arena}}})
	}
	fill := func(place, price, quantity uint64) sim.Event {
		return sim.Event{Program: program, Payload: slices.Concat(u64(2), market[:], trader[:], trader[:], u64(place), u64(price), u64(quantity))}
	}
	const orders = "SELECT _item, order_id, is_ask, price, quantity FROM open_orders"
	created := func(market, arena sim.Key) sim.Event {
		return sim.Event{Program: program, Payload: slices.Concat(u64(0), market[:], arena[:])}
	}
	seats := sim.Account{Address: sim.Named("seats"), Owner: program, Data: bytes.Repeat([]byte{1}, 32+64)}
	r.token.Add(sim.Tx{Writes: []sim.Account{seats}})
	order(0, 99, 10, 0, created(market, sim.Named("arena")))
	order(63, 101, 5, 1)
	order(199, 101, 7, 1)
	r.Start()
	r.await(check{orders, []string{"0|0|f|99|10", "63|63|t|101|5", "199|199|t|101|7"}})
	r.expect(check{"SELECT is_ask, price, quantity FROM depth", []string{"f|99|10", "t|101|12"}})

	order(63, 101, 0, 1, fill(63, 101, 5))
	order(0, 99, 6, 0, fill(0, 99, 4))
	arena = append(arena, make([]byte, 100*64)...)
	order(299, 98, 1, 0)
	r.await(check{orders, []string{"0|0|f|99|6", "199|199|t|101|7", "299|299|f|98|1"}})
	r.await(check{"SELECT market, open, high, low, close, volume FROM candles", []string{market.String() + "|101|101|99|99|9"}})

	second := sim.Account{Address: sim.Named("second arena"), Owner: program, Data: slices.Concat(trader[:], u64(7), trader[:], u64(50), u64(2), u64(1))}
	r.token.Add(sim.Tx{Events: []sim.Event{created(trader, second.Address)}, Writes: []sim.Account{second}})
	r.await(check{orders, []string{"0|0|f|99|6", "199|199|t|101|7", "299|299|f|98|1", "0|7|t|50|2"}})
	r.MustRun("verify", "open_orders")
}

func TestTheMigrationConfigKeepsTheOldNames(t *testing.T) {
	r := newExample(t, "thru-token", thrutest.Token(t, 20, 2, 5), sim.Switches{})
	page, err := os.ReadFile(filepath.Join(testkit.Root(t), "docs/migrating/thru-indexer.md"))
	if err != nil {
		t.Fatal(err)
	}
	r.WriteFile("indexerd.yaml", strings.TrimPrefix(strings.Split(string(page), "```")[1], "yaml"))
	r.MustRun("run", "--once")
	r.expect(r.events("transfer_events WHERE slot = _height AND starts_with(id, txn_signature)", "id", "indexed_at"))
	r.expect(r.accounts("token_accounts WHERE mint > '' AND slot > 0 AND seq > 0 AND updated_at <= now()"))
}

func TestInitWritesAConfigThatRuns(t *testing.T) {
	r := newExample(t, "thru-token", thrutest.Token(t, 20, 2, 5), sim.Switches{})
	if err := os.Remove(filepath.Join(r.Dir, "indexerd.yaml")); err != nil {
		t.Fatal(err)
	}
	r.MustRun("init", "thru", "--url", r.node.URL, "--program", sim.TokenProgram, "--abi", "token.abi.yaml")
	r.MustRun("run", "--once")
	r.expect(r.events("transfer", "_tx", "_time"))
	r.expect(r.accounts("token_account"))
	r.expect(check{"SELECT ticker, decimals FROM mint_account", []string{"DEMO|6"}})
}
