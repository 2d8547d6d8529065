package embedded_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/indexerd/indexerd/internal/embedded"
	"github.com/indexerd/indexerd/internal/testkit"
)

// TestMain lets the test binary stand in for a daemon that can be killed.
func TestMain(m *testing.M) {
	configFile, isDaemon := os.LookupEnv("TEST_DAEMON")
	if !isDaemon {
		m.Run()
		return
	}
	start := func(ctx context.Context) (*embedded.Cluster, error) { return embedded.Temporary(ctx) }
	if configFile != "" {
		start = func(ctx context.Context) (*embedded.Cluster, error) { return embedded.Start(ctx, configFile) }
	}
	cluster, err := start(context.Background())
	if err != nil {
		panic(err)
	}
	fmt.Println(cluster.URL)
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// startDaemon returns the database's URL, and a function that kills the daemon.
func startDaemon(t *testing.T, cmd *exec.Cmd, configFile string) (string, func()) {
	t.Helper()
	cmd.Env, cmd.Stderr = append(os.Environ(), "TEST_DAEMON="+configFile, "PGPORT=1", "PGDATA=/nowhere"), os.Stderr
	must(cmd.StdinPipe())
	output := must(cmd.StdoutPipe())
	must(0, cmd.Start())
	kill := func() { _, _ = cmd.Process.Kill(), cmd.Wait() }
	t.Cleanup(kill)
	return strings.TrimSpace(must(bufio.NewReader(output).ReadString('\n'))), kill
}

func newConfig(t *testing.T) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "project")
	must(0, os.Mkdir(dir, 0o700))
	testkit.UseEmbedded(t, dir)
	return filepath.Join(dir, "indexerd.yaml")
}

func open(t *testing.T, how func(context.Context, string) (*embedded.Cluster, error), configFile string) *embedded.Cluster {
	t.Helper()
	cluster := must(how(t.Context(), configFile))
	t.Cleanup(func() { must(0, cluster.Close()) })
	return cluster
}

func expectRows(t *testing.T, databaseURL, sql string, want ...string) {
	t.Helper()
	if got := testkit.Rows(t, databaseURL, sql); !slices.Equal(got, want) {
		t.Errorf("%s: got %q, want %q", sql, got, want)
	}
}

func awaitRemoval(t *testing.T, path string) {
	t.Helper()
	testkit.Eventually(t, path+" to go", func() bool {
		_, err := os.Stat(path)
		return os.IsNotExist(err)
	})
}

func socketDir(databaseURL string) string { return must(url.Parse(databaseURL)).Query().Get("host") }

func TestADaemonOwnsTheClusterAndCommandsAttach(t *testing.T) {
	configFile := newConfig(t)
	if embedded.Exists(configFile) {
		t.Error("it exists before the first start")
	}
	daemon := open(t, embedded.Start, configFile)
	expectRows(t, daemon.URL, "CREATE TABLE t AS SELECT 7; SHOW fsync; SHOW listen_addresses", "on", "")

	if _, err := embedded.Start(t.Context(), configFile); err == nil || !strings.Contains(err.Error(), "another `indexerd run`") {
		t.Errorf("a second daemon: %v", err)
	}
	command := open(t, embedded.Attach, configFile)
	expectRows(t, command.URL, "TABLE t", "7")
	must(0, command.Close())
	expectRows(t, daemon.URL, "TABLE t", "7")
	must(0, daemon.Close())

	moved := filepath.Dir(configFile) + "-moved"
	must(0, os.Rename(filepath.Dir(configFile), moved))
	testkit.UseEmbedded(t, moved)
	configFile = filepath.Join(moved, "indexerd.yaml")
	command = open(t, embedded.Attach, configFile)
	expectRows(t, command.URL, "TABLE t", "7")

	// A daemon waits for a command that runs the server.
	closed := make(chan error)
	time.AfterFunc(100*time.Millisecond, func() { closed <- command.Close() })
	expectRows(t, open(t, embedded.Start, configFile).URL, "TABLE t", "7")
	must(0, <-closed)
}

func TestAKilledDaemonLosesNothing(t *testing.T) {
	configFile := newConfig(t)
	databaseURL, kill := startDaemon(t, exec.Command(must(os.Executable())), configFile)
	expectRows(t, databaseURL, "CREATE TABLE t AS SELECT 7")
	kill()
	expectRows(t, open(t, embedded.Start, configFile).URL, "TABLE t", "7")
}

func TestAnOrdinaryUserWithAnOddFolder(t *testing.T) {
	testkit.UseEmbedded(t, t.TempDir())
	dir := must(os.MkdirTemp("/tmp", `Zoë's "files", $1 & 100% `))
	t.Cleanup(func() { must(0, os.RemoveAll(dir)) })
	must(0, os.Chmod(dir, 0o777))
	program := filepath.Join(dir, "daemon")
	must(0, os.WriteFile(program, must(os.ReadFile(must(os.Executable()))), 0o755))
	cmd := exec.Command(program)
	cmd.Dir = dir
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	}
	databaseURL, kill := startDaemon(t, cmd, "indexerd.yaml")
	data := filepath.Join(must(filepath.EvalSymlinks(dir)), ".indexerd", "indexerd.yaml.db", "postgres", "data")
	expectRows(t, databaseURL, "SHOW data_directory", data)
	kill()

	next := open(t, embedded.Start, filepath.Join(dir, "indexerd.yaml"))
	expectRows(t, next.URL, "SHOW data_directory", data)
	awaitRemoval(t, socketDir(databaseURL))
}

func TestATemporaryClusterGoesWithItsProcess(t *testing.T) {
	testkit.UseEmbedded(t, t.TempDir())
	databaseURL, kill := startDaemon(t, exec.Command(must(os.Executable())), "")
	expectRows(t, databaseURL, "SHOW fsync", "off")
	kill()
	awaitRemoval(t, socketDir(databaseURL))
}

func TestAWrongDirectoryOfProgramsIsNamed(t *testing.T) {
	t.Setenv("INDEXERD_POSTGRES_BIN", t.TempDir())
	if _, err := embedded.Temporary(t.Context()); err == nil || !strings.Contains(err.Error(), "has no PostgreSQL 15 or newer") {
		t.Errorf("got %v", err)
	}
}
