// Package storetest gives tests a real store, whose streams the test writes in place of a pipeline.
// A record is JSON, which a stream's columns see as `data`.
package storetest

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/derive/rollup"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/table"
	"github.com/indexerd/indexerd/internal/testkit"
	"github.com/indexerd/indexerd/internal/value"
)

// A Fixture is a database, and a replica that holds every lease of a config.
type Fixture struct {
	T      *testing.T
	URL    string
	DB     *pg.DB
	Store  *store.Store
	Config *config.Config
	// Key is that of state streams. It is a bigint unless the test sets another.
	Key source.Key
}

// New takes a config without its sources. Its streams name the source `chain`.
func New(t *testing.T, yaml string) *Fixture {
	t.Helper()
	return In(t, testkit.Postgres(t), yaml)
}

// In is New in a database that the test has prepared.
func In(t *testing.T, url, yaml string) *Fixture {
	t.Helper()
	f := &Fixture{T: t, URL: url, Key: source.Key{Name: "key", Kind: value.Bigint, Value: value.OfDecimal}}
	f.DB = Open(t, f.URL)
	f.Store = store.New(f.DB, rollup.Upkeep{})
	f.Must(f.Store.Migrate(t.Context()))
	f.Configure(yaml)
	return f
}

// Open connects to a database as one more replica.
func Open(t *testing.T, url string) *pg.DB {
	t.Helper()
	db, err := pg.Open(t.Context(), config.Database{URL: url, Schema: "public", Timeout: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(db.Close)
	return db
}

// Configure replaces the config, and takes the leases of its streams and rollups.
func (f *Fixture) Configure(yaml string) {
	f.T.Helper()
	cfg, err := config.Parse("indexerd.yaml", []byte("sources: {chain: {type: any, url: 'http://127.0.0.1:1'}}\n"+yaml))
	f.Must(err)
	f.Config = cfg
	names := slices.Concat(
		pg.Array(cfg.Streams, func(s config.Stream) string { return s.Name }),
		pg.Array(cfg.ProjectionTables(), func(t config.ProjectionTable) string { return t.Name }),
		cfg.DerivedNames())
	f.Must(f.DB.InTx(f.T.Context(), "taking the leases", func(_ context.Context, tx *pg.Tx) error {
		tx.Queue(tx.SQL("INSERT INTO book.streams (name) SELECT unnest($1::text[]) ON CONFLICT DO NOTHING"), names)
		tx.Queue(tx.SQL("INSERT INTO book.leases (job, owner) SELECT unnest($1::text[]), $2 ON CONFLICT DO NOTHING"), names, tx.Replica)
		return nil
	}))
}

// Must ends the test on an error.
func (f *Fixture) Must(err error) {
	f.T.Helper()
	if err != nil {
		f.T.Fatal(err)
	}
}

// Rows runs SQL, as testkit.Rows does.
func (f *Fixture) Rows(sql string) []string {
	f.T.Helper()
	return testkit.Rows(f.T, f.URL, sql)
}

// Expect compares the rows of a query with the wanted ones.
func (f *Fixture) Expect(sql string, want ...string) {
	f.T.Helper()
	got := f.Rows(sql)
	if !slices.Equal(got, want) {
		f.T.Errorf("%s\n got %q\nwant %q", sql, got, want)
	}
}

// Hold runs SQL in a transaction that stays open until it is released.
func (f *Fixture) Hold(sql string) (release func()) {
	f.T.Helper()
	return testkit.Hold(f.T, f.URL, sql)
}

var shape = value.StructOf(value.Member("data", value.JSON))

// Plan returns the plan of one of the config's streams.
func (f *Fixture) Plan(name string) *table.Plan {
	f.T.Helper()
	stream := f.Config.Streams[slices.IndexFunc(f.Config.Streams, func(s config.Stream) bool { return s.Name == name })]
	info := source.Info{Shape: shape}
	if stream.State.Present() {
		info.Key = new(f.Key)
	}
	plan, err := table.NewPlan(stream, info)
	f.Must(err)
	plan.GroupIndexes = rollup.GroupIndexes(f.Config, plan)
	plan.IndexLookupKeys(f.Config.LookupKeys(name))
	f.Must(plan.BindLookups(pg.Array(stream.LookupStreams(), f.Plan)))
	return plan
}

// Claim claims a stream, whose selector's digest is its fetch key, and returns its active table.
func (f *Fixture) Claim(name string) *Table {
	f.T.Helper()
	plan := f.Plan(name)
	claim, decision, err := f.Store.Claim(f.T.Context(), plan, plan.Stream.Selector().Digest())
	f.Must(err)
	t := f.TableOf(claim, claim.State().Active().ID, plan)
	t.Decision = decision
	return t
}

// TableOf returns a table of a claimed stream.
func (f *Fixture) TableOf(claim *store.Claim, build int64, plan *table.Plan) *Table {
	t := &Table{fixture: f, Claim: claim, Plan: plan}
	shaper := store.Shaper{Plan: plan, Rows: func(_ context.Context, records []source.Raw) (table.Output, error) { return t.Decode(records), nil }}
	t.Events = claim.Events(build, shaper)
	t.Keys = claim.Keys(build, shaper)
	return t
}

// A Table is one build of a claimed stream.
type Table struct {
	Claim    *store.Claim
	Decision store.Decision
	Plan     *table.Plan
	Events   store.EventWriter
	Keys     store.StateWriter

	fixture *Fixture
}

// Event returns a raw record.
func Event(height, index int64, data string) source.Raw {
	return source.Raw{Position: source.Position{Height: height, Index: index}, Time: time.Unix(1e9, 0), Data: []byte(data)}
}

// Decode returns the rows of some records.
func (t *Table) Decode(records []source.Raw) (out table.Output) {
	for _, raw := range records {
		if !raw.Deleted && !raw.Pending {
			data, err := value.ParseJSON(raw.Data)
			t.Plan.Add(&out, raw, source.Record{Tx: "tx", Value: value.OfStruct(shape.Names(), []value.Value{data})}, err)
		}
	}
	return out
}

// Write replaces a range with some events, and leaves the checkpoint where it is.
func (t *Table) Write(r store.Range, records ...source.Raw) {
	t.fixture.T.Helper()
	t.fixture.Must(t.TryWrite(r, store.Progress{}, records...))
}

// Append adds the events up to a height, and makes that the final checkpoint.
func (t *Table) Append(through int64, records ...source.Raw) {
	t.fixture.T.Helper()
	progress := store.Progress{Seals: []source.Seal{{Height: through}}, FinalThrough: &through}
	t.fixture.Must(t.TryWrite(store.Heights(t.Events.Build().Dataset.Checkpoint.Height+1, through), progress, records...))
}

// TryWrite is Write for a write that may fail.
func (t *Table) TryWrite(r store.Range, progress store.Progress, records ...source.Raw) error {
	_, err := t.Events.Write(t.fixture.T.Context(), store.Write{Range: &r, Raw: store.Pack(records), Output: t.Decode(records), Progress: progress})
	return err
}

// Rewind takes the stream back to a height.
func (t *Table) Rewind(height int64) {
	t.fixture.T.Helper()
	t.fixture.Must(t.Events.Rewind(t.fixture.T.Context(), source.Seal{Height: height}))
}

// Replay fills an event table from its raw records.
func (t *Table) Replay() {
	t.fixture.T.Helper()
	for !t.Events.Build().InStep() {
		_, _, err := t.Events.ReplayRest(t.fixture.T.Context(), 1<<60)
		t.fixture.Must(err)
	}
}

// Put writes records of a state stream.
func (t *Table) Put(records ...source.Raw) {
	t.fixture.T.Helper()
	_, err := t.Keys.Put(t.fixture.T.Context(), store.Put{Records: records, Output: t.Decode(records)})
	t.fixture.Must(err)
}
