package streams

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/indexerd/indexerd/internal/derive/rollup"
	"github.com/indexerd/indexerd/internal/publish"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
)

// A Verification reads the node again, and compares its answers with what a stream has stored.
// It can run beside the stream, and so leaves out what is not final.
type Verification struct {
	From, To int64
	Repair   bool
	// Report is told of each difference, in order.
	Report func(where, what string)

	*Stream
	db    *store.Store
	feed  *Feed
	state store.State
	table store.Comparison
	// tracer is nil unless the chain names keys by their hashes, and trace is what it found.
	tracer *tracer
	trace  store.Trace
	// kept counts the stored records that the node lacks, and has not shown to be false.
	kept int
	// pending are some of the events whose content the node did not give.
	pending []source.Raw
}

// Verify runs a verification, and returns the heights that it covered.
func (s *Stream) Verify(ctx context.Context, db *store.Store, v Verification) (from, to int64, err error) {
	v.Stream = s
	v.db = db
	if err := v.prepare(ctx); err != nil {
		return 0, 0, err
	}
	if v.feed.Plan.IsState() {
		err = v.verifyState(ctx)
	} else {
		err = v.verifyEvents(ctx)
	}
	if err != nil {
		return 0, 0, err
	}
	return v.From, v.To, v.verifyRest(ctx)
}

// verifyRest checks the rollups, and then fails if the node has left any record unconfirmed.
func (v *Verification) verifyRest(ctx context.Context) error {
	if _, err := rollup.Verify(ctx, v.db.DB, v.Config.Name, v.Repair, v.Report); err != nil {
		return err
	}
	if v.tracer != nil {
		if err := v.verifyUntraced(ctx); err != nil {
			return err
		}
	}
	if err := v.verifyPending(ctx); err != nil {
		return err
	}
	if v.kept > 0 {
		return v.keptError()
	}
	return nil
}

func (v *Verification) keptError() error {
	command := "set " + v.Config.Name + " HEIGHT"
	if v.feed.Plan.IsState() {
		command = "delete " + v.Config.Name
	}
	return fmt.Errorf("stored records that the node lacks: %d. A repair keeps them, since a node may have lost them; verify against a node with the whole history. "+
		"If they are false, read them again with `indexerd checkpoint %s`", v.kept, command)
}

func (v *Verification) prepare(ctx context.Context) (err error) {
	v.feed, err = v.Open(ctx, v.db)
	if err != nil {
		return err
	}
	decision, err := publish.Decide(ctx, v.db, v.feed.Plan, v.feed.FetchKey)
	if err != nil {
		return err
	}
	if decision.Action != store.Unchanged && decision.Action != store.Reindexed {
		return fmt.Errorf("the table is yet to be %s for this config; let `indexerd run` finish that first", decision.Action)
	}
	v.state, err = v.db.CountedState(ctx, v.Config.Name)
	if err != nil {
		return err
	}
	if v.Repair {
		v.feed.answer = v.answerKeeper(v.db, v.feed).answerAnew
	}
	v.table = v.db.Compare(v.state, v.feed.Plan)
	served := v.state.Serving
	v.tracer = newTracer(v.feed, v.db, served.Dataset.ID)
	v.From = max(v.From, served.Definition.Start)
	derived, err := v.table.Derived(ctx)
	if err != nil {
		return err
	}
	v.To = min(v.To, served.Height, served.Dataset.Final.Height, derived)
	chain, err := v.node.identity(ctx, time.Now())
	if err != nil {
		return fmt.Errorf("asking the node for its chain: %w", err)
	}
	if served.Dataset.Chain != "" && !source.SameChain(chain, served.Dataset.Chain) {
		return &store.WrongChain{Stored: served.Dataset.Chain, Node: chain}
	}
	// After a reset everything would differ, and a repair would mix two chains.
	if _, err := v.feed.checkVoucher(ctx, v.db, served.Dataset); err != nil {
		return err
	}
	return v.feed.mustNotBeForked(ctx, served.Dataset.Final)
}

// reread fetches final heights in parallel, and calls use with their records in order.
func (s *Stream) reread(ctx context.Context, feed *Feed, children *source.Children, first int64, all span, use func(*piece) error) error {
	fetcher, fetches := feed.Feed.(source.Fetcher)
	if !fetches {
		return fmt.Errorf("%s has no history to read by height", s.Config.Name)
	}
	w := s.newWalk(s.node.cutterOf(feed.Info), s.node.cfg.Concurrency)
	w.load = func(ctx context.Context, asked span) (*piece, error) {
		request := source.Request{From: asked.from, To: asked.to, Final: true, First: asked.from == first, Children: children}
		batch, err := fetcher.Fetch(ctx, request)
		if err != nil {
			return nil, fmt.Errorf("reading heights %d to %d: %w", asked.from, asked.to, err)
		}
		p := newPiece(batch)
		p.records = batch.Records
		return p, batch.Validate(request, feed.Info)
	}
	w.commit = func(_ context.Context, pieces []*piece) error {
		whole := &piece{span: span{pieces[0].from, pieces[len(pieces)-1].to}}
		for _, p := range pieces {
			whole.records = append(whole.records, p.records...)
			whole.writes = append(whole.writes, p.writes...)
		}
		return use(whole)
	}
	return w.run(ctx, all)
}

