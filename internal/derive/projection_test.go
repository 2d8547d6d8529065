package derive

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/derive/projection"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/publish"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/store/storetest"
	"github.com/indexerd/indexerd/internal/testkit"
)

// ledgerConfig has an account for as long as it holds anything, so that rows are inserted, updated and deleted.
const ledgerConfig = `
streams:
  mints: {source: chain, events: {a: 1}, columns: {recipient: data.to, amount: {path: data.n, type: numeric}}}
  sends: {source: chain, events: {a: 2}, columns: {sender: data.from, recipient: data.to, amount: {path: data.n, type: numeric}}}
projections:
  ledger:
    tables:
      accounts:
        key: [holder]
        columns: {holder: text, balance: {type: numeric, default: 0, index: true}}
      supply:
        key: [id]
        columns: {id: {type: integer, default: 1}, supply: numeric}
    apply:
      mints: |
        INSERT INTO accounts AS a VALUES (event.recipient, event.amount)
        ON CONFLICT (holder) DO UPDATE SET balance = a.balance + event.amount;
        INSERT INTO supply (supply) VALUES (event.amount) ON CONFLICT (id) DO UPDATE SET supply = supply.supply + event.amount;
      sends: |
        INSERT INTO accounts (holder) VALUES (event.recipient) ON CONFLICT DO NOTHING;
        UPDATE accounts SET balance = balance - event.amount WHERE holder = event.sender AND balance >= event.amount;
        IF NOT FOUND THEN RAISE 'overdraft'; END IF;
        UPDATE accounts SET balance = balance + event.amount WHERE holder = event.recipient;
        DELETE FROM accounts WHERE holder = event.sender AND balance = 0;
`

const (
	balances       = "SELECT holder, balance FROM accounts ORDER BY holder"
	ledgerBuilds   = "SELECT id FROM public_indexerd.projections ORDER BY id"
	ledgerHeight   = "SELECT checkpoint_height FROM public_indexerd.heights WHERE stream = 'ledger'"
	journalHeights = "SELECT DISTINCT height FROM public_indexerd.journal ORDER BY 1"
	accountsLog    = "SELECT kind, (SELECT string_agg(key, ' ' ORDER BY key) FROM unnest(keys) AS key) FROM public_indexerd.changes WHERE stream = 'accounts' ORDER BY sequence"
)

// A ledger is two streams, which the test writes, and a projection, whose steps the test takes.
type ledger struct {
	*storetest.Fixture
	mints, sends *storetest.Table
	job          *projectionJob
}

func newLedger(t *testing.T, edits ...string) *ledger {
	t.Parallel()
	l := &ledger{Fixture: storetest.New(t, strings.NewReplacer(edits...).Replace(ledgerConfig))}
	l.start()
	return l
}

func (l *ledger) start() {
	l.mints, l.sends = l.Claim("mints"), l.Claim("sends")
	l.Must(l.mints.Events.MarkBackfilled(l.T.Context()))
	l.Must(l.sends.Events.MarkBackfilled(l.T.Context()))
	l.restart()
}

func (l *ledger) edit(edits ...string) {
	l.Configure(strings.NewReplacer(edits...).Replace(ledgerConfig))
	l.restart()
}

func (l *ledger) restart() {
	if l.job != nil {
		l.job.endTurn()
	}
	cfg := l.Config
	publisher := publish.Publisher{Store: l.Store, InForce: func() *config.Config { return cfg }}
	p := Projection{Config: cfg.Projections[0], Streams: cfg.StreamsOf(cfg.Projections[0]), Publisher: publisher}
	l.job = p.newJob(status.NewTracker(status.Blank("ledger", status.KindProjection)))
	l.job.retry = func(_ context.Context, err error) error { return err }
}

func (l *ledger) step() bool {
	l.T.Helper()
	worked, err := step(l.T.Context(), l.job, false)
	l.Must(err)
	return worked
}

