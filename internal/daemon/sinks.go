package daemon

import (
	"context"
	"errors"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/deliver"
	"github.com/indexerd/indexerd/internal/deliver/kafka"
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
	if sink.Type == config.SinkKafka {
		return d.Hub.TopicJob(f, func(ctx context.Context, state string) (deliver.Topic, error) {
			return kafka.Open(ctx, sink, f.Stream, state)
		})
	}
	return d.Hub.ArchiveJob(f, func(ctx context.Context) (deliver.Archive, error) {
		return nil, ProbeSink(ctx, sink)
	})
}

// ProbeSink tries a sink's destination, and changes nothing there.
func ProbeSink(ctx context.Context, sink config.Sink) error {
	if sink.Type == config.SinkKafka {
		return kafka.Probe(ctx, sink)
	}
	return errors.New("this build has no " + sink.Type + " sink")
}
