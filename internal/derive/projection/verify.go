package projection

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
)

const (
	// scratchSuffix names a verification's build, which the projection's job then leaves alone. `prune` lists one that was left behind.
	scratchSuffix = " (verify)"
	verifyStep    = 10_000
	verifyCommit  = 64
	verifyTries   = 10
	verifyPause   = 200 * time.Millisecond
)

// ErrNotCurrent means that a projection has no serving tables that follow from the present rows of its streams.
const ErrNotCurrent pg.Answer = "it is yet to be built, or to take in a change of its streams, so nothing was compared; let `indexerd run` finish that first"

// Verify replays a projection's serving rules beside its tables, and reports each table that differs. It holds up no job.
// It returns the height at which it has compared them.
func Verify(ctx context.Context, db *pg.DB, cfg *config.Config, name string, report func(where, what string)) (height int64, err error) {
	v := verification{db: db, cfg: cfg, name: name}
	defer func() {
		err = errors.Join(err, db.InTx(context.WithoutCancel(ctx), "dropping the replay of "+name, v.dropScratch))
	}()
	if err := db.InTx(ctx, "preparing a replay of "+name, v.begin); err != nil {
		return 0, err
	}
	for tries := 1; ; tries++ {
		err = v.replayAndCompare(ctx)
		changedMeanwhile := errors.Is(err, store.ErrConflict) || errors.Is(err, ErrNotCurrent)
		if !changedMeanwhile || tries == verifyTries {
			break
		}
		_ = source.Sleep(ctx, verifyPause) // the next try fails if ctx has ended
	}
	if err != nil {
		return 0, err
	}
	for _, d := range v.differences {
		report(d.where, d.what)
	}
	return v.serving.Height, nil
}

type verification struct {
	db     *pg.DB
	cfg    *config.Config
	name   string
	runner Runner

	// These are as of the last look. The goal is the serving build's height.
	serving, scratch *Build
	goal             Goal

	differences []difference
}

type difference struct{ where, what string }

func (v *verification) dropScratch(ctx context.Context, tx *pg.Tx) error {
	_, err := DropAll(ctx, tx, v.name+scratchSuffix)
	return err
}

func (v *verification) begin(ctx context.Context, tx *pg.Tx) error {
	if err := v.loadServing(ctx, tx); err != nil {
		return err
	}
	if err := v.dropScratch(ctx, tx); err != nil {
		return err
	}
	if _, err := Create(ctx, tx, v.name+scratchSuffix, v.serving.Definition); err != nil {
		return err
	}
	builds, err := Builds(ctx, tx, v.name+scratchSuffix)
	if err != nil {
		return err
	}
	// A publication of all tables would have logged ones, and its subscribers would stall for want of them.
	return tx.Exec(ctx, pg.Array(builds[0].TableNames(), func(name string) string { return "ALTER TABLE " + name + " SET UNLOGGED" })...)
}

func (v *verification) loadServing(ctx context.Context, tx *pg.Tx) (err error) {
	v.serving, err = Serving(ctx, tx, v.name)
	if err == nil && (v.serving == nil || v.serving.StandingStill) {
		return ErrNotCurrent
	}
	return err
}

func (v *verification) look(ctx context.Context, tx *pg.Tx) error {
	if err := v.loadServing(ctx, tx); err != nil {
		return err
	}
	builds, err := Builds(ctx, tx, v.name+scratchSuffix)
	if err != nil {
		return err
	}
	if len(builds) == 0 {
		return store.ErrConflict
	}
	v.scratch = builds[0]
	inputs, err := store.LoadInputs(ctx, tx, v.cfg.StreamsNamed(v.scratch.Streams()))
	if err != nil {
		return err
	}
	if !v.scratch.CanRead(inputs) || !v.scratch.Suits(inputs) || v.scratch.Digest() != v.serving.Digest() {
		return ErrNotCurrent
	}
	v.goal, err = v.scratch.GoalFor(ctx, tx, inputs)
	if err != nil {
		return err
	}
	v.goal.Target = v.serving.ValidThrough()
	if !v.scratch.CanReach(v.goal) {
		return store.ErrConflict
	}
	return nil
}

func (v *verification) replayAndCompare(ctx context.Context) error {
	step := "verifying " + v.name
	for progress := (Progress{}); !progress.Arrived; {
		err := v.db.InSnapshot(ctx, step, v.look)
		if err == nil {
			progress, err = v.runner.Step(ctx, v.scratch, v.goal, Stride{Events: verifyStep, PerCommit: verifyCommit})
		}
		if err != nil {
			return err
		}
	}
	before := v.tableIDs()
	if err := v.db.InSnapshot(ctx, step, v.compare); err != nil {
		return err
	}
	compared := v.serving
	// A snapshot does not keep a table's name from passing to another table.
	if err := v.db.InSnapshot(ctx, step, v.look); err != nil {
		return err
	}
	if !slices.Equal(before, v.tableIDs()) {
		return store.ErrConflict
	}
	v.serving = compared
	return nil
}

func (v *verification) tableIDs() []int64 {
	return append(pg.Array(v.goal.inputs, func(in store.Input) int64 { return in.Serving.ID }), v.serving.ID)
}

// compare first applies the last few blocks, within the snapshot, since the serving build may be moving on.
func (v *verification) compare(ctx context.Context, tx *pg.Tx) error {
	if err := v.look(ctx, tx); err != nil {
		return err
	}
	if v.serving.ValidThrough() < v.serving.Height {
		return ErrNotCurrent
	}
	progress, err := v.runner.queueStep(ctx, tx, v.scratch, v.goal, Stride{Events: math.MaxInt32, PerCommit: verifyCommit}, func() {})
	if err != nil {
		return err
	}
	tx.Set("statement_timeout", "0")
	if !progress.Arrived {
		return store.ErrConflict
	}
	tx.AllowScans()
	v.differences = nil
	for _, t := range v.serving.Tables {
		if err := v.count(ctx, tx, "table "+t.Name, "rows", differingKeys(t, t, v.serving.Table(t.Name), v.scratch.Table(t.Name))); err != nil {
			return err
		}
	}
	return v.count(ctx, tx, "quarantine of "+v.name, "events", tx.SQL(`SELECT format('%s at height %s, index %s', key, height, index)
		FROM book.quarantine WHERE build IN ($1, $2) GROUP BY key, height, index, item HAVING count(*) = 1`), v.serving.ID, v.scratch.ID)
}

// count notes a difference if a query, which names the things that differ, gives any.
func (v *verification) count(ctx context.Context, tx *pg.Tx, where, things, query string, args ...any) error {
	var (
		count   int64
		example string
	)
	err := tx.Scan(ctx, "SELECT count(*), coalesce(min(_name), '') FROM ("+query+") AS _differing (_name)", args, &count, &example)
	if err != nil {
		return fmt.Errorf("comparing the %s: %w", where, err)
	}
	if count > 0 {
		v.differences = append(v.differences, difference{where, fmt.Sprintf("%d %s differ from a replay, such as %.200s", count, things, example)})
	}
	return nil
}
