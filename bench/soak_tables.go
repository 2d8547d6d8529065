package main

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"
)

// A comparison is rows that a query must give, in any order.
type comparison struct {
	table, sql string
	want       func() []string
}

func (db *database) rows(sql string) []string {
	return value[[]string](db, "SELECT array(SELECT t::text FROM ("+sql+") AS t (t))")
}

func columnsOf(table, columns string) string {
	return fmt.Sprintf("SELECT concat_ws(' ', %s) FROM %s", columns, table)
}

// judgeTables compares once the chains stand still.
func (s *soak) judgeTables() {
	s.compare("truth", s.truth())
	s.compare("the webhook's copy", s.copies())
	s.compare("the sinks' copies", s.sinks.copies())
	s.compare("plain SQL", s.plainSQL())
	s.judgePrune()

	clean := s.index(s.newDatabase(), s.config("")).db
	var all []comparison
	for _, table := range []string{"transfers", "echoes", "supplies", "wallets", "payments", "accounts", "deposits", "credits", "moves", "balances", "activity", "games", "audit"} {
		sql := "SELECT to_jsonb(r) FROM " + table + " AS r"
		all = append(all, comparison{table, sql, func() []string { return clean.rows(sql) }})
	}
	s.compare("a clean run", all)
}

func (s *soak) truth() []comparison {
	c := s.chains
	return []comparison{
		{"transfers", columnsOf(ourTransfers.table, ourTransfers.columns), c.evm.rows},
		{"echoes", columnsOf("echoes", "_height, _index, signer, coalesce(last_received, -1)"), c.echoes},
		{"supplies", columnsOf("supplies", "_height, supply"), c.supplies},
		{"wallets", columnsOf("wallets WHERE change <> 0", "holder, change"), func() []string { return c.evm.balanceRows(openingBalance) }},
		{"payments", columnsOf("payments", "_height, source, dest, amount"), c.thru.transfers},
		{"accounts", columnsOf("accounts", "address, owner, amount"), c.thru.accounts},
		{"deposits", columnsOf("deposits", "account, asset || 'field', amount || 'u128'"), c.aleoDeposits},
		{"credits", columnsOf("credits", "key, microcredits || 'u64'"), c.aleoBalances},
		{"moves", columnsOf("moves", "_height, game, n"), func() []string { return c.xl1.moves }},
	}
}

func (s *soak) copies() (all []comparison) {
	for table, columns := range map[string][]string{
		"transfers": {"_height", "_index", "_tx", "from", "to", "value"},
		"payments":  {"_height", "_index", "_tx", "source", "dest", "amount"},
		"accounts":  {"address", "owner", "amount"},
		"moves":     {"_height", "_index", "_tx", "game", "n"},
	} {
		all = append(all, comparison{table, columnsOf(table, `"`+strings.Join(columns, `", "`)+`"`), func() []string { return s.receiver.rows(table, columns) }})
	}
	return all
}

func (s *soak) plainSQL() []comparison {
	query := func(sql string) func() []string { return func() []string { return s.db.rows(sql) } }
	return []comparison{
		{"balances", columnsOf("balances", "holder, balance, received, largest, latest"), query(`
			SELECT concat_ws(' ', holder, sum(change), count(got), max(got), (array_agg(got ORDER BY _height DESC, _index DESC) FILTER (WHERE got IS NOT NULL))[1])
			FROM transfers, LATERAL (VALUES ("to", value, value), ("from", -value, NULL)) AS side (holder, change, got) GROUP BY holder`)},
		{"activity", columnsOf("activity", "bucket, total, events"), query(`
			SELECT concat_ws(' ', _height / 100, sum(value), count(*)) FROM (SELECT _height, value FROM transfers
				UNION ALL SELECT _height, amount FROM payments UNION ALL SELECT _height, amount FROM deposits) AS e GROUP BY _height / 100`)},
		{"games", columnsOf("games", "game, moves, opening, latest"), query(`SELECT concat_ws(' ', game, count(*), min(n), max(n)) FROM moves GROUP BY game`)},
	}
}

// compare gives the replicas a minute to catch up, and reports each table that differs then.
func (s *soak) compare(baseline string, all []comparison) {
	var (
		rows     int64
		tables   []string
		differ   int
		deadline = time.Now().Add(time.Minute)
	)
	for _, c := range all {
		surplus := s.surplus(c)
		for ; len(surplus) > 0 && time.Now().Before(deadline); surplus = s.surplus(c) {
			s.pause(500 * time.Millisecond)
		}
		for _, row := range slices.Sorted(maps.Keys(surplus))[:min(len(surplus), 6)] {
			fmt.Fprintf(os.Stderr, "%s has %+d of this row, against %s: %s\n", c.table, surplus[row], baseline, row)
		}
		held := value[int64](s.db, "SELECT count(*) FROM "+c.table)
		expect(c.table+" has rows", held > 0, true)
		rows, tables, differ = rows+held, append(tables, c.table), differ+len(surplus)
	}
	slices.Sort(tables)
	s.judge(strings.Join(tables, ", "), fmt.Sprint(rows, " rows"), baseline, fmt.Sprint(differ, " differ"), "none", differ == 0)
}

// surplus says of each row that differs how many more of it the table has than it should.
func (s *soak) surplus(c comparison) map[string]int {
	counts := map[string]int{}
	for _, row := range s.db.rows(c.sql) {
		counts[row]++
	}
	for _, row := range c.want() {
		counts[row]--
	}
	maps.DeleteFunc(counts, func(_ string, count int) bool { return count == 0 })
	return counts
}
