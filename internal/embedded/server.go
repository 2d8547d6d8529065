package embedded

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// port only names the socket's file.
const port = "5432"

var plainPath = regexp.MustCompile(`^[\w./-]+$`)

// fitsSocket reports whether a directory is short enough for a socket's path, and plain enough for a URL.
func fitsSocket(dir string) bool { return len(dir) <= 88 && plainPath.MatchString(dir) }

type server struct {
	tools      tools
	dir        string // private to the server's user
	log        string
	disposable bool
	settings   []string
}

func dataDir(serverDir string) string { return filepath.Join(serverDir, "data") }

func socketURL(dir string) string {
	u := url.URL{Scheme: "postgres", User: url.User("postgres"), Path: "/postgres"}
	return u.String() + "?host=" + dir + "&port=" + port + "&sslmode=disable"
}

// majorVersion is empty where there is no data yet.
func majorVersion(data string) string {
	text, _ := os.ReadFile(filepath.Join(data, "PG_VERSION"))
	return strings.TrimSpace(string(text))
}

// serve returns once the server accepts connections.
func (c *Cluster) serve(ctx context.Context, s server) error {
	if err := s.create(ctx); err != nil {
		return err
	}
	if err := s.stopOrphan(ctx); err != nil {
		return err
	}
	sockets := s.dir
	if !fitsSocket(sockets) {
		var err error
		if sockets, err = c.scratch(s.tools); err != nil {
			return err
		}
	}
	process, ended, err := s.launch(sockets)
	if err != nil {
		return err
	}
	c.URL = socketURL(sockets)
	c.onClose(func() error {
		_ = process.Signal(syscall.SIGINT) // fails only if it has ended
		<-ended
		return nil
	})
	return await(ctx, func() (bool, error) {
		select {
		case <-ended:
			text, _ := os.ReadFile(s.log)
			return false, fmt.Errorf("PostgreSQL did not start: %s", strings.TrimSpace(string(text)))
		default:
			running := readPIDFile(dataDir(s.dir))
			return running.state == "ready" && running.pid == process.Pid, nil
		}
	})
}

// create builds the data under another name, so that an interrupted start leaves no half of a cluster.
func (s server) create(ctx context.Context) error {
	data := dataDir(s.dir)
	if _, err := os.Stat(data); err == nil {
		return nil
	}
	draft := data + ".new"
	if err := os.RemoveAll(draft); err != nil {
		return err
	}
	args := []string{"-D", draft, "-U", "postgres", "--auth=trust", "--locale=C", "-E", "UTF8"}
	if s.disposable {
		args = append(args, "--no-sync")
	}
	if output, err := s.tools.command(ctx, "initdb", args...).CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w: %s", err, strings.TrimSpace(string(output)))
	}
	return os.Rename(draft, data)
}

// stopOrphan ends a server that has outlived its owner. A PID file alone proves nothing:
// it may date from before a reboot, or have been copied with the directory.
func (s server) stopOrphan(ctx context.Context) error {
	data := dataDir(s.dir)
	orphan := readPIDFile(data)
	switch {
	case orphan.data != data:
		return nil
	case orphan.state == "stopping":
	case orphan.answers():
		_ = syscall.Kill(orphan.pid, syscall.SIGINT) // fails only if it has ended
	default:
		return nil
	}
	// If it stays, the new server refuses to start and says why.
	deadline := time.Now().Add(time.Minute)
	return await(ctx, func() (bool, error) {
		gone := readPIDFile(data).pid != orphan.pid || syscall.Kill(orphan.pid, 0) != nil
		return gone || time.Now().After(deadline), nil
	})
}

func (s server) launch(sockets string) (*os.Process, <-chan struct{}, error) {
	log, err := os.OpenFile(s.log, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = log.Close() }()
	args := []string{"-D", dataDir(s.dir), "-k", sockets, "-p", port, "--listen_addresses=", "--timezone=UTC", "--max_connections=300"}
	if s.disposable {
		args = append(args, "--fsync=off", "--full_page_writes=off")
	}
	for _, setting := range s.settings {
		args = append(args, "--"+setting)
	}
	cmd := unprivileged(exec.Command(s.tools.path("postgres"), args...))
	cmd.Stderr = log
	endWithParent(cmd.SysProcAttr)

	started, ended := make(chan error), make(chan struct{})
	go func() {
		defer close(ended)
		// The parent whose death the server is told of is this thread, not the process.
		runtime.LockOSThread()
		err := cmd.Start()
		if started <- err; err == nil && cmd.Wait() != nil {
			slog.Error("the embedded database has failed", "log", s.log)
		}
	}()
	if err := <-started; err != nil {
		return nil, nil, fmt.Errorf("starting PostgreSQL: %w", err)
	}
	return cmd.Process, ended, nil
}

// A pidFile is what a server says of itself in postmaster.pid.
type pidFile struct {
	pid                    int
	data, socketDir, state string
}

// readPIDFile returns the zero value for a file that is absent or still being written.
func readPIDFile(data string) pidFile {
	text, _ := os.ReadFile(filepath.Join(data, "postmaster.pid"))
	lines := strings.Split(string(text), "\n")
	if len(lines) < 8 {
		return pidFile{}
	}
	pid, _ := strconv.Atoi(lines[0])
	return pidFile{pid: pid, data: lines[1], socketDir: lines[4], state: strings.TrimSpace(lines[7])}
}

func (p pidFile) answers() bool {
	conn, err := net.Dial("unix", filepath.Join(p.socketDir, ".s.PGSQL."+port))
	return err == nil && conn.Close() == nil
}
