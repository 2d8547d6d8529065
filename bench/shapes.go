package main

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"time"

	sim "github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/source/evm/abi"
)

// reportGrowth prints what ten times the input costs in time and memory.
func reportGrowth(name string, tenfold, usual result, memoryAtMost float64) {
	reportShare(name+", time", "s", tenfold.took.Seconds(), "a tenth of them", usual.took.Seconds(), 12)
	reportShare(name+", peak memory", "MB", megabytes(tenfold.peak), "a tenth of them", megabytes(usual.peak), memoryAtMost)
}

func topic(signature string) []string {
	hash := abi.Keccak([]byte(signature))
	return []string{abi.Hex(hash[:])}
}

func words(values ...int) (data []byte) {
	for _, v := range values {
		data = binary.BigEndian.AppendUint64(append(data, make([]byte, 24)...), uint64(v))
	}
	return data
}

func evmSource(node *host) string {
	return fmt.Sprintf("sources:\n  eth: {type: evm, url: %s}\nstreams:\n", node.url)
}

// tokens makes a chain on which each token has a transfer in each block, and a config with a stream for each.
func (b *bench) tokens(count int) (node *host, config, right string) {
	const blocks = 500
	chain, logs := sim.New(sim.Behaviour{}), make([]sim.Log, count)
	node = b.host(chain)
	config, right = evmSource(node), "SELECT true"
	for i := range logs {
		logs[i] = sim.Transfer(fmt.Sprintf("0x%040x", i+1), 1, 2, i)
		config += fmt.Sprintf("  t%d: {source: eth, indexes: [[to]], events: {address: %q, signature: %q}}\n",
			i, logs[i].Address, "Transfer(address indexed from, address indexed to, uint256 value)")
		right += fmt.Sprintf(" AND (SELECT count(*) = %d AND bool_and(value = %d) FROM t%[2]d)", blocks, i)
	}
	for range blocks {
		chain.Mine(logs...)
	}
	return node, config, right
}

func manyStreams(b *bench) {
	b.repeat = 1
	var first, again [2]result
	for i, count := range []int{20, 200} {
		node, config, right := b.tokens(count)
		config += "views:\n  first_two: SELECT * FROM t0 UNION ALL SELECT * FROM t1\n"
		first[i] = b.indexFrom(node, config, right)
		again[i] = b.index(first[i].db, config)
	}
	reportGrowth("200 streams", first[1], first[0], 3)
	reportGrowth("200 streams, restart", again[1], again[0], 3)
}

func idle(b *bench) {
	const rest = 5 * time.Second
	var cpu, requests [2]float64
	for i, count := range []int{1, 200} {
		node, config, right := b.tokens(count)
		db := b.newDatabase()
		d := b.serve(db, config)
		expect("the tables are right", value[bool](db, right), true)
		time.Sleep(time.Second)
		node.requests.Store(0)
		before := cpuTime(d.cmd.Process.Pid)
		time.Sleep(rest)
		cpu[i], requests[i] = 100*(cpuTime(d.cmd.Process.Pid)-before).Seconds()/rest.Seconds(), float64(node.requests.Load())/rest.Seconds()
		d.signal(syscall.SIGTERM)
	}
	reportShare("Idle, 200 streams", "% of a core", cpu[1], "one stream", cpu[0], 10)
	reportShare("Idle, 200 streams", "requests a second", requests[1], "one stream", requests[0], 1.5)
}

func manyColumns(b *bench) {
	const blocks, logs = 500, 100
	run := func(columns int) result {
		var fields, right []string
		values := make([]int, columns)
		for i := range values {
			values[i] = (i + 1) << 40
			fields, right = append(fields, fmt.Sprint("uint256 c", i)), append(right, fmt.Sprintf("c%d = %d", i, values[i]))
		}
		log := sim.Log{Address: sim.Token, Topics: topic("Wide(uint256" + strings.Repeat(",uint256", columns-1) + ")"), Data: words(values...)}
		chain := sim.New(sim.Behaviour{})
		for range blocks {
			chain.Mine(slices.Repeat([]sim.Log{log}, logs)...)
		}
		node := b.host(chain)
		return b.indexFrom(node, evmSource(node)+fmt.Sprintf("  wide: {source: eth, events: {signature: \"Wide(%s)\"}}\n", strings.Join(fields, ", ")),
			fmt.Sprintf("SELECT count(*) = %d FROM wide WHERE %s", blocks*logs, strings.Join(right, " AND ")))
	}
	reportGrowth("60 columns", run(60), run(6), 2)
}

func largeRecords(b *bench) {
	const size = 1_000_000
	body := make([]byte, size)
	must(rand.NewChaCha8([32]byte{}).Read(body))
	log := sim.Log{Address: sim.Token, Topics: topic("Blob(bytes)"), Data: append(words(32, size), body...)}
	run := func(records int) result {
		chain := sim.New(sim.Behaviour{})
		for range records {
			chain.Mine(log)
		}
		node := b.host(chain)
		return b.indexFrom(node, evmSource(node)+"  blobs: {source: eth, events: {signature: Blob(bytes body)}}\n",
			fmt.Sprintf("SELECT count(*) = %d FROM blobs WHERE body = $1", records), body)
	}
	b.repeat = 1
	reportGrowth("300 records of 1 MB", run(300), run(30), 3)
}

func hugeBlock(b *bench) {
	usual, huge := b.evmNode(1000, 100), b.evmNode(1, 100_000)
	reportRate("A block of 100,000 events", huge.ours(huge.config()), "1,000 blocks of 100", usual.ours(usual.config()), 0.5)
}

// refusals has PostgreSQL refuse one row in a hundred, by a division by zero.
func refusals(b *bench) {
	b.repeat = 1
	run := func(blocks int) result {
		node := b.evmNode(blocks, 100)
		return b.indexFrom(&host{}, node.config()+"    where: 1 / _index >= 0\n",
			fmt.Sprintf("SELECT count(*) = 99 * %d AND (SELECT count(*) FROM public_indexerd.quarantine WHERE index = 0) = %[1]d FROM transfers", blocks))
	}
	reportGrowth("500 refused rows in 50,000", run(500), run(50), 2)
}

func manyAccounts(b *bench) {
	usual := b.accounts(100_000)()
	reportGrowth("A million Thru accounts", b.accounts(1_000_000)(), usual, 2)
}
