package daemon

import (
	"context"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/deliver"
	"github.com/indexerd/indexerd/internal/deliver/kafka"
	"github.com/indexerd/indexerd/internal/deliver/parquet"
	"github.com/indexerd/indexerd/internal/supervisor"
)

// sinkJobs returns a job for each stream of each sink.
func (d *Daemon) sinkJobs(cfg *config.Config) []supervisor.Job {
	var jobs []supervisor.Job
	for _, sink := range cfg.Sinks {
		jobOf := d.sinkJob(sink)
		for _, stream := range sink.Streams {
			jobs = append(jobs, jobOf(d.follower(sink.JobName(stream), stream, sink.At)))
		}
	}
	return jobs
}

// sinkJob returns what makes a sink's job for one of its streams.
func (d *Daemon) sinkJob(sink config.Sink) func(deliver.Follower) supervisor.Job {
	if sink.Type == config.SinkKafka {
		return func(f deliver.Follower) supervisor.Job {
			return d.Hub.TopicJob(f, func(ctx context.Context, state string) (deliver.Topic, error) {
				return kafka.Open(ctx, sink, f.Stream, state)
			})
		}
	}
	files := parquet.New(sink)
	return func(f deliver.Follower) supervisor.Job {
		return d.Hub.ArchiveJob(f, func(context.Context) (deliver.Archive, error) { return files.Open(f.Stream) })
	}
}

// ProbeSink tries a sink's destination, and changes nothing there.
func ProbeSink(ctx context.Context, sink config.Sink) error {
	if sink.Type == config.SinkKafka {
		return kafka.Probe(ctx, sink)
	}
	return parquet.New(sink).Probe(ctx)
}
