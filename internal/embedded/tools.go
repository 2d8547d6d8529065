package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"syscall"

	embeddedpostgres "github.com/fergusstrange/embedded-postgres/v2"
)

const (
	binVariable = "INDEXERD_POSTGRES_BIN"
	oldestMajor = 15
	// nobody is the user and group that root's server runs as, since PostgreSQL refuses to run as root.
	nobody = 65534
)

var (
	installations = []string{
		"/usr/lib/postgresql/*/bin", "/usr/pgsql-*/bin", "/opt/homebrew/opt/postgresql@*/bin", "/usr/local/opt/postgresql@*/bin",
	}
	downloads = map[string]embeddedpostgres.PostgresVersion{
		"": embeddedpostgres.V18, "18": embeddedpostgres.V18, "17": embeddedpostgres.V17, "16": embeddedpostgres.V16, "15": embeddedpostgres.V15,
	}
	versionLine = regexp.MustCompile(`\(PostgreSQL\) (\d+)`)
)

func isRoot() bool { return os.Geteuid() == 0 }

// tools is the directory of PostgreSQL's programs.
type tools string

// Installed reports whether a cluster can start without a download.
func Installed(ctx context.Context) bool {
	_, found := installed(ctx, "")
	return found
}

// findTools returns the programs of a major version, or of any that is new enough if major is empty.
func findTools(ctx context.Context, major string) (tools, error) {
	if t, found := installed(ctx, major); found {
		return t, nil
	}
	wanted := "PostgreSQL " + cmp.Or(major, fmt.Sprint(oldestMajor, " or newer"))
	if dir := os.Getenv(binVariable); dir != "" {
		return "", fmt.Errorf("%s is %s, which has no %s that an unprivileged user can run", binVariable, dir, wanted)
	}
	t, err := download(ctx, major)
	if err != nil {
		return "", fmt.Errorf("%s is not installed, and downloading it failed (%w); install it, name its programs' directory in %s, or set DATABASE_URL",
			wanted, err, binVariable)
	}
	return t, nil
}

func installed(ctx context.Context, major string) (tools, bool) {
	for _, dir := range candidates() {
		if t := tools(dir); t.are(ctx, major) {
			return t, true
		}
	}
	return "", false
}

func candidates() []string {
	if dir := os.Getenv(binVariable); dir != "" {
		return []string{dir}
	}
	dirs := filepath.SplitList(os.Getenv("PATH"))
	for _, pattern := range installations {
		matches, _ := filepath.Glob(pattern)
		slices.Reverse(matches)
		dirs = append(dirs, matches...)
	}
	return dirs
}

// are asks the server for its version, which also shows that its user can run it.
func (t tools) are(ctx context.Context, major string) bool {
	if _, err := os.Stat(t.path("initdb")); err != nil {
		return false
	}
	output, _ := t.command(ctx, "postgres", "--version").Output()
	m := versionLine.FindSubmatch(output)
	if m == nil {
		return false
	}
	found, _ := strconv.Atoi(string(m[1]))
	return found >= oldestMajor && (major == "" || major == string(m[1]))
}

// download fetches a build whose checksum is pinned, unless it is in the cache.
func download(ctx context.Context, major string) (tools, error) {
	version, known := downloads[major]
	if !known {
		return "", errors.New("there is no build of that version")
	}
	provider := embeddedpostgres.DownloadProvider{}
	if isRoot() {
		provider.CacheDir = filepath.Join(sharedDir, "programs")
	}
	slog.Info("PostgreSQL is not installed, so a downloaded copy is used; the first download takes a moment", "version", version)
	installation, err := provider.Acquire(ctx, embeddedpostgres.BinaryRequest{Version: version, GOOS: runtime.GOOS, GOARCH: runtime.GOARCH})
	if err != nil {
		return "", err
	}
	if isRoot() {
		err = letThrough(sharedDir, provider.CacheDir, filepath.Dir(installation.Dir), installation.Dir)
	}
	return tools(filepath.Join(installation.Dir, "bin")), errors.Join(err, installation.Release())
}

func (t tools) path(program string) string { return filepath.Join(string(t), program) }

func (t tools) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := unprivileged(exec.CommandContext(ctx, t.path(program), args...))
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

// unprivileged keeps a command from root's rights, the daemon's secrets, the user's PG variables, and Ctrl-C.
func unprivileged(cmd *exec.Cmd) *exec.Cmd {
	cmd.Dir, cmd.Env = "/", []string{"PATH=/usr/bin:/bin:" + os.Getenv("PATH"), "LC_ALL=C"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if isRoot() {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return cmd
}

// handOver makes a directory the server's.
func handOver(dir string) error {
	if !isRoot() {
		return nil
	}
	return os.Chown(dir, nobody, nobody)
}
