package testkit

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
)

// PgBouncer puts a pooler in transaction mode before a database, and returns the URL that goes through it.
// It takes its server connections in turns, so that anything left in a session shows.
func PgBouncer(t testing.TB, databaseURL string, connections int) string {
	t.Helper()
	server, err := pgconn.ParseConfig(databaseURL)
	must(t, err)
	address := FreeAddress(t)
	host, port, _ := net.SplitHostPort(address)
	settings := fmt.Sprintf(`[databases]
pooled = host=%s port=%d dbname=%s user=%s
[pgbouncer]
listen_addr = %s
listen_port = %s
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = %d
server_round_robin = 1
`, server.Host, server.Port, server.Database, server.User, host, port, connections)
	if os.Getuid() == 0 {
		settings += "user = nobody\n"
	}
	path := filepath.Join(t.TempDir(), "pgbouncer.ini")
	must(t, os.WriteFile(path, []byte(settings), 0o600))
	StartTool(t, address, "pgbouncer", path)
	return "postgres://" + server.User + "@" + address + "/pooled?sslmode=disable"
}
