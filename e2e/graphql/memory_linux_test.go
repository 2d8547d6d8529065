package graphql

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"
	"golang.org/x/sys/unix"

	"github.com/indexerd/indexerd/internal/testkit"
)

const (
	// memoryCap is the Helm chart's limit. The daemon dies if it asks for more.
	memoryCap = 1 << 30
	// mostResident is what any one of the loads may take.
	mostResident = memoryCap / 2
)

// A load is a daemon under memoryCap, and its clients.
type load struct {
	*testing.T
	daemon *testkit.Process
}

func TestMemoryIsBoundedInTotal(t *testing.T) {
	p, _ := newToken(t)
	p.WriteFile("indexerd.yaml", "graphql: {timeout: 2m}"+strings.Replace(tokenYAML, "views:", `views:
  megabytes: SELECT repeat('x', 1 << 20) AS text FROM generate_series(1, 60)
  pages: SELECT repeat('x', 250000) AS text`, 1))
	for name, run := range map[string]func(load){
		"long lists":         load.longLists,
		"clashing fields":    load.clashingFields,
		"different queries":  load.differentQueries,
		"large answers":      load.largeAnswers,
		"unread answers":     load.unreadAnswers,
		"slow uploads":       load.slowUploads,
		"slow headers":       load.slowHeaders,
		"many subscriptions": load.manySubscriptions,
	} {
		t.Run(name, func(t *testing.T) {
			l := load{t, p.Start()}
			defer l.daemon.Kill()
			l.daemon.WaitSynced()
			l.must(unix.Prlimit(l.daemon.PID(), unix.RLIMIT_DATA, &unix.Rlimit{Cur: memoryCap, Max: memoryCap}, nil))
			run(l)
			await(t, l.daemon, "{transfers(offset: 1) {value}}", `{"transfers":[{"value":"5"}]}`)
			peak := l.peakResident()
			t.Logf("peak resident memory: %d MiB", peak>>20)
			if peak > mostResident {
				t.Errorf("the daemon took more than %d MiB", mostResident>>20)
			}
		})
	}
}

func (l load) longLists() {
	body := `{"query": "query ($in: [numeric!]) {transfers(where: {value: {_in: $in}}) {value}}", "variables": {"in": [` + strings.Repeat("1,", 500_000) + `5]}}`
	together(8, func(int) { l.expect(l.post(body), `{"transfers":[{"value":"5"}]}`) })
}

// clashingFields gives the validator a conflict for every pair of fields.
func (l load) clashingFields() {
	query := "{transfers {" + strings.Repeat("a: to a: value ", 240) + "}}"
	together(8, func(int) { l.expect(l.daemon.Query(query), "conflict") })
}

// differentQueries fills the caches.
func (l load) differentQueries() {
	for i := range 600 {
		l.expect(l.daemon.Query(fmt.Sprintf("{transfers(where: {value: {_in: [%s%d]}}) {value}}", strings.Repeat("5 ", 3900), i)), `"5"`)
	}
}

func (l load) largeAnswers() {
	together(8, func(int) {
		if got := l.daemon.Query("{megabytes {text}}"); len(got) < 60<<20 {
			l.expect(got, "busy")
		}
	})
}

func (l load) unreadAnswers() {
	const body = `{"query": "{megabytes(limit: 10) {text}}"}`
	var conns []net.Conn
	for range 24 {
		conns = append(conns, l.send(l.daemon.GraphQL, head("POST /graphql", len(body))+body))
	}
	for _, conn := range conns {
		_, err := conn.Read(make([]byte, 1))
		l.must(err)
	}
}

func (l load) slowUploads() {
	upload, adminUpload := head("POST /graphql", 1<<20)+strings.Repeat(" ", 1<<20-1), head("PUT /v1/checkpoints/transfers", 64<<10)+strings.Repeat(" ", 63<<10)
	together(900, func(int) {
		l.send(l.daemon.GraphQL, upload)
		l.send(l.daemon.HTTP, adminUpload)
		l.send(l.daemon.GRPC, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
	})
	if code, body := l.daemon.Get("/readyz"); code != 200 {
		l.Errorf("the probe got %d %s", code, body)
	}
}

func (l load) slowHeaders() {
	var many strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&many, "%x:\n", i)
	}
	together(900, func(int) {
		l.send(l.daemon.GraphQL, "GET / HTTP/1.1\r\n"+many.String())
		l.send(l.daemon.HTTP, "GET / HTTP/1.1\r\nA: "+strings.Repeat("a", 31<<10)+"\r\n")
	})
}

// manySubscriptions asks for 250 MB of answers, with 200 MB of requests.
func (l load) manySubscriptions() {
	together(10, func(client int) {
		conn, _, err := websocket.Dial(l.Context(), "ws://"+l.daemon.GraphQL+"/graphql", &websocket.DialOptions{Subprotocols: []string{"graphql-transport-ws"}}) //nolint:bodyclose // Dial closes the body
		if err != nil {
			l.Error(err)
			return
		}
		l.Cleanup(func() { _ = conn.CloseNow() })
		conn.SetReadLimit(-1)
		ctx, cancel := context.WithTimeout(l.Context(), 2*time.Minute)
		defer cancel()
		exchange := func(message string) {
			l.must(conn.Write(ctx, websocket.MessageText, []byte(message)))
			_, _, err := conn.Read(ctx)
			l.must(err)
		}
		exchange(`{"type": "connection_init"}`)
		for i := range 100 {
			padding := strings.Repeat("x", i/80*1_000_000)
			exchange(fmt.Sprintf(`{"type": "subscribe", "id": "%d", "payload": {"query": "subscription {a%d_%[1]d: pages {text}}", "variables": {"unused": "%[3]s"}}}`, i, client, padding))
		}
	})
}

func together(clients int, client func(int)) {
	var all sync.WaitGroup
	for i := range clients {
		all.Go(func() { client(i) })
	}
	all.Wait()
}

func head(route string, length int) string {
	return fmt.Sprintf("%s HTTP/1.0\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n", route, length)
}

// send writes as much of a text as the daemon takes within seconds, and leaves the connection open.
func (l load) send(address, text string) net.Conn {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		l.Error(err)
		return new(net.TCPConn)
	}
	l.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetWriteDeadline(time.Now().Add(5 * time.Second))
	_, _ = io.WriteString(conn, text) // the daemon may stop reading, or hang up
	_ = conn.SetDeadline(time.Now().Add(2 * time.Minute))
	return conn
}

func (l load) post(body string) string {
	answer, err := io.ReadAll(l.send(l.daemon.GraphQL, head("POST /graphql", len(body))+body))
	l.must(err)
	return string(answer)
}

func (l load) expect(got, want string) {
	if !strings.Contains(got, want) {
		l.Errorf("got %.500s, want %s", got, want)
	}
}

func (l load) must(err error) {
	if err != nil {
		l.Error(err)
	}
}

func (l load) peakResident() int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", l.daemon.PID()))
	l.must(err)
	kilobytes, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	l.must(err)
	return kilobytes << 10
}
