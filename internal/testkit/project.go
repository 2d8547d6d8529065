package testkit

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// A Project is a directory with an indexerd.yaml, in which tests run the real program.
type Project struct {
	Dir         string
	DatabaseURL string
	// Env holds further variables, as NAME=value, for the commands that start after it is set. They win over the project's own.
	Env []string
	// Program, if set, is the path of another indexerd for the commands that start after it is set.
	Program string

	t      testing.TB
	listen Addresses
	latest *Process
}

// Addresses are where a daemon listens, each as host:port.
type Addresses struct{ HTTP, GRPC, GraphQL string }

// A Result is the outcome of a command. Code is -1 if a signal ended it.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// NewProject makes a project with a database of its own. It has no config file if yaml is empty.
func NewProject(t testing.TB, yaml string) *Project {
	t.Helper()
	p := &Project{t: t, Dir: t.TempDir(), DatabaseURL: Postgres(t), listen: freeAddresses(t)}
	if yaml != "" {
		p.WriteFile("indexerd.yaml", yaml)
	}
	return p
}

// WriteFile writes a file under Dir.
func (p *Project) WriteFile(name, text string) {
	p.t.Helper()
	path := filepath.Join(p.Dir, name)
	must(p.t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(p.t, os.WriteFile(path, []byte(text), 0o644))
}

// ReadFile returns a file under Dir.
func (p *Project) ReadFile(name string) string {
	p.t.Helper()
	text, err := os.ReadFile(filepath.Join(p.Dir, name))
	must(p.t, err)
	return string(text)
}

// CopyDir copies the files of a directory, such as an example, into Dir.
func (p *Project) CopyDir(dir string) {
	p.t.Helper()
	must(p.t, os.CopyFS(p.Dir, os.DirFS(dir)))
}

// Run runs a command to its end. Commands such as `status` find the daemon that was started last.
func (p *Project) Run(args ...string) Result {
	p.t.Helper()
	if slices.Contains(args, "run") && !slices.Contains(args, "--once") {
		return p.launch(freeAddresses(p.t), args).Wait()
	}
	return p.launch(p.listen, args).Wait()
}

// MustRun is Run for a command that has to succeed.
func (p *Project) MustRun(args ...string) Result {
	p.t.Helper()
	result := p.Run(args...)
	if result.Code != 0 {
		p.t.Fatalf("indexerd %s: exit %d\n%s%s", strings.Join(args, " "), result.Code, result.Stdout, result.Stderr)
	}
	return result
}

// Start starts a command, by default `run`, and does not wait for it. It is killed when the test ends.
// It has the addresses of the one before it, unless that still runs.
func (p *Project) Start(args ...string) *Process {
	p.t.Helper()
	if len(args) == 0 {
		args = []string{"run"}
	}
	if p.latest != nil && !p.latest.Exited() {
		p.listen = freeAddresses(p.t)
	}
	process := p.launch(p.listen, args)
	p.t.Cleanup(func() {
		if p.t.Failed() {
			p.t.Logf("log of indexerd %s:\n%s", strings.Join(args, " "), lastLines(process.Logs(), 60))
		}
	})
	p.latest = process
	return process
}

// Rows is the package's Rows on the project's database.
func (p *Project) Rows(sql string) []string {
	p.t.Helper()
	return Rows(p.t, p.DatabaseURL, sql)
}

// TryRows is Rows for a table that may not exist yet: it returns nil for any error.
func (p *Project) TryRows(sql string) []string {
	rows, _ := query(p.DatabaseURL, sql)
	return rows
}

// Exec runs SQL statements.
func (p *Project) Exec(sql string) {
	p.t.Helper()
	p.Rows(sql)
}

func (p *Project) environment(listen Addresses) []string {
	return slices.Concat(os.Environ(), []string{
		"DATABASE_URL=" + p.DatabaseURL,
		"INDEXERD_ADMIN_TOKEN=",
		"INDEXERD_LISTEN_HTTP=" + listen.HTTP,
		"INDEXERD_LISTEN_GRPC=" + listen.GRPC,
		"INDEXERD_LISTEN_GRAPHQL=" + listen.GraphQL,
	}, p.Env)
}

func lastLines(text string, n int) string {
	lines := strings.Split(text, "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}
