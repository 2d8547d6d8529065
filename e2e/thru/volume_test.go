package thru_test

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"

	sim "github.com/indexerd/indexerd/internal/sim/thru"
	"github.com/indexerd/indexerd/internal/sim/thru/thrutest"
	"github.com/indexerd/indexerd/internal/testkit"
)

// A market makes up a history of several tokens, and replays it without indexerd.
type market struct {
	random *rand.Rand
	blocks [][]act
}

// An act creates a mint if it has a ticker, is a transfer if it has an amount, and otherwise opens an account.
type act struct {
	account, mint int
	ticker        string
	decimals      byte
	amount        uint64
}

func accountKey(n int) sim.Key { return sim.Named(fmt.Sprint("holding ", n)) }
func mintKey(n int) sim.Key    { return sim.Named(fmt.Sprint("mint ", n)) }

func (a act) event() sim.Event {
	payload := sim.AccountOpened(accountKey(a.account), sim.Named("owner"), mintKey(a.mint))
	switch {
	case a.ticker != "":
		payload = sim.MintOpened(mintKey(a.mint), a.decimals, a.ticker)
	case a.amount > 0:
		payload = sim.Transfer(accountKey(a.account), accountKey(0), a.amount, 0, 0)
	}
	return sim.Event{Program: key(sim.TokenProgram), Payload: payload}
}

// grow adds blocks in which accounts are opened again for other mints. New accounts keep coming, and are often used before they are opened.
func (m *market) grow(chain *sim.Chain, blocks int) {
	for range blocks {
		var (
			acts []act
			txs  []sim.Tx
		)
		for range m.random.IntN(12) {
			a := act{account: len(m.blocks)/4 + m.random.IntN(4), mint: m.random.IntN(4)}
			switch kind := m.random.IntN(20); {
			case kind == 0:
				a.ticker, a.decimals = fmt.Sprint("T", m.random.IntN(3)), byte(m.random.IntN(19))
			case kind > 4:
				a.amount = 1 + m.random.Uint64N(1<<63)
			}
			acts = append(acts, a)
			txs = append(txs, sim.Tx{Events: []sim.Event{a.event()}})
		}
		m.blocks = append(m.blocks, acts)
		chain.Add(txs...)
	}
}

// asOf returns the last fitting act through a place in a block, or else the first later one of that block.
func (m *market) asOf(block, place int, fits func(act) bool) (found act, ok bool) {
	for b, acts := range m.blocks[:block+1] {
		for p, a := range acts {
			if fits(a) && (b < block || p <= place || !ok) {
				found, ok = a, true
			}
		}
	}
	return found, ok
}

// volume is the right answer, when a mint's decimals are taken to be extraDecimals more than it says.
func (m *market) volume(extraDecimals int64) (want check, unopened int) {
	sums, counts := map[string]*big.Rat{}, map[string]int{}
	for b, acts := range m.blocks {
		for p, transfer := range acts {
			if transfer.amount == 0 {
				continue
			}
			opening, opened := m.asOf(b, p, func(a act) bool { return a.amount == 0 && a.ticker == "" && a.account == transfer.account })
			if !opened {
				unopened++
				continue
			}
			mint, minted := m.asOf(b, p, func(a act) bool { return a.ticker != "" && a.mint == opening.mint })
			tokens := new(big.Rat)
			if minted {
				tokens.SetString(fmt.Sprintf("%de-%d", transfer.amount, int64(mint.decimals)+extraDecimals))
			} else {
				mint.ticker = "unknown"
			}
			group := mintKey(opening.mint).String() + "|" + mint.ticker
			if sums[group] != nil {
				tokens.Add(tokens, sums[group])
			}
			sums[group] = tokens
			counts[group]++
		}
	}
	want.sql = "SELECT mint, ticker, round(coalesce(tokens, 0), 30), transfers FROM volume"
	for group, sum := range sums {
		want.want = append(want.want, fmt.Sprintf("%s|%s|%d", group, sum.FloatString(30), counts[group]))
	}
	return want, unopened
}

func TestVolumeExampleEqualsAReplay(t *testing.T) {
	r := newExample(t, "thru-volume", thrutest.Token(t, 1, 0, 2), sim.Switches{Lag: 3})
	m := &market{random: rand.New(rand.NewPCG(1, 2))}
	edit := func(old, replacement string) {
		r.WriteFile("indexerd.yaml", strings.Replace(r.ReadFile("indexerd.yaml"), old, replacement, 1))
	}
	converge := func(extraDecimals int64) {
		t.Helper()
		want, unopened := m.volume(extraDecimals)
		r.await(want)
		r.await(check{"SELECT quarantined FROM public_indexerd.heights WHERE stream = 'transfers'", []string{fmt.Sprint(unopened)}})
	}
	edit("follow: latest", "follow: latest\n    poll_interval: 20ms\n    safety_margin: 8")
	m.grow(r.token.Chain, 100)
	daemon := r.Start()
	converge(0)

	// A preview opens every account for a mint that the chain never has, and is then taken back.
	const phantom = 99
	previewed := "SELECT count(*) > 0 FROM openings WHERE mint = '" + mintKey(phantom).String() + "'"
	var phantoms []sim.Event
	for account := range 60 {
		phantoms = append(phantoms, act{account: account, mint: phantom}.event(), act{account: account, amount: 5}.event())
	}
	daemon.WaitSynced()
	testkit.Eventually(t, "a preview of an orphaned block", func() bool {
		r.token.Orphan(phantoms...)
		r.token.Idle(1)
		return r.holds(check{previewed, []string{"t"}})
	})
	m.grow(r.token.Chain, 20)
	converge(0)
	r.await(check{previewed, []string{"f"}})

	for range 3 {
		m.grow(r.token.Chain, 10)
		daemon.Kill()
		m.grow(r.token.Chain, 10)
		daemon = r.Start()
	}
	converge(0)

	// A column that the lookups do not use leaves the table as it is, and one that they use does not.
	const table = "SELECT 'transfers'::regclass::oid"
	before := r.Rows(table)
	daemon.Kill()
	edit("      decimals: data.decimals\n", "      decimals: data.decimals\n      supply: data.supply\n")
	daemon = r.Start()
	r.await(check{"SELECT DISTINCT supply FROM mints", []string{"0"}})
	m.grow(r.token.Chain, 10)
	converge(0)
	r.expect(check{table, before})

	daemon.Kill()
	edit("      decimals: data.decimals\n", "      stated: data.decimals\n      decimals: {sql: stated + 2}\n")
	if plan := r.MustRun("check").Stdout; !strings.Contains(plan, "column decimals looks up other values of mints") {
		t.Errorf("check does not say why transfers is rebuilt:\n%s", plan)
	}
	m.grow(r.token.Chain, 10)
	daemon = r.Start()
	converge(2)
	daemon.WaitSynced()
	r.MustRun("verify", "transfers")
}
