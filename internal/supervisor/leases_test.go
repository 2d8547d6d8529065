package supervisor

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store/storetest"
	"github.com/indexerd/indexerd/internal/testkit"
)

func TestSharesAddUpAndDifferByOneAtMost(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		jobs, current, outdated := random.IntN(40), 1+random.IntN(8), random.IntN(3)
		var replicas []replica
		for i := range current + outdated {
			replicas = append(replicas, replica{Name: fmt.Sprint(i), Config: fmt.Sprint(i < current)})
		}
		total := 0
		for i, r := range replicas {
			got := share(replicas, r.Name, jobs)
			total += got
			if i < current && (got < jobs/current || got > jobs/current+1) {
				t.Fatalf("replica %d of %d has %d of %d jobs", i, current, got, jobs)
			}
		}
		if total != jobs {
			t.Fatalf("%d replicas, and %d with an old config, hold %d of %d jobs", current, outdated, total, jobs)
		}
	}
}

// A cluster is some supervisors on one database, whose heartbeats the test sends.
type cluster struct {
	*storetest.Fixture
	members []*Supervisor

	mu sync.Mutex // guards the rest
	// running counts the attempts under way, and started all attempts, by job.
	running, started map[string]int
	overlapped       bool
}

func newCluster(t *testing.T) *cluster {
	t.Parallel()
	f := storetest.New(t, "streams: {a: {source: chain, events: {a: 1}}}")
	return &cluster{Fixture: f, running: map[string]int{}, started: map[string]int{}}
}

// assignment has a stream for each letter, which catches up at once.
func (c *cluster) assignment(digest, names string) Assignment {
	assignment := Assignment{Digest: digest, Pace: testPace}
	for name := range strings.SplitSeq(names, "") {
		assignment.Jobs = append(assignment.Jobs, Job{Name: name, Kind: status.KindEvents, Run: func(ctx context.Context, attempt *Attempt) error {
			c.count(name, 1)
			defer c.count(name, -1)
			attempt.Advanced()
			attempt.Update(func(st *status.Stream) { st.CaughtUp = true })
			<-ctx.Done()
			return ctx.Err()
		}})
	}
	return assignment
}

func (c *cluster) count(job string, change int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running[job] += change
	c.started[job] += max(change, 0)
	c.overlapped = c.overlapped || c.running[job] > 1
}

func (c *cluster) starts(job string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.started[job]
}

func (c *cluster) add(assignment Assignment) *Supervisor {
	s := New(storetest.Open(c.T, c.URL), func(string, status.Phase) {})
	s.Assign(assignment)
	c.Must(s.tick(c.T.Context()))
	// A replica takes another with its own host name and pid for its dead predecessor.
	c.Rows("UPDATE public_indexerd.replicas SET host = 'elsewhere'")
	c.members = append(c.members, s)
	return s
}

func (c *cluster) tickUntil(what string, holds func() bool) {
	c.T.Helper()
	testkit.Eventually(c.T, what, func() bool {
		for _, s := range c.members {
			c.Must(s.tick(c.T.Context()))
		}
		return holds()
	})
}

// expectShares waits until every member sees every job caught up, and the members hold these numbers of jobs, in any order.
func (c *cluster) expectShares(want ...int) {
	c.T.Helper()
	c.tickUntil(fmt.Sprint("the shares ", want), func() bool {
		var shares []int
		for _, s := range c.members {
			now := s.Status()
			if !now.Synced() {
				return false
			}
			shares = append(shares, len(slices.DeleteFunc(now.Streams, func(st status.Stream) bool { return st.Owner != s.name() })))
		}
		slices.Sort(shares)
		return slices.Equal(shares, want)
	})
}

func TestLeasesAreSharedEvenlyAndNoJobRunsTwice(t *testing.T) {
	c := newCluster(t)
	assignment := c.assignment("one", "abcde")
	first := c.add(assignment)
	c.expectShares(5)
	c.add(assignment)
	c.expectShares(2, 3)
	c.add(assignment)
	c.expectShares(1, 2, 2)
	first.leave(t.Context())
	c.members = c.members[1:]
	c.expectShares(2, 3)
	if c.overlapped {
		t.Error("a job ran on two replicas at once")
	}
}

func TestTheStreamsOfASourceMoveTogether(t *testing.T) {
	c := newCluster(t)
	assignment := c.assignment("one", "abcde")
	for i, source := range []string{"busy", "quiet", "busy", "busy", "busy"} {
		assignment.Jobs[i].Source = source
	}
	first := c.add(assignment)
	c.expectShares(5)
	c.add(assignment)
	c.expectShares(1, 4)
	c.add(assignment)
	c.expectShares(0, 1, 4)
	first.leave(t.Context())
	c.members = c.members[1:]
	c.expectShares(1, 4)

	// Two replicas that reach for a free source at once may each get a part of it.
	c.Rows("UPDATE public_indexerd.leases SET owner = (SELECT owner FROM public_indexerd.leases WHERE job = 'b') WHERE job = 'e'")
	c.tickUntil("the stray stream to return", func() bool {
		return len(c.Rows("SELECT DISTINCT owner FROM public_indexerd.leases WHERE job <> 'b'")) == 1
	})
	c.expectShares(1, 4)
}