func (l *ledger) catchUp() {
	l.T.Helper()
	for l.step() {
	}
	if !l.job.tracker.Snapshot().CaughtUp {
		l.T.Fatal("the job rests before it has caught up")
	}
}

func (l *ledger) failure() error {
	l.T.Helper()
	for {
		worked, err := step(l.T.Context(), l.job, false)
		if err != nil {
			return err
		}
		if !worked {
			l.T.Fatal("the job has not failed")
		}
	}
}

// An op is a mint if it has no sender.
type op struct {
	height, index int64
	from, to      string
	amount        int
	pending       bool
}

func (o op) raw() source.Raw {
	raw := storetest.Event(o.height, o.index, fmt.Sprintf(`{"from": %q, "to": %q, "n": %d}`, o.from, o.to, o.amount))
	raw.Pending = o.pending
	return raw
}

func (l *ledger) streamOf(o op) *storetest.Table {
	if o.from == "" {
		return l.mints
	}
	return l.sends
}

// extend takes both streams through a height, of which all through another are final.
func (l *ledger) extend(through, final int64, ops ...op) {
	l.T.Helper()
	for _, stream := range []*storetest.Table{l.mints, l.sends} {
		var records []source.Raw
		for _, o := range ops {
			if l.streamOf(o) == stream {
				records = append(records, o.raw())
			}
		}
		from := stream.Events.Build().Dataset.Checkpoint.Height + 1
		progress := store.Progress{FinalThrough: &final}
		for height := from; height <= through; height++ {
			progress.Seals = append(progress.Seals, source.Seal{Height: height})
		}
		l.Must(stream.TryWrite(store.Heights(from, through), progress, records...))
	}
}

func (l *ledger) rewind(height int64) {
	l.mints.Rewind(height)
	l.sends.Rewind(height)
}

func (l *ledger) arrive(o op) {
	position := source.Position{Height: o.height, Index: o.index}
	l.streamOf(o).Write(store.Range{From: position, To: position}, o.raw())
}

func mint(height int64, to string, amount int) op { return op{height: height, to: to, amount: amount} }

func send(height int64, from, to string, amount int) op {
	return op{height: height, index: 1, from: from, to: to, amount: amount}
}

// replayOps is the ledger in Go. The ops are in chain order.
func replayOps(ops []op, through int64) (rows []string, rejected int) {
	held := map[string]int{}
	for _, o := range ops {
		switch {
		case o.pending || o.height > through:
		case o.from == "":
			held[o.to] += o.amount
		case held[o.from] < o.amount:
			rejected++
		default:
			held[o.from] -= o.amount
			held[o.to] += o.amount
		}
	}
	for _, holder := range slices.Sorted(maps.Keys(held)) {
		if held[holder] > 0 {
			rows = append(rows, fmt.Sprint(holder, "|", held[holder]))
		}
	}
	return rows, rejected
}

func TestARejectedEventLeavesNoTraceButItsReason(t *testing.T) {
	l := newLedger(t)
	l.extend(3, 3, mint(1, "a", 10), send(1, "a", "b", 7), send(2, "a", "c", 7), send(3, "a", "b", 3))
	l.catchUp()
	l.Expect(balances, "b|10")
	l.Expect("SELECT key, height, index, tx, reason FROM public_indexerd.quarantine", "sends|2|1|tx|overdraft")
	l.Expect("SELECT kind, checkpoint_height, quarantined FROM public_indexerd.heights WHERE stream = 'ledger'", "projection|3|1")
	if st := l.job.tracker.Snapshot(); !st.Healthy() || st.Counters.Quarantined != 1 || st.CheckpointHeight != 3 {
		t.Errorf("status: %+v", st)
	}
}

