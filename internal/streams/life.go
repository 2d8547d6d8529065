package streams

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/publish"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/supervisor"
)

// A stage is where a stream is in its life. docs/architecture.md has the diagram.
type stage string

const (
	opening     stage = "opening"
	replaying   stage = "replaying"
	backfilling stage = "backfilling"
	indexing    stage = "indexing"
	swapping    stage = "swapping"
	live        stage = "live"
	done        stage = "done"
)

// A swap that has to wait looks again after a tenth of the time that it has waited, within these bounds.
const shortestSwapPoll, longestSwapPoll = 5 * time.Millisecond, 500 * time.Millisecond

func pollAfter(began time.Time) time.Duration {
	return min(max(time.Since(began)/10, shortestSwapPoll), longestSwapPoll)
}

// A life is one attempt of a stream, from its claim until something stops it. It keeps nothing that the database does not.
type life struct {
	stream    *Stream
	attempt   *supervisor.Attempt
	publisher publish.Publisher
	log       *slog.Logger
	// abort ends the attempt from the background.
	abort context.CancelCauseFunc

	began time.Time
	// opened is called once the table is ready to share requests, or will make none for a while.
	opened func()

	claim *store.Claim
	// table is the pipeline of the table that the config asks for.
	table *pipeline
	// sparedIndexes are those that other streams' tables in use need for their lookups, which may have left the config.
	sparedIndexes []string
	// finished says that the table has all that it will get in this run.
	replayed, indexed, finished bool

	// These go on in the background, across stages. Each is nil unless it is under way.
	following, building, keeping *task
}

func (s *Stream) newLife(db *store.Store, attempt *supervisor.Attempt, abort context.CancelCauseFunc) *life {
	return &life{
		stream:    s,
		attempt:   attempt,
		publisher: s.deployment.Publisher(db),
		log:       slog.With("stream", s.Config.Name),
		abort:     abort,
		began:     time.Now(),
		opened:    s.node.starts.begin(),
	}
}

