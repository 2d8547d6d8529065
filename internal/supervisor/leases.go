package supervisor

import (
	"context"
	"maps"
	"reflect"
	"slices"

	"github.com/indexerd/indexerd/internal/status"
)

// tick sends a heartbeat, starts and stops workers to match the leases, and trades leases towards an even share.
func (s *Supervisor) tick(ctx context.Context) error {
	s.mu.Lock()
	assignment := s.assignment
	s.mu.Unlock()
	if s.joined != assignment.Digest {
		if err := s.join(ctx, assignment); err != nil {
			return err
		}
	}
	statuses := s.unpublished()
	roster, err := s.registry.heartbeat(ctx, s.joined, statuses)
	if err != nil {
		return err
	}
	maps.Copy(s.published, statuses)
	release, wanted, room := s.follow(ctx, roster)
	if len(release) == 0 && (len(wanted) == 0 || room <= 0) {
		return nil
	}
	taken, err := s.registry.trade(ctx, release, wanted, max(room, 0))
	for _, job := range taken {
		delete(s.published, job)
		s.Nudge()
	}
	return err
}

func (s *Supervisor) join(ctx context.Context, assignment Assignment) error {
	var streams, leases []string
	for _, job := range assignment.Jobs {
		if leases = append(leases, job.Lease()); job.Kind != status.KindWebhook {
			streams = append(streams, job.Name)
		}
	}
	err := s.registry.join(ctx, assignment.Digest, streams, leases)
	if err == nil {
		s.joined = assignment.Digest
	}
	return err
}

// unpublished returns the statuses that other replicas have not been told.
func (s *Supervisor) unpublished() map[string]status.Stream {
	s.mu.Lock()
	defer s.mu.Unlock()
	changed := map[string]status.Stream{}
	for lease, w := range s.workers {
		if st := w.tracker.Snapshot(); !reflect.DeepEqual(st, s.published[lease]) {
			changed[lease] = st
		}
	}
	return changed
}

// follow acts on a roster. It returns the leases to give up, those that are free, and how many of them to take.
func (s *Supervisor) follow(ctx context.Context, roster Roster) (release, free []string, room int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	me := s.registry.db.Replica
	s.replicas, s.leases = roster.Replicas, map[string]Lease{}
	for _, lease := range roster.Leases {
		s.leases[lease.Job] = lease
	}
	if i := slices.IndexFunc(s.replicas, func(r Replica) bool { return r.Name == me }); i >= 0 && s.since.IsZero() {
		s.since = s.replicas[i].Heartbeat
	}
	maps.DeleteFunc(s.workers, func(_ string, w *worker) bool { return w.hasEnded() })
	if s.joined != s.assignment.Digest {
		return nil, nil, 0 // a new assignment has come since the heartbeat
	}

	room = share(s.replicas, me, len(s.assignment.Jobs))
	kept := map[string]bool{}
	for _, job := range s.assignment.Jobs {
		lease := s.leases[job.Lease()]
		if lease.Owner == "" {
			free = append(free, job.Lease())
		}
		if lease.Owner != me || room == 0 {
			continue
		}
		room--
		kept[lease.Job] = true
		if s.workers[lease.Job] == nil && !lease.Paused {
			s.workers[lease.Job] = s.start(ctx, job, lease.Epoch, s.trackerFor(job))
		}
	}
	s.stopWhere(func(w *worker) bool {
		lease := s.leases[w.job.Lease()]
		return !kept[lease.Job] || lease.Paused || lease.Epoch != w.epoch
	})
	for _, lease := range roster.Leases {
		if lease.Owner == me && !kept[lease.Job] && s.workers[lease.Job] == nil {
			release = append(release, lease.Job)
		}
	}
	return release, free, room
}

// trackerFor keeps one tracker for a job, so that its counters outlast restarts.
func (s *Supervisor) trackerFor(job Job) *status.Tracker {
	if s.trackers[job.Lease()] == nil {
		s.trackers[job.Lease()] = status.NewTracker(status.Blank(job.Name, job.Kind))
	}
	return s.trackers[job.Lease()]
}

// share returns how many jobs a replica should hold. Every replica works out the same shares.
func share(replicas []Replica, me string, jobs int) int {
	current := slices.DeleteFunc(slices.Clone(replicas), func(r Replica) bool { return r.Config != replicas[0].Config })
	rank := slices.IndexFunc(current, func(r Replica) bool { return r.Name == me })
	if rank < 0 {
		return 0
	}
	return (jobs + len(current) - 1 - rank) / len(current)
}
