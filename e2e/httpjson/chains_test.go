package httpjson_test

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/indexerd/indexerd/internal/testkit"
)

func TestCometBFT(t *testing.T) {
	p, _ := example(t, "http-cometbft", cometBFT(t))
	p.MustRun("run", "--once")
	var want []string
	for height := 1; height <= head; height++ {
		for i := range height % 4 {
			hash := strings.ToUpper(digest("\xff\xfe", height, i))
			want = append(want, fmt.Sprintf("%d|%d.123456|%s|%d|cosmos1a|cosmos1b|%[1]d%020[5]duatom", height, firstTime+height, hash, 5*(i%2), i))
		}
	}
	expect(t, p.Rows(`SELECT _height, extract(epoch FROM _time), _tx, code, sender, recipient, coins FROM transfers ORDER BY _height, _index`), want)
	expect(t, p.Rows(`SELECT kind, count(*) FROM block_events GROUP BY 1`), []string{"mint|12"})
}

func TestAptos(t *testing.T) {
	p, _ := example(t, "http-aptos", aptos(t))
	p.MustRun("run", "--once")
	var want []string
	for height := range head + 1 {
		for range 25*height + 1 {
			want = append(want, fmt.Sprintf("%d|%[1]d.%06[1]d|%d|0x%s|18446744073709551615", height, len(want), digest(len(want))))
		}
	}
	expect(t, p.Rows(`SELECT _height, extract(epoch FROM _time), version, _tx, amount FROM deposits ORDER BY _height, _index`), want)
}

func TestStellar(t *testing.T) {
	p, _ := example(t, "http-stellar", horizon(t))
	p.MustRun("run", "--once")
	var want []string
	for height := 2; height <= head; height++ {
		for i := 0; i < 100*(height%6); i += 2 {
			want = append(want, fmt.Sprintf("%d|%d|%s|922337203685.4775807", height, firstTime+height, digest(height<<32+(i+1)<<12+1)))
		}
	}
	expect(t, p.Rows(`SELECT _height, extract(epoch FROM _time)::bigint, _tx, amount FROM payments ORDER BY _height, _index`), want)
}

const solanaQuery = `SELECT _height, extract(epoch FROM _time)::bigint, _tx, payer, fee FROM transactions ORDER BY 1`

func solanaRows(slots string) (rows []string) {
	for slot, letter := range slots {
		if letter != '.' {
			rows = append(rows, fmt.Sprintf("%d|%d|%s|payer|9223372036854775809", slot, firstTime+slot, slots[:slot+1]))
		}
	}
	return rows
}

func TestSolanaStopsAtALostBlockUntilTheNodeHasIt(t *testing.T) {
	var chain atomic.Value
	chain.Store("aa..aa.A.a....aa.aaa")
	p, _ := example(t, "http-solana", solana(t, func() string { return chain.Load().(string) }))
	daemon := p.Start()
	testkit.Eventually(t, "the lost block to be reported", func() bool {
		problem := daemon.Stream("transactions").LastError
		return problem != nil && strings.Contains(problem.Message, "it calls the heights 6 to 8 skipped, but block 9 does not name block 5")
	})
	if height := daemon.Stream("transactions").CheckpointHeight; height > 5 {
		t.Errorf("the checkpoint is at %d, past the lost block", height)
	}
	chain.Store("aa..aa.a.a....aa.aaa")
	daemon.WaitSynced()
	expect(t, p.Rows(solanaQuery), solanaRows("aa..aa.a.a....aa"))
}

func TestSolanaThroughReorgsThatMoveSkippedSlots(t *testing.T) {
	var chain atomic.Value
	chain.Store("aa..aa")
	p, config := example(t, "http-solana", solana(t, func() string { return chain.Load().(string) }))
	config = strings.ReplaceAll(config, "finalized", "confirmed")
	p.WriteFile("indexerd.yaml", strings.Replace(config, "final: 0", `final: {method: getSlot, params: '[{"commitment": "finalized"}]'}
    follow: latest
    poll_interval: 50ms`, 1))
	agree := func(slots string) {
		t.Helper()
		chain.Store(slots)
		testkit.Eventually(t, "the table to equal "+slots, func() bool { return slices.Equal(p.TryRows(solanaQuery), solanaRows(slots)) })
	}
	daemon := p.Start()
	agree("aa..aaa.a")
	agree("aa..aaab.b") // a skipped slot gets a block, and a block's slot is skipped
	agree("aa..aaabcc") // the head does not move
	daemon.Kill()
	chain.Store("aa..aaab...d.d")
	p.Start()
	agree("aa..aaab...d.d")
}

// TestFiveChainsOfAnotherMake runs the examples against a node that shares no code with this project's own.
func TestFiveChainsOfAnotherMake(t *testing.T) {
	address := testkit.FreeAddress(t)
	_, port, _ := net.SplitHostPort(address)
	testkit.StartTool(t, address, "node", testkit.Shared(t, "cases/http/node.mjs"), port)
	url := "http://" + address
	for name, c := range map[string]struct{ query, want string }{
		"bitcoin":  {"SELECT count(DISTINCT _tx), sum(btc), sum(satoshis) FROM outputs", "41|128.12500041|12812500041"},
		"solana":   {"SELECT count(DISTINCT _tx), count(*) FILTER (WHERE _height % 7 = 3), max(_height), sum(fee) FROM transactions", "35|0|40|175000"},
		"cometbft": {"SELECT count(_time), min(_tx) FILTER (WHERE coins = '1uatom') FROM transfers", "20|" + strings.ToUpper(digest("tx1"))},
	} {
		t.Run(name, func(t *testing.T) {
			p, _ := example(t, "http-"+name, url)
			p.MustRun("run", "--once")
			expect(t, p.Rows(c.query), []string{c.want})
		})
	}
	t.Run("aptos", func(t *testing.T) {
		// The node cuts block 20 short, and has no request for the rest.
		p, _ := example(t, "http-aptos", url)
		daemon := p.Start()
		testkit.Eventually(t, "block 20 to be refused", func() bool {
			problem := daemon.Stream("deposits").LastError
			return problem != nil && strings.Contains(problem.Message, "block 20: the list transactions: page 2, after 100 elements")
		})
		if height := daemon.Stream("deposits").CheckpointHeight; height >= 20 {
			t.Errorf("the checkpoint is at %d", height)
		}
	})
	t.Run("stellar", func(t *testing.T) {
		// The node has only a ledger's payments, which state neither a height nor a count.
		p := testkit.NewProject(t, `
sources:
  stellar:
    type: http
    url: `+url+`
    final: 0
    head: {get: /, path: history_latest_ledger}
    block:
      get: /ledgers/{height}/payments?limit=200
      lists:
        _embedded.records:
          page_size: 200
          more: {get: "/ledgers/{height}/payments?limit=200&cursor={last.paging_token}", path: _embedded.records}
streams:
  payments: {source: stellar, events: {records: "_embedded.records[*]"}, columns: {amount: {path: data.amount, type: numeric}}}`)
		p.MustRun("run", "--once")
		expect(t, p.Rows("SELECT count(*), sum(_height), sum(amount) FROM payments"), []string{"20|400|30.0000000"})
	})
}
