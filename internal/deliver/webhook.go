package deliver

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/supervisor"
)

const (
	// idleRefresh keeps a webhook's heights current while its stream commits no rows.
	idleRefresh = 5 * time.Second
	// finishPoll is how often a webhook that is to end with its stream asks whether the stream has ended.
	finishPoll = 20 * time.Millisecond
)

// A Webhook posts the messages of a stream or rollup in order, each until it is acknowledged.
type Webhook struct {
	Config config.Webhook
	// Head asks the stream's node for its latest height. It is nil for a rollup.
	Head func(context.Context) (int64, error)
	// Finished, if set, ends the webhook once it reports true and everything is delivered.
	Finished func() bool
}

// Job returns a webhook as a job. A failed post ends an attempt, so the supervisor shows the failure and backs off.
func (h *Hub) Job(w Webhook) supervisor.Job {
	last := &lastSave{}
	return supervisor.Job{
		Name:        w.Config.Name,
		Kind:        status.KindWebhook,
		Inputs:      []string{w.Config.Stream},
		Fingerprint: w.Config.At.Digest(),
		Run: func(ctx context.Context, attempt *supervisor.Attempt) error {
			last.Lock()
			defer last.Unlock()
			d := delivery{Webhook: w, hub: h, tracker: attempt.Tracker, last: last}
			err := d.run(ctx)
			if ctx.Err() != nil {
				last.stillOwner = false
			}
			return err
		},
	}
}

// A lastSave is what a replica remembers of a webhook's outbox from one attempt to the next. An attempt holds its lock.
type lastSave struct {
	sync.Mutex
	version int64
	// stillOwner says that the replica has kept the webhook since, so that no other can have sent a message.
	stillOwner bool
}

// mayHaveLost reports whether the receiver may have had messages of which a stored outbox knows nothing.
func (l *lastSave) mayHaveLost(o outbox, witness testimony) bool {
	switch {
	case o.version < l.version:
		return true
	case o.version == l.version && l.stillOwner:
		return false
	}
	return witness != intact
}

// A delivery is one attempt of a webhook.
type delivery struct {
	Webhook
	hub      *Hub
	tracker  *status.Tracker
	last     *lastSave
	receiver receiver
	reader   *reader
	outbox   outbox
}

func (d *delivery) run(ctx context.Context) error {
	if err := d.open(ctx); err != nil {
		return err
	}
	for {
		if err := d.post(ctx); err != nil {
			return err
		}
		// Both are taken before the read, so that no commit can fall between the read and the wait or the end.
		changed := d.hub.changed(d.Config.Stream)
		finished := d.Finished != nil && d.Finished()
		caughtUp, err := d.refill(ctx)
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
		if err := d.rest(ctx, changed); err != nil {
			return err
		}
	}
}

// open loads the outbox, or makes the first.
func (d *delivery) open(ctx context.Context) (err error) {
	d.receiver, err = newReceiver(d.Config)
	if err != nil {
		return err
	}
	var witness testimony
	d.outbox, witness, err = loadOutbox(ctx, d.hub.db, d.Config.Name)
	if err != nil {
		return err
	}
	d.reader, err = d.hub.begin(ctx, d.Config.Stream, d.Config.Where, d.Config.History)
	if err != nil {
		return err
	}
	defer d.report(false)
	stored := d.outbox.progress
	if stored.Cursor.Stream != d.Config.Stream {
		return d.start(ctx, d.outbox.version > 0 || d.last.version > 0 || witness != noWitness)
	}
	d.reader.cursor = stored.Cursor
	d.reader.height = stored.Delivered
	if !d.last.mayHaveLost(d.outbox, witness) {
		return nil
	}
	slog.Warn("the database may have lost commits that the receiver was told of, so rows are sent again", "webhook", d.Config.Name)
	if d.reader.wantsHistory() {
		// The lost commits may have been those of another config, with other rows at any height.
		d.reader.doubt(0)
	} else {
		d.reader.doubt(min(stored.Delivered, stored.Final) + 1)
	}
	return d.save(ctx)
}