// run takes a stream through its life.
func (s *Stream) run(ctx context.Context, db *store.Store, attempt *supervisor.Attempt) error {
	ctx, abort := context.WithCancelCause(source.ForStream(ctx, s.Config.Name))
	l := s.newLife(db, attempt, abort)
	defer l.close()
	silence := startTask(ctx, func(ctx context.Context) error { return s.watchSilence(ctx, attempt.Tracker) })
	defer silence.stop()
	for l.stage() != done {
		err := l.conflictIfClaimLost(ctx, l.step(ctx))
		// A new attempt would cut an index short, or stop a table that is taking blocks.
		busy := l.building != nil || l.keeping != nil || l.following != nil
		if err != nil && busy && ctx.Err() == nil && !supervisor.IsConflict(err) {
			err = attempt.Retry(ctx, err)
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err != nil {
			return err
		}
	}
	return l.markCaughtUp(ctx)
}

// conflictIfClaimLost turns a permanent error of the database into store.ErrConflict if the stream has changed hands,
// or the database has gone back in time, since the stream's table may then be gone. If it cannot ask, the stream tries again.
func (l *life) conflictIfClaimLost(ctx context.Context, failure error) error {
	if l.claim == nil || !pg.IsPermanent(failure) {
		return failure
	}
	if err := l.claim.Confirm(ctx); err != nil {
		l.log.Debug("a step failed, and the claim cannot be confirmed", "error", failure)
		return err
	}
	return failure
}

// stage follows from what has been done.
func (l *life) stage() stage {
	switch {
	case l.table == nil:
		return opening
	case !l.replayed:
		return replaying
	case !l.table.hasCaughtUp() && !l.finished && !l.matchesServingTable():
		return backfilling
	case !l.indexed:
		return indexing
	case l.claim.State().Rebuilding():
		return swapping
	case !l.finished:
		return live
	}
	return done
}

// step does the work of the present stage, and returns once that has ended or failed.
func (l *life) step(ctx context.Context) error {
	switch l.stage() {
	case opening:
		return l.open(ctx)
	case replaying:
		return l.replay(ctx)
	case backfilling:
		return l.backfill(ctx)
	case indexing:
		return l.buildIndexes(ctx)
	case swapping:
		return l.swap(ctx)
	case live:
		if err := l.markCaughtUp(ctx); err != nil {
			return err
		}
		l.table.isLive.Store(true)
		defer l.table.isLive.Store(false)
		return l.followUntil(ctx, nil)
	default:
		return nil
	}
}

// close stops what goes on in the background.
func (l *life) close() {
	l.abort(nil)
	l.opened()
	l.following.stop()
	l.building.stop()
	l.keeping.stop()
}

// open claims the stream, and makes the table that its config asks for. If another is in use, that goes on taking blocks.
func (l *life) open(ctx context.Context) error {
	db := l.publisher.Store
	feed, err := l.stream.openStoring(ctx, db)
	if err != nil {
		return err
	}
	claim, decision, err := db.Claim(ctx, feed.Plan, feed.FetchKey)
	if err != nil {
		return err
	}
	if len(decision.Reasons) > 0 {
		l.log.Info("the table is to be "+string(decision.Action), "why", strings.Join(decision.Reasons, "; "))
	}
	l.claim = claim
	st := claim.State()
	if err := db.DescribeDataset(ctx, st.Active().Dataset.ID, l.stream.Config.Source, feed.filter()); err != nil {
		return err
	}
	l.sparedIndexes, err = db.IndexesInUse(ctx, st, l.stream.lookersInUse())
	if err != nil {
		return err
	}
	table := l.stream.newPipeline(db, claim, st.Active().ID, feed, l.attempt.Tracker)
	l.attempt.Update(func(shown *status.Stream) {
		shown.CaughtUp = false
		shown.StandingStill = false
	})
	table.report()
	table.began, table.opened = l.began, l.opened
	l.table = table
	if err := l.prepareTables(ctx); err != nil {
		return err
	}
	if st.Rebuilding() && st.Serving.ID != 0 {
		l.keepServingTable(ctx)
	}
	return nil
}

func (l *life) prepareTables(ctx context.Context) error {
	defer l.attempt.Busy("preparing the table")()
	st := l.claim.State()
	// A table with rows gets its guards with its indexes, since that may have to read it all.
	if st.Active().Height < l.table.feed.Plan.Start && len(l.table.feed.Plan.Indexes) > 0 {
		if err := l.publisher.GuardIndexes(ctx, l.indexedTable()); err != nil {
			return err
		}
	}
	// Other streams' lookups wait for their indexes, so those are not put off. A table that has caught up before gets them beside its commits.
	if !st.Rebuilding() && !st.Serving.Backfilled {
		if err := l.publisher.BuildLookupIndexes(ctx, l.indexedTable()); err != nil {
			return err
		}
	}
	events, isEvents := l.table.kind.(*eventTable)
	if isEvents && events.feed.Plan.HasLookups() {
		if err := events.dropPreviews(ctx); err != nil {
			return err
		}
	}
	if err := l.publisher.RetireRollups(ctx, st); err != nil {
		return err
	}
	if st.Rebuilding() {
		return nil
	}
	return l.publisher.Views(ctx)
}

// replay gives the table the rows of all raw records that it lacks. It needs the node only for answers that are not stored.
func (l *life) replay(ctx context.Context) error {
	if err := l.replayRecords(ctx); err != nil {
		return err
	}
	l.replayed = true
	l.finished = l.table.hasEnded()
	if l.stage() != backfilling {
		l.opened()
	}
	return nil
}

// matchesServingTable reports whether a new table has all that the serving one has, and so can take over without the node.
func (l *life) matchesServingTable() bool {
	st := l.claim.State()
	if !st.Rebuilding() {
		return false
	}
	fromRawRecords := st.Serving.ID == 0 || st.Serving.Dataset.ID == st.Next.Dataset.ID
	reachesAsFar := st.Next.Height >= max(l.table.feed.Plan.Start, l.table.swapHeight()) && st.Next.Dataset.Pending == 0
	return fromRawRecords || reachesAsFar && !st.Serving.Dataset.Abandoned
}

// backfill follows the node until the table has reached its target.
func (l *life) backfill(ctx context.Context) error {
	err := l.followUntil(ctx, l.table.caughtUp)
	st := l.claim.State()
	nodeFailed := source.Classify(err).Endpoint != ""
	hasRows := st.Serving.Height >= l.table.feed.Plan.Start
	// A table that serves needs its indexes, and may not catch up for a long time.
	if nodeFailed && hasRows && !st.Rebuilding() && !l.indexed && l.building == nil {
		l.startIndexes(ctx, true)
	}
	return err
}

// followUntil keeps the table following its node, until an event or the pipeline's end.
func (l *life) followUntil(ctx context.Context, event <-chan struct{}) error {
	if l.following == nil && !l.finished {
		l.following = startTask(ctx, l.table.run)
	}
	select {
	case <-event:
		return nil
	case <-l.following.ended():
		err := l.following.err
		l.following = nil
		l.finished = err == nil
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// await waits for an event. A table that has caught up goes on taking blocks meanwhile.
func (l *life) await(ctx context.Context, event <-chan struct{}) error {
	if l.table.hasCaughtUp() {
		return l.followUntil(ctx, event)
	}
	select {
	case <-event:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// buildIndexes does what was put off to keep the backfill fast.
func (l *life) buildIndexes(ctx context.Context) error {
	st := l.claim.State()
	if l.table.hasCaughtUp() || l.finished || st.Serving.Backfilled {
		if err := l.table.writer.MarkBackfilled(ctx); err != nil {
			return err
		}
	}
	if l.building == nil {
		inUse := l.keeping != nil || l.table.hasCaughtUp() && !l.stream.deployment.options.Once
		l.startIndexes(ctx, inUse)
	}
	defer l.attempt.Busy("building indexes")()
	err := l.await(ctx, l.building.ended())
	if err != nil || !l.building.hasEnded() {
		return err
	}
	err = l.building.err
	l.building = nil
	l.indexed = err == nil
	return err
}

func (l *life) startIndexes(ctx context.Context, inUse bool) {
	t := l.indexedTable()
	l.building = startTask(ctx, func(ctx context.Context) error {
		// After a failover, the table's name may be that of another build.
		if err := l.claim.Confirm(ctx); err != nil {
			return err
		}
		if err := l.publisher.GuardIndexes(ctx, t); err != nil {
			return err
		}
		return l.publisher.BuildIndexes(ctx, t, inUse)
	})
}

func (l *life) indexedTable() publish.Table {
	st := l.claim.State()
	t := publish.StreamTable(l.publisher.Store.DB, st, st.Active(), l.table.feed.Plan)
	t.Spared = l.sparedIndexes
	return t
}

// swap gives the new table the name, together with the rollups that have been built from it.
func (l *life) swap(ctx context.Context) error {
	for began := time.Now(); l.stage() == swapping; {
		if err := l.keepUpWithServingTable(ctx); err != nil {
			return err
		}
		awaited, err := l.publisher.AwaitedRollup(ctx, l.claim.State(), l.mayAwait)
		if err != nil {
			return err
		}
		detail := "waiting for the rollup " + awaited
		if awaited == "" {
			err := l.takeOver(ctx)
			if !errors.Is(err, store.ErrBehind) {
				return err
			}
			detail = "catching up with the serving table"
		}
		if err := l.pause(ctx, detail, pollAfter(began)); err != nil {
			return err
		}
	}
	return nil
}

// mayAwait reports whether the swap may wait for the backfill of another stream. It may only while the table in use
// takes blocks, and never for the stream's own dependants, which may be waiting for the swap.
func (l *life) mayAwait(stream string) bool {
	isDescendant := func(other *Stream) bool { return other.Config.Name == stream && other.descendsFrom(l.stream) }
	return l.keeping != nil && !slices.ContainsFunc(l.stream.deployment.Streams, isDescendant)
}

func (s *Stream) descendsFrom(ancestor *Stream) bool { return s.ancestors[ancestor.Config.Name] != "" }

func (l *life) pause(ctx context.Context, detail string, d time.Duration) error {
	defer l.attempt.Busy(detail)()
	elapsed, cancel := context.WithTimeout(ctx, d)
	defer cancel()
	return l.await(ctx, elapsed.Done())
}

func (l *life) takeOver(ctx context.Context) error {
	defer l.attempt.Busy("updating tables, rollups and views")()
	old := l.claim.State().Serving.Definition
	if err := l.publisher.SwapStream(ctx, l.claim, l.stream.end()); err != nil {
		return err
	}
	l.keeping.stop()
	l.keeping = nil
	l.attempt.Update(func(st *status.Stream) { st.StandingStill = false })
	l.table.report()
	l.log.Info("the new table is serving")
	return l.releaseIndexes(ctx, old)
}

// markCaughtUp also ends the backfill of a table that took over before it had caught up, which its rollups wait for.
func (l *life) markCaughtUp(ctx context.Context) error {
	if err := l.table.writer.MarkBackfilled(ctx); err != nil {
		return err
	}
	l.reportCaughtUp()
	return nil
}

func (l *life) reportCaughtUp() {
	if l.attempt.Snapshot().CaughtUp {
		return
	}
	if l.attempt.Snapshot().AwaitsStart() {
		l.log.Info("waiting for the chain to reach the start", "start", l.table.feed.Plan.Start)
	} else {
		l.log.Info("caught up", "height", l.table.writer.Build().Height)
	}
	l.attempt.Update(func(st *status.Stream) {
		st.CaughtUp = true
		st.State = status.Running
	})
}
