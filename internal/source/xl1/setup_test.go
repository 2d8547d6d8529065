package xl1

import (
	"context"
	"fmt"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/indexerd/indexerd/internal/config"
	sim "github.com/indexerd/indexerd/internal/sim/xl1"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/value"
)

const (
	alice = "00000000000000000000000000000000000a11ce"
	bob   = "0000000000000000000000000000000000000b0b"

	moves     = "events: {schema: com.example.move, json_schema: testdata/move.schema.json}"
	transfers = "events: {schema: network.xyo.transfer}"
)

func move(n int) string { return fmt.Sprintf(`{"schema":"com.example.move","game":"g","n":%d}`, n) }

// A rig is a simulated node, and a source that reads it.
type rig struct {
	sim.Node
	t testing.TB
	// url is the node's, and keys are further keys of the source.
	url, keys string
	chain     *chain
}

func newRig(t testing.TB) *rig {
	r := &rig{t: t}
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	r.url = server.URL + "/rpc"
	return r
}

func (r *rig) config(stream string) string {
	return fmt.Sprintf("sources:\n  xl1: {type: xl1, url: %q, %s}\nstreams:\n  s: {source: xl1, %s}\n", r.url, r.keys, stream)
}

func (r *rig) tryOpen(stream string) (*feed, error) {
	cfg, err := config.Parse("indexerd.yaml", []byte(r.config(stream)))
	if err != nil {
		return nil, err
	}
	if r.chain == nil {
		transport, err := source.NewTransport(cfg.Sources[0], nil)
		must(r.t, err)
		opened, err := Driver.New(cfg.Sources[0], transport)
		if err != nil {
			return nil, err
		}
		r.chain = opened.(*chain)
	}
	s := cfg.Streams[0]
	opened, err := r.chain.Open(r.t.Context(), source.Selector{
		State: s.State.Present(), Section: s.Events, Start: s.Start,
		Recall: func(ctx context.Context, _ string, fetch func(context.Context) ([]byte, error)) ([]byte, error) {
			return fetch(ctx)
		},
	})
	f, _ := opened.(*feed)
	return f, err
}

func (r *rig) open(stream string) *feed {
	r.t.Helper()
	f, err := r.tryOpen(stream)
	must(r.t, err)
	return f
}

func (r *rig) fetch(f *feed, from, to int64) source.Batch {
	r.t.Helper()
	request := source.Request{From: from, To: to, Final: true}
	batch, err := f.Fetch(r.t.Context(), request)
	must(r.t, err)
	must(r.t, batch.Validate(request, f.Info()))
	return batch
}

// rows spells each record as the values of the paths, as "pending", or as its error.
func rows(f *feed, records []source.Raw, paths ...string) []string {
	var spelled []string
	for _, raw := range records {
		record, err := f.Decode(raw)
		var cells []string
		for _, text := range paths {
			path, _ := value.ParsePath(text)
			v, _ := record.Value.At(path)
			cells = append(cells, v.String())
		}
		switch {
		case raw.Pending:
			cells = []string{"pending"}
		case err != nil:
			_, reason, _ := strings.Cut(err.Error(), ": ")
			cells = []string{reason}
		}
		spelled = append(spelled, strings.Join(cells, "|"))
	}
	return spelled
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect(t testing.TB, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got\n  %s\nwant\n  %s", strings.Join(got, "\n  "), strings.Join(want, "\n  "))
	}
}

func expectError(t testing.TB, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("error = %v, want one with %q", err, words)
	}
}
