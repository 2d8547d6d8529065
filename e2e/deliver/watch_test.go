package deliver

import (
	"bufio"
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	rpc "google.golang.org/grpc/status"

	pb "github.com/indexerd/indexerd/api/gen/indexerdv1"
	"github.com/indexerd/indexerd/internal/testkit"
)

func patiently(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// watchREST returns a function that reads the next message.
func watchREST(t *testing.T, daemon *testkit.Process, query string) func() message {
	t.Helper()
	request, err := http.NewRequestWithContext(patiently(t), http.MethodGet, "http://"+daemon.HTTP+"/v1/streams/transfers/watch?"+query, nil)
	must(t, err)
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	t.Cleanup(func() { _ = response.Body.Close() })
	lines := bufio.NewReader(response.Body)
	return func() message {
		t.Helper()
		line, err := lines.ReadString('\n')
		must(t, err)
		return parse(t, line)
	}
}

func watchGRPC(t *testing.T, daemon *testkit.Process, request *pb.WatchRequest) grpc.ServerStreamingClient[pb.Change] {
	t.Helper()
	conn, err := grpc.NewClient(daemon.GRPC, grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	changes, err := pb.NewAdminServiceClient(conn).Watch(patiently(t), request)
	must(t, err)
	return changes
}

func TestWatchResumesThroughAnotherReplica(t *testing.T) {
	w := newWorld(t, "")
	want := w.mineMany(20)
	first := w.Start()
	first.WaitSynced()
	second := w.Start()
	second.WaitSynced()

	next := watchREST(t, first, "history=true")
	got := []message{next(), next(), next()}
	if got[0].Type != "start" || len(values(got)) >= len(want) {
		t.Fatalf("it began with %s, and %d rows", got[0].Type, len(values(got)))
	}

	next = watchREST(t, second, "cursor="+got[2].Cursor)
	readThrough := func(value int64) {
		for !slices.Contains(values(got), value) {
			got = append(got, next())
		}
	}
	w.mine(1)
	readThrough(1)
	w.node.Reorg(1, transfers(2), transfers(3))
	readThrough(3)
	if !slices.Equal(values(got), append(want, 2, 3)) {
		t.Errorf("got %d rows, ending in %v", len(values(got)), values(got)[len(values(got))-3:])
	}
	if stopped := second.Stop(); stopped.Code != 0 {
		t.Errorf("with a watcher, the daemon ended with %+v", stopped)
	}
}

func TestWatchOverGRPC(t *testing.T) {
	w := newWorld(t, "")
	w.mineMany(1)
	daemon := w.Start()
	daemon.WaitSynced()
	changes := watchGRPC(t, daemon, &pb.WatchRequest{Stream: "transfers"})
	expect := func(kind string) *pb.Change {
		t.Helper()
		change, err := changes.Recv()
		if must(t, err); change.Type != kind || change.Cursor == "" {
			t.Fatalf("got %v, want %s", change, kind)
		}
		return change
	}
	expect("start")
	w.mine(1 << 62)
	if rows := expect("insert").Rows; len(rows) != 1 || !strings.Contains(rows[0], `"value":"4611686018427387904"`) {
		t.Errorf("rows %v", rows)
	}
	w.node.Reorg(1, nil, nil)
	if from := expect("rewind").From; from.Height != 2 {
		t.Errorf("from %v", from)
	}

	for request, want := range map[*pb.WatchRequest]codes.Code{
		{Stream: "transfer"}: codes.NotFound, {Stream: "transfers", Cursor: "junk"}: codes.InvalidArgument,
	} {
		if _, err := watchGRPC(t, daemon, request).Recv(); rpc.Code(err) != want {
			t.Errorf("%v: %v", request, err)
		}
	}
	if code, body := daemon.Get("/v1/streams/transfers/watch?cursor=junk"); code != http.StatusBadRequest {
		t.Errorf("a bad cursor over REST: %d %s", code, body)
	}
	daemon.Stop()
	if _, err := changes.Recv(); rpc.Code(err) != codes.Unavailable {
		t.Errorf("after a stop: %v", err)
	}
}

func TestUsersCanListenForCommits(t *testing.T) {
	w := newWorld(t, "")
	conn, err := pgx.Connect(t.Context(), w.DatabaseURL)
	must(t, err)
	defer func() { must(t, conn.Close(t.Context())) }()
	_, err = conn.Exec(t.Context(), "LISTEN public_indexerd")
	must(t, err)
	w.mine(1)
	w.MustRun("run", "--once")
	notification, err := conn.WaitForNotification(patiently(t))
	must(t, err)
	var microseconds string
	const timeOfChange = "SELECT (extract(epoch FROM time) * 1000000)::bigint::text FROM public_indexerd.changes WHERE stream = 'transfers' AND sequence = 1"
	must(t, conn.QueryRow(t.Context(), timeOfChange).Scan(&microseconds))
	if notification.Payload != `{"stream" : "transfers", "sequence" : 1, "time" : `+microseconds+`}` {
		t.Errorf("payload %s", notification.Payload)
	}
}
