package deliver

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/supervisor"
)

const (
	// idleRefresh keeps a follower's heights current while its stream commits no rows.
	idleRefresh = 5 * time.Second
	// finishPoll is how often a follower that is to end with its stream asks whether the stream has ended.
	finishPoll = 20 * time.Millisecond
)

// A Follower is a webhook, or a sink's copy of one table: a reader whose place in the write log is stored.
type Follower struct {
	Name, Stream string
	// Fingerprint changes when a new config needs the job restarted.
	Fingerprint string
	// Finished, if set, ends the job once it reports true and everything is delivered.
	Finished func() bool
}

// A carrier takes what a delivery reads to one kind of destination.
type carrier interface {
	// advance delivers the next piece, and stores the place. With finishing it puts nothing off.
	advance(ctx context.Context, finishing bool) (caughtUp bool, err error)
	close()
}

// A route is what tells the jobs of webhooks, topics and archives apart.
type route struct {
	kind status.Kind
	form form
	// where is the user's SQL, or empty. history says that the destination is to have the whole table.
	where   string
	history bool
	// head, unless nil, gives the height above which a destination without history begins.
	head    func(context.Context) (int64, error)
	connect func(context.Context, *delivery) (carrier, error)
}

// job makes the one job that all followers have. A failure ends an attempt, so the supervisor shows the failure and backs off.
func (h *Hub) job(f Follower, r route) supervisor.Job {
	last := &lastSave{}
	return supervisor.Job{
		Name:        f.Name,
		Kind:        r.kind,
		Inputs:      []string{f.Stream},
		Fingerprint: f.Fingerprint,
		Run: func(ctx context.Context, attempt *supervisor.Attempt) error {
			last.Lock()
			defer last.Unlock()
			d := delivery{Follower: f, route: r, hub: h, tracker: attempt.Tracker, last: last}
			err := d.run(ctx)
			if ctx.Err() != nil {
				last.stillOwner = false
			}
			return err
		},
		Watch: func(ctx context.Context, tracker *status.Tracker) error {
			d := delivery{Follower: f, route: r, hub: h, tracker: tracker}
			return d.showLag(ctx)
		},
	}
}

// A lastSave is what a replica remembers of a follower's outbox from one attempt to the next. An attempt holds its lock.
type lastSave struct {
	sync.Mutex
	version int64
	// stillOwner says that the replica has kept the follower since, so that no other can have sent anything.
	stillOwner bool
	// seen is the newest change whose effects a sink may have. A sink is written before its outbox, which may know of less.
	seen stamp
	// messageID is that of a webhook's next message. PostgreSQL may lose the last few of these in a crash.
	messageID string
}

// mayHaveLost reports whether the destination may have had rows of which a stored outbox knows nothing.
func (l *lastSave) mayHaveLost(o outbox, witness testimony) bool {
	switch {
	case o.version < l.version:
		return true
	case o.version == l.version && l.stillOwner:
		return false
	}
	return witness != intact
}

// A delivery is one attempt of a follower.
type delivery struct {
	Follower
	route
	hub     *Hub
	tracker *status.Tracker
	last    *lastSave
	reader  *reader
	outbox  outbox
	// due, unless zero, is when the destination wants to do work that it has put off.
	due time.Time
	// unconfirmed, unless 0, is the highest version that the outbox can have by this attempt's doing, while a write awaits its save.
	unconfirmed int64
}

func (d *delivery) run(ctx context.Context) error {
	if err := d.open(ctx); err != nil {
		return err
	}
	defer d.reader.allowance.close()
	c, err := d.connect(ctx, d)
	if err != nil {
		return d.failed(ctx, err)
	}
	defer d.confess(ctx)
	defer c.close()
	checked := time.Now()
	for {
		// Both are taken before the read, so that no commit can fall between the read and the wait or the end.
		changed := d.hub.changed(d.Stream)
		finished := d.Finished != nil && d.Finished()
		caughtUp, err := c.advance(ctx, finished)
		if err != nil {
			return err
		}
		d.tracker.Advanced()
		d.report(caughtUp)
		if !caughtUp {
			continue
		}
		if finished {
			return nil
		}
		d.reader.allowance.giveBack()
		if err := d.rest(ctx, changed); err != nil {
			return err
		}
		if d.kind == status.KindSink && time.Since(checked) >= idleRefresh {
			if err := d.mustBeCurrent(ctx); err != nil {
				return err
			}
			checked = time.Now()
		}
	}
}

// placeName is the follower's name in book.cursors.
func (d *delivery) placeName() string {
	if d.kind == status.KindSink {
		return supervisor.SinkLease(d.Name)
	}
	return d.Name
}

// open loads the outbox, or makes the first.
func (d *delivery) open(ctx context.Context) (err error) {
	var witness testimony
	d.outbox, witness, err = loadOutbox(ctx, d.hub.db, d.placeName())
	if err != nil {
		return err
	}
	d.reader, err = d.hub.begin(ctx, d.Stream, d.where, d.history)
	if err != nil {
		return err
	}
	d.reader.form = d.form
	defer d.report(false)
	stored := d.outbox.progress
	if stored.Cursor.Stream != d.Stream || stored.Form != d.form {
		return d.start(ctx, d.outbox.version > 0 || d.last.version > 0 || witness != noWitness)
	}
	d.reader.cursor = stored.Cursor
	d.reader.height = stored.Delivered
	if d.outbox.version == d.last.version && d.last.seen.Sequence > d.reader.Seen.Sequence {
		d.reader.Seen = d.last.seen
	}
	switch {
	case d.last.mayHaveLost(d.outbox, witness):
		d.doubtLostCommits()
	case d.kind == status.KindWebhook:
		return nil // a sink saves in any case, which tells an earlier owner that it has been overtaken
	}
	return d.save(ctx)
}

