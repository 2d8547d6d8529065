package deliver

import (
	"context"
	"crypto/rand"

	"github.com/indexerd/indexerd/internal/config"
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
	connect := func(_ context.Context, d *delivery) (carrier, error) {
		receiver, err := w.Open()
		return &poster{delivery: d, receiver: receiver, records: countRecords(d.outbox.message)}, err
	}
	return h.job(f, route{
		kind: status.KindWebhook, form: formMessages, where: w.Config.Where, history: w.Config.History, head: w.Head, connect: connect,
	})
}

// A poster carries messages to a Receiver.
type poster struct {
	*delivery
	receiver Receiver
	// records counts those of the outbox's message.
	records int64
}

func (p *poster) close() {}

// advance posts the outbox's message, and puts the next in its place.
// So a message is fixed before it is first sent, and one write acknowledges a message and records the next.
func (p *poster) advance(ctx context.Context, _ bool) (caughtUp bool, err error) {
	o := &p.outbox
	if o.message != nil {
		if err := p.receiver.Post(ctx, o.messageID, o.message); err != nil {
			return false, p.failed(ctx, err)
		}
		o.progress.Delivered = p.reader.height
		p.delivered(p.records)
	}
	m, err := p.next(ctx)
	if err != nil {
		return false, err
	}
	if m != nil {
		o.messageID = "msg_" + rand.Text()
		o.message = m.JSON()
		p.records = int64(len(m.Rows) + len(m.Deleted))
		return false, p.save(ctx)
	}
	o.progress.Delivered = p.reader.height
	if o.message == nil && o.progress.Cursor.Sequence == p.reader.Sequence {
		return true, nil
	}
	o.message = nil
	o.messageID = ""
	return true, p.save(ctx)
}
