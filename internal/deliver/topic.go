package deliver

import (
	"context"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/supervisor"
)

// A Topic holds the last Record of each key of one table, as a compacted Kafka topic does.
// One is opened for each attempt of a job. Its errors must hold no credentials.
type Topic interface {
	// State is stored, and given to the next opening. A topic that answers with another is sent every row again.
	State() string
	// Warnings are shown in status.
	Warnings() []string
	// Send returns once the topic has all records, those of one key in their order.
	Send(ctx context.Context, records []Record) error
	// Keys calls each with the keys of the rows that the topic holds, some at a time. Keys may repeat, and may have had a tombstone.
	Keys(ctx context.Context, each func(keys [][]byte) error) error
	Close()
}

// TopicJob returns the job of a sink that keeps the last record of each key. open gets the topic's last State, or "".
func (h *Hub) TopicJob(f Follower, open func(ctx context.Context, state string) (Topic, error)) supervisor.Job {
	connect := func(ctx context.Context, d *delivery) (carrier, error) {
		// A commit that began before the place was stored has not listed its removals, so no row may be read until that commit has ended.
		err := h.db.InTx(ctx, "waiting for the commit of "+d.Stream, func(_ context.Context, tx *pg.Tx) error {
			store.HoldInput(tx, d.Stream)
			return nil
		})
		if err != nil {
			return nil, err
		}
		topic, err := open(ctx, d.outbox.progress.State)
		if err != nil {
			return nil, err
		}
		d.tracker.Update(func(st *status.Stream) { st.Warnings = topic.Warnings() })
		if topic.State() != d.outbox.progress.State {
			d.outbox.progress.State = topic.State()
			d.reader.doubt(0)
		}
		return &producer{delivery: d, topic: topic}, nil
	}
	return h.job(f, route{kind: status.KindSink, form: formRecords, history: true, connect: connect})
}

// A producer carries rows and tombstones to a Topic. Each record tells what the table held when the record was read.
// Records are sent in the order in which they were read, and every change is followed by a read, so the last record of a key is right.
type producer struct {
	*delivery
	topic Topic
}

func (p *producer) close() { p.topic.Close() }

func (p *producer) advance(ctx context.Context, _ bool) (caughtUp bool, err error) {
	progress := &p.outbox.progress
	if progress.Sweep {
		return p.sweep(ctx)
	}
	// A tombstone must not overtake a row that was read before its removal.
	if !p.reader.mayHoldRows() && p.reader.Doubt == nil {
		found, err := p.sendRemovals(ctx)
		if found || err != nil {
			return false, err
		}
	}
	m, err := p.next(ctx)
	switch {
	case err != nil:
		return false, err
	case m == nil && progress.Delivered == p.reader.height && progress.Cursor.Sequence == p.reader.Sequence:
		return true, nil
	case m == nil:
	case m.Type == typeRebuild:
		progress.Sweep = true
	default:
		if err := p.send(ctx, m.records); err != nil {
			return false, err
		}
	}
	progress.Delivered = p.reader.height
	return m == nil, p.save(ctx)
}

func (p *producer) send(ctx context.Context, records []Record) error {
	if len(records) == 0 {
		return nil
	}
	p.beginWrite()
	if err := p.topic.Send(ctx, records); err != nil {
		return p.failed(ctx, err)
	}
	p.delivered(int64(len(records)))
	return nil
}