func (d *delivery) doubtLostCommits() {
	slog.Warn("the database may have lost commits that the receiver was told of, so rows are sent again", string(d.kind), d.Name)
	stored := d.outbox.progress
	if d.reader.wantsHistory() {
		// The lost commits may have been those of another config, with other rows at any height.
		d.reader.doubt(0)
	} else {
		d.reader.doubt(min(stored.Delivered, stored.Final) + 1)
	}
}

// start stores the first cursor of a stream. ranBefore says that the follower has had another, which may have been pruned.
func (d *delivery) start(ctx context.Context, ranBefore bool) error {
	r := d.reader
	if d.history && ranBefore || d.kind == status.KindSink {
		r.doubt(0)
	}
	// The log's end was read before the head, so that no block falls between the two.
	if !d.history && d.head != nil {
		head, err := d.head(ctx)
		if err != nil {
			return fmt.Errorf("finding where to begin: %w", err)
		}
		r.Above = head
		r.Since = &head
	}
	if !d.history {
		r.height = min(*r.Since, r.backlog.height)
	}
	d.outbox.progress = progress{Form: d.form, Delivered: r.height}
	d.outbox.messages = nil
	d.outbox.messageID = ""
	return d.save(ctx)
}

// next returns the reader's next message, or nil.
func (d *delivery) next(ctx context.Context) (*Message, error) {
	m, err := d.reader.next(ctx)
	if errors.Is(err, ErrCursorExpired) {
		if err := d.startOver(ctx); err != nil {
			return nil, err
		}
		return d.reader.next(ctx)
	}
	return m, err
}

// startOver moves an expired cursor to the end of the log, and has everything sent again.
// That is saved at once, since a later attempt could not tell that the cursor had expired.
func (d *delivery) startOver(ctx context.Context) error {
	slog.Warn("the write log does not continue the cursor, so rows are sent again", string(d.kind), d.Name)
	d.reader.skipTo(d.reader.backlog.latest)
	d.reader.Seen = stamp{}
	return d.save(ctx)
}

// save stores the outbox with the reader's cursor.
func (d *delivery) save(ctx context.Context) error {
	d.outbox.progress.Cursor = d.reader.cursor
	d.outbox.progress.Final = d.reader.backlog.finalHeight
	err := d.outbox.save(ctx, d.hub.db)
	if err != nil && d.unconfirmed > 0 && !errors.Is(err, store.ErrConflict) {
		d.unconfirmed++ // the commit may have been made
	}
	if err != nil {
		return err
	}
	d.unconfirmed = 0
	d.last.version = d.outbox.version
	d.last.stillOwner = true
	d.last.seen = stamp{}
	return nil
}

// failed counts an error of the destination, and returns the error.
func (d *delivery) failed(ctx context.Context, err error) error {
	if !errors.Is(context.Cause(ctx), context.Canceled) {
		d.tracker.Update(func(st *status.Stream) { st.Counters.HookFailures++ })
	}
	return err
}

// delivered counts records that the destination has acknowledged.
func (d *delivery) delivered(records int64) {
	d.tracker.Update(func(st *status.Stream) {
		st.Counters.Records += records
		st.Counters.Commits++
		st.LastRecordAt = time.Now()
	})
}

// rest waits for news. A follower with nothing to send is not stale.
func (d *delivery) rest(ctx context.Context, changed <-chan struct{}) error {
	defer d.tracker.Busy("")()
	pause := idleRefresh
	if d.Finished != nil {
		pause = finishPoll
	}
	if !d.due.IsZero() {
		pause = min(pause, time.Until(d.due))
	}
	select {
	case <-changed:
	case <-time.After(pause):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// showLag keeps the heights of a paused follower true. It returns only with an error.
func (d *delivery) showLag(ctx context.Context) (err error) {
	d.reader = d.hub.newReader(cursor{}, "")
	for {
		changed := d.hub.changed(d.Stream)
		d.outbox, _, err = loadOutbox(ctx, d.hub.db, d.placeName())
		if err != nil {
			return err
		}
		d.reader.backlog, _, err = d.hub.look(ctx, d.Stream)
		if err != nil {
			return err
		}
		d.report(false)
		if err := d.rest(ctx, changed); err != nil {
			return err
		}
	}
}

func (d *delivery) report(caughtUp bool) {
	delivered := d.outbox.progress.Delivered
	target := d.reader.backlog.height
	switch {
	case d.form == formHeights && caughtUp:
		target = delivered // an archive is not late with the rows that wait for its next flush
	case d.form == formHeights:
		target = d.reader.backlog.final()
	}
	d.tracker.Update(func(st *status.Stream) {
		st.CheckpointHeight = delivered
		st.LastProcessedHeight = delivered
		st.HeadHeight = d.reader.backlog.height
		st.TargetHeight = target
		st.CaughtUp = st.CaughtUp || caughtUp
	})
}
