package plugin

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

// guardName is the name under which this executable runs as a guard.
const guardName = "indexerd-plugin-guard"

// A guard leads the process group of a plugin, and kills that group when its own input closes,
// which the kernel sees to however indexerd ends. A parent-death signal would reach
// only the plugin's first process, such as `npm`, and only on Linux.
type guard struct {
	cmd *exec.Cmd
	dir string
}

func init() {
	if len(os.Args) != 2 || os.Args[0] != guardName {
		return
	}
	signal.Ignore(syscall.SIGTERM, syscall.SIGHUP)
	// There is nobody left to tell of a failure.
	_, _ = io.Copy(io.Discard, os.Stdin)
	_ = os.RemoveAll(os.Args[1])
	_ = syscall.Kill(-os.Getpid(), syscall.SIGKILL)
	os.Exit(1)
}

// startGuard makes a private directory, and a process group, that both end with this process.
func startGuard(dir string) (*guard, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := &exec.Cmd{Path: self, Args: []string{guardName, dir}, SysProcAttr: &syscall.SysProcAttr{Setpgid: true}}
	if _, err := cmd.StdinPipe(); err != nil { // cmd keeps it open until Wait
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	g := &guard{cmd: cmd}
	if err := os.Mkdir(dir, 0o700); err != nil {
		g.end()
		return nil, err
	}
	g.dir = dir
	return g, nil
}

func (g *guard) join() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pgid: g.cmd.Process.Pid}
}

// signal reaches the whole group. Its id cannot pass to another process before end has waited.
func (g *guard) signal(sig syscall.Signal) error { return syscall.Kill(-g.cmd.Process.Pid, sig) }

func (g *guard) end() {
	// The guard's exit status is the signal, and a directory that stays is harmless.
	_ = errors.Join(g.signal(syscall.SIGKILL), g.cmd.Wait(), os.RemoveAll(g.dir))
}