func TestRejectionsWithAndWithoutAnythingToUndoShareABlock(t *testing.T) {
	l := newLedger(t, "INSERT INTO accounts (holder)", "IF event.amount = 0 THEN RAISE 'nothing'; END IF; INSERT INTO accounts (holder)")
	l.extend(1, 0, mint(1, "a", 5), send(1, "a", "b", 0))
	l.catchUp()
	l.extend(2, 0, send(2, "a", "b", 0), op{height: 2, index: 2, from: "a", to: "b", amount: 2}, op{height: 2, index: 3, from: "a", to: "c", amount: 9})
	l.catchUp()
	l.Expect(balances, "a|3", "b|2")
	l.Expect("SELECT height, index, reason FROM public_indexerd.quarantine ORDER BY 1, 2", "1|1|nothing", "2|1|nothing", "2|3|overdraft")
	l.rewind(1)
	l.catchUp()
	l.Expect(balances, "a|5")
}

func TestRowsAtOnePositionGoInTheOrderOfTheRules(t *testing.T) {
	l := newLedger(t)
	l.extend(2, 2, op{height: 1, index: 4, to: "a", amount: 5}, op{height: 1, index: 4, from: "a", to: "b", amount: 5},
		op{height: 2, index: 3, from: "c", to: "b", amount: 1}, op{height: 2, index: 4, to: "c", amount: 1})
	l.catchUp()
	l.Expect(balances, "b|5", "c|1")
}

func TestAProjectionGoesNoFurtherThanItsSlowestStreamAndSeesNoPreview(t *testing.T) {
	l := newLedger(t)
	l.mints.Append(9, mint(2, "a", 1).raw(), mint(8, "a", 1).raw())
	l.sends.Append(5)
	l.sends.Write(store.Heights(6, 9), send(6, "a", "b", 1).raw())
	l.catchUp()
	l.Expect(balances, "a|1")
	l.Expect(ledgerHeight, "5")
}

func TestAReorgIsUndoneFromTheJournalWhichEndsAtTheFinalHeight(t *testing.T) {
	l := newLedger(t)
	l.extend(4, 2, mint(1, "a", 10), send(3, "a", "b", 10), send(4, "a", "c", 1))
	l.catchUp()
	builds := l.Rows(ledgerBuilds)
	l.Expect(journalHeights, "3")
	l.rewind(2)
	l.Expect(ledgerHeight, "2")
	l.extend(4, 3, send(4, "a", "c", 1))
	l.catchUp()
	l.Expect(balances, "a|9", "c|1")
	l.Expect("SELECT quarantined, (SELECT count(*) FROM public_indexerd.quarantine) FROM public_indexerd.projections", "0|0")
	l.Expect(ledgerBuilds, builds...)
	l.Expect(journalHeights, "4")
	l.Expect(accountsLog, "rebuild|", `keys|["a"] ["b"]`, `keys|["a"] ["c"]`)
}

func TestALateRecordIsUndoneForAnHourAndThenReplayed(t *testing.T) {
	l := newLedger(t)
	early, late := mint(2, "a", 5), mint(1, "b", 5)
	early.pending, late.pending = true, true
	l.extend(5, 5, late, early, send(3, "a", "c", 5), send(4, "b", "d", 5), mint(5, "e", 1))
	l.Rows("UPDATE public_indexerd.pending SET since = since - interval '61 minutes' WHERE height = 1")
	l.catchUp()
	builds := l.Rows(ledgerBuilds)
	l.arrive(mint(2, "a", 5))
	l.catchUp()
	l.Expect(balances, "c|5", "e|1")
	l.Expect(ledgerBuilds, builds...)
	l.Expect(journalHeights)

	l.Rows("DELETE FROM public_indexerd.changes WHERE stream = 'accounts'")
	l.arrive(mint(1, "b", 5))
	l.step()
	l.Expect("SELECT standing_still FROM public_indexerd.heights WHERE stream = 'ledger'", "t")
	l.Expect(balances, "c|5", "e|1")
	l.catchUp()
	l.Expect(balances, "c|5", "d|5", "e|1")
	l.Expect(accountsLog, "swap|", `keys|["d"]`)
}

