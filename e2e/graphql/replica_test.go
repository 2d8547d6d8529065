package graphql

import (
	"bufio"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/indexerd/indexerd/internal/embedded"
	"github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/testkit"
)

const standbyPassword = "only-for-the-standby"

// A standby is a real PostgreSQL that streams from a project's database.
type standby struct {
	t          *testing.T
	configFile string
	server     *embedded.Cluster
	// sockets is a link to the server's sockets, which may move when the server starts again.
	sockets string
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newStandby moves a project to a server of its own, and makes a standby of that server, which is not started yet.
// The standby cancels at once any query whose locks are in the way of its recovery.
func newStandby(t *testing.T, p *testkit.Project) *standby {
	primary, err := embedded.Temporary(t.Context())
	must(t, err)
	t.Cleanup(func() { must(t, primary.Close()) })
	p.DatabaseURL = primary.URL
	p.Exec("ALTER ROLE postgres PASSWORD '" + standbyPassword + "'")

	short, err := os.MkdirTemp("/tmp", "standby") // a socket's path is limited
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(short)) })
	s := &standby{t: t, configFile: filepath.Join(p.Dir, "indexerd.yaml"), sockets: filepath.Join(short, "sockets")}
	testkit.UseEmbedded(t, p.Dir)
	s.start()
	t.Cleanup(s.stop)
	data := testkit.Rows(t, s.server.URL, "SHOW data_directory")[0]
	s.stop()

	must(t, os.RemoveAll(data))
	testkit.RunTool(t, "", testkit.PostgresTool(t, "pg_basebackup"), "--dbname", primary.URL, "--pgdata", data, "--write-recovery-conf", "--checkpoint=fast", "--no-sync")
	must(t, os.WriteFile(filepath.Join(data, "pg_hba.conf"), []byte("local all all scram-sha-256\n"), 0o600))
	must(t, os.WriteFile(filepath.Join(data, "postgresql.conf"), []byte("max_standby_streaming_delay = 0\nhot_standby_feedback = on\nfsync = off\n"), 0o600))
	testkit.RunTool(t, "", "chown", "-R", "--reference", filepath.Dir(data), data)
	return s
}

func (s *standby) start() {
	var err error
	s.server, err = embedded.Start(s.t.Context(), s.configFile)
	must(s.t, err)
	address, err := url.Parse(s.server.URL)
	must(s.t, err)
	must(s.t, os.RemoveAll(s.sockets))
	must(s.t, os.Symlink(address.Query().Get("host"), s.sockets))
}

func (s *standby) stop() { must(s.t, s.server.Close()) }

func (s *standby) url(password string) string {
	return "postgres://postgres:" + password + "@/postgres?sslmode=disable&port=5432&host=" + s.sockets
}

// rows uses a database that nobody writes to, where the recovery has no reason to cancel a query.
func (s *standby) rows(sql string) []string {
	return testkit.Rows(s.t, s.url(standbyPassword)+"&dbname=template1", sql)
}

// pause stops the recovery at a moment when it has no table locked.
func (s *standby) pause() {
	testkit.Eventually(s.t, "a pause without locks", func() bool {
		s.rows("SELECT pg_wal_replay_pause()")
		testkit.Eventually(s.t, "the standby to pause", func() bool { return s.rows("SELECT pg_get_wal_replay_pause_state()")[0] == "paused" })
		locked := len(s.rows("SELECT 1 FROM pg_locks WHERE mode = 'AccessExclusiveLock'")) > 0
		if locked {
			s.resume()
		}
		return !locked
	})
}

func (s *standby) resume() { s.rows("SELECT pg_wal_replay_resume()") }

