package plugin

import (
	"cmp"
	"context"
	"time"

	"github.com/indexerd/indexerd/api/gen/pluginv1"
	"github.com/indexerd/indexerd/internal/source"
)

// A shownHead is what one endpoint has said that it holds, and when.
type shownHead struct {
	source.Head
	at time.Time
}

func (p *plugin) Head(ctx context.Context) (source.Head, error) {
	return p.headThat(ctx, func(shownHead) bool { return false })
}

// recentHead lets the mirrors of a source share its polls.
func (p *plugin) recentHead(ctx context.Context) (source.Head, error) {
	return p.headThat(ctx, func(shown shownHead) bool { return time.Since(shown.at) < p.pollInterval() })
}

func (p *plugin) pollInterval() time.Duration { return cmp.Or(p.cfg.PollInterval, pollInterval) }

func (p *plugin) headThat(ctx context.Context, suffices func(shownHead) bool) (head source.Head, err error) {
	err = p.transport.Try(ctx, func(endpoint *source.Endpoint) error {
		head, err = p.headAt(ctx, endpoint, suffices)
		return err
	})
	return head, err
}

// headAt returns the last head of an endpoint if that suffices, and otherwise asks for the head.
func (p *plugin) headAt(ctx context.Context, endpoint *source.Endpoint, suffices func(shownHead) bool) (source.Head, error) {
	last, known := p.heads.Load(endpoint)
	if known && suffices(last.(shownHead)) {
		return last.(shownHead).Head, nil
	}
	asked := time.Now()
	answer, err := callAt(ctx, p, endpoint, client.Head, &pluginv1.HeadRequest{})
	if err != nil {
		return source.Head{}, err
	}
	if answer.Final < -1 || answer.Final > answer.Latest {
		return source.Head{}, breach("its final height is %d and its latest %d", answer.Final, answer.Latest)
	}
	head := source.Head{Latest: answer.Latest, Final: answer.Final}
	p.heads.Store(endpoint, shownHead{head, asked})
	return head, nil
}
