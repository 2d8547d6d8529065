package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"
)

// A process is a running program, which ends with its case at the latest.
type process struct {
	cmd   *exec.Cmd
	log   string
	began time.Time
	peak  atomic.Int64
	// ended is closed once took and err are set.
	ended chan struct{}
	took  time.Duration
	err   error
}

func (b *bench) start(dir string, env []string, program string, args ...string) *process {
	log := must(os.CreateTemp(b.scratch, filepath.Base(program)+"-*.log"))
	p := &process{cmd: exec.CommandContext(b.ctx, program, args...), log: log.Name(), ended: make(chan struct{}), began: time.Now()}
	p.cmd.Dir, p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = dir, append(os.Environ(), env...), log, log
	check(p.cmd.Start())
	check(log.Close())
	go func() {
		p.err, p.took = p.cmd.Wait(), time.Since(p.began)
		close(p.ended)
	}()
	b.cleanup(func() { p.signal(syscall.SIGKILL) })
	return p
}

// signal sends a signal that ends the process, and waits for that.
func (p *process) signal(signal syscall.Signal) {
	_ = p.cmd.Process.Signal(signal) // it may have ended
	<-p.ended
}

var highWater = regexp.MustCompile(`VmHWM:\s+(\d+) kB`)

// sample reads the peak of resident memory. The exit status would not do, as it includes the parent's from before the exec.
func (p *process) sample() int64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid)) // it may have ended
	if m := highWater.FindSubmatch(status); m != nil {
		p.peak.Store(must(strconv.ParseInt(string(m[1]), 10, 64)) << 10)
	}
	return p.peak.Load()
}

// forgetPeak makes the next sample that of what the process does from now on.
func (p *process) forgetPeak() {
	check(os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", p.cmd.Process.Pid), []byte("5"), 0))
}

// finish waits for the process to succeed.
func (p *process) finish() result {
	for {
		select {
		case <-time.After(25 * time.Millisecond):
			p.sample()
		case <-p.ended:
			if p.err != nil {
				p.fail(p.err)
			}
			return result{took: p.took, peak: p.peak.Load()}
		}
	}
}

func (p *process) fail(err error) {
	log := must(os.ReadFile(p.log))
	check(fmt.Errorf("%s: %w\n%s", p.cmd, err, log[max(0, len(log)-3000):]))
}

// until waits for a condition that a running process is to bring about.
func (b *bench) until(p *process, what string, holds func() bool) result {
	b.await(what, func() bool {
		select {
		case <-p.ended:
			p.fail(fmt.Errorf("it ended before %s", what))
		default:
		}
		return holds()
	})
	return result{took: time.Since(p.began), peak: p.sample()}
}

// A daemon is indexerd, on addresses of its own.
type daemon struct {
	*process
	http, grpc, graphql string
	configFile          string
}

// reload gives the daemon another config.
func (d *daemon) reload(config string) {
	check(os.WriteFile(d.configFile, []byte(config), 0o644))
	check(d.cmd.Process.Signal(syscall.SIGHUP))
}

// indexerd starts a command on a config.
func (b *bench) indexerd(db *database, config string, args ...string) *daemon {
	d := &daemon{http: freeAddress(), grpc: freeAddress(), graphql: freeAddress()}
	env := []string{"DATABASE_URL=" + db.url, "INDEXERD_LISTEN_HTTP=" + d.http, "INDEXERD_LISTEN_GRPC=" + d.grpc, "INDEXERD_LISTEN_GRAPHQL=" + d.graphql}
	d.configFile = b.write("config-"+filepath.Base(d.http)+".yaml", config)
	d.process = b.start(b.scratch, env, b.installed("indexerd"), append(args, "-c", d.configFile)...)
	return d
}

// index times `run --once`, from the start of the process until it has ended, with its indexes built.
func (b *bench) index(db *database, config string) result {
	r := b.indexerd(db, config, "run", "--once").finish()
	r.db = db
	return r
}

// serve starts the daemon, and waits until it has caught up.
func (b *bench) serve(db *database, config string) *daemon {
	d := b.indexerd(db, config, "run")
	b.until(d.process, "indexerd to catch up", func() bool {
		_, err := request("GET", "http://"+d.http+"/readyz?synced", "")
		return err == nil
	})
	return d
}

// listen starts a server on a free address, which follows flag in its arguments, and returns its URL.
func (b *bench) listen(program, flag string, args ...string) (*process, string) {
	address := freeAddress()
	p := b.start(b.scratch, nil, b.installed(program), append(args, flag, address)...)
	b.until(p, program+" to listen", func() bool { return listening(address) })
	return p, "http://" + address
}

// cpuTime is how long a running process has been on a core.
func cpuTime(pid int) (spent time.Duration) {
	for _, thread := range must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))) {
		var running time.Duration
		must(fmt.Sscan(string(must(os.ReadFile(thread))), &running))
		spent += running
	}
	return spent
}
