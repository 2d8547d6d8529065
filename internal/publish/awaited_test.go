package publish_test

import (
	"strings"
	"testing"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/publish"
	"github.com/indexerd/indexerd/internal/store/storetest"
)

func TestASwapWaitsOnlyForARollupThatCanGetReady(t *testing.T) {
	t.Parallel()
	const twoInputs = `
streams:
  buys: {source: chain, events: {a: 1}, columns: {n: {path: data, type: bigint}}}
  sells: {source: chain, events: {a: 2}, columns: {n: {path: data, type: bigint}}}
rollups:
  totals: [{from: buys, count: buys}, {from: sells, count: sells}]`
	f := storetest.New(t, twoInputs)
	for _, stream := range []string{"buys", "sells"} {
		f.Must(f.Claim(stream).Events.MarkBackfilled(t.Context()))
	}
	// Both streams are edited, and sells has yet to act on that.
	f.Configure(strings.ReplaceAll(twoInputs, "bigint", "numeric"))
	buys := f.Claim("buys")
	f.Must(buys.Events.MarkBackfilled(t.Context()))
	publisher := publish.Publisher{Store: f.Store, InForce: func() *config.Config { return f.Config }}

	report := func(job, status string) string {
		return "UPDATE public_indexerd.leases SET status = '" + status + "' WHERE job = '" + job + "'"
	}
	for _, c := range []struct{ name, sql, want string }{
		{"the other stream is about to start", report("sells", `{"state": "starting"}`), "totals"},
		{"the other stream is paused", "UPDATE public_indexerd.streams SET paused = true WHERE name = 'sells'", ""},
		{"the other stream has failed", report("sells", `{"state": "failed"}`), ""},
		{"the other stream cannot open", report("sells", `{"state": "retrying"}`), ""},
		{"the rollup has had an error", report("totals", `{"state": "retrying"}`), "totals"},
		{"the rollup has had only errors", report("totals", `{"state": "retrying", "stale": true}`), ""},
	} {
		f.Rows("UPDATE public_indexerd.leases SET status = NULL; UPDATE public_indexerd.streams SET paused = false; " + c.sql)
		got, err := publisher.AwaitedRollup(t.Context(), buys.Claim.State(), func(string) bool { return true })
		if got != c.want || err != nil {
			t.Errorf("%s: the swap waits for %q, with the error %v; want %q", c.name, got, err, c.want)
		}
	}
}
