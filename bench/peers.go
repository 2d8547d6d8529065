package main

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// The peers get the settings under which they were fastest on these workloads.

func freePort() string {
	_, port, _ := net.SplitHostPort(freeAddress())
	return port
}

func (n *evmNode) startEnvio(db *database, env ...string) *process {
	settings := db.conn.Config()
	return n.start(n.installed("envio"), append(env,
		"ENVIO_TUI=false", "ENVIO_HASURA=false", "ADDRESS_FORMAT=lowercase", "RPC_URL="+n.url, "ENVIO_INDEXER_PORT="+freePort(),
		"ENVIO_PG_HOST="+settings.Host, fmt.Sprint("ENVIO_PG_PORT=", settings.Port), "ENVIO_PG_USER="+settings.User, "ENVIO_PG_DATABASE="+settings.Database,
	), n.installed("node/bin/node"), "--import", "./loopback.js", "node_modules/envio/bin.mjs", "start")
}

const envioTransfers = `SELECT "blockNumber", "logIndex", "blockTime", "txHash", "from", "to", value FROM "Transfer"`

func (n *evmNode) envio(logsRange int) result {
	return n.median(func() result {
		db := n.newDatabase()
		return n.measure(envioTransfers, func() result {
			r := n.startEnvio(db, fmt.Sprint("END_BLOCK=", n.end), fmt.Sprint("LOGS_RANGE=", logsRange)).finish()
			r.db = db
			return r
		})
	})
}

// ponder runs Ponder until it is ready, and leaves it serving.
func (n *evmNode) ponder(db *database, project, schema string) (r result, p *process, url string) {
	port := freePort()
	url = "http://127.0.0.1:" + port
	r = n.measure(`SELECT block_number, log_index, block_time, tx_hash, "from", "to", value FROM `+schema+".transfer", func() result {
		p = n.start(project, []string{
			"PONDER_TELEMETRY_DISABLED=1", "RPC_COPIES=32", "RPC_URL=" + n.url, "PORT=" + port, fmt.Sprint("END_BLOCK=", n.end),
			"DATABASE_URL=" + db.url, "DATABASE_SCHEMA=" + schema,
		}, n.installed("node/bin/node"), "node_modules/.bin/ponder", "start", "--hostname", "127.0.0.1")
		r := n.until(p, "Ponder to be ready", func() bool {
			time.Sleep(90 * time.Millisecond)
			_, err := request("GET", url+"/ready", "")
			return err == nil
		})
		r.db = db
		return r
	})
	return r, p, url
}

// ponderWithColumn copies Ponder's project, with the token's address as a further column.
func (b *bench) ponderWithColumn() string {
	from, to := b.installed("ponder"), filepath.Join(b.scratch, "ponder")
	edit := strings.NewReplacer("    value: t.", "    token: t.hex(),\n    value: t.", "    value: event.", "    token: event.log.address,\n    value: event.")
	check(os.MkdirAll(filepath.Join(to, "src", "api"), 0o755))
	check(os.Symlink(filepath.Join(from, "node_modules"), filepath.Join(to, "node_modules")))
	for _, name := range []string{"package.json", "ponder.config.ts", "ponder.schema.ts", "src/index.ts", "src/api/index.ts"} {
		b.write(filepath.Join("ponder", name), edit.Replace(string(must(os.ReadFile(filepath.Join(from, name))))))
	}
	return to
}

func againstPonder(b *bench) {
	node, theirs := b.evmNode(denseBlocks, 100), b.newDatabase()
	cold, ponder, _ := node.ponder(theirs, b.installed("ponder"), "first")
	ponder.signal(syscall.SIGTERM)
	reportRate("EVM dense, 0ms", node.ours(node.config()), "Ponder", cold, 2)

	widened := node.config() + "    extra_columns: {token: address}\n"
	rebuilt := b.median(func() result {
		db := b.index(b.newDatabase(), node.config()).db
		db.exec("CHECKPOINT")
		return node.measure(ourTransfers+" WHERE token IS NOT NULL", func() result { return b.index(db, widened) })
	})
	reindexed, _, ponderURL := node.ponder(theirs, b.ponderWithColumn(), "second")
	reportRate("Rebuild after adding a column", rebuilt, "Ponder from its cache", reindexed, 6)

	theirs.exec("VACUUM ANALYZE")
	rebuilt.db.exec("VACUUM ANALYZE")
	queries(rebuilt.db, "http://"+b.serve(rebuilt.db, widened).graphql+"/graphql", ponderURL+"/graphql")
}

func queries(db *database, ours, theirs string) {
	const fields = `_height _index _time _tx from to value`
	holders := value[[]string](db, `SELECT array_agg("to") FROM (SELECT "to" FROM transfers GROUP BY 1 HAVING count(*) >= 20 ORDER BY 1) AS h`)
	latest := func(query string) func(int) string {
		return func(i int) string {
			return fmt.Sprintf(`{"query": %q, "variables": {"to": %q}}`, query, holders[i%len(holders)])
		}
	}
	us := load(ours, `"_tx"`, latest(`query ($to: String!) { transfers(where: {to: {_eq: $to}}, order_by: {_height: desc}, limit: 20) { `+fields+` } }`))
	them := load(theirs, `"txHash"`, latest(`query ($to: String!) { transfers(where: {to: $to}, orderBy: "blockNumber", orderDirection: "desc", limit: 20) {
		items { blockNumber logIndex blockTime txHash from to value } } }`))
	report("GraphQL, latest 20 to an address", fmt.Sprintf("%.0f a second", us), fmt.Sprintf("Ponder: %.0f a second", them), fmt.Sprintf("%.2f× the rate", us/them), "3×", us/them >= 3)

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
