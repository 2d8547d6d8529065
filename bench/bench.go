package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/indexerd/indexerd/internal/embedded"
)

// A bench is what one case runs on: a scratch directory, and a new PostgreSQL with default settings.
type bench struct {
	ctx     context.Context
	dir     string
	repeat  int
	scratch string
	cluster *embedded.Cluster
	// server is the cluster's URL over TCP.
	server *url.URL

	databases int
	cleanups  []func()
}

// A failure is the panic that ends a case.
type failure struct{ error }

var errSkipped = errors.New("skipped")

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](made T, err error) T {
	check(err)
	return made
}

func expect[T comparable](what string, got, want T) {
	if got != want {
		check(fmt.Errorf("%s: got %v, want %v", what, got, want))
	}
}

func runCase(b *bench, c benchmark) (err error) {
	defer func() {
		cause := recover()
		for _, cleanup := range slices.Backward(b.cleanups) {
			cleanup()
		}
		if failed, ok := cause.(failure); !ok && cause != nil {
			panic(cause)
		} else if errors.Is(failed.error, errSkipped) {
			fmt.Fprintf(os.Stderr, "%s: %v\n", c.name, failed.error)
		} else {
			err = failed.error
		}
	}()
	b.scratch = must(os.MkdirTemp("", "indexerd-bench-"))
	b.cleanup(func() { _ = os.RemoveAll(b.scratch) })
	b.startDatabase()
	c.run(b)
	return nil
}

func (b *bench) cleanup(undo func()) { b.cleanups = append(b.cleanups, undo) }

// installed returns the path of something that scripts/bench provides, and skips the case without it.
func (b *bench) installed(name string) string {
	path := filepath.Join(b.dir, name)
	if _, err := os.Stat(path); err != nil {
		check(fmt.Errorf("%w, since %s is missing; see docs/performance.md", errSkipped, name))
	}
	return path
}

// write makes a file in the scratch directory, and returns its path.
func (b *bench) write(name, text string) string {
	path := filepath.Join(b.scratch, name)
	check(os.WriteFile(path, []byte(text), 0o644))
	return path
}

// A result is one timed run.
type result struct {
	took time.Duration
	// peak is resident memory in bytes, and calls the requests that the node saw; 0 where not measured.
	peak, calls int64
	db          *database
}

func (r result) String() string {
	parts := []string{fmt.Sprintf("%.2f s", r.took.Seconds())}
	if r.peak > 0 {
		parts = append(parts, fmt.Sprintf("%.0f MB", megabytes(r.peak)))
	}
	if r.calls > 0 {
		parts = append(parts, fmt.Sprintf("%d calls", r.calls))
	}
	return strings.Join(parts, ", ")
}

func megabytes(bytes int64) float64 { return float64(bytes) / 1e6 }

// median repeats a run.
func (b *bench) median(run func() result) result { return inTurn(b.repeat, run)[0] }

// compare lets runs take turns, since the machine's speed drifts by more than a close result can bear.
func (b *bench) compare(runs ...func() result) []result { return b.takeTurns(3*b.repeat, runs...) }

// takeTurns alternates some runs for a number of rounds. It sets b.repeat to 1 meanwhile, so that each run is timed once in a round.
func (b *bench) takeTurns(rounds int, runs ...func() result) []result {
	repeat := b.repeat
	defer func() { b.repeat = repeat }()
	b.repeat = 1
	return inTurn(rounds, runs...)
}

// inTurn returns for each run its last result, with the median time and memory.
// Earlier databases are dropped as bare COPY's tables are, so that every run finds the same free memory.
func inTurn(rounds int, runs ...func() result) []result {
	last, times, peaks := make([]result, len(runs)), make([][]time.Duration, len(runs)), make([][]int64, len(runs))
	for range rounds {
		for i, run := range runs {
			if last[i].db != nil {
				last[i].db.drop()
			}
			last[i] = run()
			times[i], peaks[i] = append(times[i], last[i].took), append(peaks[i], last[i].peak)
		}
	}
	for i := range last {
		last[i].took, last[i].peak = middle(times[i]), middle(peaks[i])
	}
	return last
}

func middle[T cmp.Ordered](values []T) T {
	slices.Sort(values)
	return values[len(values)/2]
}

// await polls until a condition holds.
func (b *bench) await(what string, holds func() bool) {
	for deadline := time.Now().Add(5 * time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		check(b.ctx.Err())
		if time.Now().After(deadline) {
			check(fmt.Errorf("gave up waiting for %s", what))
		}
	}
}

// givenAddresses keeps a port that is not yet in use from being given twice.
var givenAddresses sync.Map

func freeAddress() string {
	for {
		listener := must(net.Listen("tcp", "127.0.0.1:0"))
		check(listener.Close())
		if _, given := givenAddresses.LoadOrStore(listener.Addr().String(), true); !given {
			return listener.Addr().String()
		}
	}
}

func freePort() string {
	_, port, _ := net.SplitHostPort(freeAddress()) // a listener's own address
	return port
}

func listening(address string) bool {
	conn, err := net.Dial("tcp", address)
	return err == nil && conn.Close() == nil
}

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64, DisableCompression: true}}

// request returns the body of an answer of 200.
func request(method, url, body string) ([]byte, error) {
	r := must(http.NewRequest(method, url, strings.NewReader(body)))
	r.Header.Set("Content-Type", "application/json")
	response, err := client.Do(r)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %.200s", url, response.Status, answer)
	}
	return answer, err
}

func parse[T any](text []byte) (parsed T) {
	check(json.Unmarshal(text, &parsed))
	return parsed
}
