package xl1

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	sim "github.com/indexerd/indexerd/internal/sim/xl1"
	"github.com/indexerd/indexerd/internal/source"
)

func TestLateBody(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.Mine(sim.Transaction{From: alice, Withheld: []string{move(1), move(2)}})
	f := r.open(moves)
	pending := r.fetch(f, 0, 0).Records
	r.Store(move(2))
	arrived, err := f.Complete(t.Context(), pending)
	must(t, err)
	expect(t, rows(f, arrived, "data.n"), "2")
	if want := r.fetch(f, 0, 0).Records[1]; fmt.Sprint(arrived[0]) != fmt.Sprint(want) {
		t.Errorf("the late record %v differs from the one in time, %v", arrived[0], want)
	}
}

func TestAnswersOfTheDatalake(t *testing.T) {
	t.Parallel()
	listed := move(1)
	for name, c := range map[string]struct{ answer, row, trouble string }{
		"with unproven fields": {`{"n":1.0,"_x":0,"$version":2,"game":"g","schema":"com.example.move"}`, `{"game":"g","n":1,"schema":"com.example.move"}`, ""},
		"null":                 {"null", "pending", ""},
		"empty":                {"", "pending", ""},
		"another body":         {`{"schema":"com.example.move","game":"g","n":2,"_hash":"` + sim.Hash(listed) + `"}`, "pending", "does not match the hash"},
		"a web page":           {"<html>", "pending", ""},
		"cut off":              {listed[:20], "pending", "not JSON"},
		"huge":                 {strings.Repeat(" ", maxBodyBytes) + listed, "the body is larger than 4 MiB", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.Mine(sim.Transaction{From: alice, Withheld: []string{listed, move(3)}})
			f := r.open(moves)
			pending := r.fetch(f, 0, 0).Records
			r.Put(sim.Hash(listed), c.answer)
			r.Store(move(3))
			arrived, err := f.Complete(t.Context(), pending)
			if c.trouble == "" {
				must(t, err)
			} else {
				expectError(t, err, c.trouble)
			}
			if len(arrived) == 1 {
				arrived = append(pending[:1], arrived...)
			}
			expect(t, rows(f, arrived, "data"), c.row, `{"game":"g","n":3,"schema":"com.example.move"}`)
		})
	}
}

func TestBodyOfAnotherSchema(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	// The simulator lists the last of two spellings, and the hash covers both.
	r.Mine(sim.Transaction{From: alice, OffChain: []string{`{"schema":"com.example.chat","Schema":"com.example.move"}`}})
	f := r.open(moves)
	expect(t, rows(f, r.fetch(f, 0, 0).Records), `its schema is "com.example.chat", but it was listed as com.example.move`)
}

func TestOutageIsNotAbsence(t *testing.T) {
	t.Parallel()
	for want, faults := range map[string]sim.Faults{
		"HTTP 503":       {LakeStatus: http.StatusServiceUnavailable},
		"HTTP 403":       {LakeStatus: http.StatusForbidden},
		"no good answer": {LakeSilent: true},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.keys = "timeout: 2s"
			r.Mine(sim.Transaction{From: alice, OffChain: []string{move(1)}})
			r.Mine(sim.Transaction{From: alice, OffChain: []string{move(2)}})
			r.SetFaults(faults)
			f := r.open(moves)
			pending := r.fetch(f, 0, 0).Records
			asked := r.Requests("get")
			pending = append(pending, r.fetch(f, 1, 1).Records...)
			expect(t, rows(f, pending), "pending", "pending")
			if r.Requests("get") > asked+1 { // one may have been on its way
				t.Error("the stream waited for the datalake again")
			}
			_, err := f.Complete(t.Context(), pending)
			expectError(t, err, want)

			r.SetFaults(sim.Faults{})
			arrived, err := f.Complete(t.Context(), pending)
			must(t, err)
			expect(t, rows(f, arrived, "data.n"), "1", "2")
		})
	}
}

