package aleo_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/indexerd/indexerd/internal/config"
	sim "github.com/indexerd/indexerd/internal/sim/aleo"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/aleo"
	"github.com/indexerd/indexerd/internal/source/conformance"
	"github.com/indexerd/indexerd/internal/value"
)

func must[T any](v T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

func serve(t testing.TB, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func generated(blocks int64) *sim.Node {
	node := sim.NewNode(1)
	sim.NewGenerator(node, 5).Mine(blocks, 0.5)
	return node
}

// A client is a source, with a directory for the files that selectors name.
type client struct {
	source.Source
	t   testing.TB
	dir string
}

func (c client) parse(url, options, stream string) *config.Config {
	text := fmt.Sprintf("sources: {aleo: {type: aleo, url: [%s], %s}}\nstreams: {s: {source: aleo, %s}}", url, options, stream)
	return must(config.Parse(filepath.Join(c.dir, "indexerd.yaml"), []byte(text)))(c.t)
}

func connect(t testing.TB, urls ...string) client { return connectWith(t, "", urls...) }

func connectWith(t testing.TB, options string, urls ...string) client {
	c := client{t: t, dir: t.TempDir()}
	cfg := c.parse(`"`+strings.Join(urls, `", "`)+`"`, options, "events: {program: credits.aleo}").Sources[0]
	transport := must(source.NewTransport(cfg, nil))(t)
	t.Cleanup(transport.Close)
	c.Source = must(aleo.Driver.New(cfg, transport))(t)
	return c
}

func connectTo(t testing.TB, node http.Handler) client {
	return connect(t, serve(t, node)+"/v2/testnet")
}

func (c client) tryOpen(stream string) (source.Feed, error) {
	s := c.parse("http://localhost", "", stream).Streams[0]
	selector := source.Selector{Section: s.Events, HasStart: s.Start != ""}
	if s.State.Present() {
		selector.State, selector.Section = true, s.State
	}
	selector.Recall = func(ctx context.Context, _ string, fetch func(context.Context) ([]byte, error)) ([]byte, error) {
		return fetch(ctx)
	}
	return c.Open(c.t.Context(), selector)
}

func (c client) open(stream string) source.Feed {
	c.t.Helper()
	return must(c.tryOpen(stream))(c.t)
}

func fetch(t testing.TB, feed source.Feed, from, to int64) (source.Batch, error) {
	return feed.(source.Fetcher).Fetch(t.Context(), source.Request{From: from, To: to, Final: true})
}

func wantError(t *testing.T, err error, message string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), message) {
		t.Errorf("got %v, want an error with %q", err, message)
	}
}

func TestConformance(t *testing.T) {
	for name, faults := range map[string]sim.Faults{"sound": {Padding: 10_000}, "hosted": hosted, "legacy": {Legacy: true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			node := generated(400)
			node.SetFaults(faults)
			conformance.Test(t, aleo.Driver, fmt.Sprintf(`
sources:
  aleo: {type: aleo, url: %s/testnet}
streams:
  transfers: {source: aleo, events: {program: credits.aleo, name: transfer_public}}
  market: {source: aleo, events: {program: money_market.aleo, rejected: true}}
  positions: {source: aleo, state: {program: money_market.aleo, name: positions}}
  reserves: {source: aleo, state: {program: money_market.aleo, name: reserves, keys: [9field]}}
`, serve(t, node)))
		})
	}
}

func TestEveryDialectOfErrorIsRetried(t *testing.T) {
	for _, c := range []struct {
		base   string
		legacy bool
	}{{"/v2/testnet", false}, {"/v1/testnet", false}, {"/testnet", true}} {
		t.Run(c.base, func(t *testing.T) {
			t.Parallel()
			node := generated(49)
			url := serve(t, node) + c.base
			const transfers = "events: {program: credits.aleo, name: transfer_public}"
			want := must(fetch(t, connect(t, url).open(transfers), 0, 49))(t)

			// Five failures of any other kind would end the attempt.
			for _, script := range [][]sim.Faults{slices.Repeat([]sim.Faults{{ThrottleEvery: 1}}, 5), {{TruncateEvery: 1}, {Lag: 20}}} {
				var requests atomic.Int64
				flaky := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					faults := append(script, sim.Faults{})[requests.Add(1)-1]
					faults.Legacy = c.legacy
					node.SetFaults(faults)
					node.ServeHTTP(w, r)
				}))
				if got := must(fetch(t, connect(t, flaky+c.base).open(transfers), 0, 49))(t); !reflect.DeepEqual(got, want) {
					t.Errorf("got %v with %d records, want %v with %d", got.Seal, len(got.Records), want.Seal, len(want.Records))
				}
			}
		})
	}
}

