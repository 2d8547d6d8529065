package daemon

import (
	"context"
	"errors"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/deliver"
	"github.com/indexerd/indexerd/internal/supervisor"
)

// sinkJobs returns a job for each stream of each sink.
func (d *Daemon) sinkJobs(cfg *config.Config) []supervisor.Job {
	var jobs []supervisor.Job
	for _, sink := range cfg.Sinks {
		for _, stream := range sink.Streams {
			jobs = append(jobs, d.sinkJob(sink, d.follower(sink.JobName(stream), stream, sink.At)))
		}
	}
	return jobs
}

func (d *Daemon) sinkJob(sink config.Sink, f deliver.Follower) supervisor.Job {
	return d.Hub.ArchiveJob(f, func(ctx context.Context) (deliver.Archive, error) {
		return nil, ProbeSink(ctx, sink)
	})
}

// ProbeSink tries a sink's destination, and changes nothing there.
func ProbeSink(_ context.Context, sink config.Sink) error {
	return errors.New("this build has no " + sink.Type + " sink")
}
