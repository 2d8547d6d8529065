package daemon

import (
	"context"
	"slices"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/deliver"
	"github.com/indexerd/indexerd/internal/deliver/webhook"
	"github.com/indexerd/indexerd/internal/derive"
	"github.com/indexerd/indexerd/internal/derive/rollup"
	"github.com/indexerd/indexerd/internal/streams"
	"github.com/indexerd/indexerd/internal/supervisor"
)

// rollupJobs returns a job for each rollup.
func (d *Daemon) rollupJobs(deployment *streams.Deployment) []supervisor.Job {
	var jobs []supervisor.Job
	for _, cfg := range deployment.Config.Rollups {
		r := derive.Rollup{Config: cfg, Streams: rollup.Streams(deployment.Config, cfg), Publisher: deployment.Publisher(d.Store)}
		if d.options.Once {
			r.Finished = func() bool {
				return !slices.ContainsFunc(r.Streams, func(s config.Stream) bool { return !d.Supervisor.HasFinished(s.Name) })
			}
		}
		jobs = append(jobs, r.Job())
	}
	return jobs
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
