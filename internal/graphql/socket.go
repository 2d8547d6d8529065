package graphql

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/gqlerror"
)

const (
	initTimeout       = 10 * time.Second
	keepAliveInterval = 20 * time.Second
	// messageTimeout is how long a client may take to send or read one message, or to answer a ping.
	messageTimeout = 30 * time.Second
)

// A protocol names the types of message in which the two protocols of GraphQL over websockets differ.
type protocol struct{ subscribe, unsubscribe, next, keepAlive string }

var protocols = map[string]protocol{
	"graphql-transport-ws": {subscribe: "subscribe", unsubscribe: "complete", next: "next", keepAlive: "ping"},
	"graphql-ws":           {subscribe: "start", unsubscribe: "stop", next: "data", keepAlive: "ka"}, // Apollo's older one
}

// The close codes of graphql-transport-ws.
const (
	closeBadRequest       websocket.StatusCode = 4400
	closeUnauthorized     websocket.StatusCode = 4401
	closeBadSubprotocol   websocket.StatusCode = 4406
	closeInitTimeout      websocket.StatusCode = 4408
	closeSubscriberExists websocket.StatusCode = 4409
	closeTooManyInits     websocket.StatusCode = 4429
)

func violation(code websocket.StatusCode, reason string) error {
	return websocket.CloseError{Code: code, Reason: reason}
}

type message struct {
	Type    string         `json:"type"`
	ID      string         `json:"id"`
	Payload jsontext.Value `json:"payload"`
}

// A session is one websocket.
type session struct {
	*Server
	protocol
	conn        *websocket.Conn
	initialised atomic.Bool

	mu         sync.Mutex // guards operations
	operations map[string]*operation
}

// An operation is a query or a subscription that has not ended.
type operation struct {
	id     string
	cancel context.CancelFunc
}

func (s *Server) serveSocket(w http.ResponseWriter, r *http.Request) {
	defer s.sockets.Add(-1)
	if most := s.engine.config.Load().GraphQL.MaxSubscribers; s.sockets.Add(1) > int64(most) {
		refuse(w, http.StatusServiceUnavailable, fmt.Sprintf("the server already has its maximum of %d websockets", most))
		return
	}
	conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{
		Subprotocols:       []string{"graphql-transport-ws", "graphql-ws"},
		InsecureSkipVerify: true, // admit has checked the origin
	})
	if err != nil {
		return // Accept has answered
	}
	conn.SetReadLimit(maxRequestBytes)
	defer context.AfterFunc(s.open, func() { _ = conn.Close(websocket.StatusGoingAway, "The server is stopping") })()

	session := &session{Server: s, conn: conn, operations: map[string]*operation{}}
	err = session.serve(r.Context())
	if closing, ok := errors.AsType[websocket.CloseError](err); ok {
		_ = conn.Close(closing.Code, closing.Reason)
	}
	_ = conn.CloseNow()
}

// serve returns why the session has ended.
func (s *session) serve(ctx context.Context) error {
	var known bool
	if s.protocol, known = protocols[s.conn.Subprotocol()]; !known {
		return violation(closeBadSubprotocol, "Subprotocol not acceptable")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go s.watch(ctx)
	for {
		m, release, err := s.receive(ctx)
		if err != nil {
			return err
		}
		if m.Type == s.subscribe {
			err = s.start(ctx, m, release)
		} else {
			err = s.handle(ctx, m)
			release()
		}
		if err != nil {
			return err
		}
	}
}

// watch closes a session that is not initialised in time, or whose client no longer answers.
func (s *session) watch(ctx context.Context) {
	for pause := initTimeout; ; pause = keepAliveInterval {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		if !s.initialised.Load() {
			_ = s.conn.Close(closeInitTimeout, "Connection initialisation timeout")
			return
		}
		s.send(ctx, s.keepAlive, "", nil)
		waiting, cancel := context.WithTimeout(ctx, messageTimeout)
		if errors.Is(s.conn.Ping(waiting), context.DeadlineExceeded) {
			_ = s.conn.CloseNow()
		}
		cancel()
	}
}

// receive returns the next message, which counts against the budget of requests until it is released.
func (s *session) receive(ctx context.Context) (m message, release func(), err error) {
	_, reader, err := s.conn.Reader(ctx)
	if err != nil {
		return m, nil, err
	}
	deadline := time.AfterFunc(messageTimeout, func() { _ = s.conn.CloseNow() })
	defer deadline.Stop()
	text, release, err := s.engine.receive(ctx, reader, -1)
	if errors.Is(err, errBusy) {
		return m, nil, violation(websocket.StatusTryAgainLater, "The server is busy")
	}
	if err != nil {
		return m, nil, err
	}
	if json.Unmarshal(text, &m, lenient) != nil || len(m.ID) > maxNameBytes {
		release()
		return m, nil, violation(closeBadRequest, "Invalid message received")
	}
	return m, release, nil
}

// handle acts on any message but the one that starts an operation.
func (s *session) handle(ctx context.Context, m message) error {
	switch m.Type {
	case "connection_init":
		if s.initialised.Swap(true) {
			return violation(closeTooManyInits, "Too many initialisation requests")
		}
		s.send(ctx, "connection_ack", "", nil)
	case "ping":
		s.send(ctx, "pong", "", rawPayload(m.Payload))
	case "pong":
	case s.unsubscribe:
		s.mu.Lock()
		defer s.mu.Unlock()
		if op := s.operations[m.ID]; op != nil {
			op.cancel()
			delete(s.operations, m.ID)
		}
	case "connection_terminate":
		return violation(websocket.StatusNormalClosure, "")
	default:
		return violation(closeBadRequest, "Invalid message received")
	}
	return nil
}

// start begins an operation, and calls release when its request is no longer held.
func (s *session) start(ctx context.Context, m message, release func()) error {
	r, err := parseRequest(m.Payload)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case err != nil || m.ID == "":
		err = violation(closeBadRequest, "Invalid message received")
	case !s.initialised.Load():
		err = violation(closeUnauthorized, "Unauthorized")
	case s.operations[m.ID] != nil:
		err = violation(closeSubscriberExists, fmt.Sprintf("Subscriber for %.20s already exists", m.ID))
	}
	if err != nil {
		release()
		return err
	}
	running, cancel := context.WithCancel(ctx)
	op := &operation{id: m.ID, cancel: cancel}
	s.operations[op.id] = op
	go s.operate(running, op, r, release)
	return nil
}

