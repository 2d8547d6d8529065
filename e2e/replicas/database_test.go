package replicas

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/indexerd/indexerd/internal/testkit"
)

const quickRetries = "supervisor: {initial_backoff: 50ms, max_backoff: 200ms}\n"

// awaitAnswer waits until a path of the admin API has a status, and some words in its body.
func (f fleet) awaitAnswer(daemon *testkit.Process, path string, status int, words string) {
	f.t.Helper()
	testkit.Eventually(f.t, fmt.Sprintf("%s to say %q", path, words), func() bool {
		code, body := daemon.Get(path)
		return code == status && strings.Contains(body, words)
	})
}

func TestGoesOnOnceSessionsCanWriteAgain(t *testing.T) {
	f := newFleet(t, 2)
	f.WriteFile("indexerd.yaml", f.config("")+quickRetries)
	daemon := f.start()
	f.expectExact()
	alter := "SET TRANSACTION READ WRITE; ALTER DATABASE " + f.Rows("SELECT current_database()")[0]
	f.Exec(alter + " SET default_transaction_read_only = on")
	f.Exec("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()")
	f.mine()
	f.awaitAnswer(daemon, "/v1/status", http.StatusOK, "read-only")
	f.Exec(alter + " RESET ALL")
	f.expectExact()
}

// yieldToNobody leaves a deadlock for the daemon to find, so that PostgreSQL ends the daemon's transaction and not the test's.
const yieldToNobody = "SET deadlock_timeout = '1min'; "

func TestADroppedSchemaComesBack(t *testing.T) {
	f := newFleet(t, 2)
	f.WriteFile("indexerd.yaml", f.config("")+quickRetries+"views: {everything: TABLE token_00}")
	f.MustRun("run", "--once")
	f.Exec("DROP SCHEMA public CASCADE")
	f.MustRun("run", "--once")
	f.expectExact()

	// No block comes that would make a stream notice.
	daemon := f.start()
	daemon.WaitSynced()
	f.Exec(yieldToNobody + "DROP SCHEMA public CASCADE")
	f.awaitAnswer(daemon, "/readyz?synced", http.StatusOK, "ok")
	f.expectExact()

	f.Exec(yieldToNobody + "DROP SCHEMA public_indexerd CASCADE")
	f.awaitAnswer(daemon, "/readyz", http.StatusServiceUnavailable, "the schema public_indexerd is gone")
}

func TestTheLongestNamesThatDifferInTheLastByte(t *testing.T) {
	f := newFleet(t, 8)
	long := strings.Repeat("t", 61)
	for _, more := range []string{"", "where: value > 0"} {
		f.WriteFile("indexerd.yaml", strings.ReplaceAll(f.config(more), "token_", long))
		f.MustRun("run", "--once")
		for i := range f.streams {
			f.expectRows(fmt.Sprintf("SELECT count(*) FROM %s%02d", long, i), []string{"1"})
		}
	}
}

func TestARoleWithTenConnectionsIndexesAndAnswers(t *testing.T) {
	f := newFleet(t, 12)
	role, url := testkit.Owner(t, f.DatabaseURL)
	f.Exec("ALTER ROLE " + role + " CONNECTION LIMIT 10")
	f.Env = []string{"DATABASE_URL=" + url}
	stop := f.keepMining()
	daemon := f.start()
	var clients sync.WaitGroup
	for range 30 {
		clients.Go(func() {
			answer := daemon.Query("{ token_00 { value } }")
			if strings.Contains(answer, "errors") {
				t.Error(answer)
			}
		})
	}
	clients.Wait()
	stop()
	f.expectExact()
	if strings.Contains(daemon.Logs(), "too many connections") {
		t.Error("the daemon went beyond the limit")
	}
}

func TestStreamsThatWaitForLocksStopNoOther(t *testing.T) {
	f := newFleet(t, 10)
	streams, _, _ := strings.Cut(f.config(""), "rollups:")
	f.WriteFile("indexerd.yaml", streams+quickRetries+"database: {timeout: 1h}")
	f.start().WaitSynced()
	var tables []string
	for i := 1; i < f.streams; i++ {
		tables = append(tables, streamName(i))
	}
	release := testkit.Hold(t, f.DatabaseURL, "LOCK "+strings.Join(tables, ", "))
	for range 3 {
		f.mine()
		testkit.Eventually(t, "the stream that is not locked", func() bool { return len(f.Rows("SELECT 1 FROM token_00")) == f.height() })
	}
	release()
	testkit.Eventually(t, "the other streams", func() bool {
		return len(f.Rows("TABLE "+strings.Join(tables, " UNION ALL TABLE "))) == len(tables)*f.height()
	})
}

func TestForcedRowSecurityIsNamed(t *testing.T) {
	f := newFleet(t, 1)
	_, url := testkit.Owner(t, f.DatabaseURL)
	f.Env = []string{"DATABASE_URL=" + url}
	f.WriteFile("indexerd.yaml", f.config("")+quickRetries)
	daemon := f.start()
	f.expectExact()
	f.Exec("ALTER TABLE token_00 ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
	f.mine()
	f.awaitAnswer(daemon, "/readyz", http.StatusServiceUnavailable, "NO FORCE ROW LEVEL SECURITY")
	f.awaitAnswer(daemon, "/v1/status", http.StatusOK, "NO FORCE ROW LEVEL SECURITY")
	f.Exec("ALTER TABLE token_00 NO FORCE ROW LEVEL SECURITY")
	f.expectExact()
}

func TestWhatFormat1MadeIsProtectedAndCanBePublished(t *testing.T) {
	t.Parallel()
	p := testkit.NewProject(t, "")
	p.CopyDir(testkit.Root(t) + "/e2e/changes/testdata/format1")
	p.Env = []string{"NODE_URL=http://" + testkit.FreeAddress(t)}
	role := p.Rows("SELECT current_database() || '_user'")[0]
	p.Exec("CREATE ROLE " + role + "; ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO " + role)
	p.Exec(p.ReadFile("dump.sql"))
	p.Exec("CREATE PUBLICATION everything FOR ALL TABLES")
	unprotected := `SELECT relname FROM pg_class c WHERE relnamespace::regnamespace::text LIKE 'public%' AND relkind IN ('r', 'v')
		AND (has_table_privilege('` + role + `', oid, 'INSERT, UPDATE, DELETE, TRUNCATE, TRIGGER')
			OR relkind = 'r' AND relreplident = 'd' AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary))`
	if len(p.Rows(unprotected)) == 0 {
		t.Fatal("format 1 is protected already")
	}
	p.Start()
	testkit.Eventually(t, "every table to be protected", func() bool { return len(p.Rows(unprotected)) == 0 })
	if len(p.Rows("SET ROLE "+role+"; TABLE transfers")) == 0 {
		t.Error("the role can no longer read")
	}
}