func TestARecordThatIsPendingBehindALookupKeepsTheJournal(t *testing.T) {
	t.Parallel()
	l := &ledger{Fixture: storetest.New(t, strings.NewReplacer(
		"streams:\n", "streams:\n  rates: {source: chain, events: {a: 3}, columns: {rate: data.n}}\n",
		"{a: 1}, columns: {", "{a: 1}, columns: {rate: {lookup: rates.rate}, ").Replace(ledgerConfig))}
	l.Claim("rates").Append(4, op{height: 2, pending: true}.raw())
	l.start()
	l.extend(3, 3, mint(1, "a", 1), mint(3, "a", 1))
	l.catchUp()
	l.Expect(journalHeights, "3")

	// The record has come, and the rows that look it up are yet to be derived again.
	l.Rows(`DELETE FROM public_indexerd.pending`)
	l.extend(4, 4)
	l.Rows(`UPDATE public_indexerd.builds SET derivation = derivation || '{"stale_from": 2}' WHERE definition ->> 'table' = 'mints'`)
	l.catchUp()
	l.Expect(journalHeights, "3")
	l.Must(l.Store.Rebuild(t.Context(), "ledger"))
	l.step()
	if detail := l.job.tracker.Snapshot().Detail; detail != "waiting for the stream mints" {
		t.Errorf("a replay does not wait: %q", detail)
	}
}

func TestNewRulesAreReplayedWhileTheOldOnesGoOn(t *testing.T) {
	l := newLedger(t)
	var ops []op
	for height := range int64(300) {
		ops = append(ops, mint(height, "a", 1))
	}
	l.extend(300, 300, ops...)
	l.catchUp()
	l.edit("default: 0", "default: 100")
	l.step()
	l.step()
	l.extend(301, 301, send(301, "a", "b", 1))
	l.step()
	l.Expect(balances, "a|299", "b|1")
	l.catchUp()
	l.extend(302, 302, send(302, "a", "c", 1))
	l.catchUp()
	l.Expect(balances, "a|298", "b|101", "c|101")
	l.Expect(`SELECT count(*), (SELECT count(*) FROM pg_proc WHERE proname LIKE 'ixd\_%'), (SELECT count(*) FROM pg_class WHERE relname ~ '^ixd_\d+$')
		FROM public_indexerd.projections`, "1|7|0")
}

func TestCommentsAndLayoutAreNoNewRules(t *testing.T) {
	l := newLedger(t)
	l.extend(1, 1, mint(1, "a", 1))
	l.catchUp()
	builds := l.Rows(ledgerBuilds)
	l.edit("IF NOT FOUND THEN ", "-- No debts.\n        IF NOT FOUND THEN\n          ")
	l.catchUp()
	l.Expect(ledgerBuilds, builds...)
}

