package parquet

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/parquet-go/parquet-go"

	"github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/testkit"
)

const (
	job = "lake.transfers"
	// doomed sends the transfers that a fork will undo.
	doomed = 0xdead
)

// A store is a real S3 server, behind a proxy that a test can disturb.
type store struct {
	t      *testing.T
	client *minio.Client
	url    string
	// down refuses every request with a page that echoes the request. afterPut, if set, runs once a file is stored and before the daemon is told so.
	down     atomic.Bool
	afterPut atomic.Pointer[func()]
}

func newStore(t *testing.T) *store {
	address, client := startS3(t)
	s := &store{t: t, client: client}
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address})
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	proxy.ModifyResponse = func(r *http.Response) error {
		if hook := s.afterPut.Load(); hook != nil && r.Request.Method == http.MethodPut {
			(*hook)()
		}
		return nil
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.down.Load() {
			http.Error(w, fmt.Sprint(r.Header, secret), http.StatusServiceUnavailable)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

// keys returns those of a sink on the store.
func (s *store) keys(bucket, secret string) string {
	return fmt.Sprintf(`url: "s3://%s/chain", endpoint: "%s", access_key_id: %s, secret_access_key: %s, flush: 50ms, file_rows: 20`, bucket, s.url, keyID, secret)
}

// killAt kills a daemon when it has stored so many more files, before it can record the last of them. cause makes the daemon write.
func (s *store) killAt(files int64, cause func() *testkit.Process) {
	reached, killed := make(chan struct{}), make(chan struct{})
	var puts atomic.Int64
	s.afterPut.Store(new(func() {
		if puts.Add(1) == files {
			close(reached)
			<-killed
		}
	}))
	defer close(killed)
	daemon := cause()
	testkit.Eventually(s.t, "files to be stored", func() bool { return puts.Load() >= files })
	<-reached
	daemon.Kill()
}

// fetch lists the folder, and then gets each object that is still there.
func (s *store) fetch(ctx context.Context) (map[string][]byte, error) {
	objects := map[string][]byte{}
	var keys []string
	for object := range s.client.ListObjectsIter(ctx, bucket, minio.ListObjectsOptions{Prefix: "chain/transfers/"}) {
		if object.Err != nil {
			return nil, object.Err
		}
		keys = append(keys, object.Key)
	}
	for _, key := range keys {
		body, _, _, err := minio.Core{Client: s.client}.GetObject(ctx, bucket, key, minio.GetObjectOptions{})
		if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
			continue
		}
		if err != nil {
			return nil, err
		}
		objects[path.Base(key)], err = io.ReadAll(body)
		_ = body.Close() // it was only read
		if err != nil {
			return nil, err
		}
	}
	return objects, nil
}

// awaitEqual waits until DuckDB reads the table's final rows from the objects.
// DuckDB is given copies, since it reads S3 only through an extension that it would have to download.
func (s *store) awaitEqual(l *lake, moreColumns string) {
	s.t.Helper()
	var difference string
	defer func() {
		if s.t.Failed() {
			s.t.Log(difference)
		}
	}()
	testkit.Eventually(s.t, "the files to equal the table", func() bool {
		time.Sleep(200 * time.Millisecond)   // DuckDB is costly to start
		objects, _ := s.fetch(s.t.Context()) // after an error there are none, and the next look may succeed
		dir := s.t.TempDir()
		for name, content := range objects {
			must(s.t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
		}
		difference = l.difference(dir, moreColumns)
		return difference == ""
	})
}

// watch reads the folder over and over until it is stopped. It must never see half a file, a row twice, or a row that was not final.
func (s *store) watch() (stop func() (looks int)) {
	type row struct {
		Height int64  `parquet:"_height,optional"`
		Index  int64  `parquet:"_index,optional"`
		From   string `parquet:"from,optional"`
	}
	ctx, cancel := context.WithCancel(s.t.Context())
	var watching sync.WaitGroup
	s.t.Cleanup(watching.Wait)
	looks := 0
	watching.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			objects, _ := s.fetch(ctx) // a request that fails shows no rows
			seen := map[row]bool{}
			for name, content := range objects {
				rows, err := parquet.Read[row](bytes.NewReader(content), int64(len(content)))
				if err != nil {
					s.t.Errorf("%s: %v", name, err)
				}
				for _, r := range rows {
					if seen[r] || r.From == evm.Address(doomed) {
						s.t.Errorf("%s has %+v, which is there twice or is not final", name, r)
					}
					seen[r] = true
				}
			}
			looks += min(1, len(seen))
		}
	})
	return func() int {
		cancel()
		watching.Wait()
		return looks
	}
}

// step mines blocks, and lets the table take each alone. A table's final height is always the end of one of its commits.
func (l *lake) step(blocks, from int) {
	l.awaitHead()
	for range blocks {
		l.node.Mine(l.transfers(from)...)
		l.awaitHead()
	}
}

