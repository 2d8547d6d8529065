// Package projections runs the real program with a projection, and compares its tables with a replay in Go.
package projections

import (
	"fmt"
	"maps"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	sim "github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/testkit"
)

// In base, a transfer from the address 0 is a mint, and any other needs a balance.
const base = `
sources:
  eth: {type: evm, url: "${NODE_URL}", follow: latest, poll_interval: 20ms}
streams:
  transfers:
    source: eth
    events: {address: "` + sim.Token + `", signature: "Transfer(address indexed from, address indexed to, uint256 value)"}
    relations:
      recipient: {column: to, references: accounts.holder, reverse: receipts}
projections:
  ledger:
    tables:
      accounts:
        key: holder
        columns: {holder: text, balance: {type: numeric, default: 0, description: What the holder has.}}
    apply:
      transfers: {file: transfers.sql}
views:
  rich: SELECT holder FROM accounts WHERE balance >= 10
`

// rule is saved as an editor on Windows would.
var rule = "\ufeff" + strings.ReplaceAll(`DECLARE
  sender accounts%ROWTYPE;
BEGIN
  IF event."from" <> '`+sim.Address(0)+`' THEN
    UPDATE accounts SET balance = balance - event.value WHERE holder = event."from" RETURNING * INTO sender;
    IF NOT FOUND OR sender.balance < 0 THEN RAISE 'overdraft'; END IF;
  END IF;
  INSERT INTO accounts VALUES (event."to", event.value)
  ON CONFLICT (holder) DO UPDATE SET balance = accounts.balance + event.value;
END -- no semicolon`, "\n", "\r\n")

const balances = "SELECT holder, balance FROM accounts ORDER BY holder"

type transfer struct{ from, to, amount int }

type fixture struct {
	*testkit.Project
	t    *testing.T
	node *sim.Node
	// blocks are those above the genesis.
	blocks [][]transfer
}

func newFixture(t *testing.T, more string) *fixture {
	t.Parallel()
	f := &fixture{Project: testkit.NewProject(t, base+more), t: t, node: sim.New(sim.Behaviour{Finality: 4})}
	f.WriteFile("transfers.sql", rule)
	server := httptest.NewServer(f.node)
	t.Cleanup(server.Close)
	f.Env = []string{"NODE_URL=" + server.URL}
	return f
}

func logsOf(block []transfer) []sim.Log {
	var logs []sim.Log
	for _, t := range block {
		logs = append(logs, sim.Transfer(sim.Token, t.from, t.to, t.amount))
	}
	return logs
}

func (f *fixture) mine(block ...transfer) {
	f.node.Mine(logsOf(block)...)
	f.blocks = append(f.blocks, block)
}

// fork puts one block, and an empty one, in place of the last.
func (f *fixture) fork(block ...transfer) {
	f.node.Reorg(1, logsOf(block), nil)
	f.blocks = append(f.blocks[:len(f.blocks)-1], block, nil)
}

// replay lets a sender go into debt by credit.
func (f *fixture) replay(credit int) (rows []string) {
	held := map[int]int{}
	for _, t := range slices.Concat(f.blocks...) {
		balance, known := held[t.from]
		if t.from != 0 && (!known || balance+credit < t.amount) {
			continue
		}
		if t.from != 0 {
			held[t.from] -= t.amount
		}
		held[t.to] += t.amount
	}
	for _, holder := range slices.Sorted(maps.Keys(held)) {
		rows = append(rows, fmt.Sprint(sim.Address(holder), "|", held[holder]))
	}
	return rows
}

func (f *fixture) giveCredit() {
	f.WriteFile("transfers.sql", strings.Replace(rule, "sender.balance < 0", "sender.balance < -5", 1))
}

func (f *fixture) awaitReplay(credit int) {
	f.t.Helper()
	const state = "SELECT checkpoint_height, caught_up FROM public_indexerd.heights WHERE stream = 'ledger'"
	testkit.Eventually(f.t, "the projection to equal its replay", func() bool {
		return slices.Equal(f.TryRows(state), []string{fmt.Sprint(len(f.blocks), "|t")}) && slices.Equal(f.TryRows(balances), f.replay(credit))
	})
}

func (f *fixture) expect(sql string, want ...string) {
	f.t.Helper()
	got := f.Rows(sql)
	if !slices.Equal(got, want) {
		f.t.Errorf("%s\n got %q\nwant %q", sql, got, want)
	}
}

// expectExit runs a command, and looks for some words in all that it prints.
func (f *fixture) expectExit(code int, command string, words ...string) {
	f.t.Helper()
	result := f.Run(strings.Fields(command)...)
	if result.Code != code {
		f.t.Errorf("%s: exit %d, want %d\n%s%s", command, result.Code, code, result.Stdout, result.Stderr)
	}
	expectWords(f.t, result.Stdout+result.Stderr, words...)
}

func expectWords(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("no %q in:\n%.3000s", word, text)
		}
	}
}
