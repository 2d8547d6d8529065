package daemon

import (
	"context"
	"slices"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/deliver"
	"github.com/indexerd/indexerd/internal/deliver/webhook"
	"github.com/indexerd/indexerd/internal/derive"
	"github.com/indexerd/indexerd/internal/derive/projection"
	"github.com/indexerd/indexerd/internal/derive/rollup"
	"github.com/indexerd/indexerd/internal/streams"
	"github.com/indexerd/indexerd/internal/supervisor"
)

// derivedJobs returns a job for each rollup and projection.
func (d *Daemon) derivedJobs(deployment *streams.Deployment) []supervisor.Job {
	var jobs []supervisor.Job
	publisher := deployment.Publisher(d.Store)
	for _, cfg := range deployment.Config.Rollups {
		inputs := rollup.Streams(deployment.Config, cfg)
		jobs = append(jobs, derive.Rollup{Config: cfg, Streams: inputs, Publisher: publisher, Finished: d.finished(inputs)}.Job())
	}
	orders := projection.Orders(deployment.Plans())
	for _, cfg := range deployment.Config.Projections {
		inputs := deployment.Config.StreamsOf(cfg)
		jobs = append(jobs, derive.Projection{Config: cfg, Streams: inputs, Orders: orders, Publisher: publisher, Finished: d.finished(inputs)}.Job())
	}
	return jobs
}

// finished returns what tells whether a single run is done with some streams. It returns nil for a daemon, which never is.
func (d *Daemon) finished(inputs []config.Stream) func() bool {
	if !d.options.Once {
		return nil
	}
	return func() bool {
		return !slices.ContainsFunc(inputs, func(s config.Stream) bool { return !d.Supervisor.HasFinished(s.Name) })
	}
}

// webhookJobs returns a job for each webhook.
func (d *Daemon) webhookJobs(deployment *streams.Deployment) []supervisor.Job {
	var jobs []supervisor.Job
	for _, cfg := range deployment.Config.Webhooks {
		w := deliver.Webhook{Config: cfg, Open: func() (deliver.Receiver, error) { return webhook.New(cfg) }}
		followsStream := slices.ContainsFunc(deployment.Config.Streams, func(s config.Stream) bool { return s.Name == cfg.Stream })
		if followsStream {
			w.Head = func(ctx context.Context) (int64, error) { return d.head(ctx, cfg.Stream) }
		}
		jobs = append(jobs, d.Hub.WebhookJob(d.follower(cfg.Name, cfg.Stream, cfg.At), w))
	}
	return jobs
}

// follower describes the job of a webhook or sink that the config has at some place.
func (d *Daemon) follower(name, stream string, at config.Section) deliver.Follower {
	f := deliver.Follower{Name: name, Stream: stream, Fingerprint: at.Digest()}
	if d.options.Once {
		f.Finished = func() bool { return d.Supervisor.HasFinished(stream) }
	}
	return f
}

// head asks a stream's node for its latest height. It looks the stream up anew, since a job can outlive its deployment.
func (d *Daemon) head(ctx context.Context, name string) (int64, error) {
	stream, err := d.deployment.Load().Stream(name)
	if err != nil {
		return 0, err
	}
	return stream.Head(ctx)
}
