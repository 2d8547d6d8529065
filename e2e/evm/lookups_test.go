package evm

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	sim "github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/testkit"
)

const (
	priceStream = `
  prices: {source: chain, events: {signature: "Price(uint8 asset, uint256 price)"}}`
	tradeStream = `
  trades: {source: chain, events: {signature: "Trade(uint256 asset, uint256 size)"}, extra_columns: {` + priceLookup + `}}`
	priceLookup = "price: {lookup: prices.price, match: {asset: asset}}"
	tradeRows   = "SELECT _height, _index, coalesce(price, -1) FROM trades ORDER BY 1, 2"
)

var priceTopic, tradeTopic = sim.Topic("Price(uint8,uint256)"), sim.Topic("Trade(uint256,uint256)")

func price(asset, price int) sim.Log {
	return sim.Log{Address: sim.Token, Topics: []string{priceTopic}, Data: sim.Data(asset, price)}
}

func trade(asset, size int) sim.Log {
	return sim.Log{Address: sim.Token, Topics: []string{tradeTopic}, Data: sim.Data(asset, size)}
}

// A venue is a chain of prices and trades, and knows the price of each trade.
type venue struct {
	*sim.Node
	random *rand.Rand
	blocks [][]sim.Log
}

func newVenue(blocks int) *venue {
	v := &venue{Node: sim.New(sim.Behaviour{Finality: 6}), random: rand.New(rand.NewPCG(3, 4))}
	v.fork(0, blocks)
	return v
}

// fork replaces the newest blocks with new ones.
func (v *venue) fork(depth, length int) {
	v.blocks = v.blocks[:len(v.blocks)-depth]
	for range length {
		logs := []sim.Log{trade(v.random.IntN(6), 1), trade(v.random.IntN(6), 1), price(v.random.IntN(5), v.random.IntN(250))}
		v.random.Shuffle(len(logs), func(i, j int) { logs[i], logs[j] = logs[j], logs[i] })
		v.blocks = append(v.blocks, logs)
	}
	v.Reorg(depth, v.blocks[len(v.blocks)-length:]...)
}

// trades returns the right answer to tradeRows, when the prices from the height start count.
func (v *venue) trades(start int) (rows []string) {
	latest := map[byte]int{}
	for i, logs := range v.blocks {
		for index, l := range logs {
			asset := l.Data[31]
			isPrice := func(other sim.Log) bool {
				return other.Topics[0] == priceTopic && other.Data[31] == asset && i+1 >= start
			}
			if isPrice(l) {
				latest[asset] = int(l.Data[63])
			}
			if l.Topics[0] != tradeTopic {
				continue
			}
			found, known := latest[asset]
			later := slices.IndexFunc(logs, isPrice)
			if !known && later >= 0 {
				found = int(logs[later].Data[63])
			} else if !known {
				found = -1
			}
			rows = append(rows, fmt.Sprintf("%d|%d|%d", i+1, index, found))
		}
	}
	return rows
}

func rewrite(p *testkit.Project, old, replacement string) {
	p.WriteFile("indexerd.yaml", strings.Replace(p.ReadFile("indexerd.yaml"), old, replacement, 1))
}

