package plugin_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/indexerd/indexerd/api/gen/pluginv1"
	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/conformance"
	"github.com/indexerd/indexerd/internal/source/plugin"
	"github.com/indexerd/indexerd/internal/testkit"
)

func TestEveryKindOfFeedConforms(t *testing.T) {
	conformance.Test(t, plugin.Driver, fmt.Sprintf(`
sources:
  p: {type: plugin, url: [%q, %q]}
streams:
  plain: {source: p, events: {}}
  custom: {source: p, events: {is: [custom, late]}}
  changes: {source: p, state: {is: [changes, late]}}
  snapshots: {source: p, state: {is: [snapshots, custom]}}
  both: {source: p, state: {is: [snapshots, changes]}}
`, newFake(t, nil).url, newFake(t, nil).url))
}

func on[Response any](change func(*Response)) func(any) error {
	return func(response any) error {
		if r, ok := response.(*Response); ok {
			change(r)
		}
		return nil
	}
}

// use does with a plugin what a stream does, and returns the first error.
func use(t *testing.T, f *fake, selector string) error {
	src, feed, err := open(t, "url: "+f.url, selector)
	if err != nil {
		return err
	}
	if _, err := src.Head(t.Context()); err != nil {
		return err
	}
	if mirror, ok := feed.(source.Mirror); ok {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		return mirror.Mirror(ctx, conformance.NewReplica())
	}
	batch, err := feed.(source.Fetcher).Fetch(t.Context(), source.Request{From: 1, To: 10})
	if err != nil {
		return err
	}
	if _, err := feed.(source.Completer).Complete(t.Context(), batch.Records); err != nil {
		return err
	}
	_, err = source.DecodeAll(t.Context(), feed, batch.Records)
	return err
}

func TestABreachOfTheContractIsAnError(t *testing.T) {
	const plain, custom, changes, snapshots = "events: {}", "events: {is: custom}", "state: {is: changes}", "state: {is: snapshots}"
	decodesTo := func(text string) func(any) error {
		return on(func(r *pb.DecodeResponse) { r.Results[0].Outcome = &pb.Decoded_Json{Json: text} })
	}
	for _, c := range []struct {
		want, selector string
		tamper         func(any) error
	}{
		{"final height is 41", plain, on(func(r *pb.HeadResponse) { r.Final++ })},
		{`did you mean "numeric"`, plain, on(func(r *pb.OpenResponse) { r.Shape = `{"n": "numerik"}` })},
		{"must name one type", plain, on(func(r *pb.OpenResponse) { r.Shape = `[]` })},
		{"which it already has", plain, on(func(r *pb.OpenResponse) { r.Needs = []string{"x"} })},
		{"changes, snapshots or both", "state: {}", nil},
		{"out of order", plain, on(func(r *pb.FetchResponse) { slices.Reverse(r.Records) })},
		{"out of range", plain, on(func(r *pb.FetchResponse) { r.Records[9].Height++ })},
		{"ends at height 0", plain, on(func(r *pb.FetchResponse) { r.Through = 0 })},
		{"no parent hash", plain, on(func(r *pb.FetchResponse) { r.ParentHash = "" })},
		{"Unix milliseconds", plain, on(func(r *pb.FetchResponse) { r.Records[0].TimeMs = 1 << 60 })},
		{"not JSON", plain, on(func(r *pb.FetchResponse) { r.Records[0].Data = []byte("{") })},
		{"never deleted", plain, on(func(r *pb.FetchResponse) { r.Records[0].Deleted = true })},
		{"needs a key", changes, on(func(r *pb.FetchResponse) { r.Records[0].Key = "" })},
		{"not asked for", plain, on(func(r *pb.CompleteResponse) { r.Records[0].Index++ })},
		{"9 results for 10", custom, on(func(r *pb.DecodeResponse) { r.Results = r.Results[1:] })},
		{"none of json", custom, on(func(r *pb.DecodeResponse) { r.Results[0].Outcome = nil })},
		{"does not look like", custom, decodesTo(`{"n": 1}`)},
		{`n: text "many" is not a number`, custom, decodesTo(`{"data": {"n": "many"}}`)},
		{`no part "m"`, custom, decodesTo(`{"data": {"m": 1}}`)},
		{"twice", snapshots, on(func(r *pb.SnapshotResponse) { r.NextCursor = "." })},
		{"has no hash", snapshots, on(func(r *pb.SnapshotResponse) { r.Hash = "" })},
		{"out of range", snapshots, on(func(r *pb.SnapshotResponse) { r.Records[0].Height = 41 })},
	} {
		err := use(t, newFake(t, c.tamper), c.selector)
		if err == nil || !strings.Contains(err.Error(), c.want) || !source.Classify(err).Permanent {
			t.Errorf("got %v, want a permanent error with %q", err, c.want)
		}
	}
}

