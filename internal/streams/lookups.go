package streams

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/table"
)

// derivingAgain is the detail of a stream whose lookups' inputs have changed at or below its height.
const derivingAgain = "deriving rows again from raw records"

// lookupInputs returns the streams that the config's lookups read.
func (s *Stream) lookupInputs() []*Stream {
	names := s.Config.LookupStreams()
	if len(names) == 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(s.deployment.Streams), func(other *Stream) bool { return !slices.Contains(names, other.Config.Name) })
}

// A planner returns the plan of an input.
type planner func(input *Stream) (*table.Plan, error)

// plannerWith plans inputs as Open does.
func plannerWith(ctx context.Context, db *store.Store) planner {
	return func(input *Stream) (*table.Plan, error) {
		feed, err := input.openShared(ctx, db, input.recalling(db))
		if err != nil {
			return nil, err
		}
		return feed.Plan, nil
	}
}

// planInputs returns the plans of the streams that a definition's lookups read.
func (s *Stream) planInputs(def table.Definition, plan planner) ([]*table.Plan, error) {
	var inputs []*table.Plan
	for _, l := range def.Lookups() {
		if slices.ContainsFunc(inputs, func(input *table.Plan) bool { return input.Stream.Name == l.Stream }) {
			continue
		}
		stream, err := s.deployment.Stream(l.Stream)
		if err != nil {
			return nil, err
		}
		input, err := plan(stream)
		if err != nil {
			return nil, err
		}
		inputs = append(inputs, input)
	}
	return inputs, nil
}

// lookups keeps a table in line with the inputs of its lookups.
type lookups struct {
	store.Lookups
	table *eventTable
	// stale says that the table has rows to derive again.
	stale chan struct{}
	// inputsFinished says that a single run had nothing more to expect of the inputs when they were last read.
	inputsFinished bool
}

func (t *eventTable) newLookups() *lookups {
	if !t.feed.Plan.HasLookups() {
		return nil
	}
	return &lookups{table: t, stale: make(chan struct{}, 1)}
}

// update reads the inputs, and wakes keepRefreshing if their past has changed.
func (l *lookups) update(ctx context.Context) (err error) {
	t := l.table
	finished := t.stream.deployment.options.Finished
	isUnderWay := func(input *table.Plan) bool { return !finished(input.Stream.Name) }
	l.inputsFinished = finished == nil || !slices.ContainsFunc(t.feed.Plan.Inputs, isUnderWay)
	l.Lookups, err = t.followLookups(ctx)
	if t.writer.Build().IsStale() {
		select {
		case l.stale <- struct{}{}:
		default:
		}
	}
	return err
}

func (t *eventTable) followLookups(ctx context.Context) (store.Lookups, error) {
	before := t.writer.Build()
	inputs, err := t.events.FollowLookups(ctx, t.feed.Plan)
	if err != nil {
		return inputs, err
	}
	after := t.writer.Build()
	if after.Height < before.Height {
		t.log.Info("the table went back with an input of its lookups", "height", after.Height)
	}
	t.report()
	return inputs, nil
}

func (l *lookups) awaited() string { return awaitedOf(l.Lookups) }

func awaitedOf(inputs store.Lookups) string {
	if inputs.Awaited != "" {
		return inputs.Awaited
	}
	lowest := slices.MinFunc(inputs.Reaches, func(a, b store.Reach) int { return cmp.Compare(a.Whole.Height, b.Whole.Height) })
	return "the stream " + lowest.Stream
}

// isSettled reports whether a table that is at its target may count as caught up.
func (l *lookups) isSettled() bool { return l.inputsFinished && l.table.isDerived() }

// lagsDataset reports whether the table lacks the rows of some stored heights.
func (p *pipeline) lagsDataset() bool {
	b := p.writer.Build()
	return b.Height < min(b.Dataset.Tip, p.stream.end())
}

func (p *pipeline) isDerived() bool { return !p.lagsDataset() && !p.writer.Build().IsStale() }

// followLookups returns the height through which the table's lookups can be answered. A table that went back with an input comes forward with it.
func (f *follower) followLookups(ctx context.Context, head source.Head) (known int64, err error) {
	l := f.lookups
	if err := l.update(ctx); err != nil {
		return nowhere, err
	}
	st := f.claim.State()
	isOutgoing := st.Rebuilding() && st.Serving.ID == f.writer.Build().ID
	switch {
	case l.Awaited != "" && isOutgoing:
		return nowhere, fmt.Errorf("its lookups need %s", l.Awaited)
	case l.Awaited != "":
		return nowhere, nil
	}
	// The input may have gone back for a fork that the raw records are still on.
	if f.lagsDataset() && (l.Whole > f.writer.Build().Height || head != f.seen) {
		if _, err := f.kind.audit(ctx, head); err != nil {
			return nowhere, err
		}
		if _, err := l.table.replayWithLookups(ctx); err != nil {
			return nowhere, err
		}
	}
	if f.lagsDataset() {
		return nowhere, nil
	}
	return l.table.onNodesFork(ctx, l.Horizon)
}

