package supervisor

import (
	"context"
	"errors"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store"
)

// A Job is a stream, a rollup or a webhook.
type Job struct {
	Name string
	Kind status.Kind
	// Source is the one that a stream reads, and Inputs are the tables that any other job reads.
	Source string
	Inputs []string
	// Tables are those that a projection fills. Each has a write log under its own name.
	Tables []string
	// Fingerprint changes when a new config needs the job restarted.
	Fingerprint string
	// Run makes one attempt, and returns nil once there is nothing more to do. A job that
	// does not call the attempt's Advanced as it makes progress is found stale and restarted.
	Run func(ctx context.Context, attempt *Attempt) error
	// Watch keeps the job's heights and counts true while the job is paused. WatchHead keeps its target true
	// while the job waits for the database, and so leaves the database alone. Either may be nil.
	Watch, WatchHead Watcher
}

// A Watcher updates the status of a job that is not running, until ctx ends or the watcher fails. It writes nothing.
type Watcher func(ctx context.Context, tracker *status.Tracker) error

// Lease is the name of the job's lease.
func (j Job) Lease() string {
	if j.fillsTable() {
		return j.Name
	}
	return string(j.Kind) + ":" + j.Name
}

// fillsTable tells the jobs that have a row in book.streams from those that deliver.
func (j Job) fillsTable() bool { return !j.Kind.Delivers() }

// noun is what a message calls the job.
func (j Job) noun() string {
	if j.Kind.HasCheckpoint() {
		return "stream"
	}
	return string(j.Kind)
}

// An Assignment is the work of one config.
type Assignment struct {
	// Digest tells configs apart. Of the replicas that are alive, only those with the newest config run anything.
	Digest string
	Jobs   []Job
	Pace   config.Supervisor
}

// An Attempt is one run of a job.
type Attempt struct {
	*status.Tracker
	// Retry shows an error as if the error had ended the attempt, and waits out the backoff.
	// It is for a job that has other work under way, which a new attempt would cut short.
	Retry func(ctx context.Context, err error) error
}

// IsConflict reports whether an error only means that the job has to start again from what is stored.
func IsConflict(err error) bool {
	return errors.Is(err, store.ErrConflict) || errors.Is(err, store.ErrNotOwner)
}
