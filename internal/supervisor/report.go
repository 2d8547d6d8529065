package supervisor

import "github.com/indexerd/indexerd/internal/status"

// Status returns the status of every job, whichever replica runs the job. It does no I/O.
func (s *Supervisor) Status() status.Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := status.Status{StartedAt: s.startedAt, Replica: s.name()}
	byLease := map[string]status.Stream{}
	for _, job := range s.assignment.Jobs {
		byLease[job.Lease()] = s.statusOf(job)
		for _, table := range job.Tables {
			byLease[table] = byLease[job.Lease()]
		}
	}
	for _, job := range s.assignment.Jobs {
		st := byLease[job.Lease()]
		var inputs []status.Stream
		for _, name := range job.Inputs {
			inputs = append(inputs, byLease[name])
		}
		switch job.Kind {
		case status.KindWebhook:
			st.Trail(inputs)
			all.Webhooks = append(all.Webhooks, st)
		case status.KindSink:
			st.Trail(inputs)
			all.Sinks = append(all.Sinks, st)
		default:
			st.Inherit(inputs)
			all.Streams = append(all.Streams, st)
		}
	}
	return all
}

// statusOf corrects what a job has last said by what the lease and the heartbeat show.
func (s *Supervisor) statusOf(job Job) status.Stream {
	lease, known := s.leases[job.Lease()]
	st := s.lastWordOf(job, lease)
	st.Kind = job.Kind
	st.Source = job.Source
	st.Inputs = job.Inputs
	st.Tables = job.Tables
	st.Owner = lease.Owner
	if known && (lease.Paused || lease.Owner == "") {
		st.State = status.Idle
		st.Stale = false
		st.Detail = ""
		st.CaughtUp = false
		if job.fillsTable() {
			st.CheckpointHeight = lease.Checkpoint
			st.LastProcessedHeight = lease.Checkpoint
		}
	}
	switch {
	case lease.Paused:
		st.State = status.Paused
		st.Problems = nil
	case s.outage != nil && st.State != status.Done:
		st.State = status.Retrying
		st.LastError = s.outage
		st.CaughtUp = false
	}
	return st
}

func (s *Supervisor) lastWordOf(job Job, lease lease) status.Stream {
	tracker := s.trackers[job.Lease()]
	if lease.Owner == s.name() && tracker != nil {
		st := tracker.Snapshot()
		// Whoever has waited for a job to catch up must find the same in _meta, which reads what is published.
		st.CaughtUp = st.CaughtUp && s.published[job.Lease()].CaughtUp
		return st
	}
	if lease.Status != nil {
		return *lease.Status
	}
	return status.Blank(job.Name, job.Kind)
}
