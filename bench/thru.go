package main

import (
	"fmt"
	"os"
	"syscall"
	"time"
)

const thruProgram = "taTOKENKRgcl3vO0yVhftATDbXuhgWcfaaxv9xpEEdMdUE"

// thruNode serves a token whose chain stands still, unless the flags say otherwise.
func (b *bench) thruNode(flags ...string) (*process, string) {
	b.write("token.abi.yaml", string(must(os.ReadFile("examples/thru-token/token.abi.yaml"))))
	return b.listen("indexerd", "--listen", append([]string{"simulate", "thru", "--interval=0"}, flags...)...)
}

func thruConfig(url, kind, name, indexed string) string {
	return fmt.Sprintf(`
streams:
  rows:
    source: thru
    %s: {program: %s, abi: token.abi.yaml, name: %s}
    indexes: [[%s]]
sources:
  thru:
    type: thru
    url: %s
`, kind, thruProgram, name, indexed, url)
}

func thruEvents(b *bench) {
	const events = 200_000
	// Each transfer carries the balances after it, so one that is missing or repeated breaks the running sums.
	right := fmt.Sprintf(`SELECT (SELECT count(*) FROM rows) = %d AND bool_and(before IS NULL OR before + change = balance) FROM (
		SELECT change, balance, lag(balance) OVER (PARTITION BY account ORDER BY _height, _index) AS before FROM rows,
			LATERAL (VALUES (source, -amount, source_post_balance), (dest, amount, dest_post_balance)) AS side(account, change, balance)
		WHERE source <> dest) AS moves`, events)
	for _, perSlot := range []int{1, 20, 200} {
		for i, latency := range []string{"0ms", "30ms"} {
			node, url := b.thruNode(fmt.Sprint("--slots=", events/perSlot), fmt.Sprint("--events=", perSlot), "--accounts=10000", "--latency="+latency)
			both := b.againstCopy("rows", func() result { return b.indexFrom(&host{}, thruConfig(url, "events", "transfer", "dest"), right) })
			node.signal(syscall.SIGKILL)
			reportRate(fmt.Sprintf("Thru, 200,000 events at %d a slot, %s", perSlot, latency), both[0], "bare COPY", both[1], []float64{0.41, 0.2}[i])
		}
	}
}

// accounts starts a node with some accounts, and returns a run that mirrors them.
func (b *bench) accounts(count int, flags ...string) func() result {
	_, url := b.thruNode(append(flags, "--slots=100", fmt.Sprint("--accounts=", count))...)
	return func() result {
		return b.indexFrom(&host{}, thruConfig(url, "state", "token_account", "owner"), fmt.Sprintf("SELECT count(amount) = %d FROM rows", count))
	}
}

func thruAccounts(b *bench) {
	both := b.againstCopy("rows", b.accounts(100_000))
	reportRate("Thru, 100,000 accounts, batch reads", both[0], "bare COPY", both[1], 0.2)

	const few, concurrency, latency = 3000, 8, 30 * time.Millisecond
	b.repeat = 1
	single := b.accounts(few, "--legacy", "--latency="+latency.String())
	reportRate("Thru, 3,000 accounts, single reads, 30ms", single(), "concurrency ÷ latency", result{took: few * latency / concurrency}, 0.8)
}