func TestWhatALookupFinds(t *testing.T) {
	t.Parallel()
	node := sim.New(sim.Behaviour{})
	node.Mine(trade(1, 1))
	node.Mine(trade(1, 2), price(1, 10), price(1, 11), trade(1, 3), price(1, 12))
	node.Mine(trade(1, 4), price(1, 0), trade(1, 5), price(2, 20))
	node.Mine(trade(1<<40, 6), trade(2, 7), trade(3, 8))
	p := project(t, serve(t, node), `
  trades:
    source: chain
    events: {signature: "Trade(uint256 asset, uint256 size)"}
    extra_columns:
      inverse: {sql: 120 / (size - 8), type: integer}
      again: {lookup: prices.price, match: {asset: same}}
      same: {lookup: prices.asset, match: {asset: asset}}
      price: {lookup: prices.paid, match: {asset: asset}}
      latest: {lookup: prices.price, default: "99"}
      both: {lookup: prices.price, match: {asset: asset, _height: _height}, type: text}
      by_null: {lookup: prices.price, match: {paid: "NULL::numeric"}}
      by_long: {lookup: prices.asset, match: {long: "repeat(md5(asset::text), 10000)"}}
      tick: {lookup: ticks._height}
    where: size <> 8
  priced:
    source: chain
    events: {signature: "Trade(uint256 asset, uint256 size)"}
    extra_columns: {price: {lookup: trades.again, match: {size: size}, required: true}}
    where: price IS DISTINCT FROM 11
  prices:
    source: chain
    events: {signature: "Price(uint8 asset, uint256 price)"}
    extra_columns: {paid: {sql: "nullif(price, 0)"}, long: {sql: "repeat(md5(asset::text), 10000)"}}
  ticks: {source: chain, events: {kind: block}}
  closes: {source: chain, events: {kind: block}, extra_columns: {price: {lookup: prices.price}}}`)

	tried := p.MustRun("check", "--block", "3")
	if !strings.Contains(tried.Stderr, "trades: its lookups see only this block of prices") || !strings.Contains(tried.Stdout, `"size":4,"inverse":-30,"same":1,"again":0,`) {
		t.Errorf("before the first run:\n%s%s", tried.Stdout, tried.Stderr)
	}
	p.MustRun("run", "--once")
	wantRows(t, p, "SELECT concat_ws(' ', size, 'p' || price, 'a' || again, 'l' || latest, 'b' || \"both\", 'n' || by_null, 'k' || by_long, 't' || tick) FROM trades ORDER BY size",
		"1 l99 t0",
		"2 p10 a10 l10 b10 k1 t1",
		"3 p11 a11 l11 b11 k1 t1",
		"4 p12 a12 l12 b0 k1 t2",
		"5 a0 l0 b0 k1 t2",
		"6 l20 t3",
		"7 p20 a20 l20 k2 t3")
	wantRows(t, p, "SELECT DISTINCT pg_typeof(same), pg_typeof(price), pg_typeof(\"both\") FROM trades", "integer|numeric|text")
	wantRows(t, p, "SELECT size, price FROM priced ORDER BY 1", "2|10", "4|12", "5|0", "7|20")
	wantRows(t, p, "SELECT DISTINCT reason, count(*) OVER () FROM public_indexerd.quarantine", "column price: it is required, and its lookup found no value in trades|3")
	wantRows(t, p, "SELECT _height, price FROM closes WHERE price IS NOT NULL ORDER BY 1", "2|12", "3|20", "4|20")
	p.MustRun("verify", "trades")

	// A lookup that is new to the config is tried on the stored rows, although its index is not there yet.
	rewrite(p, "      tick:", "      fresh: {lookup: prices._height, match: {price: size + 7}}\n      tick:")
	tried = p.MustRun("check", "--block", "3")
	if strings.Contains(tried.Stderr, "only this block") || !strings.Contains(tried.Stdout, `"size":4,"inverse":-30,"same":1,"again":12,`) || !strings.Contains(tried.Stdout, `"fresh":2`) {
		t.Errorf("after the first run:\n%s%s", tried.Stdout, tried.Stderr)
	}
}

// The head is read once an hour, so a dependant that waited for a new one would never end.
func TestADependantFollowsItsInputsBackfillBetweenPolls(t *testing.T) {
	t.Parallel()
	const blocks, finalBlocks = 306, 300
	v := newVenue(blocks)
	v.Change(func(b *sim.Behaviour) {
		b.MaxBlocks = 10
		b.Latency = 20 * time.Millisecond
	})
	p := project(t, serve(t, v), tradeStream+`
  prices: {source: chain, events: {signature: "Price(uint8 asset, uint256 price)"}, extra_columns: {market: address}}
  children: {source: chain, events: {address: {stream: prices, column: market}, signature: "Trade(uint256 asset, uint256 size)"}}`)
	edit(p, "follow: latest", "follow: finalized, concurrency: 1")
	pollOnce(p)
	p.MustRun("run", "--once")
	wantRows(t, p, tradeRows, v.trades(0)[:2*finalBlocks]...)
	wantRows(t, p, "SELECT max(_height) FROM children", fmt.Sprint(finalBlocks))
}

