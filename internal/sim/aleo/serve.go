package aleo

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
)

// Options shape a generated chain, or name recorded blocks to serve in its place.
type Options struct {
	Seed     uint64
	Blocks   int64
	Density  float64
	Accounts int
	Quiet    int64
	Live     time.Duration
	Replay   string
	Network  string
	Faults   Faults
}

// Flags binds o to flags, and sets its defaults.
func (o *Options) Flags(flags *pflag.FlagSet) {
	flags.Uint64Var(&o.Seed, "seed", 1, "seed of the generated chain")
	flags.Int64Var(&o.Blocks, "blocks", 2000, "blocks to begin with")
	flags.Float64Var(&o.Density, "density", 0.5, "transactions a block, on average")
	flags.IntVar(&o.Accounts, "accounts", 50, "accounts that send transactions")
	flags.Int64Var(&o.Quiet, "quiet", 0, "call money_market.aleo only about once in this many blocks")
	flags.DurationVar(&o.Live, "live", time.Second, "pause between new blocks; 0 adds none")
	flags.StringVar(&o.Replay, "replay", "", "directory of real blocks as .json files, to serve at their own heights instead")
	flags.StringVar(&o.Network, "network", "testnet", "the network whose blocks --replay takes")
	flags.IntVar(&o.Faults.Padding, "padding", 0, "bytes of consensus data a block; real ones have about 400000")
	flags.DurationVar(&o.Faults.Latency, "latency", 0, "delay of each answer")
	flags.IntVar(&o.Faults.ThrottleEvery, "throttle-every", 0, "answer every Nth request with a rate limit")
	flags.IntVar(&o.Faults.TruncateEvery, "truncate-every", 0, "cut every Nth answer short")
	flags.Int64Var(&o.Faults.Lag, "lag", 0, "report a head this many blocks above what can be read")
	flags.BoolVar(&o.Faults.Legacy, "legacy", false, "answer as snarkOS 3 does")
	flags.IntVar(&o.Faults.Rate, "rate", 0, "requests allowed a second; snarkOS allows 10")
	flags.BoolVar(&o.Faults.Hosted, "hosted", false, "answer as Provable's API does: 5 requests a second, a call list, no headers or hashes by range")
	flags.StringSliceVar(&o.Faults.Without, "without", nil, "routes that the node lacks: "+strings.Join(Routes, ", "))
	flags.BoolVar(&o.Faults.Listing, "listing", false, "let anyone list a mapping, as a development node does")
	flags.Int64Var(&o.Faults.ListLag, "list-lag", 0, "blocks by which the call list of --hosted trails the chain")
	flags.BoolVar(&o.Faults.FlatList, "flat-list", false, "leave the calls that programs make out of the call list")
}

// Serve runs a node until ctx ends. Its base URL ends in /v2/testnet, unless it replays another network.
func Serve(ctx context.Context, listener net.Listener, o Options) error {
	node, err := o.node(ctx)
	if err != nil {
		return err
	}
	node.SetFaults(o.Faults)
	server := &http.Server{Handler: node, ReadHeaderTimeout: time.Minute}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (o Options) node(ctx context.Context) (*Node, error) {
	for _, route := range o.Faults.Without {
		if !slices.Contains(Routes, route) {
			return nil, fmt.Errorf("--without: there is no route %q; %s", route, config.Suggest(route, Routes))
		}
	}
	if o.Replay != "" {
		return Replay(o.Replay, o.Network)
	}
	if o.Accounts < 1 || o.Density < 0 {
		return nil, errors.New("--accounts must be at least 1, and --density at least 0")
	}
	node := NewNode(o.Seed)
	generator := NewGenerator(node, o.Accounts)
	generator.MarketEvery = o.Quiet
	generator.Mine(o.Blocks-node.head, o.Density)
	go func() {
		for o.Live > 0 && source.Sleep(ctx, o.Live) == nil {
			generator.Mine(1, o.Density)
		}
	}()
	return node, nil
}