func TestAWrongAnswerIsNeverARange(t *testing.T) {
	block := func(height int, parent, rest string) string {
		return fmt.Sprintf(`{"block_hash":"h%d","previous_hash":%q,"header":{"metadata":{"height":%[1]d}}%[3]s}`, height, parent, rest)
	}
	const empty = `,"transactions":[]`
	for message, body := range map[string]string{
		"only 0":        "[]",
		"only 1":        "[" + block(1, "h0", empty) + "]",
		"out of turn":   "[" + block(1, "h0", empty) + "," + block(3, "h1", empty) + "]",
		"does not link": "[" + block(1, "h0", empty) + "," + block(2, "other", empty) + "]",
		"lacks":         "[" + block(1, "h0", empty) + "," + block(2, "h1", "") + "]",
		"HTTP 200":      "<html>",
	} {
		t.Run(message, func(t *testing.T) {
			t.Parallel()
			c := connectTo(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) }))
			_, err := fetch(t, c.open("events: {program: credits.aleo}"), 1, 2)
			wantError(t, err, message)
		})
	}
}

func TestAURLWithoutTheNetworkIsExplained(t *testing.T) {
	url := serve(t, generated(0))
	for _, base := range []string{url, url + "/v2"} {
		c := connect(t, base)
		_, identity := c.Identity(t.Context())
		_, start := c.tryOpen("events: {program: money_market.aleo}")
		_, text := c.tryOpen("start: 0, events: {program: money_market.aleo, name: deposit}")
		_, market := c.Source.(source.Scaffolder).Scaffold(t.Context(), source.Hints{Program: sim.MoneyMarket})
		_, credits := c.Source.(source.Scaffolder).Scaffold(t.Context(), source.Hints{Program: "credits.aleo"})
		for _, err := range []error{identity, start, text, market, credits} {
			wantError(t, err, "the url of the node at "+url+" must end in the network's name")
			if strings.Contains(fmt.Sprint(err), "is deployed") {
				t.Errorf("the program is blamed: %v", err)
			}
		}
	}
}

func TestFailoverRefusesAnotherChain(t *testing.T) {
	first := http.NewServeMux()
	first.Handle("/testnet/blocks", sim.NewNode(1)) // and no head
	c := connect(t, serve(t, first)+"/testnet", serve(t, sim.NewNode(2))+"/testnet")
	must(c.Identity(t.Context()))(t)
	_, err := c.Head(t.Context())
	wantError(t, err, "list only nodes of one chain")
}

func TestStreamsShareBlocksHoweverTheyCutThem(t *testing.T) {
	node := generated(60)
	c := connectTo(t, node)
	must(c.Head(t.Context()))(t)
	var streams sync.WaitGroup
	for _, name := range []string{"join", "split", "fee_public", "transfer_public"} {
		feed := c.open("events: {program: credits.aleo, name: " + name + "}")
		streams.Go(func() {
			if _, err := fetch(t, feed, 0, 49); err != nil {
				t.Error(err)
			}
		})
	}
	streams.Wait()
	must(fetch(t, c.open("state: {program: money_market.aleo, name: reserves}"), 7, 31))(t)
	if got := node.Requests("blocks"); got != 1 {
		t.Errorf("%d requests for one page", got)
	}
}