func TestWhatARestartMayCureIsRetried(t *testing.T) {
	for _, c := range []struct {
		want, selector string
		tamper         func(any) error
	}{
		{"decode_key is", "events: {is: custom}", on(func(r *pb.DecodeResponse) { r.DecodeKey = "2" })},
		{"fetch_key is", "events: {}", on(func(r *pb.FetchResponse) { r.FetchKey = "2" })},
		{"only 40 is final", "state: {is: snapshots}", on(func(r *pb.SnapshotResponse) { r.Height++ })},
		{`Open failed with Internal: "\x1b[2J"`, "events: {}", func(any) error { return status.Error(codes.Internal, "\x1b[2J") }},
	} {
		err := use(t, newFake(t, c.tamper), c.selector)
		if err == nil || !strings.Contains(err.Error(), c.want) || source.Classify(err).Permanent {
			t.Errorf("got %v, want a retryable error with %q", err, c.want)
		}
	}
}

func TestMistakesPointAtTheConfig(t *testing.T) {
	refusing := newFake(t, func(any) error { return status.Error(codes.InvalidArgument, "no such event") })
	unlinked := newFake(t, on(func(r *pb.OpenResponse) { r.Linked = false }))
	for keys, want := range map[string]string{
		"timeout: 1s":                          "either a command",
		"command: x, url: " + refusing.url:     "either a command",
		"env: {A: b}, url: " + refusing.url:    "only a command",
		"comand: x":                            `did you mean "command"`,
		"url: " + refusing.url:                 "no such event",
		"follow: latest, url: " + unlinked.url: "reorg would go unnoticed",
	} {
		_, _, err := open(t, keys, "events: {}")
		if _, ok := errors.AsType[*config.Error](err); !ok || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want a config error with %q", keys, err, want)
		}
	}
}

func TestFailoverStaysOnOneChain(t *testing.T) {
	first := newFake(t, func(response any) error {
		if _, ok := response.(*pb.HeadResponse); ok {
			return status.Error(codes.PermissionDenied, "no")
		}
		return nil
	})
	other := newFake(t, on(func(r *pb.IdentityResponse) { r.Identity = "other" }))
	src, _, err := open(t, fmt.Sprintf("url: [%q, %q]", first.url, other.url), "events: {}")
	must(t, err)
	if _, err := src.Head(t.Context()); err == nil || !strings.Contains(err.Error(), `on the chain "other"`) {
		t.Errorf("got %v", err)
	}
}

func TestTheSelectorIsSpeltOneWay(t *testing.T) {
	_, feed, err := open(t, "url: "+newFake(t, nil).url, `events: {z: [0x10], a: {c: "", b: 123456789012345678901234567890}, y: []}`)
	must(t, err)
	if got, want := feed.Info().FetchKey, `events {"a":{"b":"123456789012345678901234567890","c":""},"y":[],"z":["0x10"]}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestDecodingIsBatched(t *testing.T) {
	f := newFake(t, nil)
	_, feed, err := open(t, "url: "+f.url, "events: {is: custom}")
	must(t, err)
	raws := make([]source.Raw, 50_000) // more than a gRPC server takes at once
	for i := range raws {
		raws[i].Data = fmt.Appendf(nil, "%0100d", 2*i)
	}
	decoded, err := source.DecodeAll(t.Context(), feed, raws)
	must(t, err)
	if last := decoded[len(raws)-1]; last.Tx != "t99998" || last.Value.String() != `{"data":{"n":"99998"}}` {
		t.Errorf("the last record is %v", last)
	}
	if calls := f.count("Decode"); calls > 10 {
		t.Errorf("%d calls", calls)
	}
}

func TestAMirrorFollowsTheChain(t *testing.T) {
	for selector, want := range map[string]string{
		// A snapshot only knows when it first saw a value.
		"snapshots":          "k0@100=t100 k1@101=t101 k2@100=t97 k3@100 k4@100=t99",
		"snapshots, changes": "k0@100=t100 k1@101=t101 k2@97=t97 k3@98 k4@99=t99",
	} {
		f := newFake(t, nil)
		_, feed, err := open(t, "url: "+f.url, "state: {is: ["+selector+"]}")
		must(t, err)
		replica := conformance.NewReplica()
		go func() { _ = feed.(source.Mirror).Mirror(t.Context(), replica) }()
		for _, head := range []int64{40, 100, 101} {
			f.head.Store(head)
			testkit.Eventually(t, "the mirror to advance", func() bool { return replica.Seal().Height == head })
		}
		var rows []string
		for _, r := range replica.Records() {
			row := fmt.Sprintf("%s@%d", r.Key, r.Height)
			if !r.Deleted {
				decoded, err := feed.Decode(r)
				must(t, err)
				row += "=" + decoded.Tx
			}
			rows = append(rows, row)
		}
		if got := strings.Join(rows, " "); got != want {
			t.Errorf("%s: got %s, want %s", selector, got, want)
		}
	}
}
