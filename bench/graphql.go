package main

import (
	"bytes"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

func queries(db *database, ours, theirs string) {
	const fields = `_height _index _time _tx from to value`
	holders := value[[]string](db, `SELECT array_agg("to") FROM (SELECT "to" FROM transfers GROUP BY 1 HAVING count(*) >= 20 ORDER BY 1) AS h`)
	latest := func(query string) func(int) string {
		return func(i int) string {
			return fmt.Sprintf(`{"query": %q, "variables": {"to": %q}}`, query, holders[i%len(holders)])
		}
	}
	us := load(ours, `"_tx"`, latest(`query ($to: String!) { transfers(where: {to: {_eq: $to}}, order_by: {_height: desc}, limit: 20) { `+fields+` } }`))
	them := load(theirs, `"tx"`, latest(`query ($to: String!) { transferss(where: {to: $to}, orderBy: "height", orderDirection: "desc", limit: 20) {
		items { height position time tx from to value } } }`))
	report("GraphQL, latest 20 to an address", fmt.Sprintf("%.0f a second", us), fmt.Sprintf("Ponder: %.0f a second", them), fmt.Sprintf("%.2f× the rate", us/them), "4.3×", us/them >= 4.3)

	pageAfter := func(offset int) func(int) string {
		found := parse[map[string]map[string][]map[string]string](must(request("POST", ours,
			fmt.Sprintf(`{"query": "{ transfers(where: {_height: {_gte: %d}}, offset: %d, limit: 1) { _cursor } }"}`, offset/100+1, offset%100))))
		body := fmt.Sprintf(`{"query": %q}`, fmt.Sprintf(`{ transfers(after: %q, limit: 20) { %s } }`, found["data"]["transfers"][0]["_cursor"], fields))
		return func(int) string { return body }
	}
	first, last := load(ours, `"_tx"`, pageAfter(0)), load(ours, `"_tx"`, pageAfter(100*denseBlocks-21))
	report("GraphQL, last page by cursor", fmt.Sprintf("%.0f a second", last), fmt.Sprintf("first page: %.0f a second", first), fmt.Sprintf("%.2f× the rate", last/first), "1×, within 10%", last/first >= 0.9)
}

// load posts queries on 16 connections, and returns how many a second were answered, each with 20 rows that have a field.
func load(url, field string, body func(int) string) float64 {
	const connections, warmUp, duration = 16, time.Second, 4 * time.Second
	var (
		asked, answered atomic.Int64
		wg              sync.WaitGroup
		errs            = make([]error, connections)
	)
	from := time.Now().Add(warmUp)
	for i := range connections {
		wg.Go(func() {
			for errs[i] == nil && time.Since(from) < duration {
				var answer []byte
				if answer, errs[i] = request("POST", url, body(int(asked.Add(1)))); errs[i] == nil && bytes.Count(answer, []byte(field)) != 20 {
					errs[i] = fmt.Errorf("%s answers %.300s", url, answer)
				}
				if time.Now().After(from) {
					answered.Add(1)
				}
			}
		})
	}
	wg.Wait()
	for _, err := range errs {
		check(err)
	}
	return float64(answered.Load()) / duration.Seconds()
}

// frontendQuery is one page of a token's explorer: the newest transfers, a holder's balance, and what the holder has sent and received.
const frontendQuery = `query ($holder: String!) {
	newest: transfers(order_by: {_height: desc}, limit: 20) { _tx from to value }
	balances(where: {holder: {_eq: $holder}}) { balance }
	history: transfers(where: {_or: [{to: {_eq: $holder}}, {from: {_eq: $holder}}]}, order_by: {_height: desc}, limit: 20) { _time value }
	received: transfers_aggregate(where: {to: {_eq: $holder}}) { aggregate { count sum { value } } }
	_meta { stream caught_up }
}`

// browse opens the pages of the recipients of the first thousand transfers, one after another.
func (n *evmNode) browse(url string) {
	const pages = 1000
	opened := 0
	for t := range n.transfers() {
		answer := must(request("POST", url, fmt.Sprintf(`{"query": %q, "variables": {"holder": %q}}`, frontendQuery, t.to)))
		if bytes.Contains(answer, []byte(`"errors"`)) || bytes.Count(answer, []byte(`"_tx"`)) != 20 ||
			!bytes.Contains(answer, []byte(`"balance"`)) || !bytes.Contains(answer, []byte(`"_time"`)) {
			check(fmt.Errorf("the page of %s is %.300s", t.to, answer))
		}
		opened++
		if opened == pages {
			return
		}
	}
}
