package main

import (
	"crypto/md5"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"iter"
	"math/big"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/indexerd/indexerd/internal/sim/evm"
)

const (
	denseBlocks  = 2000
	sparseBlocks = 20000
	// finalMargin is enough further blocks that every indexer takes the whole range as final.
	finalMargin = 300
	// usualLatency is that of a provider in the same region.
	usualLatency = 30 * time.Millisecond
	chainID      = 31337
)

var transferEvent = evm.Event{
	Stream:   "transfers",
	Contract: evm.Contract{Name: "Token", Addresses: []string{evm.Token}},
	Name:     "Transfer",
	Indexed:  []string{"from", "to"},
	Numbers:  []string{"value"},
}

// An evmNode is the simulator with one token, whose transfers in the blocks up to end are to be stored.
// Addresses, hashes and amounts are random, so that they compress no better than a real chain's.
type evmNode struct {
	*bench
	*evm.Node
	url string
	end int

	perBlock int
	// holders has each holder's address as a topic.
	holders []string
	// seeds has one for the transfers of each block. A block that replaces another gets a new one.
	seeds    []uint64
	nextSeed uint64
}

// A nodeOption changes a node before it has blocks.
type nodeOption func(*evmNode)

func latency(delay time.Duration) nodeOption {
	return func(n *evmNode) { n.Change(func(b *evm.Behaviour) { b.Latency = delay }) }
}

func holders(count int) nodeOption {
	return func(n *evmNode) {
		random := rand.New(rand.NewPCG(0, 1))
		n.holders = make([]string, count)
		for i := range n.holders {
			n.holders[i] = fmt.Sprintf("0x%024x%016x%016x%08x", 0, random.Uint64(), random.Uint64(), random.Uint32())
		}
	}
}

func (b *bench) evmNode(blocks, perBlock int, options ...nodeOption) *evmNode {
	n := &evmNode{bench: b, Node: evm.New(evm.Behaviour{ChainID: chainID, Finality: ethereumFinality}), perBlock: perBlock, seeds: []uint64{0}}
	holders(10_000)(n)
	for _, option := range options {
		option(n)
	}
	n.fork(0, blocks+finalMargin)
	n.end = blocks
	n.url = b.host(n.Node).url
	return n
}

// fork replaces the newest blocks, if any, with others, and makes the new head the end of the range.
func (n *evmNode) fork(depth, length int) {
	n.seeds = n.seeds[:len(n.seeds)-depth]
	var blocks []func() []evm.Log
	for range length {
		n.nextSeed++
		seed := n.nextSeed
		n.seeds = append(n.seeds, seed)
		blocks = append(blocks, func() []evm.Log { return n.logsOf(seed) })
	}
	n.MineGenerated(depth, blocks...)
	n.end = len(n.seeds) - 1
}

var transferTopic = evm.Topic("Transfer(address,address,uint256)")

// logsOf gives each transfer a transaction of its own, and an amount of 80 bits.
func (n *evmNode) logsOf(seed uint64) []evm.Log {
	random := rand.New(rand.NewPCG(seed, 0))
	logs := make([]evm.Log, n.perBlock)
	for i := range logs {
		var tx, amount [32]byte
		for at := 0; at < len(tx); at += 8 {
			binary.BigEndian.PutUint64(tx[at:], random.Uint64())
		}
		binary.BigEndian.PutUint16(amount[22:], uint16(random.Uint32()))
		binary.BigEndian.PutUint64(amount[24:], random.Uint64())
		from, to := n.holders[random.IntN(len(n.holders))], n.holders[random.IntN(len(n.holders))]
		logs[i] = evm.Log{Address: evm.Token, Topics: []string{transferTopic, from, to}, Data: amount[:], Tx: "0x" + hex.EncodeToString(tx[:])}
	}
	return logs
}

// A transfer is a row that every indexer must store.
type transfer struct {
	height, index int
	tx, from, to  string
	value         *big.Int
}

// String gives the columns of a layout.
func (t transfer) String() string {
	return fmt.Sprintf("%d %d %d %s %s %s %d", t.height, t.index, evm.GenesisTime+evm.BlockSeconds*t.height, t.tx, t.from, t.to, t.value)
}

// transfers yields those up to the end, in chain order.
func (n *evmNode) transfers() iter.Seq[transfer] {
	const padding = len("0x") + 24
	return func(yield func(transfer) bool) {
		for height := 1; height <= n.end; height++ {
			for index, l := range n.logsOf(n.seeds[height]) {
				if !yield(transfer{height, index, l.Tx, "0x" + l.Topics[1][padding:], "0x" + l.Topics[2][padding:], new(big.Int).SetBytes(l.Data)}) {
					return
				}
			}
		}
	}
}

// A checksum stands for some rows in any order. It is the sum of the first 32 bits of each row's MD5.
type checksum struct{ rows, sum int64 }

// add takes a row as its columns with spaces between them.
func (c *checksum) add(row string) {
	digest := md5.Sum([]byte(row))
	c.rows++
	c.sum += int64(binary.BigEndian.Uint32(digest[:]))
}

func (db *database) checksum(table, columns string) (c checksum) {
	sql := fmt.Sprintf("SELECT count(*), coalesce(sum(('x' || left(md5(concat_ws(' ', %s)), 8))::bit(32)::bigint), 0) FROM %s", columns, table)
	check(db.conn.QueryRow(db.ctx, sql).Scan(&c.rows, &c.sum))
	return c
}

func (n *evmNode) expected() (c checksum) {
	for t := range n.transfers() {
		c.add(t.String())
	}
	return c
}

func (n *evmNode) rows() (rows []string) {
	for t := range n.transfers() {
		rows = append(rows, t.String())
	}
	return rows
}

// config stores every transfer, with an index on the recipient. The text that follows it may go on with the stream's keys.
func (n *evmNode) config() string {
	return fmt.Sprintf(`
sources:
  eth: {type: evm, url: %q}
streams:
  transfers:
    source: eth
    end: %d
    events: {%s}
    indexes: [[to]]
`, n.url, n.end, transferEvent.Selector())
}

// following is config for a stream that has no end, and follows the head.
func (n *evmNode) following(poll time.Duration) string {
	return strings.NewReplacer(
		"type: evm,", fmt.Sprintf("type: evm, follow: latest, poll_interval: %s,", poll),
		fmt.Sprintf("    end: %d\n", n.end), "",
	).Replace(n.config())
}

// A layout says where an indexer keeps the transfers, and how to read a transfer's columns.
type layout struct{ table, columns string }

var ourTransfers = layout{"transfers", `_height, _index, extract(epoch FROM _time)::bigint, _tx, "from", "to", value`}

// measure counts the calls of a run, and then checks its transfers against the chain's.
func (n *evmNode) measure(stored layout, run func() result) result {
	before := n.AllCalls()
	r := run()
	r.calls = int64(n.AllCalls() - before)
	expect("the table", r.db.checksum(stored.table, stored.columns), n.expected())
	r.db.retire()
	return r
}

func (n *evmNode) ours(config string) result {
	return n.median(func() result {
		db := n.newDatabase()
		return n.measure(ourTransfers, func() result { return n.index(db, config) })
	})
}

func (n *evmNode) later(config string) func() result { return func() result { return n.ours(config) } }
