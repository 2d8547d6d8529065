package graphql

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/indexerd/indexerd/internal/testkit"
)

type socket struct {
	t    *testing.T
	conn *websocket.Conn
}

func (a *api) dial() socket {
	a.t.Helper()
	s := a.connect("graphql-transport-ws")
	s.send(`{"type": "connection_init"}`)
	s.expect("connection_ack", "")
	return s
}

func (a *api) connect(subprotocol string) socket {
	a.t.Helper()
	conn, _, err := websocket.Dial(a.t.Context(), a.url, &websocket.DialOptions{Subprotocols: []string{subprotocol}}) //nolint:bodyclose // Dial owns the body
	must(a.t, err)
	a.t.Cleanup(func() { _ = conn.CloseNow() })
	conn.SetReadLimit(maxResponseBytes)
	return socket{a.t, conn}
}

func (s socket) send(message string) {
	s.t.Helper()
	must(s.t, s.conn.Write(s.t.Context(), websocket.MessageText, []byte(message)))
}

func (s socket) subscribe(id, query string) socket {
	s.t.Helper()
	s.send(`{"type": "subscribe", "id": "` + id + `", "payload": ` + payload(query, "") + `}`)
	return s
}

// expect reads the next message, whose payload must hold a text.
func (s socket) expect(kind, text string) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	defer cancel()
	var message struct {
		Type    string
		Payload json.RawMessage
	}
	must(s.t, wsjson.Read(ctx, s.conn, &message))
	if message.Type != kind || !strings.Contains(string(message.Payload), text) {
		s.t.Fatalf("got %s %s, want %s with %s", message.Type, message.Payload, kind, text)
	}
}

func (a *api) liveQueries() int {
	h := a.server.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.queries)
}

func TestEqualSubscriptionsShareOneQuery(t *testing.T) {
	a := tokenAPI(t, "")
	const query = "subscription {totals {transfers}}"
	sockets := []socket{a.dial().subscribe("1", query), a.dial().subscribe("1", query)}
	for _, s := range sockets {
		s.expect("next", `"transfers":"4"`)
	}
	if n := a.liveQueries(); n != 1 {
		t.Errorf("%d live queries", n)
	}
	a.server.Wake("transfers") // an answer that is the same is not sent again
	a.sql("SELECT pg_sleep(0.2); UPDATE totals SET transfers = 5")
	a.server.Wake("transfers")
	for _, s := range sockets {
		s.expect("next", `"transfers":"5"`)
	}
	sockets[0].send(`{"type": "complete", "id": "1"}`)
	must(t, sockets[1].conn.CloseNow())
	testkit.Eventually(t, "the query to end", func() bool { return a.liveQueries() == 0 })
}

func TestSubscriptionOutlastsItsView(t *testing.T) {
	a := tokenAPI(t, "")
	s := a.dial().subscribe("1", `subscription {owners(limit: 1) {owner}}`)
	s.expect("next", "ann")
	a.sql("DROP VIEW owners")
	s.expect("next", "Cannot query field")
	a.sql("CREATE VIEW owners AS SELECT 'bob' AS owner, 1 AS added")
	s.expect("next", "bob")
	s.subscribe("2", "{owners {added}}").expect("next", `"added":1`)
}

func TestSubscriberLimit(t *testing.T) {
	a := tokenAPI(t, "graphql: {max_subscribers: 1}")
	const query = "subscription {totals {transfers}}"
	s := a.dial().subscribe("1", query)
	s.expect("next", "4")
	s.subscribe("2", query).expect("error", "maximum of 1 subscriptions")
	if _, _, body := a.send("GET", "", "Upgrade", "websocket"); !strings.Contains(string(body), "maximum of 1 websockets") {
		t.Errorf("a second socket got %s", body)
	}
	s.send(`{"type": "complete", "id": "1"}`)
	testkit.Eventually(t, "the place to be free", func() bool { return a.liveQueries() == 0 })
	s.subscribe("3", query).expect("next", "4")
}

func TestCloseCodes(t *testing.T) {
	a := tokenAPI(t, "")
	const initialise = `{"type": "connection_init"}`
	subscribe := `{"type": "subscribe", "id": "1", "payload": ` + payload("subscription {totals {transfers}}", "") + `}`
	expectClose := func(s socket, want websocket.StatusCode) {
		t.Helper()
		var err error
		for err == nil {
			_, _, err = s.conn.Read(t.Context())
		}
		if websocket.CloseStatus(err) != want {
			t.Errorf("got %v, want the code %d", err, want)
		}
	}
	silent := a.connect("graphql-transport-ws")
	for _, c := range []struct {
		want     websocket.StatusCode
		messages []string
	}{
		{4400, []string{"{"}},
		{4400, []string{initialise, `{"type": "next"}`}},
		{4400, []string{initialise, `{"type": "subscribe", "payload": {"query": "{__typename}"}}`}},
		{4400, []string{initialise, `{"type": "subscribe", "id": "1", "payload": {"query": 1}}`}},
		{4401, []string{subscribe}},
		{4409, []string{initialise, subscribe, subscribe}},
		{4429, []string{initialise, initialise}},
		{1009, []string{initialise, strings.Repeat(" ", maxRequestBytes+2)}},
	} {
		s := a.connect("graphql-transport-ws")
		for _, message := range c.messages {
			s.send(message)
		}
		expectClose(s, c.want)
	}
	expectClose(a.connect("chat"), 4406)
	expectClose(silent, 4408)
	s := a.dial()
	a.server.close()
	expectClose(s, 1001)
}

func TestAnOperationEndsOnce(t *testing.T) {
	s := tokenAPI(t, "").dial()
	s.subscribe("1", "{nope}").expect("error", "Cannot query field")
	s.subscribe("1", "{totals {transfers}}").expect("next", `"4"`)
	s.expect("complete", "")
	s.send(`{"type": "ping", "payload": {"a": 1}}`)
	s.expect("pong", `"a"`)
}

func TestApollosOlderProtocol(t *testing.T) {
	a := tokenAPI(t, "")
	s := a.connect("graphql-ws")
	s.send(`{"type": "connection_init"}`)
	s.expect("connection_ack", "")
	s.send(`{"type": "start", "id": "1", "payload": ` + payload("subscription {totals {transfers}}", "") + `}`)
	s.expect("data", `"4"`)
	s.send(`{"type": "stop", "id": "1"}`)
	testkit.Eventually(t, "the query to end", func() bool { return a.liveQueries() == 0 })
}
