package deliver

import (
	"context"
	"crypto/rand"
	"strconv"
	"strings"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/supervisor"
)

// A Receiver takes the messages of a webhook. A message that it refuses comes again with the same id and body.
type Receiver interface {
	Post(ctx context.Context, id string, body []byte) error
}

// A Webhook posts the messages of a table in order, each until it is acknowledged.
type Webhook struct {
	Config config.Webhook
	// Head asks the stream's node for its latest height. It is nil for a derived table.
	Head func(context.Context) (int64, error)
	Open func() (Receiver, error)
}

// WebhookJob returns the job of a webhook.
func (h *Hub) WebhookJob(f Follower, w Webhook) supervisor.Job {
	connect := func(ctx context.Context, d *delivery) (carrier, error) {
		receiver, err := w.Open()
		if err != nil {
			return nil, err
		}
		p := &poster{delivery: d, receiver: receiver}
		return p, p.resume(ctx)
	}
	return h.job(f, route{
		kind: status.KindWebhook, form: formMessages, where: w.Config.Where, history: w.Config.History, head: w.Head, connect: connect,
	})
}

// A poster carries messages to a Receiver.
//
// The messages of a page are stored together, a line each, before the first is posted. So a retry, by any replica, is the same message.
// The outbox has the id of the message that is due: the page's id, and after the first message a dash and the number of the line.
type poster struct {
	*delivery
	receiver Receiver
	// queue has those of the outbox's messages that are yet to be acknowledged.
	queue []letter
	// packing, unless nil, gives the next bundle, which is made while the queue is posted. After a failure it gives nothing.
	packing <-chan bundleAhead
}

// A bundleAhead is a bundle, and the copy of a reader that has passed its messages.
type bundleAhead struct {
	bundle
	reader reader
}

// resume fills the queue from the outbox. It passes over messages whose acknowledgements only this replica remembers.
func (p *poster) resume(ctx context.Context) error {
	page, due := splitID(p.outbox.messageID)
	lastPage, lastDue := splitID(p.last.messageID)
	if lastPage == page && lastDue > due {
		if err := p.outbox.saveMessageID(ctx, p.hub.db, p.last.messageID); err != nil {
			return err
		}
		due = lastDue
	}
	letters, err := unpack(p.outbox.messages)
	if err != nil {
		return pg.Blame("reading the cursor of "+p.Name, err)
	}
	p.queue = letters[due:]
	return nil
}

func splitID(id string) (page string, line int) {
	page, number, _ := strings.Cut(id, "-")
	line, _ = strconv.Atoi(number) // the first message has no number
	return page, line
}

func nextID(id string) string {
	page, line := splitID(id)
	return page + "-" + strconv.Itoa(line+1)
}

func (p *poster) close() {}

// advance posts the message that is due, and stores which comes next.
func (p *poster) advance(ctx context.Context, _ bool) (caughtUp bool, err error) {
	if len(p.queue) > 0 {
		if err := p.receiver.Post(ctx, p.outbox.messageID, p.queue[0].body); err != nil {
			return false, p.failed(ctx, err)
		}
		p.delivered(p.queue[0].records)
		p.queue = p.queue[1:]
	}
	if len(p.queue) == 0 {
		return p.turnPage(ctx)
	}
	p.last.messageID = nextID(p.outbox.messageID)
	return false, p.outbox.saveMessageID(ctx, p.hub.db, p.last.messageID)
}

// turnPage stores the next page's messages in the place of those that have been acknowledged.
func (p *poster) turnPage(ctx context.Context) (caughtUp bool, err error) {
	p.queue = nil
	o := &p.outbox
	o.progress.Delivered = p.reader.height
	next, err := p.nextBundle(ctx)
	if err != nil {
		return false, err
	}
	if len(next.letters) > 0 {
		p.queue = next.letters
		o.messages = next.packed
		o.messageID = "msg_" + rand.Text()
		p.packAhead(ctx)
		return false, p.save(ctx)
	}
	o.progress.Delivered = p.reader.height
	if o.messages == nil && o.progress.Cursor.Sequence == p.reader.Sequence {
		return true, nil
	}
	o.messages = nil
	o.messageID = ""
	return true, p.save(ctx)
}

// nextBundle moves the reader past the messages of a page. The bundle is empty once the reader has caught up.
func (p *poster) nextBundle(ctx context.Context) (bundle, error) {
	if p.packing != nil {
		ahead, packed := <-p.packing
		p.packing = nil
		if packed {
			*p.reader = ahead.reader
		}
		if len(ahead.letters) > 0 {
			return ahead.bundle, nil
		}
	}
	first, err := p.next(ctx)
	if err != nil {
		return bundle{}, err
	}
	return p.reader.bundleFrom(first), nil
}

// packAhead begins the next bundle, if rows are being read for it.
func (p *poster) packAhead(ctx context.Context) {
	if !p.reader.mayHoldRows() {
		return
	}
	packing := make(chan bundleAhead, 1)
	p.packing = packing
	moved := *p.reader
	// The copy takes the pages that are read ahead. If it fails, the reader has to read them again.
	p.reader.ahead = nil
	go func() {
		defer close(packing)
		_ = source.Guard(func() error {
			first, err := moved.next(ctx)
			if err != nil {
				return err
			}
			made := moved.bundleFrom(first)
			packing <- bundleAhead{bundle: made, reader: moved}
			return nil
		})
	}()
}