func TestErrorsRejectFailOrAreRetriedByTheirClass(t *testing.T) {
	const rejects, fails, retries = "rejects", "fails", "retries"
	for statement, want := range map[string][2]string{
		"ASSERT false, 'no'":                                 {rejects, "no"},
		"PERFORM 1 / (event._height - 2)":                    {rejects, "division by zero"},
		"INSERT INTO accounts VALUES ('a')":                  {rejects, `duplicate key value violates unique constraint "accounts_key"`},
		"INSERT INTO accounts VALUES (NULL)":                 {rejects, `null value in column "holder" of relation "accounts" violates not-null constraint`},
		"PERFORM (SELECT generate_series(1, event._height))": {rejects, "more than one row returned by a subquery used as an expression"},
		"CASE event.amount WHEN 1 THEN END CASE":             {rejects, "case not found"},
		"PERFORM nonsense FROM accounts":                     {fails, `column "nonsense" does not exist`},
		"COMMIT":                                             {fails, "SQLSTATE 2D000"},
		"PERFORM pg_sleep(600)":                              {fails, "has outlasted database.timeout"},
		"RAISE disk_full":                                    {retries, "SQLSTATE 53100"},
	} {
		t.Run(statement, func(t *testing.T) {
			l := newLedger(t, "IF NOT FOUND THEN RAISE 'overdraft'", "IF NOT FOUND THEN "+statement)
			l.extend(3, 3, mint(1, "a", 1), send(2, "a", "b", 5), mint(3, "a", 1))
			if want[0] == rejects {
				l.catchUp()
				l.Expect("SELECT reason FROM public_indexerd.quarantine", want[1])
				l.Expect(balances, "a|2")
				return
			}
			if strings.Contains(statement, "pg_sleep") {
				l.DB.Timeout = 2 * time.Second
			}
			err := l.failure()
			_, isMistake := errors.AsType[*config.Error](err)
			database, _ := errors.AsType[*pg.Error](err)
			place := "indexerd.yaml:23: projections.ledger.apply.sends: the event at height 2, index 1"
			if isMistake != (want[0] == fails) || !isMistake && database.Permanent || !strings.Contains(err.Error(), place) || !strings.Contains(err.Error(), want[1]) {
				t.Errorf("got %#v: %[1]v", err)
			}
			l.Expect("SELECT height, quarantined FROM public_indexerd.projections", "1|0")
		})
	}
}

func TestWhatUsersSetOnATableRejectsNoEvent(t *testing.T) {
	for name, sql := range map[string][2]string{
		"foreign key": {"CREATE TABLE watched (holder text REFERENCES accounts); INSERT INTO watched VALUES ('a')", "DROP TABLE watched"},
		"check":       {"ALTER TABLE accounts ADD CONSTRAINT mine CHECK (balance > 0)", "ALTER TABLE accounts DROP CONSTRAINT mine"},
		"trigger": {`CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''no''; END';
			CREATE TRIGGER mine AFTER DELETE ON accounts FOR EACH ROW EXECUTE FUNCTION refuse()`, "DROP TRIGGER mine ON accounts"},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLedger(t)
			l.extend(1, 1, mint(1, "a", 5))
			l.catchUp()
			l.Rows(sql[0])
			l.extend(2, 2, send(2, "a", "b", 5))
			if err := l.failure(); !strings.Contains(err.Error(), "that is not in the config refuses this change") {
				t.Errorf("got %v", err)
			}
			l.Rows(sql[1])
			l.catchUp()
			l.Expect(balances, "b|5")
		})
	}
}

func TestACaughtErrorHasTheSameMessageInEveryBuild(t *testing.T) {
	l := newLedger(t, "INSERT INTO accounts (holder) VALUES (event.recipient) ON CONFLICT DO NOTHING;", `BEGIN INSERT INTO accounts VALUES (event.sender);
        EXCEPTION WHEN unique_violation THEN INSERT INTO accounts VALUES (SQLERRM); RETURN; END;`)
	l.extend(1, 1, mint(1, "a", 5), send(1, "a", "b", 1))
	l.catchUp()
	l.Expect(balances, "a|5", `duplicate key value violates unique constraint "accounts_key"|0`)
}

func TestRowsOfTwoForksAreNotMixed(t *testing.T) {
	l := newLedger(t)
	l.extend(1, 1, mint(1, "a", 1))
	l.catchUp()
	follow := func(stream *storetest.Table, fork string, height, final int64, records ...source.Raw) {
		progress := store.Progress{Seals: []source.Seal{{Height: height, Hash: fork}}, FinalThrough: &final}
		l.Must(stream.TryWrite(store.Heights(height, height), progress, records...))
	}
	follow(l.mints, "lost", 2, 1, mint(2, "a", 9).raw())
	follow(l.sends, "won", 2, 1, send(2, "a", "b", 10).raw())
	for _, final := range []int64{1, 2, 4} {
		follow(l.sends, "later", l.sends.Events.Build().Height+1, final)
		l.catchUp()
		l.Expect(balances, "a|1")
	}
	l.mints.Rewind(1)
	follow(l.mints, "won", 2, 2, mint(2, "c", 1).raw())
	l.catchUp()
	l.Expect(balances, "a|1", "c|1")
}