func (l *lake) awaitHead() {
	testkit.Eventually(l.t, "the table to reach the head", func() bool {
		blocks := l.node.Blocks()
		head := blocks[len(blocks)-1]
		return len(l.TryRows(fmt.Sprintf("SELECT 1 FROM transfers WHERE _height = %d AND _tx = '%s'", head.Number, head.Tx(0)))) > 0
	})
}

func TestABucketEqualsTheTableThroughKillsForksRepairsAndARebuild(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	keys := s.keys(bucket, secret)
	l := newLake(t, configWith(keys, ""))
	l.mine(60)
	stopWatching := s.watch()
	var daemons []*testkit.Process
	start := func() *testkit.Process {
		l.TryRows("DELETE FROM public_indexerd.replicas") // so that the lease of a killed daemon need not run out
		daemons = append(daemons, l.Start())
		return daemons[len(daemons)-1]
	}

	t.Log("History, with two kills.")
	s.killAt(2, start)
	s.killAt(3, start)
	daemon := start()
	awaitSink := func() {
		t.Helper()
		testkit.Eventually(t, "the sink to catch up", func() bool { return daemon.Stream(job).CheckpointHeight == l.head()-finality })
	}
	// expectEqual moves the chain on, and waits for the sink.
	expectEqual := func(moreColumns string) {
		t.Helper()
		l.step(finality, 1)
		awaitSink()
		s.awaitEqual(l, moreColumns)
	}
	expectEqual("")

	t.Log("Forks.")
	for range 2 {
		l.step(2, doomed)
		awaitSink()
		l.node.Reorg(2, l.transfers(1), l.transfers(1), l.transfers(1))
		expectEqual("")
	}

	t.Log("An outage of the store holds up only the sink.")
	s.down.Store(true)
	l.mine(20)
	l.awaitHead()
	testkit.Eventually(t, "the outage to show", func() bool { return strings.Contains(l.Run("status").Stdout, "the store answered 503") })
	s.down.Store(false)
	expectEqual("")

	t.Log("A repair. Files that are deleted come back, here with the damage in them.")
	l.Exec("DELETE FROM transfers WHERE _height = 10; UPDATE transfers SET value = 0 WHERE _height = 30; INSERT INTO transfers (_height, _index, value) VALUES (50, 99, 1)")
	for object := range s.client.ListObjectsIter(t.Context(), bucket, minio.ListObjectsOptions{Recursive: true}) {
		must(t, s.client.RemoveObject(t.Context(), bucket, object.Key, minio.RemoveObjectOptions{}))
	}
	expectEqual("")
	l.MustRun("verify", "transfers", "--repair")
	expectEqual("")
	l.MustRun("verify", "transfers")

	t.Log("A checkpoint that is set back.")
	l.MustRun("stream", "pause", "transfers")
	testkit.Eventually(t, "the pause", func() bool { return daemon.Stream("transfers").State == status.Paused })
	l.MustRun("checkpoint", "set", "transfers", "25", "--yes")
	s.awaitEqual(l, "")
	l.MustRun("stream", "resume", "transfers")
	expectEqual("")

	t.Log("A rebuild, with a kill while the files differ in their columns.")
	s.killAt(2, func() *testkit.Process {
		l.WriteFile("indexerd.yaml", configWith(keys, "    where: _index <> 1\n    extra_columns: {square: {sql: value * value}}\n"))
		daemon.Signal(syscall.SIGHUP)
		testkit.Eventually(t, "status to warn", func() bool { return strings.Contains(daemon.Stream(job).Detail, "columns may differ") })
		return daemon
	})
	daemon = start()
	expectEqual(", square")
	testkit.Eventually(t, "the warning to go", func() bool { return daemon.Stream(job).CaughtUp && daemon.Stream(job).Detail == "" })
	if stopWatching() == 0 {
		t.Error("the reader never saw a row")
	}
	told := l.Run("status", "--json").Stdout
	daemon.Stop()

	t.Log("Mistakes are named, and no key is.")
	for mistake, want := range map[string]string{s.keys(bucket, "not-the-"+secret): "403 SignatureDoesNotMatch", s.keys("lacking", secret): "404 NoSuchBucket"} {
		l.WriteFile("indexerd.yaml", configWith(mistake, ""))
		got := l.Run("check")
		if !strings.Contains(got.Stdout+got.Stderr, want) {
			t.Errorf("want %s from check: %+v", want, got)
		}
		told += got.Stdout + got.Stderr
	}
	for _, d := range daemons {
		told += d.Logs()
	}
	if strings.Contains(told, keyID) || strings.Contains(told, secret) {
		t.Errorf("a key is in:\n%s", told)
	}
}