// start stores the first cursor of a stream. ranBefore says that the webhook has had another, which may have been pruned.
func (d *delivery) start(ctx context.Context, ranBefore bool) error {
	r := d.reader
	if d.Config.History && ranBefore {
		r.doubt(0)
	}
	// The log's end was read before the head, so that no block falls between the two.
	if !d.Config.History && d.Head != nil {
		head, err := d.Head(ctx)
		if err != nil {
			return fmt.Errorf("finding where to begin: %w", err)
		}
		r.Above = head
		r.Since = &head
	}
	if !d.Config.History {
		r.height = min(*r.Since, r.backlog.height)
	}
	d.outbox.progress.Delivered = r.height
	d.outbox.message = nil
	d.outbox.messageID = ""
	return d.save(ctx)
}

// refill puts the next message in the outbox, whose own has been acknowledged.
// So a message is fixed before it is first sent, and one write acknowledges a message and records the next.
func (d *delivery) refill(ctx context.Context) (caughtUp bool, err error) {
	m, err := d.reader.next(ctx)
	if errors.Is(err, ErrCursorExpired) {
		slog.Warn("the write log does not continue the cursor, so rows are sent again", "webhook", d.Config.Name)
		d.reader.skipTo(d.reader.backlog.latest)
		d.reader.Seen = stamp{}
		m, err = d.reader.next(ctx)
	}
	if err != nil {
		return false, err
	}
	o := &d.outbox
	if m != nil {
		o.messageID = "msg_" + rand.Text()
		o.message, err = m.JSON()
		if err != nil {
			return false, fmt.Errorf("encoding a message: %w", err)
		}
		return false, d.save(ctx)
	}
	o.progress.Delivered = d.reader.height
	if o.message == nil && o.progress.Cursor.Sequence == d.reader.Sequence {
		return true, nil
	}
	o.message = nil
	o.messageID = ""
	return true, d.save(ctx)
}

// save stores the outbox with the reader's cursor.
func (d *delivery) save(ctx context.Context) error {
	d.outbox.progress.Cursor = d.reader.cursor
	d.outbox.progress.Final = d.reader.backlog.finalHeight
	if err := d.outbox.save(ctx, d.hub.db); err != nil {
		return err
	}
	d.last.version = d.outbox.version
	d.last.stillOwner = true
	return nil
}

// post sends the outbox's message, if it has one.
func (d *delivery) post(ctx context.Context) error {
	if d.outbox.message == nil {
		return nil
	}
	if err := d.receiver.post(ctx, d.outbox.messageID, d.outbox.message); err != nil {
		if !errors.Is(context.Cause(ctx), context.Canceled) {
			d.tracker.Update(func(st *status.Stream) { st.Counters.HookFailures++ })
		}
		return err
	}
	d.outbox.progress.Delivered = d.reader.height
	records := countRecords(d.outbox.message)
	d.tracker.Update(func(st *status.Stream) {
		st.Counters.Records += records
		st.Counters.Commits++
		st.LastRecordAt = time.Now()
	})
	return nil
}

// rest waits for news. A webhook with nothing to send is not stale.
func (d *delivery) rest(ctx context.Context, changed <-chan struct{}) error {
	defer d.tracker.Busy("")()
	pause := idleRefresh
	if d.Finished != nil {
		pause = finishPoll
	}
	select {
	case <-changed:
	case <-time.After(pause):
	case <-ctx.Done():
	}
	return ctx.Err()
}

func (d *delivery) report(caughtUp bool) {
	d.tracker.Update(func(st *status.Stream) {
		st.CheckpointHeight = d.outbox.progress.Delivered
		st.LastProcessedHeight = d.outbox.progress.Delivered
		st.HeadHeight = d.reader.backlog.height
		st.TargetHeight = d.reader.backlog.height
		st.CaughtUp = st.CaughtUp || caughtUp
	})
}
