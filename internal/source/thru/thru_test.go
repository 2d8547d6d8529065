package thru

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/indexerd/indexerd/internal/config"
	sim "github.com/indexerd/indexerd/internal/sim/thru"
	"github.com/indexerd/indexerd/internal/sim/thru/thrutest"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/conformance"
	"github.com/indexerd/indexerd/internal/source/thru/abi"
)

const tokenABI = "../../../examples/thru-token/token.abi.yaml"

var (
	program = sim.Named("program")
	ours    = "program: " + program.String()
)

func newChain() *sim.Chain { return sim.NewChain(time.Unix(1_700_000_000, 0)) }

func must[T any](v T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

// tryOpen opens a stream such as "events: {…}" on a source with the given keys.
func tryOpen(t testing.TB, keys, stream string) (*chain, source.Feed, error) {
	t.Helper()
	cfg := must(config.Parse("indexerd.yaml", fmt.Appendf(nil, "sources: {thru: {type: thru, poll_interval: 5ms, %s}}\nstreams: {s: {source: thru, %s}}", keys, stream)))(t)
	transport := must(source.NewTransport(cfg.Sources[0], nil))(t)
	t.Cleanup(transport.Close)
	s, err := Driver.New(cfg.Sources[0], transport)
	if err != nil {
		return nil, nil, err
	}
	selector := source.Selector{Section: cfg.Streams[0].Events, Recall: func(ctx context.Context, _ string, fetch func(context.Context) ([]byte, error)) ([]byte, error) {
		return fetch(ctx)
	}}
	if state := cfg.Streams[0].State; state.Present() {
		selector.State, selector.Section = true, state
	}
	feed, err := s.Open(t.Context(), selector)
	return s.(*chain), feed, err
}

func open[F source.Feed](t testing.TB, keys, stream string) F {
	t.Helper()
	_, feed, err := tryOpen(t, keys, stream)
	return must(feed, err)(t).(F)
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got the error %v, want one with %q", err, part)
	}
}

func TestConformance(t *testing.T) {
	for name, switches := range map[string]sim.Switches{
		"later": {Lag: 7},
		"0.3.7": {Legacy: true, Lag: 7, BlockLead: 5, ShortPages: 40, EmptyPages: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			token := must(sim.NewToken(sim.Options{Slots: 160, Events: 3, Accounts: 50, SkipRate: 0.2}))(t)
			conformance.Test(t, Driver, fmt.Sprintf(`
sources: {thru: {type: thru, url: %q}}
streams:
  transfers: {source: thru, events: {program: %s, abi: %s, name: transfer}}
  calls: {source: thru, events: {kind: transaction, program: %[2]s, abi: %[3]s, name: transfer}}
  accounts: {source: thru, state: {program: %[2]s, abi: %[3]s, name: token_account}}
`, thrutest.Serve(t, token.Chain, switches).URL, sim.TokenProgram, tokenABI))
		})
	}
}

func TestMistakesNameTheirKey(t *testing.T) {
	const url = "url: 'http://127.0.0.1:1'"
	for _, c := range []struct{ keys, stream, want string }{
		{url, "events: {program: " + strings.ToLower(sim.TokenProgram) + "}", "events.program: the address"},
		{url, "events: {" + ours + ", name: transfer}", "events.abi: is needed"},
		{url, "events: {" + ours + ", abi: thru.go}", "is not a Thru ABI"},
		{url, "events: {" + ours + ", abi: " + tokenABI + ", name: Transfer}", `events.name: Event has no variant "Transfer"; did you mean "transfer"?`},
		{url, "events: {" + ours + ", abi: " + tokenABI + ", type: Transfr}", `events.type: token.abi.yaml has no type "Transfr"; did you mean "Transfer"?`},
		{url, "state: {" + ours + ", abi: ../../../examples/thru-order-book/book.abi.yaml}", "state.type: is needed"},
		{url, "state: {" + ours + ", abi: ../../../examples/thru-order-book/book.abi.yaml, type: Arena}", "Which accounts are of this type?"},
		{url, "state: {" + ours + ", address: {stream: markets}}", "column"},
		{url, "events: {" + ours + ", failed: true}", "events.failed: needs kind: transaction"},
		{url, "events: {" + ours + ", kind: block}", "events.kind"},
		{url, "events: {" + ours + ", kind: transaction, abi: ../../../examples/thru-order-book/book.abi.yaml}", "no instruction-root"},
		{url, "state: {" + ours + ", sizes: -1}", "state.sizes"},
		{url, "state: {" + ours + ", address: [abc]}", "state.address"},
		{url + ", page_size: 1001", "events: {" + ours + "}", "page_size: a Thru node allows at most 1000"},
	} {
		_, _, err := tryOpen(t, c.keys, c.stream)
		wantError(t, err, c.want)
	}
}

