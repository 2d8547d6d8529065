package streams

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/supervisor"
)

// errFinished ends an attempt that has nothing more to do.
var errFinished = errors.New("finished")

// An attempt is one run of a stream, from its claim until something stops it. It keeps nothing that the database does not.
type attempt struct {
	*Stream
	feed    *Feed
	db      *store.Store
	writer  *store.Writer
	tracker *status.Tracker
	log     *slog.Logger
	// busy does a long step in the database. Only the end of the attempt cuts it short, and not a failure of the node.
	busy func(detail string, work func(context.Context) error) error

	// polls holds the newest head that follow has not seen.
	polls chan poll
	// caughtUp is closed when the stream has first reached its target.
	caughtUp chan struct{}
	// triggered says that a commit has added pending records.
	triggered chan struct{}

	tip        sync.Mutex // makes previews and their confirmation take turns
	completing sync.Mutex // held during a round of pending records, and guards madeDue
	madeDue    bool

	lastProgress, lastWarning throttle
}

func (s *Stream) run(ctx context.Context, db *store.Store, tracker *status.Tracker) error {
	feed, err := s.openStoring(ctx, db)
	if err != nil {
		return err
	}
	writer, decision, err := db.Claim(ctx, feed.Plan, feed.FetchKey)
	if err != nil {
		return err
	}
	a := &attempt{
		Stream: s, feed: feed, db: db, writer: writer, tracker: tracker, log: slog.With("stream", s.Config.Name),
		polls: make(chan poll, 1), caughtUp: make(chan struct{}), triggered: make(chan struct{}, 1),
	}
	a.busy = func(detail string, work func(context.Context) error) error {
		defer a.report()
		defer tracker.Busy(detail)()
		return work(ctx)
	}
	if len(decision.Reasons) > 0 {
		a.log.Info("the table is to be "+string(decision.Action), "why", strings.Join(decision.Reasons, "; "))
	}
	tracker.Update(func(st *status.Stream) {
		st.StartHeight, st.CaughtUp = feed.Plan.Start, false
	})
	a.report()
	if err = a.prepare(ctx); err == nil {
		err = a.index(ctx)
	}
	if errors.Is(err, errFinished) {
		return nil
	}
	return err
}

// prepare does all that needs no node.
func (a *attempt) prepare(ctx context.Context) error {
	if err := a.busy("checking indexes", a.writer.GuardIndexes); err != nil {
		return err
	}
	if err := a.replay(ctx); err != nil {
		return err
	}
	st := a.writer.State()
	fromRaw := st.Serving.ID == 0 || st.Serving.Dataset.ID == st.Active.Dataset.ID
	restored := !st.Serving.Dataset.Abandoned && st.Active.Height >= max(a.feed.Plan.Start, a.swapHeight()) && st.Pending == 0
	if fromRaw || restored {
		if err := a.publish(); err != nil {
			return err
		}
	}
	if a.ended() {
		return a.arrive()
	}
	return nil
}

// swapHeight is the height from which the active table has all that the serving one has.
func (a *attempt) swapHeight() int64 {
	if st := a.writer.State(); st.Rebuilding() && !st.Serving.Dataset.Abandoned {
		return min(st.Serving.Height, st.Serving.Dataset.Checkpoint.Height, a.end())
	}
	return -1
}

func (a *attempt) publish() error {
	st := a.writer.State()
	if st.Rebuilding() {
		if err := a.buildIndexes(); err != nil {
			return err
		}
	}
	err := a.busy("updating tables, rollups and views", func(ctx context.Context) error { return a.writer.Publish(ctx, a.deployment.inForce.Load) })
	if err == nil && st.Rebuilding() {
		a.log.Info("the new table is serving")
	}
	return err
}

func (a *attempt) buildIndexes() error {
	return a.busy("building indexes", a.writer.BuildIndexes)
}

// ended reports whether nothing can change the table any more. A factory's child can still be rewound with its parent.
func (a *attempt) ended() bool {
	st := a.writer.State()
	return st.Active.Dataset.Final.Height >= a.end() && st.Pending == 0 && a.parent == nil
}

func (a *attempt) hasCaughtUp() bool {
	select {
	case <-a.caughtUp:
		return true
	default:
		return false
	}
}

// arrive is called whenever the stream is at its target. The first time, it does what was put off
// to keep the backfill fast. It returns errFinished if the stream has no more to do.
func (a *attempt) arrive() error {
	if !a.hasCaughtUp() {
		st := a.writer.State()
		finish := a.buildIndexes
		if st.Rebuilding() {
			if finish = a.publish; st.Active.Height < a.swapHeight() {
				a.explain("waiting for the node to reach the height of the serving table")
				return nil
			}
		}
		if err := finish(); err != nil {
			return err
		}
		close(a.caughtUp)
		a.log.Info("caught up", "height", st.Active.Height)
		a.tracker.Update(func(st *status.Stream) { st.CaughtUp, st.State = true, status.Running })
	}
	if a.deployment.options.Once || a.ended() {
		return errFinished
	}
	return nil
}

// index follows the node.
func (a *attempt) index(ctx context.Context) error {
	// A batch that another stream fetched may be from before whatever made this attempt necessary.
	a.node.batches.Clear()
	ahead(ctx, a.node.head)
	if err := a.identify(ctx); err != nil {
		return a.withoutNode(err)
	}
	group, running := errgroup.WithContext(ctx)
	launch := func(work func(context.Context) error) {
		group.Go(supervisor.Guard(func() error { return work(running) }))
	}
	launch(a.watchHead)
	switch feed := a.feed.Feed.(type) {
	case source.Mirror:
		launch(func(ctx context.Context) error { return a.mirror(ctx, feed) })
	case source.Fetcher:
		launch((&follower{attempt: a, fetcher: feed}).follow)
	default:
		return source.Permanent(errors.New("the feed can be neither fetched nor mirrored"))
	}
	if feed, ok := a.feed.Feed.(source.Completer); ok {
		launch(func(ctx context.Context) error { return a.keepCompleting(ctx, feed) })
	}
	if feed, ok := a.feed.Feed.(source.Previewer); ok && a.node.cfg.Follow.Tip && !a.deployment.options.Once {
		launch(func(ctx context.Context) error { return a.preview(ctx, feed) })
	}
	return group.Wait()
}

func (a *attempt) identify(ctx context.Context) error {
	chain, err := a.node.identity(ctx)
	if err != nil {
		return err
	}
	return a.writer.Identify(ctx, chain)
}

// withoutNode gives a table that has rows its indexes, since it may not catch up for a long time.
func (a *attempt) withoutNode(cause error) error {
	if st := a.writer.State(); source.Classify(cause).Endpoint != "" && !st.Rebuilding() && st.Active.Height >= a.feed.Plan.Start {
		if err := a.buildIndexes(); err != nil {
			return err
		}
	}
	return cause
}

func (a *attempt) target(head source.Head) int64 {
	return min(a.node.target(head, a.feed.Info), a.end())
}

// watchHead keeps the head current, in status too, also during a long backfill.
func (a *attempt) watchHead(ctx context.Context) error {
	for {
		head, err := a.node.head(ctx)
		if err != nil {
			return err
		}
		a.tracker.Update(func(st *status.Stream) {
			st.HeadHeight, st.FinalHeight, st.TargetHeight = head.Latest, head.Final, a.target(head.Head)
		})
		select {
		case <-a.polls:
		default:
		}
		a.polls <- head
		if err := source.Sleep(ctx, max(time.Until(head.at.Add(a.node.pollInterval)), time.Millisecond)); err != nil {
			return err
		}
	}
}
