package derive

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/derive/rollup"
	"github.com/indexerd/indexerd/internal/publish"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/store/storetest"
	"github.com/indexerd/indexerd/internal/testkit"
)

const streams = `
streams:
  trades:
    source: chain
    events: {a: 1}
    columns: {who: data.who, n: {path: data.n, type: integer}}
rollups:
  totals: `

// A fixture is one stream, which the test writes, and one rollup, whose steps the test takes.
type fixture struct {
	*storetest.Fixture
	trades *storetest.Table
	job    *rollupJob
}

func newFixture(t *testing.T, inputs string) *fixture {
	t.Parallel()
	f := &fixture{Fixture: storetest.New(t, streams+inputs)}
	f.trades = f.Claim("trades")
	f.Must(f.trades.Events.MarkBackfilled(t.Context()))
	f.restart()
	return f
}

func (f *fixture) restart() {
	cfg := f.Config
	publisher := publish.Publisher{Store: f.Store, InForce: func() *config.Config { return cfg }}
	r := Rollup{Config: cfg.Rollups[0], Streams: cfg.Streams, Publisher: publisher}
	f.job = r.newJob(status.NewTracker(status.Blank("totals", status.KindRollup)))
}

func (f *fixture) step() bool {
	f.T.Helper()
	worked, err := step(f.T.Context(), f.job, false)
	f.Must(err)
	return worked
}

func (f *fixture) catchUp() {
	f.T.Helper()
	for f.step() {
	}
	if !f.job.tracker.Snapshot().CaughtUp {
		f.T.Fatal("the job rests before it has caught up")
	}
}

func trade(height, index int64, who string, n int) source.Raw {
	return storetest.Event(height, index, fmt.Sprintf(`{"who": %s, "n": %d}`, who, n))
}

// ones returns one trade of 1 for each height.
func ones(from, to int64) (records []source.Raw) {
	for height := from; height <= to; height++ {
		records = append(records, trade(height, 0, `"a"`, 1))
	}
	return records
}

const (
	counted = "[{from: trades, by: {who: who}, count: trades}]"
	height  = "SELECT last_processed_height FROM public_indexerd.heights WHERE stream = 'totals'"
)

func TestANewRollupIsFilledAsideAndThenCarriedByItsStream(t *testing.T) {
	f := newFixture(t, counted)
	f.trades.Append(1000, ones(1, 1000)...)
	f.step()
	f.step()
	f.Expect("SELECT height, to_regclass('totals') FROM public_indexerd.inputs", "64|")
	f.catchUp()
	f.trades.Append(1001, ones(1001, 1001)...)
	f.Expect("SELECT trades FROM totals", "1001")
	f.Expect(height, "1001")
}

func TestAnEditedRollupServesAndGoesOnUntilItsSuccessorHasCaughtUp(t *testing.T) {
	f := newFixture(t, counted)
	f.trades.Append(500, ones(1, 500)...)
	f.catchUp()
	f.Configure(streams + "[{from: trades, by: {who: who}, sum: {trades: 2 * n}}]")
	f.restart()
	f.step()
	f.step()
	f.trades.Append(501, ones(501, 501)...)
	f.Expect("SELECT trades FROM totals", "501")
	f.catchUp()
	f.Expect("SELECT trades, (SELECT count(*) FROM public_indexerd.rollups) FROM totals", "1002|1")
}

func TestAPausedRollupTakesNoNewHeightsAndStillLosesRows(t *testing.T) {
	f := newFixture(t, counted)
	f.trades.Append(10, ones(1, 10)...)
	f.catchUp()
	f.Must(f.Store.SetPaused(t.Context(), "totals", true))
	f.trades.Append(15, ones(11, 15)...)
	f.Expect("SELECT trades FROM totals", "10")
	f.Expect(height, "10")
	f.trades.Rewind(7)
	f.Expect("SELECT trades FROM totals", "7")
	f.trades.Append(20, ones(8, 20)...)
	f.Must(f.Store.SetPaused(t.Context(), "totals", false))
	f.catchUp()
	f.Expect("SELECT trades FROM totals", "20")
}

func TestARollupThatCannotBeWrittenHoldsUpNoStream(t *testing.T) {
	for name, obstruct := range map[string]func(*fixture) (release func()){
		"locked": func(f *fixture) func() { return f.Hold("LOCK TABLE totals") },
		"dropped": func(f *fixture) func() {
			f.Rows("DROP TABLE totals")
			return func() {}
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, counted)
			f.trades.Append(5, ones(1, 5)...)
			f.catchUp()
			release := obstruct(f)
			f.trades.Append(8, ones(6, 8)...)
			f.Expect(height, "5")
			release()
			f.catchUp()
			f.Expect("SELECT trades FROM totals", "8")
		})
	}
}

