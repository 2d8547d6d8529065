// Package replicas runs several daemons on one database, and stops, kills and freezes them.
package replicas

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/testkit"
)

const recipients = 7

// A fleet is a chain with some tokens, and a project with a stream for each, all of which feed one rollup.
// Each pair of streams has a source of its own, since a source runs on one replica.
type fleet struct {
	*testkit.Project
	t       *testing.T
	node    *evm.Node
	url     string
	streams int
}

func newFleet(t *testing.T, streams int) fleet {
	t.Parallel()
	node := evm.New(evm.Behaviour{})
	server := httptest.NewServer(node)
	t.Cleanup(server.Close)
	f := fleet{testkit.NewProject(t, ""), t, node, server.URL, streams}
	f.WriteFile("indexerd.yaml", f.config(""))
	f.mine()
	return f
}

func streamName(i int) string { return fmt.Sprintf("token_%02d", i) }

func sourceName(stream int) string { return fmt.Sprint("chain_", stream/2) }

func (f fleet) sources() int { return (f.streams + 1) / 2 }

// config returns the fleet's config, with more keys for each stream.
func (f fleet) config(more string) string {
	var sources, streams, inputs strings.Builder
	for i := range f.streams {
		if i%2 == 0 {
			fmt.Fprintf(&sources, "  %s: {type: evm, url: %q, poll_interval: 100ms}\n", sourceName(i), f.url)
		}
		fmt.Fprintf(&streams, "  %s: {source: %s, events: {address: %q, signature: %q}, %s}\n",
			streamName(i), sourceName(i), evm.Address(100+i), "Transfer(address indexed from, address indexed to, uint256 value)", more)
		fmt.Fprintf(&inputs, "    - {from: %s, by: {recipient: to}, sum: {total: value}, count: transfers}\n", streamName(i))
	}
	return fmt.Sprintf("sources:\n%sstreams:\n%srollups:\n  received:\n%s", &sources, &streams, &inputs)
}

func transfer(height, stream int) (recipient, amount int) {
	return (height + stream) % recipients, height*100 + stream
}

func (f fleet) height() int { return len(f.node.Blocks()) - 1 }

// mine adds a block with a transfer of each token.
func (f fleet) mine() {
	var logs []evm.Log
	for i := range f.streams {
		recipient, amount := transfer(f.height()+1, i)
		logs = append(logs, evm.Transfer(evm.Address(100+i), 1, recipient, amount))
	}
	f.node.Mine(logs...)
}

// keepMining grows the chain until stop is called.
func (f fleet) keepMining() (stop func()) {
	ctx, cancel := context.WithCancel(f.t.Context())
	var miner sync.WaitGroup
	miner.Go(func() {
		for source.Sleep(ctx, 150*time.Millisecond) == nil {
			f.mine()
		}
	})
	return func() { cancel(); miner.Wait() }
}

func (f fleet) start(args ...string) *testkit.Process {
	f.t.Helper()
	daemon := f.Start(args...)
	testkit.Eventually(f.t, "a replica to be ready", func() bool {
		code, _ := daemon.Get("/readyz")
		return code == http.StatusOK
	})
	return daemon
}

// waitForHeight waits until every table, and the rollup, has reached a height.
func (f fleet) waitForHeight(height int) {
	f.t.Helper()
	testkit.Eventually(f.t, fmt.Sprint("every stream to reach ", height), func() bool {
		return len(f.TryRows(fmt.Sprint("SELECT 1 FROM public_indexerd.heights WHERE checkpoint_height >= ", height))) == f.streams+1
	})
}

// waitForShares waits until a replica sees every job running, and the sources and the rollup evenly spread over so many owners.
func (f fleet) waitForShares(daemon *testkit.Process, owners int) {
	f.t.Helper()
	testkit.Eventually(f.t, fmt.Sprint("even shares for ", owners), func() bool {
		ownerOf := map[string]string{}
		for _, s := range daemon.Status().Streams {
			group := cmp.Or(s.Source, s.Name)
			ownerOf[group] = cmp.Or(ownerOf[group], s.Owner)
			if s.State != status.Running || s.Owner != ownerOf[group] {
				return false
			}
		}
		shares := map[string]int{}
		for _, owner := range ownerOf {
			shares[owner]++
		}
		counts := slices.Collect(maps.Values(shares))
		return len(counts) == owners && slices.Max(counts)-slices.Min(counts) <= 1
	})
}

// expectExact compares every table, and the rollup, with what was mined.
func (f fleet) expectExact() {
	f.t.Helper()
	f.waitForHeight(f.height())
	var totals, counts [recipients]int
	for i := range f.streams {
		var want []string
		for height := 1; height <= f.height(); height++ {
			recipient, amount := transfer(height, i)
			want = append(want, fmt.Sprintf("%d|%s|%d", height, evm.Address(recipient), amount))
			totals[recipient] += amount
			counts[recipient]++
		}
		f.expectRows(`SELECT _height, "to", value FROM `+streamName(i)+" ORDER BY 1", want)
	}
	var want []string
	for recipient, count := range counts {
		if count > 0 {
			want = append(want, fmt.Sprintf("%s|%d|%d", evm.Address(recipient), totals[recipient], count))
		}
	}
	f.expectRows("SELECT recipient, total, transfers FROM received ORDER BY 1", want)
}

func (f fleet) expectRows(sql string, want []string) {
	f.t.Helper()
	if got := f.Rows(sql); !slices.Equal(got, want) {
		f.t.Fatalf("%s:\n got %v\nwant %v", sql, got, want)
	}
}