// operate answers an operation until it is over, or until the client ends it.
func (s *session) operate(ctx context.Context, op *operation, r request, release func()) {
	defer op.cancel()
	defer s.recoverFromPanic()
	release = sync.OnceFunc(release)
	defer release()
	next := func(answer *response) { s.send(ctx, s.next, op.id, answer.write) }

	st, errs := s.engine.prepare(ctx, r)
	if errs != nil {
		s.fail(ctx, op, errs)
		return
	}
	st.release()
	if st.operation != ast.Subscription {
		answer, _ := s.engine.answer(ctx, r)
		next(answer)
		answer.done()
		s.finish(ctx, op, "complete", nil)
		return
	}
	q, errs := s.hub.join(r, st.triggers)
	if errs != nil {
		s.fail(ctx, op, errs)
		return
	}
	release()
	s.hub.follow(ctx, q, next)
}

// recoverFromPanic does for an operation what net/http does for a request.
func (s *session) recoverFromPanic() {
	if cause := recover(); cause != nil {
		s.engine.log.Error("a GraphQL operation panicked", "error", cause)
		_ = s.conn.Close(websocket.StatusInternalError, "Internal error")
	}
}

func (s *session) fail(ctx context.Context, op *operation, errs gqlerror.List) {
	s.finish(ctx, op, "error", rawPayload(failure(errs).errorsJSON()))
}

// finish frees the operation's id before it sends the last message, after which the client may use the id again.
func (s *session) finish(ctx context.Context, op *operation, kind string, payload func(io.Writer) error) {
	s.mu.Lock()
	if s.operations[op.id] == op {
		delete(s.operations, op.id)
	}
	s.mu.Unlock()
	s.send(ctx, kind, op.id, payload)
}

func rawPayload(text []byte) func(io.Writer) error {
	if text == nil {
		return nil
	}
	return func(w io.Writer) error { return writeAll(w, text) }
}

// send writes a message, unless ctx has ended. The id may be empty, and the payload nil. A failure ends the session.
func (s *session) send(ctx context.Context, kind, id string, payload func(io.Writer) error) {
	if ctx.Err() != nil {
		return
	}
	// Cancelling a write closes the connection, which the end of one operation must not do.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), messageTimeout)
	defer cancel()
	if s.write(ctx, kind, id, payload) != nil {
		_ = s.conn.CloseNow()
	}
}

func (s *session) write(ctx context.Context, kind, id string, payload func(io.Writer) error) error {
	head := appendString([]byte(`{"type":`), kind)
	if id != "" {
		head = appendString(append(head, `,"id":`...), id)
	}
	if payload == nil {
		return s.conn.Write(ctx, websocket.MessageText, append(head, '}'))
	}
	w, err := s.conn.Writer(ctx, websocket.MessageText)
	if err != nil {
		return err
	}
	return errors.Join(writeAll(w, head, []byte(`,"payload":`)), payload(w), writeAll(w, []byte("}")), w.Close())
}
