package streams

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store"
)

// errFinished ends a pipeline that has nothing more to do.
var errFinished = errors.New("finished")

// A pipeline fills one table from its node.
type pipeline struct {
	stream  *Stream
	node    *node
	feed    *Feed
	db      *store.Store
	claim   *store.Claim
	writer  store.Writer
	kind    tableKind
	tracker *status.Tracker
	log     *slog.Logger

	// copier is nil for state, and until the follower starts.
	copier *copier
	// pooled is the follower's place among those that share requests with it, and nil until the follower starts.
	pooled *poolMember
	// began is when the stream's attempt did, until the chain has been identified.
	began time.Time
	// opened tells the source's other streams that they need not wait for this one.
	opened func()

	// polls holds the newest head that the pipeline has not acted on.
	polls chan poll
	// caughtUp is closed when the table has first reached its target.
	caughtUp chan struct{}
	// isLive says that the stream is past every stage that could keep it from counting as caught up.
	isLive atomic.Bool
	// triggered says that a commit has added pending records.
	triggered chan struct{}

	completing sync.Mutex // held during a round of pending records, and guards madeDue
	madeDue    bool
	// outage, unless nil, is why the last round could not read its records.
	outage atomic.Pointer[status.Error]

	// unreadable, unless nil, is the warning that names the keys whose values a mirror cannot read.
	unreadable atomic.Pointer[string]
	// aboutHead is the warning, if any, about the last head.
	aboutHead atomic.Pointer[string]
	warning   sync.Mutex // lets one caller at a time report the warnings

	lastProgress, lastWarning throttle
}

// A tableKind is all in which a table of events and a table of state differ.
type tableKind interface {
	// replay gives the table the rows of all stored raw records that it lacks.
	replay(ctx context.Context) error
	// prepare does what can be done with a fetched batch before its turn to be committed.
	prepare(ctx context.Context, batch source.Batch) (*piece, error)
	// commit stores consecutive pieces, and moves the checkpoint.
	commit(ctx context.Context, pieces []*piece, progress store.Progress) error
	sealKeeper
	// takeDue returns pending records whose turn has come, and commitArrived stores those of them that have arrived.
	takeDue(ctx context.Context, limit int) ([]source.Raw, error)
	commitArrived(ctx context.Context, due, arrived []source.Raw) error
	// needsPending says that the table is wrong without its pending records, where others only come late.
	needsPending() bool
	// workers returns what has to run, beside the watch on the head, to keep the table current.
	workers() ([]worker, error)
}

// A sealKeeper looks after the checkpoints of one table, or of all in a cohort.
type sealKeeper interface {
	// audit makes sure that what is stored is on the node's chain. It reports whether the checkpoint is known to stand as it was.
	audit(ctx context.Context, head source.Head) (stands bool, err error)
	// finalize notes that no fork can undo the seals at or below a height. The newest seal is known to stand.
	finalize(ctx context.Context, height int64) error
}

type worker func(context.Context) error

func (s *Stream) newPipeline(db *store.Store, claim *store.Claim, build int64, feed *Feed, tracker *status.Tracker) *pipeline {
	p := &pipeline{
		stream:    s,
		node:      s.node,
		feed:      feed,
		db:        db,
		claim:     claim,
		tracker:   tracker,
		log:       slog.With("stream", s.Config.Name),
		opened:    func() {},
		polls:     make(chan poll, 1),
		caughtUp:  make(chan struct{}),
		triggered: make(chan struct{}, 1),
	}
	shaper := store.Shaper{Plan: feed.Plan, Rows: feed.Rows}
	if feed.Info.Inquiry != nil {
		keeper := s.answerKeeper(db, feed)
		keeper.advanced = tracker.Advanced
		feed.answer = keeper.answerOnce
		shaper.Rows = nil
	}
	if feed.Plan.HasLookups() {
		shaper.Rows = nil
	}
	if feed.Plan.IsState() {
		keys := claim.Keys(build, shaper)
		p.writer = keys.Writer
		p.kind = &stateTable{pipeline: p, keys: keys}
	} else {
		events := claim.Events(build, shaper)
		p.writer = events.Writer
		p.kind = &eventTable{pipeline: p, events: events}
	}
	return p
}

// run follows the node. It returns nil once the table has ended, or a single run has reached its target.
func (p *pipeline) run(ctx context.Context) error {
	ahead(ctx, p.node.head)
	if err := p.identify(ctx); err != nil {
		return err
	}
	workers, err := p.kind.workers()
	if err != nil {
		return err
	}
	workers = append(workers, p.watchHead)
	completer, completes := p.feed.Feed.(source.Completer)
	if completes {
		workers = append(workers, func(ctx context.Context) error { return p.keepCompleting(ctx, completer) })
	}
	group, ctx := source.NewGroup(ctx)
	for _, work := range workers {
		group.Go(func() error { return work(ctx) })
	}
	err = group.Wait()
	if errors.Is(err, errFinished) {
		return nil
	}
	return err
}

func (p *pipeline) identify(ctx context.Context) error {
	// Streams that start together ask once.
	since := cmp.Or(p.began, time.Now())
	p.began = time.Time{}
	chain, err := p.node.identity(ctx, since)
	if err != nil {
		return err
	}
	return p.writer.Identify(ctx, chain)
}

func (p *pipeline) dataset() store.Dataset { return p.writer.Build().Dataset }

func (p *pipeline) checkpoint() source.Seal { return p.dataset().Checkpoint }

func (p *pipeline) isSingleRun() bool { return p.stream.deployment.options.Once }

// target is how far the table may go, given a head.
func (p *pipeline) target(head source.Head) int64 {
	return min(p.node.target(head, p.feed.Info), p.stream.end())
}

// swapHeight is the height from which the table has all that the one it is to replace has, or -1.
func (p *pipeline) swapHeight() int64 {
	st := p.claim.State()
	if p.writer.Build().ID != st.Next.ID {
		return -1
	}
	return st.SwapHeight(p.stream.end())
}

// hasEnded reports whether nothing can change the table any more. A dependant can still change with its inputs.
func (p *pipeline) hasEnded() bool {
	d := p.dataset()
	return d.Final.Height >= p.stream.end() && d.Pending == 0 && p.feed.parents == nil && !p.feed.Plan.HasLookups()
}

func (p *pipeline) hasCaughtUp() bool { return isClosed(p.caughtUp) }

// reachedTarget is called whenever the table is at its target. It returns errFinished if the pipeline has no more to do.
func (p *pipeline) reachedTarget() error {
	if !p.hasCaughtUp() {
		if p.writer.Build().Height < p.swapHeight() {
			p.explain("waiting for the node to reach the height of the serving table")
			return nil
		}
		close(p.caughtUp)
	}
	if p.isSingleRun() || p.hasEnded() {
		return errFinished
	}
	return nil
}

// watchHead keeps the head current, in status too, also during a long backfill.
func (p *pipeline) watchHead(ctx context.Context) error {
	var passedOn time.Time
	for {
		head, err := p.node.head(ctx)
		if err != nil {
			return err
		}
		p.tracker.Update(func(st *status.Stream) {
			st.HeadHeight = head.Latest
			st.FinalHeight = head.Final
			st.TargetHeight = p.target(head.Head)
		})
		p.aboutHead.Store(new(p.headWarning(head)))
		p.reportWarnings()
		// A poll that was put off repeats the one before, and is no news.
		if head.at != passedOn {
			passedOn = head.at
			select {
			case <-p.polls:
			default:
			}
			p.polls <- head
		}
		if err := source.Sleep(ctx, max(time.Until(head.next), time.Millisecond)); err != nil {
			return err
		}
	}
}
