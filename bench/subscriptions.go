package main

import (
	"context"
	"fmt"
	"strings"
	"syscall"
	"time"

	"github.com/coder/websocket"
	"golang.org/x/sync/errgroup"

	sim "github.com/indexerd/indexerd/internal/sim/evm"
)

const (
	// mostSubscribers is the default of graphql.max_subscribers.
	mostSubscribers = 1000
	// receiptsShown is how many of a holder's latest transfers a subscriber sees.
	receiptsShown = 20
)

// subscriptions times a block's way to the last of many subscribers, who either share one run of their query or have one each.
func subscriptions(b *bench) {
	for _, c := range []struct {
		name    string
		holders int
	}{
		{"equal", 1},
		{"different", mostSubscribers},
	} {
		name := fmt.Sprintf("Block to the last of %d %s subscriptions", mostSubscribers, c.name)
		reportGrowth(name, b.notify(mostSubscribers, c.holders), b.notify(mostSubscribers/10, c.holders), 3)
	}
}

// notify shares some holders out among subscribers, and publishes blocks that pay every holder.
// Its time is the median from just before a block was published until every subscriber had the right answer.
func (b *bench) notify(count, holders int) result {
	const (
		blocks = 15
		poll   = 5 * time.Millisecond
		// gap outlasts the pause between two runs of a subscription.
		gap = 100 * time.Millisecond
	)
	chain := sim.New(sim.Behaviour{})
	height := 0
	publish := func() {
		height++
		logs := make([]sim.Log, holders)
		for holder := range logs {
			logs[holder] = sim.Transfer(sim.Token, height, holder, height*holder)
		}
		chain.Mine(logs...)
	}
	for range receiptsShown {
		publish()
	}
	db := b.newDatabase()
	defer db.drop()
	d := b.serve(db, fmt.Sprintf("sources:\n  eth: {type: evm, url: %q, follow: latest, poll_interval: %s}\nstreams:\n  transfers: {source: eth, events: {%s}, indexes: [[to]]}\n",
		b.host(chain).url, poll, transferEvent.Selector()))
	defer d.signal(syscall.SIGKILL)
	b.until(d.process, "the index", func() bool {
		return value[bool](db, "SELECT count(*) > 0 FROM pg_index WHERE indrelid = 'transfers'::regclass AND indisvalid AND NOT indisprimary")
	})

	subscribers := make([]subscriber, count)
	for i := range subscribers {
		subscribers[i] = b.subscribe(d, i%holders)
		defer func() { _ = subscribers[i].conn.CloseNow() }()
	}
	// expectAll checks the answers after the last has come, so that checking takes no time from the daemon.
	expectAll := func() (arrived time.Time) {
		answers := make([]string, count)
		var group errgroup.Group
		for i, s := range subscribers {
			group.Go(func() (err error) {
				answers[i], err = s.next(b.ctx)
				return err
			})
		}
		check(group.Wait())
		arrived = time.Now()
		for i, s := range subscribers {
			expect("a subscriber's answer", answers[i], s.answerAt(height))
		}
		return arrived
	}
	expectAll()
	delays := make([]time.Duration, blocks)
	for i := range delays {
		time.Sleep(gap)
		began := time.Now()
		publish()
		delays[i] = expectAll().Sub(began)
	}
	return result{took: middle(delays), peak: d.sample()}
}

// A subscriber follows the latest transfers to a holder, on a websocket of its own.
type subscriber struct {
	conn   *websocket.Conn
	holder int
}

func (b *bench) subscribe(d *daemon, holder int) subscriber {
	conn, _, err := websocket.Dial(b.ctx, "ws://"+d.graphql+"/graphql", &websocket.DialOptions{Subprotocols: []string{"graphql-transport-ws"}}) //nolint:bodyclose // Dial owns the body
	check(err)
	s := subscriber{conn, holder}
	check(conn.Write(b.ctx, websocket.MessageText, []byte(`{"type": "connection_init"}`)))
	expect("the greeting", must(s.next(b.ctx)), `{"type":"connection_ack"}`)
	query := fmt.Sprintf(`subscription ($to: String!) { transfers(where: {to: {_eq: $to}}, order_by: {_height: desc}, limit: %d) { _height from value } }`, receiptsShown)
	check(conn.Write(b.ctx, websocket.MessageText,
		fmt.Appendf(nil, `{"type": "subscribe", "id": "1", "payload": {"query": %q, "variables": {"to": %q}}}`, query, sim.Address(holder))))
	return s
}

// next returns the next message that is not a ping.
func (s subscriber) next(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		_, message, err := s.conn.Read(ctx)
		if string(message) != `{"type":"ping"}` {
			return string(message), err
		}
	}
}

func (s subscriber) answerAt(head int) string {
	rows := make([]string, receiptsShown)
	for i := range rows {
		height := head - i
		rows[i] = fmt.Sprintf(`{"_height":"%d","from":%q,"value":"%d"}`, height, sim.Address(height), height*s.holder)
	}
	return `{"type":"next","id":"1","payload":{"data":{"transfers":[` + strings.Join(rows, ",") + `]}}}`
}
