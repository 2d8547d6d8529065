// Package supervisor keeps streams, rollups and webhooks running: one goroutine each, restarted
// with backoff, and shared out among replicas through leases.
package supervisor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/status"
)

// tickInterval is the pause between heartbeats, and so about how long a handover takes.
const tickInterval = 500 * time.Millisecond

// A Job is a stream, a rollup or a webhook.
type Job struct {
	Name string
	Kind status.Kind
	// Fingerprint changes when a new config needs the job restarted.
	Fingerprint string
	// Run makes one attempt, and returns nil once there is nothing more to do. It calls
	// the attempt's Advanced as it makes progress, or it is found stale and restarted.
	Run func(ctx context.Context, attempt *Attempt) error
}

func (j Job) noun() string {
	if j.Kind == status.KindWebhook || j.Kind == status.KindRollup {
		return string(j.Kind)
	}
	return "stream"
}

// Lease is the name of the job's lease.
func (j Job) Lease() string {
	if j.Kind == status.KindWebhook {
		return "webhook:" + j.Name
	}
	return j.Name
}

// An Assignment is the work of one config.
type Assignment struct {
	// Digest tells configs apart. Of the replicas that are alive, only those with the newest run anything.
	Digest string
	Jobs   []Job
	Pace   config.Supervisor
}

// A Supervisor runs this replica's share of an assignment.
type Supervisor struct {
	registry  registry
	observe   func(job string, phase status.Phase)
	startedAt time.Time
	nudged    chan struct{}

	// These belong to the goroutine of Run.
	joined    string
	published map[string]status.Stream

	mu         sync.Mutex // guards the rest
	assignment Assignment
	workers    map[string]*worker
	trackers   map[string]*status.Tracker
	leases     map[string]Lease
	replicas   []Replica
	// since is the database's time at the first heartbeat.
	since  time.Time
	outage *status.Error
}

// New returns a supervisor. observe is told of every error that stops an attempt.
func New(db *pg.DB, observe func(job string, phase status.Phase)) *Supervisor {
	return &Supervisor{
		registry: registry{db}, observe: observe, startedAt: time.Now(), nudged: make(chan struct{}, 1),
		published: map[string]status.Stream{}, workers: map[string]*worker{}, trackers: map[string]*status.Tracker{},
	}
}

// Assign sets the work, and returns once the jobs that it changes or removes have stopped.
func (s *Supervisor) Assign(assignment Assignment) {
	s.mu.Lock()
	s.assignment = assignment
	outdated := s.stopWhere(func(w *worker) bool {
		return !slices.ContainsFunc(assignment.Jobs, func(j Job) bool { return j.Lease() == w.job.Lease() && j.Fingerprint == w.job.Fingerprint })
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

// Run supervises until ctx ends. It returns once its jobs have stopped and their leases are free.
func (s *Supervisor) Run(ctx context.Context) {
	for ctx.Err() == nil {
		if err := s.tick(ctx); ctx.Err() == nil {
			s.SetOutage(err)
		}
		select {
		case <-s.nudged:
		case <-time.After(tickInterval):
		case <-ctx.Done():
		}
	}
	s.mu.Lock()
	all := s.stopWhere(func(*worker) bool { return true })
	s.mu.Unlock()
	waitFor(all)

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 4*tickInterval)
	defer cancel()
	_, err := s.registry.heartbeat(ctx, s.joined, s.unpublished())
	if err = errors.Join(err, s.registry.leave(ctx)); err != nil {
		slog.Warn("the leases could not be given up, and will expire", "error", err)
	}
}

// SetOutage makes every job's status blame the database, until it is called with nil.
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

// Status returns the status of every job, whoever runs it. It does no I/O.
func (s *Supervisor) Status() status.Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := status.Status{StartedAt: s.startedAt, Replica: s.registry.db.Replica}
	for _, job := range s.assignment.Jobs {
		if job.Kind == status.KindWebhook {
			all.Webhooks = append(all.Webhooks, s.statusOf(job))
		} else {
			all.Streams = append(all.Streams, s.statusOf(job))
		}
	}
	return all
}

func (s *Supervisor) statusOf(job Job) status.Stream {
	lease, known := s.leases[job.Lease()]
	st, tracker := status.Blank(job.Name, job.Kind), s.trackers[job.Lease()]
	if lease.Owner == s.registry.db.Replica && tracker != nil {
		st = tracker.Snapshot()
	} else if lease.Status != nil {
		st = *lease.Status
	}
	st.Owner = lease.Owner
	if resting := lease.Paused || lease.Owner == ""; resting && known {
		st.State, st.Stale, st.Detail, st.CaughtUp = status.Idle, false, "", false
		if job.Kind != status.KindWebhook {
			st.CheckpointHeight, st.LastProcessedHeight = lease.Checkpoint, lease.Checkpoint
		}
	}
	if lease.Paused {
		st.State = status.Paused
	} else if s.outage != nil && st.State != status.Done {
		st.State, st.LastError = status.Retrying, s.outage
	}
	return st
}

// Superseded reports whether another replica has brought a newer config.
func (s *Supervisor) Superseded() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.replicas) > 0 && s.replicas[0].Config != s.assignment.Digest && s.replicas[0].Name != s.registry.db.Replica
}

// Await returns once every job is done or paused, or caught up on another replica. It fails as soon as one needs a person.
func (s *Supervisor) Await(ctx context.Context) error {
	for {
		if s.Superseded() {
			return errors.New("another replica runs a newer config on this schema; stop it, or use its config")
		}
		if settled, err := s.settled(); settled || err != nil {
			return err
		}
		if err := source.Sleep(ctx, 5*time.Millisecond); err != nil {
			return err
		}
	}
}

func (s *Supervisor) settled() (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	settled := true
	for _, job := range s.assignment.Jobs {
		st := s.statusOf(job)
		// What another replica has said counts only once it has been seen alive.
		heard := slices.ContainsFunc(s.replicas, func(r Replica) bool { return r.Name == st.Owner && !r.Heartbeat.Before(s.since) })
		if heard && st.State == status.Failed {
			return false, fmt.Errorf("%s %s: %s", job.noun(), job.Name, st.LastError.Message)
		}
		elsewhere := st.Owner != s.registry.db.Replica && st.CaughtUp
		settled = settled && (st.State == status.Paused || heard && (st.State == status.Done || elsewhere))
	}
	return settled, nil
}
