package publish_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/derive"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/publish"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store/storetest"
	"github.com/indexerd/indexerd/internal/supervisor"
	"github.com/indexerd/indexerd/internal/testkit"
)

const base = `
streams:
  trades:
    source: chain
    events: {a: 1}
    columns: {who: {path: data.who, type: text, index: true}, n: {path: data.n, type: integer}}
rollups:
  totals: [{from: trades, by: {who: who}, sum: {total: n}}]
  overall: [{from: trades, count: trades}]
views:
  big: SELECT * FROM trades WHERE n > 5
  bigger: SELECT * FROM big WHERE n > 7
`

// Edits of the base config, as pairs of old and new text.
var (
	fewerRows = []string{"events: {a: 1}", "events: {a: 1}\n    where: n <> 3"}
	// A column in front changes the columns of the views, which are therefore dropped and made again.
	columnInFront = []string{"columns: {", "columns: {first: {path: data.n, type: bigint}, "}
	otherSelector = []string{"{a: 1}", "{a: 2}"}
)

// A fixture is a deployment that a role without special rights runs. In its SQL, $owner is that role, and $user is another.
type fixture struct {
	*storetest.Fixture
	superuser string
	roles     *strings.Replacer
	trades    *storetest.Table
	height    int64
}

// newFixture runs some SQL as the superuser, and then indexes ten trades.
func newFixture(t *testing.T, preparation string) *fixture {
	t.Parallel()
	f := &fixture{superuser: testkit.Postgres(t), height: 10}
	owner, url := testkit.Owner(t, f.superuser)
	f.roles = strings.NewReplacer("$owner", owner, "$user", owner+"_user")
	testkit.Rows(t, f.superuser, f.roles.Replace("CREATE ROLE $user; "+preparation))
	f.Fixture = storetest.In(t, url, base)
	f.Must(f.run())
	return f
}

// sql runs statements as the superuser.
func (f *fixture) sql(sql string) []string {
	f.T.Helper()
	return testkit.Rows(f.T, f.superuser, f.roles.Replace(sql))
}

func (f *fixture) expect(sql string, want ...string) {
	f.T.Helper()
	got := f.sql(sql)
	if !slices.Equal(got, want) {
		f.T.Errorf("%s\n got %q\nwant %q", sql, got, want)
	}
}

func (f *fixture) expectRefusal(sql, words string) {
	f.T.Helper()
	got := testkit.Refusal(f.T, f.superuser, f.roles.Replace(sql))
	if !strings.Contains(got, words) {
		f.T.Errorf("%s\n got %s\nwant %s", sql, got, words)
	}
}

func (f *fixture) expectError(err error, words ...string) {
	f.T.Helper()
	if err == nil || !pg.IsPermanent(err) || slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(err.Error(), w) }) {
		f.T.Fatalf("got %v, want a permanent error with %q", err, words)
	}
}

func (f *fixture) publisher() publish.Publisher {
	return publish.Publisher{Store: f.Store, InForce: func() *config.Config { return f.Config }}
}

// run applies edits to the base config, and takes the stream and its rollups as far as they can go.
func (f *fixture) run(edits ...string) error {
	f.T.Helper()
	f.build(edits...)
	return f.swap()
}

// build is run without the stream's swap.
func (f *fixture) build(edits ...string) {
	f.T.Helper()
	ctx := f.T.Context()
	f.Configure(strings.NewReplacer(edits...).Replace(base))
	f.trades = f.Claim("trades")
	f.trades.Replay()
	f.extend(0)
	f.Must(f.trades.Events.MarkBackfilled(ctx))
	st := f.trades.Claim.State()
	table := publish.StreamTable(f.DB, st, st.Active(), f.trades.Plan)
	f.Must(f.publisher().GuardIndexes(ctx, table))
	f.Must(f.publisher().BuildIndexes(ctx, table, false))
	for _, r := range f.Config.Rollups {
		job := derive.Rollup{Config: r, Streams: f.Config.Streams, Publisher: f.publisher(), Finished: func() bool { return true }}.Job()
		f.Must(job.Run(ctx, &supervisor.Attempt{Tracker: status.NewTracker(status.Blank(r.Name, status.KindRollup))}))
	}
}

func (f *fixture) swap() error {
	if f.trades.Claim.State().Rebuilding() {
		return f.publisher().SwapStream(f.T.Context(), f.trades.Claim, math.MaxInt64)
	}
	return f.publisher().Views(f.T.Context())
}

// extend adds heights to the chain, and writes those that the table lacks. Each has one trade, and every third has no trader.
func (f *fixture) extend(heights int64) {
	f.T.Helper()
	f.height += heights
	for height := max(1, f.trades.Events.Build().Dataset.Checkpoint.Height+1); height <= f.height; height++ {
		who := []string{"null", `"a"`, `"b"`}[height%3]
		f.trades.Append(height, storetest.Event(height, 0, fmt.Sprintf(`{"who": %s, "n": %d}`, who, height)))
	}
}

// aside returns the name of the stream's table that is being built.
func (f *fixture) aside() string {
	st := f.trades.Claim.State()
	return st.Table(f.DB, st.Next)
}