func TestTheFetchKeyIgnoresDecoding(t *testing.T) {
	info := func(keys string) source.Info {
		return open[source.Feed](t, "url: 'http://127.0.0.1:1'", "events: {"+ours+", abi: "+tokenABI+", "+keys+"}").Info()
	}
	transfer, burn, filtered := info("name: transfer"), info("name: burn"), info("name: burn, filter: event.call_idx == uint(0)")
	if transfer.FetchKey != burn.FetchKey || transfer.DecodeKey == burn.DecodeKey || filtered.FetchKey == burn.FetchKey {
		t.Errorf("got %+v", [][2]string{{transfer.FetchKey, transfer.DecodeKey}, {burn.FetchKey, burn.DecodeKey}, {filtered.FetchKey}})
	}
}

func TestScaffoldFromAFileAndFromEachManager(t *testing.T) {
	text := must(os.ReadFile(tokenABI))(t)
	own := sim.Named("manager")
	for name, c := range map[string]struct {
		manager sim.Key
		typed   bool
		keys    string
	}{
		"later": {sim.Manager, true, ""}, "later, before the type byte": {sim.Manager, false, ""},
		"0.3.7": {sim.LegacyManager, false, ""}, "the user's": {own, true, ", abi_manager: " + own.String()},
	} {
		t.Run(name, func(t *testing.T) {
			history := newChain()
			history.Add()
			chain, _, _ := tryOpen(t, "url: "+thrutest.Serve(t, history, sim.Switches{}).URL+c.keys, "events: {"+ours+"}")
			_, err := chain.Scaffold(t.Context(), source.Hints{Program: program.String()})
			wantError(t, err, "--abi")

			meta, content := sim.Publish(c.manager, program, text, c.typed)
			content.Compressed = true
			history.Add(sim.Tx{Writes: []sim.Account{meta, content}})
			for _, file := range []string{"", tokenABI} {
				scaffold := must(chain.Scaffold(t.Context(), source.Hints{Program: program.String(), ABI: file, Dir: "."}))(t)
				if n := len(scaffold.Streams); n != 10 || scaffold.Streams[2].Name != "transfer" || !scaffold.Streams[8].State {
					t.Fatalf("got %+v", scaffold.Streams)
				}
				if saved := scaffold.Files[scaffold.Streams[0].Selector[1][1]]; (string(saved) == string(text)) != (file == "") {
					t.Errorf("with the file %q, %d bytes are to be saved", file, len(saved))
				}
			}
			if got := must(chain.published(t.Context(), abi.Import{Address: meta.Address.String(), Target: "abi-meta"}))(t); string(got) != string(text) {
				t.Errorf("through the meta account, got %d bytes", len(got))
			}
		})
	}
}

// This program's authors find their ABI at that address on betanet.
func TestAKnownABIAddress(t *testing.T) {
	c, _, _ := tryOpen(t, "url: 'http://127.0.0.1:1'", "events: {"+ours+"}")
	keys := must(c.abiAccounts(t.Context(), abi.Import{Address: "taLnTXq4qblEsC-HkN4QG35Lp72Vnle8gk8UkiAtASymFD"}))(t)
	if got := abi.Address(keys[0]); got != "taPciIseW9AzTnNaB6VJyhHkiOwEDfZYwUbdPdfvbvUQuS" {
		t.Errorf("got %s", got)
	}
}

func TestAnOldABIHeaderMayBeginWithTheTypeByte(t *testing.T) {
	_, content := sim.Publish(sim.LegacyManager, program, []byte("abi: {}"), false)
	content.Data[0] = 2
	if text, ok := abiText(content.Data); !ok || string(text) != "abi: {}" {
		t.Errorf("got %q, %v", text, ok)
	}
	if text, ok := abiText(append(content.Data, 0)); ok {
		t.Errorf("an account of another size gave %q", text)
	}
}

func TestATypeAloneSelectsItsSize(t *testing.T) {
	for keys, want := range map[string]error{
		"type: Holding": source.ErrSkip, "type: Holding, sizes: any": nil, "type: Holding, sizes: 115": nil, "type: Account": nil,
	} {
		f := open[*accountFeed](t, "url: 'http://127.0.0.1:1'", "state: {"+ours+", abi: "+tokenABI+", "+keys+"}")
		for size, want := range map[int]error{73: nil, 115: want} {
			if _, err := f.Decode(source.Raw{Key: string(program[:]), Data: make([]byte, 3+size)}); !errors.Is(err, want) {
				t.Errorf("with %s, %d bytes gave %v, want %v", keys, size, err, want)
			}
		}
	}
}
