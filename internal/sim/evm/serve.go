package evm

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/indexerd/indexerd/internal/source"
)

// Token is the ERC-20 contract of a generated chain.
const Token = "0x1111111111111111111111111111111111111111"

// Options describe a generated chain of ERC-20 transfers, in which no balance but the zero address's is negative.
type Options struct {
	Behaviour
	Seed                  uint64
	Blocks, Logs, Holders int
	// Live is the pause between new blocks, or 0 for a chain that stands still.
	Live time.Duration
	// ReorgEvery makes every so-manyth new block replace the one before it.
	ReorgEvery int
}

// Flags binds the options, and sets their defaults.
func (o *Options) Flags(flags *pflag.FlagSet) {
	flags.Uint64Var(&o.Seed, "seed", 1, "the same seed gives the same chain")
	flags.IntVar(&o.Blocks, "blocks", 1000, "blocks at the start")
	flags.IntVar(&o.Logs, "logs", 10, "transfers in each block")
	flags.IntVar(&o.Holders, "holders", 1000, "addresses that hold the token")
	flags.DurationVar(&o.Live, "live", time.Second, "pause between new blocks; 0 adds none")
	flags.IntVar(&o.ReorgEvery, "reorg-every", 0, "replace the newest block after this many; 0 never does")
	flags.Int64Var(&o.ChainID, "chain-id", 31337, "the chain's id")
	flags.Int64Var(&o.Finality, "finality", 4, "how far the finalized block is below the head")
	flags.DurationVar(&o.Latency, "latency", 0, "delay of each request")
	flags.IntVar(&o.MaxBlocks, "max-blocks", 0, "refuse log queries over more blocks")
	flags.IntVar(&o.MaxLogs, "max-logs", 0, "refuse log queries with more results")
	flags.IntVar(&o.MaxCalls, "max-calls", 0, "refuse batches of more calls")
	flags.IntVar(&o.SilentCap, "silent-cap", 0, "cut log answers at so many logs, without an error")
	flags.Int64Var(&o.PrunedBelow, "pruned-below", 0, "leave out the logs and receipts below this block, without an error")
	flags.BoolVar(&o.NoTimestamps, "no-timestamps", false, "leave blockTimestamp out of logs")
}

// Serve answers on a listener until ctx ends.
func Serve(ctx context.Context, listener net.Listener, o Options) error {
	if o.Holders < 1 || o.Logs < 0 || o.Finality < 0 || o.ReorgEvery > 0 && o.Finality == 0 {
		return errors.New("--holders must be at least 1, --logs and --finality at least 0, and --finality above 0 with --reorg-every")
	}
	node := New(o.Behaviour)
	token := ledger{random: rand.New(rand.NewPCG(o.Seed, 0)), balances: make([]int, o.Holders+1)}
	for range o.Blocks {
		node.Mine(token.transfers(o.Logs)...)
	}
	server := &http.Server{Handler: node, ReadHeaderTimeout: time.Minute}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	go func() {
		for mined := 1; o.Live > 0 && source.Sleep(ctx, o.Live) == nil; mined++ {
			logs := token.transfers(o.Logs)
			if blocks := node.Blocks(); o.ReorgEvery > 0 && mined%o.ReorgEvery == 0 && len(blocks) > 1 {
				// As on a real chain, the orphan's transactions come back in a later block.
				node.Reorg(1, nil, slices.Concat(blocks[len(blocks)-1].Logs, logs))
			} else {
				node.Mine(logs...)
			}
		}
	}()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

type ledger struct {
	random *rand.Rand
	// balances go by the number of an Address. Tokens are minted from 0.
	balances []int
}

func (l ledger) transfers(count int) []Log {
	logs := make([]Log, count)
	for i := range logs {
		from, to := l.random.IntN(len(l.balances)), 1+l.random.IntN(len(l.balances)-1)
		amount := 1 + l.random.IntN(1e9)
		if l.balances[from] < amount {
			from = 0
		}
		l.balances[from] -= amount
		l.balances[to] += amount
		logs[i] = Transfer(Token, from, to, amount)
	}
	return logs
}
