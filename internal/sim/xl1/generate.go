package xl1

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"time"

	"github.com/spf13/pflag"
)

// Options describe a generated chain of com.example.move payloads and transfers.
type Options struct {
	Seed                 uint64
	Blocks, Transactions int
	BlockTime            time.Duration
	Missing, Invalid     float64
	Faults               Faults
}

// Flags registers the options, and sets their defaults.
func (o *Options) Flags(flags *pflag.FlagSet) {
	flags.Uint64Var(&o.Seed, "seed", 1, "the same seed gives the same chain")
	flags.IntVar(&o.Blocks, "blocks", 1000, "blocks at the start")
	flags.IntVar(&o.Transactions, "transactions", 2, "transactions in each block, each with a move and a transfer")
	flags.DurationVar(&o.BlockTime, "block-time", 0, "pause between new blocks; 0 for a chain that stands still")
	flags.Float64Var(&o.Missing, "missing", 0, "share of the moves that the datalake lacks")
	flags.Float64Var(&o.Invalid, "invalid", 0, "share of the moves that have the wrong shape")
	flags.DurationVar(&o.Faults.Latency, "latency", 0, "delay of every answer")
	flags.IntVar(&o.Faults.RateLimit, "rate-limit", 0, "requests a second beyond which the answer is HTTP 429; 0 for no limit")
	flags.IntVar(&o.Faults.RetryAfter, "retry-after", 0, "seconds that HTTP 429 asks for in Retry-After; 0 for no such header")
	flags.Float64Var(&o.Faults.ErrorRate, "error-rate", 0, "share of the requests that get HTTP 503")
}

// silenceAllowed is how long the node may take over an answer before it drops the connection.
const silenceAllowed = 20 * time.Second

// Serve answers on the listener until ctx ends.
func Serve(ctx context.Context, listener net.Listener, o Options) error {
	if o.Blocks < 1 || o.Transactions < 0 || o.BlockTime < 0 {
		return errors.New("--blocks must be at least 1, and --transactions and --block-time must not be negative")
	}
	g := &generator{Options: o, random: rand.New(rand.NewPCG(o.Seed, 0))}
	g.node.SetFaults(o.Faults)
	g.fund()
	for i := 1; i < o.Blocks && ctx.Err() == nil; i++ {
		g.mine()
	}
	server := &http.Server{Handler: &g.node, ReadHeaderTimeout: time.Minute, WriteTimeout: silenceAllowed}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	for ticks := time.Tick(o.BlockTime); ; {
		select {
		case <-ticks:
			g.mine()
		case err := <-failed:
			return err
		case <-ctx.Done():
			return server.Close()
		}
	}
}

const players = 20

type generator struct {
	Options
	node   Node
	random *rand.Rand
	moves  int64
}

func player(n int) string { return fmt.Sprintf("%040x", 0xa000+n) }

func (g *generator) fund() {
	amounts := map[string]string{}
	for n := range players {
		amounts[player(n)] = "d3c21bcecceda1000000" // a million XL1
	}
	g.node.Mine(Transaction{From: ChainID, OnChain: []string{Transfer(ChainID, amounts, int64(uint32(g.Seed)))}})
}

func (g *generator) mine() {
	transactions := make([]Transaction, g.Transactions)
	for i := range transactions {
		g.moves++
		from, to := player(g.random.IntN(players)), player(g.random.IntN(players))
		amount := fmt.Sprintf("%016x", g.random.Uint64()>>4)
		tx := Transaction{From: from, OnChain: []string{Transfer(from, map[string]string{to: amount}, Epoch+g.moves)}}
		move := object{"schema": "com.example.move", "game": fmt.Sprintf("g%d", g.random.IntN(players)), "n": g.moves}
		if g.random.Float64() < g.Invalid {
			move["n"] = fmt.Sprint("move ", g.moves)
		}
		if g.random.Float64() < g.Missing {
			tx.Withheld = []string{encode(move)}
		} else {
			tx.OffChain = []string{encode(move)}
		}
		transactions[i] = tx
	}
	g.node.Mine(transactions...)
}
