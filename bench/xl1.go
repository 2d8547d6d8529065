package main

import (
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// xl1Settings takes the chain's directory, two ports, and the milliseconds between empty blocks and between checks.
const xl1Settings = `{"xl1": {
	"storage": {"root": %q},
	"chain": {"id": "2222222222222222222222222222222222222222", "genesisRewardAddress": "3333333333333333333333333333333333333333"},
	"healthCheckPort": 0,
	"telemetry": {"metrics": {"scrape": {"port": %s}}},
	"actors": [
		{"name": "api", "port": %s},
		{"name": "mempool"},
		{"name": "producer", "heartbeatInterval": %d, "blockProductionCheckInterval": %[5]d},
		{"name": "finalizer", "finalizationCheckInterval": %[5]d}
	]
}}`

func (b *bench) xl1Chain() string { return filepath.Join(b.dir, "xl1") }

// xl1Node starts the real node, whose chain is kept from run to run.
func (b *bench) xl1Node(growing bool) (*process, string) {
	heartbeat, checks := 365*24*time.Hour, 50*time.Millisecond
	if growing {
		heartbeat, checks = time.Millisecond, 5*time.Millisecond
	}
	port := freePort()
	settings := b.write("xl1.json", fmt.Sprintf(xl1Settings, b.xl1Chain(), freePort(), port, heartbeat.Milliseconds(), checks.Milliseconds()))
	p := b.startNode(b.scratch, nil, must(filepath.Abs("tools/node_modules/@xyo-network/xl1-cli/scripts/xl1.mjs")),
		"-c", settings, "start", "api", "producer", "finalizer", "mempool", "--skip-insecure-confirm")
	b.until(p, "the XL1 node to be ready", func() bool {
		_, err := request("GET", "http://127.0.0.1:"+port+"/readyz", "")
		return err == nil
	})
	return p, "http://127.0.0.1:" + port + "/rpc"
}

func call(url, method, params string) ([]byte, error) {
	return request("POST", url, fmt.Sprintf(`{"jsonrpc": "2.0", "id": 1, "method": %q, "params": [%s]}`, method, params))
}

type answer[T any] struct {
	Result T `json:"result"`
}

// An xl1Block is a header, and then a list of payloads.
type xl1Block [2]jsontext.Value

type xl1Header struct {
	Number int `json:"block"`
}

type xl1Payload struct {
	Transfers map[string]string `json:"transfers"`
}

func (b *bench) growXL1(blocks int) {
	mark := filepath.Join(b.xl1Chain(), fmt.Sprint("has-", blocks))
	if _, err := os.Stat(mark); err == nil {
		return
	}
	fmt.Fprintf(os.Stderr, "xl1: the node is making %d blocks, which takes a quarter of an hour, once\n", blocks)
	check(os.MkdirAll(b.xl1Chain(), 0o755))
	node, url := b.xl1Node(true)
	for height := 0; height < blocks; time.Sleep(200 * time.Millisecond) {
		check(b.ctx.Err())
		head := parse[answer[xl1Block]](must(call(url, "finalizationViewer_head", "")))
		height = parse[xl1Header](head.Result[0]).Number
	}
	node.signal(syscall.SIGTERM)
	check(os.WriteFile(mark, nil, 0o644))
}

func xl1Blocks(b *bench) {
	const blocks, page = 4000, 100
	b.growXL1(blocks)
	_, url := b.xl1Node(false)

	read := func(from, until int) ([]byte, error) {
		return call(url, "blockViewer_blocksByNumber", fmt.Sprint(until-1, ",", until-from))
	}
	rows, sum := 0, new(big.Int)
	for from := 0; from < blocks; from += page { // which also warms the node for both sides
		for _, block := range parse[answer[[]xl1Block]](must(read(from, from+page))).Result {
			for _, payload := range parse[[]xl1Payload](block[1]) {
				for _, hex := range payload.Transfers {
					amount, _ := new(big.Int).SetString(hex, 16)
					rows, sum = rows+1, sum.Add(sum, amount)
				}
			}
		}
	}
	config := fmt.Sprintf(`
sources:
  xl1: {type: xl1, url: %s}
streams:
  transfers: {source: xl1, end: %d, events: {schema: network.xyo.transfer}}
`, url, blocks-1)
	right := fmt.Sprintf("SELECT count(*) = %d AND sum(amount) = %s FROM transfers", rows, sum)
	both := b.compare(func() result { return b.indexFrom(&host{}, config, right) }, func() result {
		return b.readPages(blocks, page, func(from, until int) error {
			_, err := read(from, until)
			return err
		})
	})
	reportRate("XL1, 4,000 blocks of the real node", both[0], "plain HTTP reads", both[1], 0.8)
}
