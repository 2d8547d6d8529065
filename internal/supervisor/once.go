package supervisor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/status"
)

const awaitInterval = 5 * time.Millisecond

// Await returns once a single run has nothing more to expect of any job. It fails as soon as a job needs a person.
// It also fails if a stream's pending records cannot be had, but only when the other jobs have finished.
func (s *Supervisor) Await(ctx context.Context) error {
	for {
		if s.Superseded() {
			return errors.New("another replica runs a newer config on this schema; stop it, or use its config")
		}
		ended, err := s.outcome()
		if ended {
			return err
		}
		if err := source.Sleep(ctx, awaitInterval); err != nil {
			return err
		}
	}
}

// HasFinished reports whether a single run has nothing more to expect of a stream or a derived table.
func (s *Supervisor) HasFinished(name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.assignment.Jobs, func(job Job) bool {
		return (job.Lease() == name || slices.Contains(job.Tables, name)) && s.isFinished(s.statusOf(job))
	})
}

func (s *Supervisor) outcome() (ended bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ended = true
	var shortfalls []error
	for _, job := range s.assignment.Jobs {
		st := s.statusOf(job)
		if st.State == status.Failed && s.hasHeardFrom(st.Owner) {
			return true, fmt.Errorf("%s %s: %s", job.noun(), job.Name, st.LastError.Message)
		}
		ended = ended && s.isFinished(st)
		for _, problem := range st.Problems {
			if problem.Cause == status.CausePending {
				shortfalls = append(shortfalls, fmt.Errorf("%s %s: %s", job.noun(), job.Name, problem.Message))
			}
		}
	}
	return ended, errors.Join(shortfalls...)
}

// isFinished is true of a job that is done or paused, or that another replica keeps at its target.
func (s *Supervisor) isFinished(st status.Stream) bool {
	atTarget := st.CaughtUp || st.State == status.Running && st.AwaitsStart()
	keptElsewhere := atTarget && st.Owner != s.name()
	return st.State == status.Paused || s.hasHeardFrom(st.Owner) && (st.State == status.Done || keptElsewhere)
}

// hasHeardFrom reports whether a replica has been alive since this replica started. What a dead replica last said proves nothing.
func (s *Supervisor) hasHeardFrom(name string) bool {
	return slices.ContainsFunc(s.replicas, func(r replica) bool { return r.Name == name && !r.Heartbeat.Before(s.firstHeartbeat) })
}
