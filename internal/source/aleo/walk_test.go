package aleo_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"testing"

	sim "github.com/indexerd/indexerd/internal/sim/aleo"
	"github.com/indexerd/indexerd/internal/source"
)

const unlimited = 1 << 20

var hosted = sim.Faults{Hosted: true, Rate: unlimited}

// walkAll reads a range as a stream does, and checks that the batches join.
func walkAll(t *testing.T, c client, feed source.Feed, from, to int64) (all source.Batch, err error) {
	t.Helper()
	must(c.Head(t.Context()))(t)
	info := feed.Info()
	for next := from; next <= to; next = all.Seal.Height + 1 {
		request := source.Request{From: next, To: min(to, next-next%info.Page+info.Page-1), Final: true, First: next == from}
		batch, err := feed.(source.Fetcher).Fetch(t.Context(), request)
		if err != nil {
			return all, err
		}
		if err := batch.Validate(request, info); err != nil || next > from && batch.Parent != all.Seal.Hash {
			t.Fatalf("the batch from %d does not join: %v", next, err)
		}
		all.Seal, all.Records, all.Writes = batch.Seal, append(all.Records, batch.Records...), append(all.Writes, batch.Writes...)
	}
	return all, nil
}

// market is a chain on which the money market is called about once in so many blocks.
func market(seed uint64, blocks, every int64) *sim.Node {
	node := sim.NewNode(seed)
	generator := sim.NewGenerator(node, 5)
	generator.MarketEvery = every
	generator.Mine(blocks, 0.02)
	return node
}

const marketCalls = "start: 0, events: {program: money_market.aleo}"

func TestEveryRouteGivesTheSameRecords(t *testing.T) {
	for seed := range uint64(6) {
		r := rand.New(rand.NewPCG(seed, 0))
		node := market(seed, 3000+r.Int64N(2000), []int64{4, 70, 600}[seed%3])
		from, to := r.Int64N(400), node.Skip(0)-r.Int64N(200)
		for _, stream := range []string{marketCalls, "start: 0, state: {program: money_market.aleo, name: positions}"} {
			read := func(faults sim.Faults, options string) source.Batch {
				node.SetFaults(faults)
				c := connectWith(t, options, serve(t, node)+"/v2/testnet")
				return must(walkAll(t, c, c.open(stream), from, to))(t)
			}
			want := read(sim.Faults{Without: []string{"transactions", "hashes"}}, "")
			for name, got := range map[string]source.Batch{
				"all routes": read(sim.Faults{}, ""), "hosted": read(hosted, ""), "call list": read(hosted, "call_list: true"),
				"no hashes": read(sim.Faults{Without: []string{"hashes"}}, "page_size: 7"),
			} {
				if len(want.Records) == 0 || !reflect.DeepEqual(got, want) {
					t.Errorf("seed %d, %s, %s: got %d records to %v, want %d to %v", seed, name, stream, len(got.Records), got.Seal, len(want.Records), want.Seal)
				}
			}
		}
	}
}

func TestABusyProgramTakesNoMoreRequestsThanWholeBlocks(t *testing.T) {
	const blocks = 8000
	node := market(1, blocks, 10)
	for _, faults := range []sim.Faults{{}, hosted} {
		node.SetFaults(faults)
		c, before := connectTo(t, node), node.Traffic().Requests
		must(walkAll(t, c, c.open(marketCalls), 0, blocks))(t)
		const probes = 12
		if got := node.Traffic().Requests - before; got > blocks/50+probes {
			t.Errorf("%+v: %d requests", faults, got)
		}
	}
}

// editing changes the queries of the requests for a route.
func editing(node http.Handler, route string, edit func(start, end int) (int, int)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		start, _ := strconv.Atoi(r.URL.Query().Get("start"))
		end, _ := strconv.Atoi(r.URL.Query().Get("end"))
		if strings.HasSuffix(r.URL.Path, route) && end-start > 1 {
			start, end = edit(start, end)
			r.URL.RawQuery = url.Values{"start": {fmt.Sprint(start)}, "end": {fmt.Sprint(end)}}.Encode()
		}
		node.ServeHTTP(w, r)
	})
}

func TestAShortOrShiftedRangeIsNeverBelieved(t *testing.T) {
	for message, edit := range map[string]func(start, end int) (int, int){
		"an element for each height":   func(start, end int) (int, int) { return start, end - 1 },
		"disagree on the transactions": func(start, end int) (int, int) { return start + 1, end + 1 },
	} {
		t.Run(message, func(t *testing.T) {
			t.Parallel()
			node := market(1, 1000, 100)
			node.SetFaults(hosted)
			c := connectTo(t, editing(node, "/blocks/transactions", edit))
			_, err := walkAll(t, c, c.open(marketCalls), 0, 799)
			wantError(t, err, message)
		})
	}
}

func TestANodeThatLagsGivesNoEmptyRange(t *testing.T) {
	t.Parallel()
	node := market(1, 1000, 100)
	node.SetFaults(sim.Faults{Lag: 700})
	c := connectTo(t, node)
	_, err := walkAll(t, c, c.open(marketCalls), 320, 479)
	wantError(t, err, "does not exist")
}

func TestOnlyARepeatedRefusalMeansThatARouteIsMissing(t *testing.T) {
	const padding = 10_000
	for _, c := range []struct {
		code        int
		times       int64
		wholeBlocks bool
	}{
		{http.StatusInternalServerError, 1, false}, {http.StatusBadGateway, 1, false}, {http.StatusServiceUnavailable, always, true},
		{http.StatusInternalServerError, always, true}, {http.StatusForbidden, always, true}, {http.StatusOK, always, true},
	} {
		node := market(1, 1000, 300)
		node.SetFaults(sim.Faults{Padding: padding})
		client := connectTo(t, failing(node, "/blocks/transactions", c.times, c.code, "<html>"))
		must(walkAll(t, client, client.open(marketCalls), 0, 799))(t)
		if got := node.Traffic().Bytes > 800*padding; got != c.wholeBlocks {
			t.Errorf("%d answers with %d: read %d bytes", c.times, c.code, node.Traffic().Bytes)
		}
	}
}
