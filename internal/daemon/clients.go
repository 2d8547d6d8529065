package daemon

import (
	"bytes"
	"errors"
	"net"
	"net/http"
	"sync/atomic"

	"golang.org/x/net/netutil"
)

// The limits of each listener. Together they bound the memory that slow clients can hold.
const (
	maxConnections = 1024
	maxHeaderBytes = 32 << 10
	// maxHeaderLines is needed too, since a parsed header of five bytes takes a hundred.
	maxHeaderLines = 200
)

var errTooManyHeaders = errors.New("the request has too many headers")

// limitClients returns a listener on which the server has at most a number of connections. Further clients wait to be accepted.
func limitClients(server *http.Server, listener net.Listener, connections int) net.Listener {
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		client := conn.(*client)
		client.headerLines.Store(0)
		client.inHeader.Store(state == http.StateNew || state == http.StateIdle)
	}
	return &clientListener{Listener: netutil.LimitListener(listener, connections), server: server, limit: int64(connections)}
}

type clientListener struct {
	net.Listener
	server *http.Server
	limit  int64
	open   atomic.Int64
}

func (l *clientListener) Accept() (net.Conn, error) {
	// While the listener is full, idle connections make way for the clients that wait.
	l.server.SetKeepAlivesEnabled(l.open.Load() < l.limit)
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	l.open.Add(1)
	return &client{Conn: conn, listener: l}, nil
}

// A client is a connection that counts the lines of the header that is arriving.
type client struct {
	net.Conn
	listener    *clientListener
	inHeader    atomic.Bool
	headerLines atomic.Int64
	closed      atomic.Bool
}

// Read checks before it reads. The read that ends a header may hold lines of the body, and those must not count.
func (c *client) Read(p []byte) (int, error) {
	if !c.inHeader.Load() {
		return c.Conn.Read(p)
	}
	if c.headerLines.Load() > maxHeaderLines {
		return 0, errTooManyHeaders
	}
	n, err := c.Conn.Read(p)
	c.headerLines.Add(int64(bytes.Count(p[:n], []byte("\n"))))
	return n, err
}

func (c *client) Close() error {
	if c.closed.CompareAndSwap(false, true) {
		c.listener.open.Add(-1)
	}
	return c.Conn.Close()
}