func TestARollupThatCannotLoseRowsStandsStillUntilItIsBuiltAnew(t *testing.T) {
	f := newFixture(t, counted)
	f.trades.Append(5, ones(1, 5)...)
	f.catchUp()
	f.Rows("ALTER TABLE totals ADD CONSTRAINT ixd_many CHECK (trades > 4)")
	f.trades.Rewind(3)
	f.Expect("SELECT count(*), (SELECT standing_still FROM public_indexerd.heights WHERE stream = 'totals') FROM trades", "3|t")
	f.catchUp()
	f.Expect("SELECT trades FROM totals", "3")
}

func TestASumDoesNotOverflowWhereItsTotalWouldNot(t *testing.T) {
	f := newFixture(t, `[{from: trades, sum: {owed: -n, square: "CASE WHEN who = 'a' THEN n * n ELSE 0 END", halves: n / 2, bits: (n & 1) + 1}}]`)
	f.trades.Append(2, trade(1, 0, `"a"`, -2147483648), trade(2, 0, `"a"`, 1))
	f.catchUp()
	f.Expect("SELECT owed, square, halves, bits FROM totals", "2147483647|4611686018427387905|-1073741824|3")
}

func TestLongColumnNamesKeepTheirPositionsApart(t *testing.T) {
	long := strings.Repeat("a", 59)
	f := newFixture(t, fmt.Sprintf("[{from: trades, first: {%s1: n, %[1]s2: who}}]", long))
	f.trades.Append(2, trade(1, 0, "null", 1), trade(2, 0, `"b"`, 2))
	f.catchUp()
	f.Expect(fmt.Sprintf("SELECT %s1, %[1]s2 FROM totals", long), "1|b")
}

func TestManyRefusedRowsAreFoundInSmallSteps(t *testing.T) {
	f := newFixture(t, "[{from: trades, sum: {inverse: 1 / n}}]")
	records := ones(1, 4*rollup.MostToSift)
	for i := 999; i < len(records); i += 1000 {
		records[i] = trade(records[i].Height, 0, `"a"`, 0)
	}
	f.catchUp()
	f.trades.Append(int64(len(records)), records...)
	f.catchUp()
	f.Expect("SELECT inverse, (SELECT count(*) FROM public_indexerd.quarantine), (SELECT count(*) FROM trades) FROM totals", "7992|8|8000")
}

func TestOnInvalidStopStopsTheRollupAlone(t *testing.T) {
	f := newFixture(t, "[{from: trades, sum: {inverse: 1 / n}}]")
	f.Configure(strings.Replace(streams, "source: chain", "source: chain\n    on_invalid: stop", 1) + "[{from: trades, sum: {inverse: 1 / n}}]")
	f.trades = f.Claim("trades")
	f.restart()
	f.catchUp()
	f.trades.Append(1, trade(1, 0, `"a"`, 0))
	_, err := step(t.Context(), f.job, false)
	if err == nil || !strings.Contains(err.Error(), "height 1, index 0 is invalid, and on_invalid is stop: division by zero") {
		t.Errorf("got %v", err)
	}
	f.Expect("SELECT count(*) FROM trades", "1")
}

// Through appends, rewinds and late rows, during its fill and after it, a rollup is the GROUP BY over the rows
// up to its height, less those that it refuses. The keys take each way of finding a group's rows again.
func TestARollupIsItsGroupByAtEveryStep(t *testing.T) {
	for name, keys := range map[string][2]string{
		"no key":        {"", "true"},
		"a column":      {"who: who", "who"},
		"an expression": {"who: lower(who)", "lower(who)"},
		"both":          {"who: who, part: 6 / n", "who, 6 / n"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "[{from: trades, where: 12 / (n + 1) < 12, by: {"+keys[0]+"}, sum: {total: 6 / n}, min: {low: n}, max: {high: n}, first: {open: n}, last: {close: who}}]")
			random := rand.New(rand.NewPCG(1, 0))
			blocks := func(from, to int64) (records []source.Raw) {
				for height := from; height <= to; height++ {
					for index := range random.Int64N(4) {
						who := []string{`"a"`, `"A"`, `"b"`, "null"}[random.IntN(4)]
						records = append(records, trade(height, index, who, random.IntN(40)-1))
					}
				}
				return records
			}
			st := f.trades.Claim.State()
			f.Must(f.job.Publisher.BuildIndexes(t.Context(), publish.StreamTable(f.DB, st, st.Serving, f.trades.Plan), false))
			f.trades.Append(200, blocks(0, 200)...)
			f.step()
			for range 40 {
				tip := f.trades.Events.Build().Height
				switch past := random.Int64N(tip - 20); random.IntN(5) {
				case 0:
					f.trades.Append(tip+9, blocks(tip+1, tip+9)...)
				case 1:
					f.trades.Rewind(tip - random.Int64N(9))
				case 2, 3:
					f.trades.Write(store.Heights(past, past+20), blocks(past, past+20)...)
				default:
					f.step()
				}
				f.expectGroupBy(keys[1])
			}
			f.catchUp()
			f.expectGroupBy(keys[1])
			f.Expect("SELECT quarantined = (SELECT count(*) FROM trades WHERE n = -1) FROM public_indexerd.rollups", "t")
		})
	}
}