func (v *Verification) verifyEvents(ctx context.Context) (err error) {
	var children *source.Children
	if v.parents != nil {
		children, err = v.db.Children(ctx, v.state.Serving.Dataset.ID)
		if err != nil {
			return err
		}
	}
	err = v.reread(ctx, v.feed, children, v.state.Serving.Dataset.Start, span{v.From, v.To}, func(p *piece) error {
		v.notePending(p.records)
		return v.compareEvents(ctx, p.span, p.records)
	})
	if err != nil || !v.Repair || v.state.Serving.Gaps.Skipped == 0 {
		return err
	}
	return v.table.UnmarkSkipped(ctx, v.From, v.To)
}

func (v *Verification) compareEvents(ctx context.Context, heights span, fresh []source.Raw) error {
	stored, err := readEvents(ctx, v.db, v.state.Serving.Dataset.ID, heights)
	if err != nil {
		return err
	}
	kept, err := v.unrefuted(ctx, stored, fresh)
	if err != nil {
		return err
	}
	for _, r := range kept {
		v.Report(describePosition(r.Position), "the node lacks a stored record, and does not show that it is false")
	}
	v.kept += len(kept)
	if len(kept) > 0 {
		fresh = slices.Concat(fresh, kept)
		slices.SortFunc(fresh, func(a, b source.Raw) int { return a.Compare(b.Position) })
	}
	found := compareRecords(stored, fresh)
	// Whether a record has arrived yet is the stream's business.
	for i, r := range fresh {
		old, isStored := recordAt(stored, r.Position)
		if isStored && old.Pending != r.Pending {
			fresh[i] = old
		}
	}
	want, err := v.feed.Rows(ctx, fresh)
	if err != nil {
		return fmt.Errorf("decoding the node's records: %w", err)
	}
	mismatches, err := v.table.Events(ctx, store.Heights(heights.from, heights.to), want.Rows)
	if err != nil {
		return err
	}
	for _, m := range mismatches {
		found[m.Position] = cmp.Or(found[m.Position], describeMismatch(m))
	}
	positions := slices.SortedFunc(maps.Keys(found), source.Position.Compare)
	for _, p := range positions {
		v.Report(describePosition(p), found[p])
	}
	if !v.Repair {
		return nil
	}
	return v.repairEvents(ctx, positions, fresh)
}

// compareRecords says, by position, how the stored records differ from the node's.
func compareRecords(stored, fresh []source.Raw) map[source.Position]string {
	// A pending event stands for whatever has arrived at its position.
	agree := func(a, b source.Raw) bool { return a.Pending != b.Pending || sameEvent(a, b) }
	found := map[source.Position]string{}
	for _, p := range differences(stored, fresh, agree) {
		switch {
		case !hasRecordAt(stored, p):
			found[p] = "the node has a record that is not stored"
		case !hasRecordAt(fresh, p):
			found[p] = "a stored record is not on the node"
		default:
			found[p] = "the stored record is not as the node has it"
		}
	}
	return found
}

// unrefuted returns the stored records that the node has only been silent about. A repair keeps those records.
func (v *Verification) unrefuted(ctx context.Context, stored, fresh []source.Raw) (kept []source.Raw, err error) {
	disprover, canDisprove := v.feed.Feed.(source.Disprover)
	for _, r := range stored {
		if hasRecordAt(fresh, r.Position) {
			continue
		}
		disproved := false
		// One record that stands shows that the node's answer for its height was short.
		if canDisprove && (len(kept) == 0 || kept[len(kept)-1].Height != r.Height) {
			disproved, err = disprover.Disproves(ctx, r)
			if err != nil {
				return nil, fmt.Errorf("checking height %d: %w", r.Height, err)
			}
		}
		if !disproved {
			kept = append(kept, r)
		}
	}
	return kept, nil
}

func describePosition(p source.Position) string {
	return fmt.Sprintf("height %d, index %d", p.Height, p.Index)
}

func recordAt(records []source.Raw, p source.Position) (source.Raw, bool) {
	from, to := store.Range{From: p, To: p}.Within(records)
	if from < to {
		return records[from], true
	}
	return source.Raw{}, false
}

func hasRecordAt(records []source.Raw, p source.Position) bool {
	_, found := recordAt(records, p)
	return found
}

func describeMismatch(m store.Mismatch) string {
	switch {
	case m.Got == "":
		return fmt.Sprintf("the table lacks the row %.500s", m.Want)
	case m.Want == "":
		return fmt.Sprintf("the table should not have the row %.500s", m.Got)
	}
	return fmt.Sprintf("the row is %.500s, and should be %.500s", m.Got, m.Want)
}

// repairEvents rewrites each run of positions that no good record interrupts.
func (v *Verification) repairEvents(ctx context.Context, positions []source.Position, fresh []source.Raw) error {
	for len(positions) > 0 {
		n := 1
		for ; n < len(positions); n++ {
			_, afterLast := store.Range{From: positions[n-1], To: positions[n-1]}.Within(fresh)
			if afterLast < len(fresh) && fresh[afterLast].Compare(positions[n]) < 0 {
				break
			}
		}
		run := store.Range{From: positions[0], To: positions[n-1]}
		from, to := run.Within(fresh)
		out, err := v.feed.Rows(ctx, fresh[from:to])
		if err != nil {
			return fmt.Errorf("decoding the records to repair: %w", err)
		}
		write := store.Write{Range: &run, Raw: store.Pack(fresh[from:to]), Output: out}
		if err := v.table.RepairEvents(ctx, write); err != nil {
			return err
		}
		positions = positions[n:]
	}
	return nil
}
