package projections

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	sim "github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/testkit"
)

func TestADaemonServesAndAdministersAProjection(t *testing.T) {
	f := newFixture(t, "")
	f.mine(transfer{0, 0xa, 20}, transfer{0xa, 0xb, 15}, transfer{0xa, 0xb, 8})
	daemon := f.Start("run", "--watch")
	daemon.WaitSynced()
	f.awaitReplay(0)
	f.expect("TABLE rich", sim.Address(0xb))
	query := `{ accounts(where: {holder: {_eq: "0x` + strings.ToUpper(sim.Address(0xb)[2:]) + `"}}) { balance receipts { value } }
		_meta(where: {stream: {_eq: "ledger"}}) { kind quarantined } }`
	testkit.Eventually(t, "GraphQL to serve the table", func() bool {
		return strings.Contains(daemon.Query(query), `"balance":"15","receipts":[{"value":"15"},{"value":"8"}]`)
	})
	expectWords(t, daemon.Query(query), `"kind":"projection","quarantined":"1"`)
	f.expectExit(0, "quarantine ledger", `"key":"transfers","height":1`, `"reason":"overdraft"`)
	f.expectExit(0, "verify ledger", "through height 1")
	testkit.Eventually(t, "the metric", func() bool {
		_, metrics := daemon.Get("/metrics")
		return strings.Contains(metrics, `indexerd_stream_quarantined_records{kind="projection",stream="ledger"} 1`)
	})

	f.expectExit(1, "stream pause accounts", "a table of the projection ledger")
	f.MustRun("stream", "pause", "ledger")
	before := f.replay(0)
	f.fork(transfer{0, 0xc, 3})
	testkit.Eventually(t, "the paused projection to show its lag", func() bool {
		st := daemon.Stream("ledger")
		return st.State == status.Paused && st.TargetHeight == 2
	})
	f.expect(balances, before...)
	f.MustRun("stream", "resume", "ledger")
	f.awaitReplay(0)

	f.Exec("UPDATE accounts SET balance = 99")
	f.expectExit(1, "verify ledger", "table accounts: 1 rows differ")
	f.MustRun("verify", "ledger", "--repair")
	f.awaitReplay(0)

	f.mine(transfer{0xc, 0xa, 8})
	f.awaitReplay(0)
	f.giveCredit()
	f.awaitReplay(5)
}

func TestAWebhookCopiesATableThroughForksAndNewRules(t *testing.T) {
	var (
		mu      sync.Mutex
		held    = map[string]string{}
		changes []string
	)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var m struct {
			Type          string
			Rows, Deleted []struct{ Holder, Balance string }
		}
		if err := json.NewDecoder(r.Body).Decode(&m); err != nil {
			t.Error(err)
		}
		mu.Lock()
		defer mu.Unlock()
		if r.URL.Path == "/changes" {
			changes = append(changes, fmt.Sprint(m.Type, m.Rows, m.Deleted))
			return
		}
		if m.Type == "rebuild" {
			clear(held)
		}
		for _, gone := range m.Deleted {
			delete(held, gone.Holder)
		}
		for _, row := range m.Rows {
			held[row.Holder] = row.Holder + "|" + row.Balance
		}
	}))
	t.Cleanup(receiver.Close)
	f := newFixture(t, fmt.Sprintf("webhooks:\n  copy: {stream: accounts, url: %q, history: true}\n  changes: {stream: accounts, url: %q}\n",
		receiver.URL, receiver.URL+"/changes"))
	once := func(credit int) []string {
		t.Helper()
		f.MustRun("run", "--once")
		f.expect(balances, f.replay(credit)...)
		mu.Lock()
		defer mu.Unlock()
		if got := slices.Sorted(maps.Values(held)); !slices.Equal(got, f.replay(credit)) {
			t.Errorf("the receiver holds %q, want %q", got, f.replay(credit))
		}
		received := changes
		changes = nil
		return received
	}
	f.mine(transfer{0, 1, 10}, transfer{0, 2, 10})
	f.mine(transfer{1, 3, 4})
	once(0)
	f.fork(transfer{1, 4, 12})
	once(0)
	f.giveCredit()
	got := once(5)
	want := []string{"rebuild[] []", fmt.Sprintf("update[{%s -2} {%s 12}] []", sim.Address(1), sim.Address(4))}
	reordered := []string{want[0], fmt.Sprintf("update[{%s 12} {%s -2}] []", sim.Address(4), sim.Address(1))}
	if !slices.Equal(got, want) && !slices.Equal(got, reordered) {
		t.Errorf("after new rules:\n got %q\nwant %q", got, want)
	}
}

