package manual_test

import (
	"fmt"
	"maps"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/indexerd/indexerd/internal/sim/evm"
)

// The recipes ask about this holder, this height and these days.
const (
	pastHolder = 2
	pastHeight = 10_000
	firstDay   = "2023-11-15"
	lastDay    = "2023-11-16"
)

// A ledger mines transfers, and works out the recipes' answers without SQL. Accounts are numbers for evm.Address.
type ledger struct {
	node           *evm.Node
	balances, past map[int]*big.Int
	holdersByDay   map[string]int
	tradersByDay   map[string]map[int]bool
}

func (l *ledger) balance(account int) *big.Int {
	if l.balances[account] == nil {
		return new(big.Int)
	}
	return l.balances[account]
}

func (l *ledger) transfer(from, to int, amount *big.Int) {
	log := evm.Transfer(evm.Token, from, to, 0)
	log.Data = amount.FillBytes(make([]byte, 32))
	height := l.node.Mine(log).Number
	l.balances[from] = new(big.Int).Sub(l.balance(from), amount)
	l.balances[to] = new(big.Int).Add(l.balance(to), amount)
	if height <= pastHeight {
		l.past = maps.Clone(l.balances)
	}

	day := time.Unix(evm.GenesisTime+evm.BlockSeconds*height, 0).UTC().Format(time.DateOnly)
	l.holdersByDay[day] = len(holders(l.balances))
	if l.tradersByDay[day] == nil {
		l.tradersByDay[day] = map[int]bool{}
	}
	l.tradersByDay[day][from] = true
	l.tradersByDay[day][to] = true
	delete(l.tradersByDay[day], 0)
}

func holders(balances map[int]*big.Int) []int {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(balances)), func(account int) bool { return balances[account].Sign() <= 0 })
}

// newLedger has four days of mints, burns, empty transfers, transfers to oneself, and holders who send all that they have.
func newLedger() *ledger {
	l := &ledger{
		node:         evm.New(evm.Behaviour{}),
		balances:     map[int]*big.Int{},
		holdersByDay: map[string]int{},
		tradersByDay: map[string]map[int]bool{},
	}
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 120 {
		from, to := random.IntN(40), 1+random.IntN(39)
		minted := new(big.Int).Lsh(big.NewInt(random.Int64()), uint(random.IntN(150)))
		switch round % 8 {
		case 0, 1, 2:
			l.transfer(0, to, minted)
		case 3:
			l.transfer(from, to, new(big.Int))
		case 4:
			l.transfer(to, to, l.balance(to))
		case 5:
			l.transfer(to, 0, l.balance(to))
		case 6:
			leaving := holders(l.balances)[0]
			l.transfer(leaving, to, l.balance(leaving))
		case 7:
			l.transfer(0, pastHolder, minted)
		}
		l.node.MineEmpty(150)
		// The height that is asked about has a transfer, and so has the next.
		if gap := pastHeight - len(l.node.Blocks()); gap >= 0 && gap <= 150 {
			l.node.MineEmpty(gap)
			l.transfer(0, pastHolder, big.NewInt(1))
			l.transfer(0, pastHolder, big.NewInt(2))
		}
	}
	return l
}

// sqlAnswers are in the order of the page's queries.
func (l *ledger) sqlAnswers() [][]string {
	var tokens, snapshot, dailyHolders, dailyTraders []string
	for _, account := range slices.Sorted(maps.Keys(l.balances)) {
		inTokens := new(big.Rat).SetFrac(l.balances[account], big.NewInt(1e18))
		tokens = append(tokens, evm.Address(account)+"|"+inTokens.FloatString(18))
	}
	for _, account := range holders(l.past) {
		snapshot = append(snapshot, evm.Address(account)+"|"+l.past[account].String())
	}
	for _, day := range slices.Sorted(maps.Keys(l.holdersByDay)) {
		dailyHolders = append(dailyHolders, fmt.Sprint(day, "|", l.holdersByDay[day]))
		dailyTraders = append(dailyTraders, fmt.Sprint(day, "|", len(l.tradersByDay[day])))
	}
	traders := maps.Clone(l.tradersByDay[firstDay])
	maps.Copy(traders, l.tradersByDay[lastDay])
	return [][]string{tokens, snapshot, dailyHolders, dailyTraders, {fmt.Sprint(len(traders))}}
}

func (l *ledger) graphQLAnswers() []string {
	return []string{
		fmt.Sprintf(`{"data":{"balance_history":[{"balance":"%s"}]}}`, l.past[pastHolder]),
		fmt.Sprintf(`{"data":{"balances_aggregate":{"aggregate":{"count":%d}}}}`, len(holders(l.balances))),
	}
}

func TestRecipes(t *testing.T) {
	t.Parallel()
	const page = "docs/recipes.md"
	l := newLedger()
	p := extendedDemo(t, page, l.node)
	p.MustRun("run", "--once")

	statements, answers := inLanguage("sql", blocks(t, page)), l.sqlAnswers()
	queries, graphQLAnswers := inLanguage("graphql", blocks(t, page)), l.graphQLAnswers()
	if len(statements) != len(answers) || len(queries) != len(graphQLAnswers) {
		t.Fatal("each query of the page needs its answer in the ledger")
	}
	for i, statement := range statements {
		got := p.MustRun("sql", "--format", "csv", statement).Stdout
		rows := strings.Fields(strings.ReplaceAll(got, ",", "|"))[1:]
		if !slices.Equal(rows, answers[i]) {
			t.Errorf("%s got %q\nwant %q", statement, rows, answers[i])
		}
	}
	daemon := p.Start()
	daemon.WaitSynced()
	for i, query := range queries {
		awaitText(t, query, graphQLAnswers[i], func() string { return daemon.Query(query) })
	}
}