// replayWithLookups gives the table the rows of the raw records that it lacks, as far as its inputs reach. It returns those as last read.
func (t *eventTable) replayWithLookups(ctx context.Context) (store.Lookups, error) {
	for {
		inputs, err := t.followLookups(ctx)
		if err != nil || inputs.Awaited != "" {
			return inputs, err
		}
		t.events.BeginReplay()
		b := t.writer.Build()
		lacking := span{b.Height + 1, min(b.Dataset.Tip, t.stream.end(), inputs.Whole)}
		if lacking.length() <= 0 {
			return inputs, nil
		}
		t.explain(rebuilding)
		err = t.walkStored(ctx, lacking, t.events.Replay)
		if err != nil && !errors.Is(err, store.ErrStale) {
			return inputs, err
		}
	}
}

// keepRefreshing derives stale rows again beside the follower, so that the table goes on taking blocks.
func (l *lookups) keepRefreshing(ctx context.Context) error {
	for {
		select {
		case <-l.stale:
		case <-ctx.Done():
			return ctx.Err()
		}
		if err := l.table.refresh(ctx); err != nil {
			return err
		}
	}
}

// refresh derives the table's stale rows again, as far as its inputs reach.
func (t *eventTable) refresh(ctx context.Context) error {
	for t.writer.Build().IsStale() {
		inputs, err := t.followLookups(ctx)
		if err != nil || inputs.Awaited != "" {
			return err
		}
		t.events.BeginRefresh()
		b := t.writer.Build()
		through := min(b.Height, inputs.Whole)
		if !b.IsStale() || *b.Derivation.StaleFrom > through {
			return nil
		}
		err = t.walkStored(ctx, span{*b.Derivation.StaleFrom, through}, t.events.Refresh)
		if err != nil && !errors.Is(err, store.ErrStale) {
			return err
		}
	}
	return nil
}

// replayLookups fills a new table with lookups from the raw records of the table in use, and waits for its inputs to reach that far.
// Any other table with lookups is left to its follower, which first looks for a fork.
func (l *life) replayLookups(ctx context.Context, t *eventTable) error {
	st := l.claim.State()
	if !st.Rebuilding() || st.Serving.ID != 0 && st.Serving.Dataset.ID != st.Next.Dataset.ID {
		return nil
	}
	l.opened()
	target := min(st.Next.Dataset.Tip, l.stream.end())
	l.attempt.Update(func(shown *status.Stream) { shown.TargetHeight = target })
	for began := time.Now(); ; {
		inputs, err := t.replayWithLookups(ctx)
		if err != nil {
			return err
		}
		if inputs.Awaited == "" && (!t.lagsDataset() || t.writer.Build().Height >= target) {
			return t.refresh(ctx)
		}
		if err := l.pause(ctx, "waiting for "+awaitedOf(inputs), pollAfter(began)); err != nil {
			return err
		}
	}
}

// dropPreviews is for a stream that has gained a lookup. It goes no further than its inputs' checkpoints, and so has no previews.
func (t *eventTable) dropPreviews(ctx context.Context) error {
	d := t.dataset()
	if d.Tip <= d.Checkpoint.Height {
		return nil
	}
	return t.events.Rewind(ctx, d.Checkpoint)
}

// lookersInUse names the streams whose tables in use may look up this one's rows, and go on during a rebuild. In a single run none does.
func (s *Stream) lookersInUse() (names []string) {
	for _, other := range s.deployment.Streams {
		if other.node == s.node && !s.deployment.options.Once {
			names = append(names, other.Config.Name)
		}
	}
	return names
}

// releaseIndexes restarts the inputs that have kept an index only for the lookups of a table that has now been replaced, so that they drop it.
func (l *life) releaseIndexes(ctx context.Context, replaced table.Definition) error {
	cfg := l.publisher.InForce()
	var tables []string
	for _, input := range cfg.Streams {
		isUnwanted := func(old *table.Lookup) bool {
			return len(old.Match) > 0 && !slices.ContainsFunc(cfg.LookupKeys(input.Name), func(keys []string) bool { return slices.Equal(keys, old.Keys()) })
		}
		if slices.ContainsFunc(replaced.LookupsOf(input.Name), isUnwanted) {
			tables = append(tables, input.Table)
		}
	}
	if len(tables) == 0 || l.stream.deployment.options.Once {
		return nil
	}
	return l.publisher.Store.RestartStreamsOf(ctx, tables)
}