func TestASilentReplicaLosesItsLeasesAndStopsWhenItWakes(t *testing.T) {
	c := newCluster(t)
	frozen := c.add(c.assignment("one", "a"))
	c.expectShares(1)
	c.members = nil
	successor := c.add(c.assignment("one", "a"))
	c.expectShares(0)
	c.Rows(fmt.Sprintf("UPDATE public_indexerd.replicas SET heartbeat = now() - interval '11 s' WHERE name = '%s'", frozen.name()))
	c.expectShares(1)

	c.members = append(c.members, frozen)
	testkit.Eventually(t, "the frozen replica to stop its job", func() bool {
		_ = frozen.tick(t.Context()) // its connections have been ended
		return len(frozen.workers) == 0 && frozen.Status().Streams[0].Owner == successor.name()
	})
}

func TestTheNewestConfigTakesEveryJob(t *testing.T) {
	c := newCluster(t)
	old := c.add(c.assignment("old", "ab"))
	c.expectShares(2)
	newer := c.add(c.assignment("new", "abc"))
	c.expectShares(0, 3)
	if !old.Superseded() || newer.Superseded() || old.Await(t.Context()) == nil {
		t.Error("the old replica does not know that it is superseded")
	}
}

func TestOnlyAChangeToAJobRestartsIt(t *testing.T) {
	c := newCluster(t)
	s := c.add(c.assignment("one", "abc"))
	c.expectShares(3)
	edited := c.assignment("two", "abc")
	edited.Jobs[0].Fingerprint = "edited"
	s.Assign(edited)
	c.Must(c.Store.Rebuild(t.Context(), "b"))
	c.tickUntil("two restarts", func() bool { return c.starts("a") == 2 && c.starts("b") == 2 })

	c.Must(c.Store.SetPaused(t.Context(), "a", true))
	c.tickUntil("the pause", func() bool { return s.workers["a"] != nil && s.workers["a"].paused })
	if st := s.Status().Streams[0]; st.State != status.Paused || st.CaughtUp || !s.HasFinished("a") {
		t.Errorf("got %+v", st)
	}
	c.Must(c.Store.SetPaused(t.Context(), "a", false))
	c.expectShares(3)
	if c.starts("a") != 3 || c.starts("c") != 1 {
		t.Errorf("the jobs started %d and %d times", c.starts("a"), c.starts("c"))
	}
}

func TestAnOutageShowsInEveryJob(t *testing.T) {
	c := newCluster(t)
	s := c.add(c.assignment("one", "a"))
	c.expectShares(1)
	s.SetOutage(pg.Blame("sending a heartbeat", errors.New("dial tcp: connection refused")))
	if st := s.Status().Streams[0]; st.Healthy() || st.CaughtUp || st.LastError.Summary != "The database cannot be reached" {
		t.Errorf("got %+v", st)
	}
	s.SetOutage(nil)
	if !s.Status().Synced() {
		t.Error("the outage has not ended")
	}
}

func TestASingleRunLetsOthersFinishBeforeItFailsForPendingRecords(t *testing.T) {
	c := newCluster(t)
	finish := make(chan struct{})
	assignment := c.assignment("one", "ab")
	assignment.Jobs[0].Run = func(_ context.Context, attempt *Attempt) error {
		attempt.SetProblem(status.Problem{Cause: status.CausePending, Message: "no bodies"})
		return nil
	}
	assignment.Jobs[1].Run = func(context.Context, *Attempt) error {
		<-finish
		return nil
	}
	s := c.add(assignment)
	c.tickUntil("the first job", func() bool { return s.HasFinished("a") })
	if ended, _ := s.outcome(); ended {
		t.Error("the run has ended before its second job")
	}
	close(finish)
	if err := s.Await(t.Context()); fmt.Sprint(err) != "stream a: no bodies" {
		t.Errorf("got %v", err)
	}
}

func TestErrorsAreToldInPlainWords(t *testing.T) {
	const framed = `GetHeight: rpc error: code = Unavailable desc = connection error: desc = "dial tcp 127.0.0.1:1: connect: connection refused"`
	for _, c := range []struct {
		err     error
		kind    status.Kind
		summary string
	}{
		{errors.New(framed), status.KindState, "The node cannot be reached"},
		{fmt.Errorf("%w after 30s", source.ErrTimeout), status.KindEvents, "The node does not answer in time"},
		{source.Throttled(errDown, 0), status.KindWebhook, "The receiver limits the rate of requests"},
		{errors.New("HTTP 500"), status.KindWebhook, "The receiver reports a failure of its own"},
		{errors.New("no such input"), status.KindProjection, "The projection cannot go on"},
		{errors.New("HTTP 422"), status.KindWebhook, "The receiver did not do what was asked"},
		{&source.StatusError{Code: 404}, status.KindEvents, "The node does not know the URL"},
		{errors.New("GetHeight: rpc error: code = Unauthenticated desc = no key"), status.KindEvents, "The node refuses access"},
	} {
		got := Describe(c.err, c.kind)
		if got.Summary != c.summary || strings.Contains(got.Message, "desc =") {
			t.Errorf("%v: got %+v", c.err, got)
		}
	}
}