func TestABlockMayOutlastTheTimeoutIfNoEventDoes(t *testing.T) {
	l := newLedger(t, "INSERT INTO supply", "PERFORM pg_sleep(0.1); INSERT INTO supply")
	l.catchUp()
	var ops []op
	for index := range int64(26) {
		ops = append(ops, op{height: 1, index: index, to: "a", amount: 1})
	}
	l.extend(1, 1, ops...)
	l.DB.Timeout = 2 * time.Second
	l.catchUp()
	l.Expect(balances, "a|26")
}

func TestTheOldRulesGoOnWhileTheNewOnesFail(t *testing.T) {
	l := newLedger(t)
	l.extend(2, 2, mint(1, "a", 1), send(2, "a", "b", 5))
	l.catchUp()
	l.edit("RAISE 'overdraft'", "PERFORM nonsense")
	l.job.retry = func(_ context.Context, err error) error {
		l.extend(3, 3, mint(3, "a", 1))
		testkit.Eventually(t, "the serving table to go on", func() bool { return slices.Equal(l.Rows(balances), []string{"a|2"}) })
		return err
	}
	if err := l.failure(); !strings.Contains(err.Error(), "nonsense") {
		t.Errorf("got %v", err)
	}
	l.edit()
	l.catchUp()
	l.Expect("SELECT count(*) FROM public_indexerd.projections", "1")
}

func TestAStreamsRebuildCausesAReplayOnlyIfItsRowsDiffer(t *testing.T) {
	l := newLedger(t)
	l.extend(2, 2, mint(1, "a", 1), mint(2, "a", 5))
	l.catchUp()
	builds := l.Rows(ledgerBuilds)
	rebuild := func(with string) {
		l.edit("events: {a: 1}, columns: {", "events: {a: 1}, "+with)
		l.mints = l.Claim("mints")
		l.mints.Replay()
		l.Must(l.mints.Events.MarkBackfilled(t.Context()))
		l.Must(l.job.Publisher.SwapStream(t.Context(), l.mints.Claim, 1<<60))
	}
	rebuild("columns: {first: data.from, ")
	l.extend(3, 3, mint(3, "a", 10))
	l.catchUp()
	l.Expect(balances, "a|16")
	l.Expect(ledgerBuilds, builds...)
	rebuild("where: amount > 1, columns: {")
	l.catchUp()
	l.Expect(balances, "a|15")
}

func TestUndoRestoresEveryTypeAndAChangedKey(t *testing.T) {
	l := newLedger(t,
		"key: [id]", "key: [id, key]",
		"supply: numeric}", "key: {type: numeric, default: 1.0}, supply: numeric, old: json, d: double, b: bytes, t: timestamp, yes: boolean, s: text}",
		"ON CONFLICT (id) DO UPDATE SET supply = supply.supply + event.amount;", `ON CONFLICT DO NOTHING;
        UPDATE supply SET key = key * 1.0, old = CASE WHEN event._height = 1 THEN 'null'::jsonb END, d = event._height / 3.0::float8, b = '\x00ff',
          t = event._time + event._height * interval '1 microsecond', yes = event._height = 1, s = CASE WHEN event._height = 1 THEN 'NULL"{,}\' END;
        UPDATE supply SET id = id + 10 * event._height WHERE event._height > 2;`)
	l.extend(1, 0, mint(1, "a", 1))
	l.catchUp()
	before := l.Rows("SELECT ROW(supply.*)::text FROM supply")
	l.extend(4, 0, mint(2, "a", 1), mint(3, "a", 1), mint(4, "a", 1))
	l.catchUp()
	l.Expect("SELECT id FROM supply ORDER BY id", "41", "71")
	l.rewind(1)
	l.catchUp()
	l.Expect("SELECT ROW(supply.*)::text FROM supply", before...)
}

