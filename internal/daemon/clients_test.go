package daemon

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func limitedServer(t *testing.T, connections int) string {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	server.Listener = limitClients(server.Config, server.Listener, connections)
	server.Start()
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// post leaves its connection open, and returns the status of the answer, or 0 if there is none.
func post(t *testing.T, address, headers, body string) int {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	fmt.Fprintf(conn, "POST / HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n%s\r\n%s", len(body), headers, body)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}

func TestIdleConnectionsMakeWay(t *testing.T) {
	address := limitedServer(t, 3)
	for i := range 10 {
		if status := post(t, address, "", ""); status != http.StatusOK {
			t.Fatalf("client %d got status %d", i, status)
		}
	}
}

func TestHeaderLinesAreLimited(t *testing.T) {
	address := limitedServer(t, 10)
	if status := post(t, address, strings.Repeat("a: b\r\n", maxHeaderLines-10), strings.Repeat("\n", 100_000)); status != http.StatusOK {
		t.Errorf("the lines of a body got status %d", status)
	}
	if status := post(t, address, strings.Repeat("a: b\r\n", 2000), ""); status == http.StatusOK {
		t.Error("2,000 headers were accepted")
	}
}