func (f *fixture) expectGroupBy(keys string) {
	f.T.Helper()
	table := f.Rows("SELECT indrelid::regclass FROM public_indexerd.rollups JOIN pg_class ON relname = 'ixd_' || id || '_key' JOIN pg_index ON indexrelid = oid")[0]
	f.Expect("SELECT total, low, high, open, close FROM "+table+" WHERE _rows > 0 ORDER BY 1, 2, 3, 4, 5", f.Rows(`SELECT sum(6 / n), min(n), max(n),
			(array_agg(n ORDER BY _height, _index))[1], (array_agg(who ORDER BY _height DESC, _index DESC) FILTER (WHERE who IS NOT NULL))[1]
		FROM trades WHERE n > 0 AND _height <= (SELECT height FROM public_indexerd.input_heights)
		GROUP BY ROW(`+keys+`) ORDER BY 1, 2, 3, 4, 5`)...)
}

func TestReorderedKeysLeaveTheWriteLogInOneOrder(t *testing.T) {
	f := newFixture(t, "[{from: trades, by: {who: who, n: n}, count: trades}]")
	f.catchUp()
	f.trades.Append(1, trade(1, 0, `"a"`, 7))
	f.Configure(streams + "[{from: trades, by: {n: n, who: who}, count: trades}]")
	f.restart()
	f.catchUp()
	f.trades.Append(2, trade(2, 0, `"a"`, 7))
	f.Expect("SELECT unnest(keys) FROM public_indexerd.changes WHERE stream = 'totals' ORDER BY sequence", `["a","7"]`, `["a","7"]`)
}

func TestAPauseHoldsNoInputWhileItWaitsForAnother(t *testing.T) {
	f := newFixture(t, counted)
	f.Configure(strings.Replace(streams, "rollups:", "  bids: {source: chain, events: {a: 2}, columns: {who: data.who}}\nrollups:", 1) +
		"[{from: trades, count: trades}, {from: bids, count: bids}]")
	f.Must(f.Claim("bids").Events.MarkBackfilled(t.Context()))
	f.restart()
	f.catchUp()
	for held, free := range map[string]string{"trades": "bids", "bids": "trades"} {
		release := f.Hold("SELECT FROM public_indexerd.streams WHERE name = '" + held + "' FOR UPDATE")
		paused := make(chan error)
		go func() { paused <- f.Store.SetPaused(t.Context(), "totals", true) }()
		testkit.Eventually(t, "the pause to wait", func() bool {
			return len(f.Rows("SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'")) > 0
		})
		f.Expect("SELECT name FROM public_indexerd.streams WHERE name = '"+free+"' FOR UPDATE SKIP LOCKED", free)
		release()
		f.Must(<-paused)
	}
}

func TestRemovingAnIndexBringsBackTheRowsThatItRefused(t *testing.T) {
	const inputs = "[{from: trades, by: {n: n}, last: {who: who}}]"
	f := newFixture(t, "{inputs: "+inputs+", indexes: [[who]]}")
	f.catchUp()
	random := rand.New(rand.NewPCG(1, 0))
	var long strings.Builder
	for range 1000 {
		fmt.Fprintf(&long, "%x", random.Uint64())
	}
	f.trades.Append(2, trade(1, 0, `"a"`, 1), trade(2, 0, `"`+long.String()+`"`, 2))
	f.Expect("SELECT n FROM totals", "1")
	f.Configure(streams + inputs)
	f.restart()
	f.catchUp()
	f.Expect("SELECT n FROM totals ORDER BY n", "1", "2")
}