func TestReplicasTakeOverFromEachOtherAndABackupGoesOn(t *testing.T) {
	f := newFixture(t, "")
	random := rand.New(rand.NewPCG(1, 0))
	block := func() (transfers []transfer) {
		for range 30 {
			transfers = append(transfers, transfer{random.IntN(8), 1 + random.IntN(7), random.IntN(20)})
		}
		return transfers
	}
	for range 50 {
		f.mine(block()...)
	}
	older := f.Start()
	for range 2 {
		f.awaitReplay(0)
		newer := f.Start()
		f.mine(block()...)
		f.fork(block()...)
		older.Kill()
		older = newer
	}
	f.mine(block()...)
	f.awaitReplay(0)
	dump := filepath.Join(f.Dir, "dump")
	testkit.RunTool(t, "", testkit.PostgresTool(t, "pg_dump"), "--format=custom", "--file="+dump, f.DatabaseURL)
	older.Kill()

	f.DatabaseURL = testkit.Postgres(t)
	testkit.RunTool(t, "", testkit.PostgresTool(t, "pg_restore"), "--single-transaction", "--dbname="+f.DatabaseURL, dump)
	const table = "SELECT 'accounts'::regclass::oid"
	restored := f.Rows(table)
	f.fork(block()...)
	f.Start()
	f.awaitReplay(0)
	f.expect(table, restored...)
}

func TestOnlyTheOwnerWritesAndWhatUsersSetOutlivesAReplay(t *testing.T) {
	f := newFixture(t, "")
	admin := f.DatabaseURL
	owner, ownerURL := testkit.Owner(t, admin)
	f.DatabaseURL = testkit.PgBouncer(t, ownerURL, 4)
	f.mine(transfer{0, 1, 10}, transfer{1, 2, 12})
	f.MustRun("run", "--once")
	writer := owner + "_writer"
	testkit.Rows(t, admin, "CREATE ROLE "+writer+" IN ROLE pg_write_all_data; GRANT SELECT ON accounts TO "+writer+
		"; CREATE INDEX mine ON accounts (balance); CREATE PUBLICATION everything FOR ALL TABLES")
	f.giveCredit()
	f.mine(transfer{0, 3, 1})
	f.MustRun("run", "--once")
	f.expect(balances, f.replay(5)...)
	f.expect("SELECT has_table_privilege('"+writer+"', 'accounts', 'SELECT'), to_regclass('mine') IS NOT NULL", "t|t")
	expectWords(t, testkit.Refusal(t, admin, "SET ROLE "+writer+"; DELETE FROM accounts"), "only its owner may write")
	expectWords(t, testkit.Refusal(t, admin, "TRUNCATE accounts"), "would not fill it again")
}

func TestAMistakeThatOnlyAnEventShowsFailsAtItsLine(t *testing.T) {
	f := newFixture(t, "")
	f.WriteFile("transfers.sql", strings.Replace(rule, "RAISE 'overdraft'", "RAISE feature_not_supported", 1))
	f.mine(transfer{0, 1, 10})
	f.mine(transfer{0, 1, 1}, transfer{1, 2, 12})
	f.expectExit(1, "run --once", "transfers.sql:6", "the event at height 2, index 1")
	f.expect("SELECT height FROM public_indexerd.projections", "1")
	f.WriteFile("transfers.sql", rule)
	f.MustRun("run", "--once")
	f.expect(balances, f.replay(0)...)
}

func TestAProjectionThatHasLeftTheConfigWaitsForPrune(t *testing.T) {
	f := newFixture(t, "")
	f.mine(transfer{0, 1, 10}, transfer{1, 2, 12})
	f.MustRun("run", "--once")
	if out := f.MustRun("prune").Stdout; strings.Contains(out, "ledger") || strings.Contains(out, "accounts") {
		t.Errorf("prune lists what is in use:\n%s", out)
	}
	f.WriteFile("indexerd.yaml", strings.Replace(base, "ledger:", "accounts:", 1))
	f.expectExit(1, "run --once", "the name accounts is taken", "indexerd prune")
	f.WriteFile("indexerd.yaml", base[:strings.Index(base, "    relations:")])
	f.expectExit(0, "prune --yes", "projection", "ledger")
	f.expect(`SELECT to_regclass('accounts'), (SELECT string_agg(name, ' ') FROM public_indexerd.streams),
		(SELECT count(*) FROM public_indexerd.journal) + (SELECT count(*) FROM public_indexerd.quarantine) + (SELECT count(*) FROM public_indexerd.inputs),
		(SELECT count(*) FROM pg_proc WHERE proname LIKE 'ixd\_%')`, "|transfers|0|0")

	// A projection may have the name of one of its tables.
	f.WriteFile("indexerd.yaml", strings.Replace(base, "ledger:", "accounts:", 1))
	f.MustRun("run", "--once")
	f.mine(transfer{1, 2, 3})
	f.MustRun("run", "--once")
	f.expect(balances, f.replay(0)...)
}

func TestStreamsWithoutACommonOrderAreRefused(t *testing.T) {
	f := newFixture(t, "")
	f.WriteFile("indexerd.yaml", strings.NewReplacer(
		"projections:", "  calls: {source: eth, events: {kind: transaction, address: \""+sim.Token+"\"}}\nprojections:",
		"views:", "      calls: DELETE FROM accounts;\nviews:").Replace(base))
	result := f.Run("run", "--once")
	expectWords(t, result.Stderr, "indexerd.yaml:19: projections.ledger.apply.calls", "nothing tells whether a row of transfers comes before a row of calls")
}