func TestQueriesComeFromAReadReplica(t *testing.T) {
	testkit.NodeModule(t, "graphql-ws")
	p, node := newToken(t)
	replica := newStandby(t, p)
	// The view sleeps for as long as its snapshot has a row in `gate`.
	p.Exec("CREATE TABLE gate AS SELECT 1 AS closed")
	const views = "views:\n  gated: SELECT pg_is_in_recovery() AS standby FROM pg_sleep((SELECT 600 * count(*) FROM gate))"
	yaml := "graphql: {timeout: 10m, database_url: '${REPLICA_URL}'}" + strings.Replace(tokenYAML, "views:", views, 1)
	p.WriteFile("indexerd.yaml", yaml)
	p.Env = append(p.Env, "REPLICA_URL="+replica.url(standbyPassword))
	daemon := p.Start()

	const query = `{transfers_aggregate {aggregate {count}} _meta(where: {stream: {_eq: "transfers"}}) {checkpoint_height}}`
	answer := func(rows, height int) string {
		return fmt.Sprintf(`{"transfers_aggregate":{"aggregate":{"count":%d}},"_meta":[{"checkpoint_height":"%d"}]}`, rows, height)
	}
	expectOutage := func(daemon *testkit.Process) {
		t.Helper()
		if got := daemon.Query(query); !strings.Contains(got, "UNAVAILABLE") {
			t.Errorf("without the standby: %s", got)
		}
	}

	t.Log("A standby that is down stops only queries.")
	daemon.WaitSynced()
	expectOutage(daemon)
	if code, body := daemon.Get("/readyz"); code != http.StatusOK {
		t.Errorf("/readyz: %d %s", code, body)
	}
	replica.start()
	await(t, daemon, query, answer(2, 1))

	t.Log("A query that the standby cancels is run again.")
	await(t, daemon, `{gated(limit: 0) {standby} holders_aggregate {aggregate {count}}}`, `{"gated":[],"holders_aggregate":{"aggregate":{"count":2}}}`)
	gated := make(chan string, 1)
	go func() {
		defer close(gated)
		gated <- daemon.Query(`{gated {standby}}`)
	}()
	testkit.Eventually(t, "the query to run", func() bool {
		return len(replica.rows("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'")) > 0
	})
	p.Exec("TRUNCATE gate")
	if got := <-gated; got != `{"data":{"gated":[{"standby":true}]}}` {
		t.Errorf("the cancelled query got %s", got)
	}

	t.Log("A standby that lags answers as of its own height, with the tables that it has.")
	balances := subscribe(t, daemon, fmt.Sprintf(`subscription {balances_by_pk(account: "%s") {balance}}`, evm.Address(bob)))
	expectBalance(t, balances, "5")
	replica.pause()
	node.Mine(evm.Transfer(evm.Token, alice, bob, 7))
	p.WriteFile("indexerd.yaml", yaml+twice+"  copies: {source: chain, events: {address: '"+evm.Token+"', signature: 'Transfer(address indexed a, address indexed b, uint256 c)'}}\n")
	daemon.Signal(syscall.SIGHUP)
	testkit.Eventually(t, "the primary to have the new tables", func() bool { return len(p.TryRows("SELECT twice FROM transfers, copies")) == 9 })
	await(t, daemon, query, answer(2, 1))
	const newFields = `{copies(offset: 2) {c} transfers(offset: 2) {twice}}`
	if got := daemon.Query(newFields); !strings.Contains(got, "GRAPHQL_VALIDATION_FAILED") {
		t.Errorf("before the standby has the new tables: %s", got)
	}
	replica.resume()
	expectBalance(t, balances, "12")
	await(t, daemon, query, answer(3, 2))
	await(t, daemon, newFields, `{"copies":[{"c":"7"}],"transfers":[{"twice":"14"}]}`)

	t.Log("Queries come back after a restart of the standby.")
	replica.stop()
	expectOutage(daemon)
	node.Mine(evm.Transfer(evm.Token, alice, bob, 1))
	replica.start()
	await(t, daemon, query, answer(4, 3))

	t.Log("Another URL needs a restart, and no password is logged.")
	p.WriteFile("indexerd.yaml", strings.Replace(yaml, "${REPLICA_URL}", replica.url("not-"+standbyPassword), 1))
	daemon.Signal(syscall.SIGHUP)
	testkit.Eventually(t, "the refusal", func() bool { return strings.Contains(daemon.Logs(), "needs a restart") })
	logs := daemon.Stop().Stderr
	daemon = p.Start()
	expectOutage(daemon)
	logs += daemon.Stop().Stderr
	if !strings.Contains(logs, "password authentication failed") || strings.Contains(logs, standbyPassword) {
		t.Errorf("the log:\n%s", logs)
	}
}

func TestAReplicasURLThatDoesNotParseIsNamedAndNotQuoted(t *testing.T) {
	p, _ := newToken(t)
	for _, address := range []string{"mysql://me:hunter22@127.0.0.1/db", "postgres://me:hunter22@127.0.0.1/db?sslmode=perhaps"} {
		p.WriteFile("indexerd.yaml", "graphql: {database_url: '"+address+"'}"+tokenYAML)
		for _, command := range []string{"check", "run"} {
			got := p.Run(command)
			if got.Code != 2 || !strings.Contains(got.Stderr, "graphql.database_url") || strings.Contains(got.Stderr, "hunter22") {
				t.Errorf("%s with %s: %+v", command, address, got)
			}
		}
	}
}

// subscribe starts a real client, which prints two answers and ends.
func subscribe(t *testing.T, daemon *testkit.Process, subscription string) *bufio.Scanner {
	t.Helper()
	client := exec.CommandContext(t.Context(), testkit.Tool(t, "node"), "internal/graphql/testdata/subscribe.cjs", "http://"+daemon.GraphQL+"/graphql", subscription)
	client.Dir, client.Stderr = testkit.Root(t), t.Output()
	stdout, err := client.StdoutPipe()
	must(t, err)
	must(t, client.Start())
	t.Cleanup(func() { _ = client.Wait() }) // the end of the test has killed a client that still ran
	return bufio.NewScanner(stdout)
}

func expectBalance(t *testing.T, answers *bufio.Scanner, want string) {
	t.Helper()
	if !answers.Scan() || answers.Text() != `{"balances_by_pk":{"balance":"`+want+`"}}` {
		t.Errorf("got %q, want the balance %s", answers.Text(), want)
	}
}
