package publish

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/derive/rollup"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store"
)

// AwaitedRollup names a rollup that is still being built from a stream's next table, and should take over with it, or returns "".
// No swap waits for a rollup that cannot go on, or that needs a stream which cannot.
// mayAwait says whether the swap may wait for the backfill of another stream.
func (p Publisher) AwaitedRollup(ctx context.Context, st store.State, mayAwait func(stream string) bool) (string, error) {
	cfg := p.InForce()
	rollups := slices.DeleteFunc(slices.Clone(cfg.Rollups), func(r config.Rollup) bool { return !rollup.Reads(r, st.Stream) })
	if len(rollups) == 0 || !st.Next.Backfilled {
		return "", nil
	}
	return pg.Read(ctx, p.Store.DB, "looking at the rollups of "+st.Stream, func(ctx context.Context, tx *pg.Tx) (string, error) {
		builds, err := rollup.Readers(ctx, tx, st.Next.ID)
		if err != nil {
			return "", err
		}
		jobs, err := loadJobs(ctx, tx)
		if err != nil {
			return "", err
		}
		for _, r := range rollups {
			isReady := func(b *rollup.Build) bool { return b.Name == r.Name && b.Reads(st.Next.ID) && b.Backfilled && b.Live() }
			if slices.ContainsFunc(builds, isReady) || jobs[r.Name].isStuck() {
				continue
			}
			inputs, err := store.LoadInputs(ctx, tx, rollup.Streams(cfg, r))
			if err != nil {
				return "", err
			}
			blocksRollup := func(in store.Input) bool {
				backfilled := in.Active().Backfilled
				if backfilled && in.Started() {
					return false
				}
				other := jobs[in.Config.Name]
				return other.isStuck() || other.State == status.Retrying || !backfilled && !mayAwait(in.Config.Name)
			}
			if !slices.ContainsFunc(inputs, blocksRollup) {
				return r.Name, nil
			}
		}
		return "", nil
	})
}

// A job is a stream or a rollup, as its owner has last reported it.
type job struct {
	Name          string
	State         status.State
	Paused, Stale bool
}

// isStuck reports whether the job needs a person, or has been failing for a long time.
func (j job) isStuck() bool {
	return j.Paused || j.State == status.Failed || j.State == status.Retrying && j.Stale
}

func loadJobs(ctx context.Context, tx *pg.Tx) (map[string]job, error) {
	jobs, err := pg.Collect(ctx, tx, pgx.RowToStructByPos[job], tx.SQL(`SELECT s.name, coalesce(l.status ->> 'state', ''), s.paused, (l.status ->> 'stale')::boolean IS TRUE
		FROM book.streams s LEFT JOIN book.leases l ON l.job = s.name`))
	if err != nil {
		return nil, fmt.Errorf("reading the jobs' states: %w", err)
	}
	byName := make(map[string]job, len(jobs))
	for _, j := range jobs {
		byName[j.Name] = j
	}
	return byName, nil
}