func TestSelectorMistakesNameTheFix(t *testing.T) {
	c := connectTo(t, generated(0))
	const positions = "state: {program: money_market.aleo, name: positions, "
	for stream, message := range map[string]string{
		"events: {program: credits}":                                    "followed by .aleo",
		"events: {program: credits.aleo, name: transfer_publik}":        `did you mean "transfer_public"`,
		"events: {program: absent.aleo}":                                "check that absent.aleo is deployed",
		"state: {program: money_market.aleo, name: reserve}":            `did you mean "reserves"`,
		"state: {program: money_market.aleo, name: reserves, keys: 5}":  "the mapping's key is field",
		positions + "triggers: [{name: deposit, key: inputs.0}]}":       "is not a public value of the type { account: address, asset: field }",
		positions + "triggers: [{name: deposit, key: inputs.2}]}":       "has 2 elements",
		positions + "triggers: [{name: deposit, key: [id, id, id]}]}":   "one for each member",
		positions + "triggers: [{name: deposits, key: inputs.0}]}":      `did you mean "deposit"`,
		"events: {program: credits.aleo, name: join, abi: absent.aleo}": "does not exist",
	} {
		_, err := c.tryOpen(stream)
		wantError(t, err, message)
	}
}

func TestTypesComeFromFilesWithoutANode(t *testing.T) {
	c := connectTo(t, http.NotFoundHandler())
	for name, text := range map[string]string{
		"main.aleo":         "\uFEFFimport base.aleo;\r\nprogram a.aleo;\r\nfunction f:\r\n input r0 as base.aleo/S.public;\r\n",
		"imports/base.aleo": "program base.aleo; struct S: n as u32;",
	} {
		path := filepath.Join(c.dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	shape := c.open("start: 0, events: {program: a.aleo, name: f, abi: main.aleo}").Info().Shape
	if got := must(shape.At(value.Path{"inputs", "0", "n"}))(t); got.Kind != value.Bigint {
		t.Errorf("a u32 is a %s", got.Kind)
	}
	_, err := c.tryOpen("start: 0, events: {program: b.aleo, name: f, abi: main.aleo}")
	wantError(t, err, "the text is of a.aleo, not of b.aleo")
}

func TestTheStartIsTheFirstDeployment(t *testing.T) {
	node := sim.NewNode(1)
	node.Skip(70)
	deploy := sim.Tx{Deploy: "program a.aleo; mapping m: key as u8.public; value as u8.public; function f:"}
	first := node.Mine(deploy)
	node.Mine(deploy)
	c := connectTo(t, node)
	if got := c.open("events: {program: a.aleo}").Info().Start; got != first {
		t.Errorf("the start is %d, want %d", got, first)
	}
	var got []string
	for _, p := range must(c.Source.(source.Scaffolder).Scaffold(t.Context(), source.Hints{Program: "a.aleo"}))(t).Streams {
		got = append(got, fmt.Sprintln(p.State, p.Start, p.Selector))
	}
	if want := "false 71 [[program a.aleo] [name f]]\ntrue 71 [[program a.aleo] [name m]]\n"; strings.Join(got, "") != want {
		t.Errorf("proposed %q", got)
	}
}

// BenchmarkFetch sets reading pages of real blocks beside downloading them and throwing them away.
func BenchmarkFetch(b *testing.B) {
	text := recorded(b, "blocks/testnet-12618649.json")
	authority := text[strings.Index(text, `"authority"`):strings.Index(text, `"ratifications":`)]
	var blocks []string
	for height := range 50 {
		blocks = append(blocks, fmt.Sprintf(`{"block_hash":"h","previous_hash":"h","header":{"metadata":{"height":%d}},%s"transactions":[]}`, height, authority))
	}
	page := []byte("[" + strings.Join(blocks, ",") + "]")
	url := serve(b, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(page) }))
	b.Run("download", func(b *testing.B) {
		for b.SetBytes(int64(len(page))); b.Loop(); {
			response, err := http.Get(url)
			if err != nil {
				b.Fatal(err)
			}
			must(io.Copy(io.Discard, response.Body))(b)
			response.Body.Close()
		}
	})
	b.Run("fetch", func(b *testing.B) {
		for b.SetBytes(int64(len(page))); b.Loop(); {
			must(fetch(b, connect(b, url).open("events: {program: credits.aleo}"), 0, 49))(b)
		}
	})
}