func TestAPausedProjectionGoesNoFurtherAndIsReplayedOnceTheLogHasMovedOn(t *testing.T) {
	l := newLedger(t)
	l.extend(1, 1, mint(1, "a", 1))
	l.catchUp()
	builds := l.Rows(ledgerBuilds)
	l.extend(2, 2)
	l.catchUp()
	l.Must(l.Store.SetPaused(t.Context(), "ledger", true))
	l.extend(3, 3, mint(3, "a", 1))
	if err := l.failure(); !errors.Is(err, store.ErrConflict) {
		t.Errorf("got %v", err)
	}
	l.Expect(balances, "a|1")
	l.Rows(`INSERT INTO public_indexerd.changes (stream, sequence, kind, from_height) SELECT 'mints', n, 'insert', 3 FROM generate_series(3, 10099) AS n;
		UPDATE public_indexerd.streams SET sequence = 10099 WHERE name = 'mints'`)
	l.mints = l.Claim("mints")
	l.extend(4, 4, mint(4, "a", 1))
	l.Must(l.Store.SetPaused(t.Context(), "ledger", false))
	l.catchUp()
	l.Expect(balances, "a|3")
	l.Expect("SELECT id > "+builds[0]+" FROM public_indexerd.projections", "t")
}

func TestABackfillHasNoTriggerForEachWriteUntilAnotherRoleCouldWrite(t *testing.T) {
	l := newLedger(t)
	l.Rows("UPDATE public_indexerd.builds SET backfilled = false")
	l.mints, l.sends = l.Claim("mints"), l.Claim("sends")
	const triggers = "SELECT count(*) FROM information_schema.triggers WHERE event_object_table = 'accounts' AND trigger_name = 'ixd_guard'"
	l.extend(1, 1, mint(1, "a", 1))
	for l.step() {
	}
	l.Expect(balances, "a|1")
	l.Expect(triggers, "0")
	l.Rows("GRANT DELETE ON accounts TO PUBLIC")
	l.extend(2, 2, mint(2, "a", 1))
	l.step()
	l.Expect(triggers, "3")
}

func TestADroppedTableIsBuiltAgain(t *testing.T) {
	l := newLedger(t)
	l.extend(1, 1, mint(1, "a", 1))
	l.catchUp()
	l.Rows("DROP TABLE accounts")
	l.catchUp()
	l.Expect("SELECT holder, supply FROM accounts, supply", "a|1")
}

func TestOneReplayRunsAtATime(t *testing.T) {
	l := newLedger(t)
	l.extend(1, 1, mint(1, "a", 1))
	l.catchUp()
	l.Must(l.DB.ReplayTurn.Acquire(t.Context(), 1))
	l.Must(l.Store.Rebuild(t.Context(), "ledger"))
	l.extend(2, 2, mint(2, "a", 1))
	for range 3 {
		l.step()
	}
	l.Expect("SELECT height FROM public_indexerd.projections ORDER BY id", "2", "-1")
	if detail := l.job.tracker.Snapshot().Detail; detail != "waiting for the replay of another projection" {
		t.Errorf("detail: %q", detail)
	}
	l.DB.ReplayTurn.Release(1)
	l.catchUp()
	l.Expect("SELECT height FROM public_indexerd.projections", "2")
}

func TestVerifyNamesWhatDiffersFromAReplayAndLeavesNothingBehind(t *testing.T) {
	l := newLedger(t)
	l.extend(4, 2, mint(1, "a", 5), send(3, "a", "b", 9), send(4, "a", "b", 1))
	l.catchUp()
	l.extend(5, 2, mint(5, "a", 1))
	verify := func(want ...string) {
		t.Helper()
		var found []string
		height, err := projection.Verify(t.Context(), l.DB, l.Config, "ledger", func(where, what string) { found = append(found, where+": "+what) })
		if err != nil || height != 4 || !slices.Equal(found, want) {
			t.Errorf("at height %d: %q, %v", height, found, err)
		}
	}
	verify()
	l.Rows("UPDATE accounts SET balance = 3 WHERE holder = 'b'; DELETE FROM public_indexerd.quarantine")
	verify(`table accounts: 1 rows differ from a replay, such as ["b"]`, "quarantine of ledger: 1 events differ from a replay, such as sends at height 3, index 1")
	l.Expect("SELECT name FROM public_indexerd.projections", "ledger")
}