func TestAWrongDatalakeIsAnError(t *testing.T) {
	t.Parallel()
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "\n<!doctype html>") }))
	t.Cleanup(site.Close)
	for name, c := range map[string]struct {
		// In datalake, NODE stands for the simulator, which has the datalake at /dataLake.
		datalake         string
		withheld, stored int
		trouble          string
		pending          int
	}{
		"a wrong path":                  {datalake: "NODE/lake", stored: 20, pending: 20, trouble: "nothing has arrived, of at least 20 bodies"},
		"a web site":                    {datalake: site.URL, stored: 1, pending: 1, trouble: "answers with a web page"},
		"a few missing bodies":          {datalake: "NODE/dataLake", withheld: 19, pending: 19},
		"many missing bodies, and one":  {datalake: "NODE/dataLake", withheld: 40, stored: 1, pending: 40},
		"a wrong copy beside the right": {datalake: "NODE/lake, NODE/dataLake", withheld: 3, stored: 20, pending: 3},
	} {
		r := newRig(t)
		r.keys = "datalake: [" + strings.ReplaceAll(c.datalake, "NODE", strings.TrimSuffix(r.url, "/rpc")) + "]"
		var all []string
		for n := range c.withheld + c.stored {
			all = append(all, move(n))
		}
		r.Mine(sim.Transaction{From: alice, Withheld: all[:c.withheld], OffChain: all[c.withheld:]})
		f := r.open(moves)
		pending := slices.DeleteFunc(r.fetch(f, 0, 0).Records, func(raw source.Raw) bool { return !raw.Pending })
		_, err := f.Complete(t.Context(), pending)
		if len(pending) != c.pending || (err == nil) != (c.trouble == "") || !strings.Contains(fmt.Sprint(err), c.trouble) {
			t.Errorf("%s: %d are pending, and the error is %v", name, len(pending), err)
		}
	}
}

func TestARateLimitCostsNoBlockAndNoBody(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for n := range 30 {
		r.Mine(sim.Transaction{From: alice, OffChain: []string{move(n)}})
	}
	r.SetFaults(sim.Faults{RateLimit: 20})
	f := r.open(moves)
	records := r.fetch(f, 0, 29).Records
	pending := slices.DeleteFunc(slices.Clone(records), func(raw source.Raw) bool { return !raw.Pending })
	arrived, err := f.Complete(t.Context(), pending)
	if len(records) != 30 || len(arrived) != len(pending) || err != nil || r.Requests("refused") > 30 {
		t.Errorf("%d records, of which %d were pending and %d arrived, after %d refusals: %v", len(records), len(pending), len(arrived), r.Requests("refused"), err)
	}
}

func TestLargeBodiesEndABatchEarly(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.keys = "concurrency: 2"
	const blocks = 20
	for n := range blocks {
		r.Mine(sim.Transaction{From: alice, OffChain: []string{
			fmt.Sprintf(`{"schema":"com.example.move","game":%q,"n":%d}`, strings.Repeat("x", source.MaxBatchBytes/4), n), move(n),
		}})
	}
	batch := r.fetch(r.open(moves), 0, blocks-1)
	if heights := int(batch.Seal.Height) + 1; heights > blocks/2 || len(batch.Records) != 2*heights {
		t.Errorf("%d records of %d heights", len(batch.Records), heights)
	}
}

func TestDefaultDatalakes(t *testing.T) {
	urls, _ := defaultDatalakes([]string{"http://node:8080/a/rpc/?key=1", "http://other"})
	expect(t, urls, "http://node:8080/a/dataLake?key=1", "http://other/dataLake")
	urls, _ = defaultDatalakes([]string{"http://node/rpc", "https://beta.api.chain.xyo.network/rpc"})
	expect(t, urls, "https://beta.api.archivist.xyo.network/dataLake")
}