func TestLookupsFollowTheirInputWithoutTheNode(t *testing.T) {
	t.Parallel()
	v := newVenue(40)
	p := project(t, serve(t, v), tradeStream+priceStream+"\nrollups: {turnover: [{from: trades, by: {asset: asset}, sum: {paid: price}}]}")
	daemon := p.Start()
	converge := func(start int) {
		t.Helper()
		awaitRows(t, p, tradeRows, v.trades(start)...)
		awaitRows(t, p, "SELECT (SELECT sum(paid) FROM turnover) = sum(price) FROM trades", "t")
		awaitRows(t, p, "SELECT bool_and(caught_up) FROM public_indexerd.heights", "t")
	}
	converge(0)
	for depth := range 5 {
		v.fork(depth, depth+1)
		converge(0)
	}
	testkit.Eventually(t, "a block that both tables take in one transaction", func() bool {
		v.fork(0, 1)
		converge(0)
		return p.Rows("SELECT (SELECT xmin FROM public_indexerd.datasets WHERE stream = 'trades') = xmin FROM public_indexerd.datasets WHERE stream = 'prices'")[0] == "t"
	})

	// Raw records that were fetched again would have been written by a later transaction.
	const untouched = "SELECT 'trades'::regclass::oid, max(s.xmin::text::bigint) FROM public_indexerd.segments s JOIN public_indexerd.datasets d ON d.id = dataset WHERE stream = 'trades'"
	before := p.Rows(untouched)
	p.MustRun("stream", "pause", "prices")
	p.MustRun("checkpoint", "set", "prices", "10", "--yes")
	awaitRows(t, p, "SELECT max(_height) FROM trades", "10")
	awaitStream(t, daemon, "trades", "to say what it waits for", func(s status.Stream) bool { return !s.CaughtUp && s.Detail == "waiting for the stream prices" })
	p.MustRun("checkpoint", "set", "prices", "25", "--skip", "--yes")
	p.MustRun("stream", "resume", "prices")
	awaitRows(t, p, "SELECT count(*) FROM trades", fmt.Sprint(len(v.trades(0))))
	if slices.Equal(p.Rows(tradeRows), v.trades(0)) {
		t.Fatal("the skipped prices meant nothing")
	}
	p.MustRun("verify", "prices", "--repair")
	converge(0)

	rewrite(p, "prices: {", "prices: {start: 20, ")
	daemon.Kill()
	daemon = p.Start()
	converge(20)
	daemon.Stop()
	rewrite(p, "start: 20", "start: 8")
	p.MustRun("run", "--once")
	wantRows(t, p, tradeRows, v.trades(8)...)
	wantRows(t, p, untouched, before...)

	p.Exec("UPDATE trades SET price = 1000 WHERE _height = 30")
	if result := p.Run("verify", "trades"); result.Code != 1 {
		t.Errorf("verify has missed a wrong lookup:\n%s", result.Stdout)
	}
	p.MustRun("verify", "trades", "--repair")
	wantRows(t, p, tradeRows, v.trades(8)...)
}

func TestATableGoesOnWhileItsLookupIsAddedOrRemoved(t *testing.T) {
	t.Parallel()
	v := newVenue(20)
	p := project(t, serve(t, v), strings.Replace(tradeStream, priceLookup, "plain: data.size", 1)+priceStream)
	const indexes = "SELECT count(*) FROM pg_indexes WHERE indexname LIKE '%lookup%'"
	// A column of the user's own holds the swap back.
	editBehindSwap := func(old, replacement string) *testkit.Process {
		p.Exec("ALTER TABLE trades ADD mine text")
		rewrite(p, old, replacement)
		daemon := p.Start()
		awaitStream(t, daemon, "trades", "to be refused its swap", func(s status.Stream) bool { return s.Rebuilding && s.LastError != nil })
		v.fork(2, 4)
		return daemon
	}
	p.MustRun("run", "--once")
	daemon := editBehindSwap("plain: data.size", priceLookup)
	awaitRows(t, p, "SELECT count(*) FROM trades", fmt.Sprint(len(v.trades(0))))
	p.Exec("ALTER TABLE trades DROP mine")
	awaitRows(t, p, tradeRows, v.trades(0)...)
	daemon.WaitSynced()
	daemon.Stop()

	editBehindSwap(priceLookup, "plain: data.size")
	awaitRows(t, p, tradeRows, v.trades(0)...)
	wantRows(t, p, indexes, "1")
	p.Exec("ALTER TABLE trades DROP mine")
	awaitRows(t, p, indexes, "0")
}

