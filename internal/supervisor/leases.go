package supervisor

import (
	"context"
	"maps"
	"reflect"
	"slices"

	"github.com/indexerd/indexerd/internal/status"
)

// A trade is the change of leases that brings a replica to its share.
type trade struct{ release, take []string }

func (t trade) isEmpty() bool { return len(t.release)+len(t.take) == 0 }

// tick sends a heartbeat, starts and stops workers to match the leases, and trades leases towards an even share.
func (s *Supervisor) tick(ctx context.Context) error {
	if err := s.join(ctx); err != nil {
		return err
	}
	statuses := s.unpublished()
	now, err := s.registry.heartbeat(ctx, s.joined, statuses)
	if err != nil {
		return err
	}
	next := s.follow(ctx, now, statuses)
	if next.isEmpty() {
		return nil
	}
	taken, err := s.registry.trade(ctx, next)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range taken {
		delete(s.published, name) // the status in the database is that of the last owner
		s.Nudge()
	}
	return err
}

// join tells the other replicas of the assignment, unless they know.
func (s *Supervisor) join(ctx context.Context) error {
	s.mu.Lock()
	assignment := s.assignment
	s.mu.Unlock()
	if s.joined == assignment.Digest {
		return nil
	}
	var tables, leases []string
	for _, job := range assignment.Jobs {
		leases = append(leases, job.Lease())
		if job.fillsTable() {
			tables = append(tables, job.Name)
			tables = append(tables, job.Tables...)
		}
	}
	if err := s.registry.join(ctx, assignment.Digest, tables, leases); err != nil {
		return err
	}
	s.joined = assignment.Digest
	return nil
}

// unpublished returns the statuses that other replicas have not been told.
func (s *Supervisor) unpublished() map[string]status.Stream {
	s.mu.Lock()
	defer s.mu.Unlock()
	changed := map[string]status.Stream{}
	for name, w := range s.workers {
		st := w.tracker.Snapshot()
		if !reflect.DeepEqual(st, s.published[name]) {
			changed[name] = st
		}
	}
	return changed
}

// follow takes in the answer to a heartbeat that published some statuses, and makes the workers match the leases.
func (s *Supervisor) follow(ctx context.Context, now roster, published map[string]status.Stream) trade {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.Copy(s.published, published)
	s.remember(now)
	maps.DeleteFunc(s.workers, func(_ string, w *worker) bool { return w.hasEnded() })
	if s.joined != s.assignment.Digest {
		return trade{} // a new assignment has come since the heartbeat
	}
	if s.isForgotten() {
		s.joined = ""
		return trade{}
	}

	var next trade
	kept := map[string]bool{}
	for _, job := range s.ownShare() {
		lease := s.leases[job.Lease()]
		if lease.Owner == "" {
			next.take = append(next.take, lease.Job)
		}
		if lease.Owner != s.name() {
			continue
		}
		kept[lease.Job] = true
		if s.workers[lease.Job] == nil {
			s.startWorker(ctx, job, lease)
		}
	}
	s.stopWhere(func(w *worker) bool {
		lease := s.leases[w.job.Lease()]
		return !kept[lease.Job] || lease.Paused != w.paused || lease.Epoch != w.epoch
	})
	// A lease is released only when its worker has ended, so that two replicas never run one job.
	for _, lease := range now.Leases {
		if lease.Owner == s.name() && !kept[lease.Job] && s.workers[lease.Job] == nil {
			next.release = append(next.release, lease.Job)
		}
	}
	return next
}

// isForgotten reports whether the database lacks this replica's config or one of its leases, as after a restore to an earlier time.
func (s *Supervisor) isForgotten() bool {
	listed := slices.ContainsFunc(s.replicas, func(r replica) bool { return r.Name == s.name() })
	return !listed || slices.ContainsFunc(s.assignment.Jobs, func(job Job) bool { return s.leases[job.Lease()].Job == "" })
}

func (s *Supervisor) remember(now roster) {
	s.replicas = now.Replicas
	s.leases = map[string]lease{}
	for _, lease := range now.Leases {
		s.leases[lease.Job] = lease
	}
	for _, r := range now.Replicas {
		if r.Name == s.name() && s.firstHeartbeat.IsZero() {
			s.firstHeartbeat = r.Heartbeat
		}
	}
}

// startWorker keeps one tracker for a job, so that the job's counters outlast restarts.
func (s *Supervisor) startWorker(ctx context.Context, job Job, lease lease) {
	tracker := s.trackers[lease.Job]
	if tracker == nil || tracker.Snapshot().Kind != job.Kind {
		tracker = status.NewTracker(status.Blank(job.Name, job.Kind))
		tracker.OnCaughtUp = s.Nudge
		s.trackers[lease.Job] = tracker
	}
	w := &worker{job: job, tracker: tracker, host: s, epoch: lease.Epoch, paused: lease.Paused}
	w.start(ctx)
	s.workers[lease.Job] = w
}
