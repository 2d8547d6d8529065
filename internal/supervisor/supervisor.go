// Package supervisor keeps streams, rollups and webhooks running: one goroutine each, restarted
// with backoff, and shared out among replicas through leases.
package supervisor

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/status"
)

const (
	// tickInterval is the pause between heartbeats, and so about how long a handover takes.
	tickInterval = 500 * time.Millisecond
	// leaveTimeout is how long a replica that stops waits for the database to take its leases back.
	leaveTimeout = 2 * time.Second
)

// A Supervisor runs this replica's share of an assignment.
type Supervisor struct {
	registry     registry
	observeError func(job string, phase status.Phase)
	startedAt    time.Time
	nudged       chan struct{}
	// joined is the digest of the config that the other replicas know this one to have. Only Run uses it.
	joined string

	mu         sync.Mutex // guards the rest
	assignment Assignment
	replicas   []replica
	// The maps are by the name of the lease.
	leases   map[string]lease
	workers  map[string]*worker
	trackers map[string]*status.Tracker
	// published holds the statuses as the database has them.
	published map[string]status.Stream
	// firstHeartbeat is by the database's clock.
	firstHeartbeat time.Time
	outage         *status.Error
}

// New returns a supervisor. observeError is told of every error that stops an attempt.
func New(db *pg.DB, observeError func(job string, phase status.Phase)) *Supervisor {
	return &Supervisor{
		registry:     registry{db},
		observeError: observeError,
		startedAt:    time.Now(),
		nudged:       make(chan struct{}, 1),
		workers:      map[string]*worker{},
		trackers:     map[string]*status.Tracker{},
		published:    map[string]status.Stream{},
	}
}

// name is that of this replica.
func (s *Supervisor) name() string { return s.registry.db.Replica }

// Assign sets the work, and returns once the jobs that the assignment changes or removes have stopped.
func (s *Supervisor) Assign(assignment Assignment) {
	fingerprints := map[string]string{}
	for _, job := range assignment.Jobs {
		fingerprints[job.Lease()] = job.Fingerprint
	}
	s.mu.Lock()
	s.assignment = assignment
	outdated := s.stopWhere(func(w *worker) bool {
		fingerprint, assigned := fingerprints[w.job.Lease()]
		return !assigned || fingerprint != w.job.Fingerprint
	})
	s.mu.Unlock()
	s.Nudge()
	waitFor(outdated)
}

func (s *Supervisor) stopWhere(unwanted func(*worker) bool) (stopped []*worker) {
	for _, w := range s.workers {
		if unwanted(w) {
			w.stop()
			stopped = append(stopped, w)
		}
	}
	return stopped
}

func waitFor(workers []*worker) {
	for _, w := range workers {
		<-w.ended
	}
}

// Nudge brings the next heartbeat forward, as after an admin call.
func (s *Supervisor) Nudge() {
	select {
	case s.nudged <- struct{}{}:
	default:
	}
}

func (s *Supervisor) pace() config.Supervisor {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.assignment.Pace
}

func (s *Supervisor) observe(job string, phase status.Phase) { s.observeError(job, phase) }

// Run supervises until ctx ends. It returns once the jobs have stopped and their leases are free.
func (s *Supervisor) Run(ctx context.Context) {
	defer s.leave(context.WithoutCancel(ctx))
	for {
		err := s.tick(ctx)
		if ctx.Err() != nil {
			return
		}
		s.SetOutage(err)
		select {
		case <-s.nudged:
		case <-time.After(tickInterval):
		case <-ctx.Done():
			return
		}
	}
}

// leave stops every job, publishes the last statuses, and gives up the leases.
func (s *Supervisor) leave(ctx context.Context) {
	s.mu.Lock()
	all := s.stopWhere(func(*worker) bool { return true })
	s.mu.Unlock()
	waitFor(all)

	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	_, unpublished := s.registry.heartbeat(ctx, s.joined, s.unpublished())
	if err := errors.Join(unpublished, s.registry.leave(ctx)); err != nil {
		slog.Warn("the leases could not be given up, and will expire", "error", err)
	}
}

// SetOutage makes every job's status blame the database, until SetOutage is called with nil.
func (s *Supervisor) SetOutage(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		if s.outage != nil {
			slog.Info("the database answers again")
		}
		s.outage = nil
		return
	}
	failure := Describe(err, "")
	if s.outage == nil || s.outage.Message != failure.Message {
		slog.Error("the database does not answer; retrying", "error", failure.Message)
	}
	s.outage = &failure
}

// Superseded reports whether another replica has brought a newer config.
func (s *Supervisor) Superseded() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.replicas) == 0 {
		return false
	}
	newest := s.replicas[0]
	return newest.Config != s.assignment.Digest && newest.Name != s.name()
}