func TestALookupStaysOnItsOwnSource(t *testing.T) {
	t.Parallel()
	left, right := sim.New(sim.Behaviour{ChainID: 1}), sim.New(sim.Behaviour{ChainID: 2})
	left.Mine(price(1, 10), trade(1, 1))
	right.Mine(price(1, 20), trade(1, 1))
	p := testkit.NewProject(t, fmt.Sprintf("sources: {a: {type: evm, url: %q}, b: {type: evm, url: %q}}\nstreams:", serve(t, left), serve(t, right))+
		strings.ReplaceAll(tradeStream+priceStream, "source: chain", "source: [a, b]"))
	p.MustRun("run", "--once")
	wantRows(t, p, "SELECT _source, price FROM trades ORDER BY 1", "a|10", "b|20")

	// The lookups leave with their streams.
	rewrite(p, strings.ReplaceAll(tradeStream, "source: chain", "source: [a, b]"), "")
	p.MustRun("run", "--once")
	p.MustRun("prune", "--yes")
	wantRows(t, p, "SELECT count(*) FROM pg_indexes WHERE indexname LIKE '%lookup%' OR tablename LIKE 'trades%'", "0")
}

func TestMistakesInLookups(t *testing.T) {
	t.Parallel()
	p := project(t, serve(t, sim.New(sim.Behaviour{})), `
  trades: {source: chain, events: {signature: "Trade(uint256 asset, address user)"}, extra_columns: {x: COLUMN}}
  prices: {source: chain, events: {signature: "Price(uint8 asset, address feed)"}, extra_columns: {spot: {sql: "point(1, 2)"}}}
  sent: {source: chain, events: {kind: transaction, address: `+sim.Token+`}}
  children: {source: chain, events: {signature: "Child(uint8 asset)", address: {stream: trades, column: user}}}`)
	template := p.ReadFile("indexerd.yaml")
	for column, want := range map[string]string{
		`{lookup: prices.assets}`:                                                        `x.lookup: prices has no column "assets"; did you mean "asset"?`,
		`{lookup: prices.asset, match: {fed: asset}}`:                                    `x.match.fed: prices has no column "fed"`,
		`{lookup: prices.asset, match: {asset: feed}}`:                                   `x.match.asset: column "feed" does not exist`,
		`{lookup: prices.asset, match: {feed: asset}}`:                                   "operator does not exist: text = numeric",
		`{lookup: prices.asset, match: {asset: sum(asset)}}`:                             "cannot be an aggregate",
		`{lookup: prices.asset, match: {feed: lower(user)}}`:                             "without quotes, user is a value of PostgreSQL's own",
		`{lookup: prices.asset, match: {spot: "point(1, 2)"}}`:                           "a value of the type point cannot be a key",
		`{lookup: prices.asset, match: {asset: x + 1}}`:                                  "the columns form a cycle",
		`{lookup: children.asset}`:                                                       "this forms a cycle: trades would wait for children",
		`{lookup: sent.tx_from, match: {_tx: _tx}}`:                                      "the _index of trades counts logs, and that of sent counts transactions",
		`{lookup: prices.asset, default: none}`:                                          "invalid input syntax for type integer",
		`{lookup: prices.asset, match: {feed: "'0xAB` + strings.Repeat("0", 38) + `'"}}`: "stored in lower case",
	} {
		p.WriteFile("indexerd.yaml", strings.Replace(template, "COLUMN", column, 1))
		if got := p.Run("check").Stderr; !strings.Contains(got, "indexerd.yaml:4:") || !strings.Contains(got, want) {
			t.Errorf("%s: got %s", column, got)
		}
	}
}