func TestVerifySendsSubscribersNoTableThatTheyLack(t *testing.T) {
	l := newLedger(t)
	l.extend(1, 1, mint(1, "a", 5))
	l.catchUp()
	l.Rows("CREATE PUBLICATION feed FOR ALL TABLES")
	l.Rows("SELECT FROM pg_create_logical_replication_slot(current_database(), 'pgoutput')")
	_, err := projection.Verify(t.Context(), l.DB, l.Config, "ledger", func(where, what string) { t.Error(where, what) })
	l.Must(err)
	// A message that describes a table begins with R.
	l.Expect(`SELECT count(*) > 0, count(*) FILTER (WHERE position('ixd_' IN data) > 0)
		FROM pg_logical_slot_peek_binary_changes(current_database(), NULL, NULL, 'proto_version', '1', 'publication_names', 'feed')
		WHERE get_byte(data, 0) = ascii('R')`, "t|0")
}

// Through forks, late records, rebuilds and restarts, at any moment of its work, a projection is the replay of the rows through its height.
func TestAProjectionIsItsReplayAtEveryStep(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			l := newLedger(t)
			random := rand.New(rand.NewPCG(seed, 0))
			var chain []op
			tip, final := int64(-1), int64(-1)
			grow := func(blocks int64) {
				var ops []op
				for height := tip + 1; height <= tip+blocks; height++ {
					for index := range random.Int64N(6) {
						o := op{height: height, index: index, to: fmt.Sprint(random.IntN(6)), amount: 1 + random.IntN(3), pending: random.IntN(40) == 0}
						if random.IntN(8) > 0 {
							o.from = fmt.Sprint(random.IntN(6))
						}
						ops = append(ops, o)
					}
				}
				tip += blocks
				final = max(final, tip-8)
				l.extend(tip, final, ops...)
				chain = append(chain, ops...)
			}
			check := func() {
				t.Helper()
				for _, row := range l.Rows("SELECT checkpoint_height FROM public_indexerd.heights WHERE stream = 'ledger' AND checkpoint_height = last_processed_height") {
					var height int64
					_, err := fmt.Sscan(row, &height)
					l.Must(err)
					rows, rejected := replayOps(chain, height)
					l.Expect(balances, rows...)
					l.Expect("SELECT quarantined FROM public_indexerd.heights WHERE stream = 'ledger'", fmt.Sprint(rejected))
				}
			}
			grow(100)
			for range 60 {
				switch random.IntN(12) {
				case 0, 1:
					grow(1 + random.Int64N(40))
				case 2, 3:
					tip -= random.Int64N(tip - final + 1)
					l.rewind(tip)
					chain = slices.DeleteFunc(chain, func(o op) bool { return o.height > tip })
					grow(1 + random.Int64N(4))
				case 4:
					i := slices.IndexFunc(chain, func(o op) bool { return o.pending && random.IntN(3) == 0 })
					if i >= 0 {
						chain[i].pending = false
						l.arrive(chain[i])
					}
				case 5:
					l.Rows("UPDATE public_indexerd.pending SET since = since - interval '40 minutes'")
					l.restart()
				case 6:
					l.Must(l.Store.Rebuild(t.Context(), "ledger"))
				default:
					l.step()
					l.step()
					check()
				}
			}
			l.catchUp()
			l.Expect(ledgerHeight, fmt.Sprint(tip))
			check()
		})
	}
}
