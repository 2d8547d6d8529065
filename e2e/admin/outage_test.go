package admin

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/testkit"
)

const databasePassword = "secret-of-the-database"

// A proxy stands between the daemon and its database.
type proxy struct{ swallowing, resetting atomic.Bool }

func (d deployment) proxyDatabase() *proxy {
	database, err := pgconn.ParseConfig(d.DatabaseURL)
	must(d.t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(d.t, err)
	d.t.Cleanup(func() { _ = listener.Close() })
	d.Env = append(d.Env, fmt.Sprintf("DATABASE_URL=postgres://%s:%s@%s/%s?sslmode=disable", database.User, databasePassword, listener.Addr(), database.Database))
	p := &proxy{}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(client, database)
		}
	}()
	return p
}

func (p *proxy) serve(client net.Conn, database *pgconn.Config) {
	defer func() { _ = client.Close() }()
	network, address := pgconn.NetworkAddress(database.Host, database.Port)
	server, err := net.Dial(network, address)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	for reply := make([]byte, 1<<16); ; {
		n, err := server.Read(reply)
		if err != nil || p.resetting.Load() {
			return
		}
		if !p.swallowing.Load() {
			_, _ = client.Write(reply[:n])
		}
	}
}

func waitForError(t *testing.T, daemon *testkit.Process, phase status.Phase) {
	t.Helper()
	testkit.Eventually(t, "an error in the phase "+string(phase), func() bool {
		s := daemon.Stream("transfers")
		return !s.Healthy() && s.LastError != nil && s.LastError.Phase == phase
	})
}

// expectUnsynced checks the probes of a daemon that is alive and cannot sync. It waits, since a slow database fails a probe too.
func expectUnsynced(t *testing.T, daemon *testkit.Process, ready int) {
	t.Helper()
	for path, want := range map[string]int{"/healthz": http.StatusOK, "/readyz": ready, "/readyz?synced": http.StatusServiceUnavailable} {
		testkit.Eventually(t, fmt.Sprint(path, " to give ", want), func() bool {
			code, _ := daemon.Get(path)
			return code == want
		})
	}
}

func expectHealth(t *testing.T, daemon *testkit.Process, service, want string) {
	t.Helper()
	testkit.Eventually(t, fmt.Sprintf("the health of %q to be %s", service, want), func() bool {
		answer, _ := testkit.TryTool(t, "", "grpcurl", "-plaintext", "-d", `{"service": "`+service+`"}`, daemon.GRPC, "grpc.health.v1.Health/Check")
		return strings.Contains(answer, want)
	})
}

func TestSwallowedDatabaseReplies(t *testing.T) {
	d := deploy(t, "database: {timeout: 2s}\n")
	database := d.proxyDatabase()
	daemon := d.start()

	database.swallowing.Store(true)
	d.mine(5)
	waitForError(t, daemon, status.PhaseDatabase)
	expectUnsynced(t, daemon, 503)
	expectHealth(t, daemon, "", "NOT_SERVING")
	if code, body := daemon.Get("/v1/checkpoints"); code != http.StatusServiceUnavailable || !strings.Contains(body, "database") {
		t.Errorf("checkpoints: %d %s", code, body)
	}

	database.swallowing.Store(false)
	d.waitForRows([2]int{1, height + 5})
	daemon.WaitSynced()
}

func TestStartsWhileTheDatabaseIsDown(t *testing.T) {
	d := deploy(t, "")
	database := d.proxyDatabase()
	database.resetting.Store(true)
	daemon := d.Start()
	waitForError(t, daemon, status.PhaseDatabase)
	expectUnsynced(t, daemon, 503)
	database.resetting.Store(false)
	d.waitForRows([2]int{1, height})
}

func TestNodeOutageIsSeenFromEveryReplicaAsText(t *testing.T) {
	d := deploy(t, "")
	replicas := []*testkit.Process{d.start(), d.start()}
	d.node.Change(func(b *evm.Behaviour) {
		b.Before = func(string) error { return errors.New("closed\x00 \x1b[2J\u202e for repairs") }
	})
	for _, daemon := range replicas {
		waitForError(t, daemon, status.PhaseFetch)
		expectUnsynced(t, daemon, 200)
		expectHealth(t, daemon, "transfers", "NOT_SERVING")
		expectHealth(t, daemon, "nothing", "NotFound")
	}
	if shown := d.MustRun("status").Stdout; !strings.Contains(shown, "for repairs") || strings.ContainsAny(shown, "\x00\x1b\u202e") {
		t.Errorf("the terminal gets %q", shown)
	}
	d.node.Change(func(b *evm.Behaviour) { b.Before = nil })
	replicas[0].WaitSynced()
	expectHealth(t, replicas[0], "", `"SERVING"`)
}

func TestSecretsNeverShow(t *testing.T) {
	d := deploy(t, "")
	var fault atomic.Pointer[http.HandlerFunc]
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if serve := fault.Load(); serve != nil {
			(*serve)(w, r)
			return
		}
		d.node.ServeHTTP(w, r)
	}))
	t.Cleanup(front.Close)
	d.Env = append(d.Env, "INDEXERD_ADMIN_TOKEN=secret-of-the-admin",
		"NODE_URL=http://secret-of-the-user:secret-of-the-password@"+front.Listener.Addr().String()+"/v2/secret-of-the-path?key=secret-of-the-query")
	database := d.proxyDatabase()
	daemon := d.start()

	var seen strings.Builder
	look := func() {
		for _, path := range []string{"/v1/status", "/metrics", "/readyz?synced", "/v1/checkpoints"} {
			_, body := daemon.Get(path)
			seen.WriteString(body)
		}
		fmt.Fprint(&seen, d.Run("status"), d.Rows("SELECT l::text FROM public_indexerd.leases l"), daemon.Logs())
	}
	for words, serve := range map[string]http.HandlerFunc{
		"EOF": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"cannot serve": func(w http.ResponseWriter, r *http.Request) {
			user, password, _ := r.BasicAuth()
			http.Error(w, fmt.Sprintln("cannot serve", r.URL, user, password), http.StatusBadGateway)
		},
	} {
		fault.Store(&serve)
		testkit.Eventually(t, "the error to be stored", func() bool {
			return strings.Contains(fmt.Sprint(d.Rows("SELECT status FROM public_indexerd.leases")), words)
		})
		look()
	}
	fault.Store(nil)
	database.resetting.Store(true)
	d.mine(1)
	waitForError(t, daemon, status.PhaseDatabase)
	look()
	for line := range strings.Lines(seen.String()) {
		if strings.Contains(line, "secret-of") {
			t.Errorf("a secret shows in: %s", line)
		}
	}
}
