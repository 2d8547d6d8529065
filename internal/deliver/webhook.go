package deliver

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/supervisor"
	"github.com/indexerd/indexerd/internal/table"
)

const (
	// idleRefresh keeps a webhook's heights current while its stream commits no rows.
	idleRefresh = 5 * time.Second
	// finishPoll is how often a webhook that is to end with its stream asks whether that has.
	finishPoll = 20 * time.Millisecond
)

// A Webhook posts a stream's messages in order, each until it is acknowledged.
type Webhook struct {
	Config config.Webhook
	// Head asks the stream's node for its latest height.
	Head func(context.Context) (int64, error)
	// Finished, if set, ends the webhook once it reports true and everything is delivered.
	Finished func() bool
}

// Check finds the mistakes in webhooks that need no database.
func Check(webhooks []config.Webhook) error {
	var errs []error
	for _, cfg := range webhooks {
		_, err := newReceiver(cfg)
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// Rehearse has PostgreSQL check the webhooks' conditions against the temporary tables of some plans.
func Rehearse(ctx context.Context, tx *pg.Tx, webhooks []config.Webhook, plans []*table.Plan) error {
	for _, webhook := range webhooks {
		i := slices.IndexFunc(plans, func(p *table.Plan) bool { return p.Stream.Name == webhook.Stream })
		if i < 0 || webhook.Where == "" {
			continue
		}
		sql := "SELECT FROM " + pg.Quote(pg.Temporary, plans[i].Table) + " WHERE " + RowQuery{Where: webhook.Where}.wanted()
		if err := tx.Exec(ctx, sql); err != nil {
			return pg.Misconfigured(webhook.At.Get("where"), err)
		}
	}
	return nil
}

// Job returns a webhook as a job. A failed post ends an attempt, so the supervisor shows it and backs off.
func (h *Hub) Job(w Webhook) supervisor.Job {
	return supervisor.Job{
		Name: w.Config.Name, Kind: status.KindWebhook, Fingerprint: w.Config.At.Digest(),
		Run: func(ctx context.Context, attempt *supervisor.Attempt) error {
			d := delivery{Webhook: w, hub: h, tracker: attempt.Tracker}
			if err := d.resume(ctx); err != nil {
				return err
			}
			return d.run(ctx)
		},
	}
}

// A delivery is one attempt of a webhook.
type delivery struct {
	Webhook
	hub      *Hub
	tracker  *status.Tracker
	receiver receiver
	reader   *reader
	bookmark Bookmark
	// delivered is the height through which the receiver has acknowledged rows.
	delivered int64
}

// A place is what a bookmark holds for a webhook.
type place struct {
	Cursor    cursor `json:"cursor"`
	Delivered int64  `json:"delivered"`
}

// resume loads the bookmark, or makes the first.
func (d *delivery) resume(ctx context.Context) (err error) {
	if d.receiver, err = newReceiver(d.Config); err != nil {
		return err
	}
	if d.bookmark, err = d.hub.log.Bookmark(ctx, d.Config.Name); err != nil {
		return err
	}
	// The log's end is read before the head, so that no block falls between them.
	present, tableHeight, err := d.hub.begin(ctx, d.Config.Stream, d.Config.History)
	if err != nil {
		return err
	}
	p, first := place{Cursor: present, Delivered: -1}, d.bookmark.Stream != d.Config.Stream
	switch {
	case !first:
		p = place{}
		err = json.Unmarshal([]byte(d.bookmark.Place), &p)
	case !d.Config.History:
		p.Cursor.Above, err = d.Head(ctx)
		p.Delivered = min(p.Cursor.Above, tableHeight)
	}
	if err != nil {
		return fmt.Errorf("finding where to begin: %w", err)
	}
	d.reader, d.delivered = d.hub.newReader(p.Cursor, d.Config.Where), p.Delivered
	d.reader.height, d.reader.tableHeight = p.Delivered, tableHeight
	d.report(false)
	if first {
		return d.save(ctx, nil)
	}
	return nil
}

func (d *delivery) run(ctx context.Context) error {
	for {
		if err := d.post(ctx); err != nil {
			return err
		}
		changed, finished := d.hub.changed(d.Config.Stream), d.Finished != nil && d.Finished()
		m, err := d.reader.next(ctx)
		if errors.Is(err, ErrCursorExpired) {
			return source.Permanent(fmt.Errorf("%w; give the webhook a new name to start it afresh", err))
		}
		if err != nil {
			return err
		}
		if m == nil {
			d.delivered = d.reader.height
		}
		if m != nil || d.bookmark.Message != nil || d.bookmark.Sequence != d.reader.Sequence {
			if err := d.save(ctx, m); err != nil {
				return err
			}
		}
		d.tracker.Advanced()
		d.report(m == nil)
		if m == nil && (finished || d.rest(ctx, changed) != nil) {
			return ctx.Err()
		}
	}
}

// save stores the reader's place together with the message that leads there, which may be nil.
// So a message is fixed before it is first sent, and one write acknowledges the last and records the next.
func (d *delivery) save(ctx context.Context, m *Message) error {
	noted, err := json.Marshal(place{Cursor: d.reader.cursor, Delivered: d.delivered})
	b := &d.bookmark
	b.Stream, b.Sequence, b.Place, b.MessageID, b.Message = d.Config.Stream, d.reader.Sequence, string(noted), "", nil
	if m != nil && err == nil {
		b.MessageID = "msg_" + rand.Text()
		b.Message, err = m.JSON()
	}
	if err != nil {
		return err
	}
	return d.hub.log.SaveBookmark(ctx, b)
}

// post sends the bookmark's message, if it has one.
func (d *delivery) post(ctx context.Context) error {
	if d.bookmark.Message == nil {
		return nil
	}
	if err := d.receiver.post(ctx, d.bookmark.MessageID, d.bookmark.Message); err != nil {
		if !errors.Is(context.Cause(ctx), context.Canceled) {
			d.tracker.Update(func(st *status.Stream) { st.Counters.HookFailures++ })
		}
		return err
	}
	d.delivered = d.reader.height
	d.tracker.Update(func(st *status.Stream) {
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
		st.CheckpointHeight, st.LastProcessedHeight = d.delivered, d.delivered
		st.HeadHeight, st.TargetHeight = d.reader.tableHeight, d.reader.tableHeight
		st.CaughtUp = st.CaughtUp || caughtUp
	})
}
