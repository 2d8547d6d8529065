package plugin

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/indexerd/indexerd/api/gen/pluginv1"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/value"
)

type feed struct {
	plugin   *plugin
	selector *pluginv1.Selector
	opened   *pluginv1.OpenResponse
	data     value.Type
	info     source.Info
	// heights limits a Fetch, once the plugin has found one too wide.
	heights source.Ceiling
}

// A fetcher is a feed of events, or of changes of state, that is read by height.
type fetcher struct{ *feed }

func (f *feed) Info() source.Info { return f.info }

func (f *feed) Check(ctx context.Context, seal source.Seal) (source.Verdict, error) {
	answer, err := call(ctx, f.plugin, client.Hash, &pluginv1.HashRequest{Height: seal.Height})
	switch answer.GetHash() {
	case "":
		return source.Unknown, err
	case seal.Hash:
		return source.Stands, nil
	}
	return source.Forked, nil
}

func (f *feed) seal(height int64, hash string) source.Seal {
	if !f.info.Linked {
		hash = ""
	}
	return source.Seal{Height: height, Hash: hash}
}

func (f fetcher) Fetch(ctx context.Context, request source.Request) (source.Batch, error) {
	for {
		heights := f.heights.Cap(request.To - request.From + 1)
		request.To = request.From + heights - 1
		batch, err := f.fetch(ctx, request)
		if hasCode(err, codes.ResourceExhausted) && source.Classify(err).Refused && heights > 1 {
			f.heights.Guess(heights / 2)
			continue
		}
		if err == nil {
			f.heights.Passed(heights)
		}
		return batch, err
	}
}

// ask believes an answer only for the heights that the same endpoint had shown beforehand that it holds.
func (f fetcher) ask(ctx context.Context, endpoint *source.Endpoint, request source.Request) (*pluginv1.FetchResponse, error) {
	held := func(head source.Head) int64 {
		if request.Final {
			return head.Final
		}
		return head.Latest
	}
	head, err := f.plugin.headAt(ctx, endpoint, func(shown shownHead) bool { return held(shown.Head) >= request.To })
	if err != nil {
		return nil, err
	}
	question := &pluginv1.FetchRequest{Selector: f.selector, From: request.From, To: request.To, Final: request.Final}
	if held(head) >= request.From {
		question.To = min(request.To, held(head))
	}
	answer, err := callAt(ctx, f.plugin, endpoint, client.Fetch, question)
	if err == nil && answer.Through > held(head) && answer.Through <= request.To {
		return nil, fmt.Errorf("%w: Fetch answered through height %d, but Head gave %d", source.ErrPastHead, answer.Through, held(head))
	}
	return answer, err
}

func (f fetcher) fetch(ctx context.Context, request source.Request) (source.Batch, error) {
	var answer *pluginv1.FetchResponse
	err := f.plugin.transport.Try(ctx, func(endpoint *source.Endpoint) (err error) {
		answer, err = f.ask(ctx, endpoint, request)
		return err
	})
	if err != nil {
		return source.Batch{}, err
	}
	if err := unchanged("fetch_key", f.opened.FetchKey, answer.FetchKey); err != nil {
		return source.Batch{}, err
	}
	batch := source.Batch{From: request.From, Seal: f.seal(answer.Through, answer.Hash), Parent: answer.ParentHash}
	batch.Records, err = f.accept(answer.Records)
	if err != nil {
		return source.Batch{}, err
	}
	if err := batch.Validate(request, f.info); err != nil {
		return source.Batch{}, breach("%w", err)
	}
	return batch, nil
}

func (f fetcher) Complete(ctx context.Context, pending []source.Raw) ([]source.Raw, error) {
	type name struct {
		source.Position
		key string
	}
	times := make(map[name]time.Time, len(pending))
	for _, r := range pending {
		times[name{r.Position, r.Key}] = r.Time
	}
	var arrived []source.Raw
	for records := range chunks(pending) {
		answer, err := call(ctx, f.plugin, client.Complete, &pluginv1.CompleteRequest{Selector: f.selector, Records: records})
		if err != nil {
			return arrived, err
		}
		raws, err := f.accept(answer.Records)
		if err != nil {
			return nil, err
		}
		for _, r := range raws {
			var asked bool
			r.Time, asked = times[name{r.Position, r.Key}]
			if !asked || r.Pending {
				return nil, breach("Complete returned %s, which was not asked for or is still pending", describe(r))
			}
			delete(times, name{r.Position, r.Key})
			arrived = append(arrived, r)
		}
	}
	return arrived, nil
}

// unchanged notices a plugin that was replaced while a feed was open. The stream's restart opens it anew.
func unchanged(field, opened, now string) error {
	if opened == now {
		return nil
	}
	return fmt.Errorf("the plugin's %s is %.100q, but Open gave %.100q: it was replaced, or does not repeat the key in each answer", field, now, opened)
}

// accept checks what each record must meet by itself.
func (f *feed) accept(records []*pluginv1.Record) ([]source.Raw, error) {
	const year10000 = 253402300800_000
	raws := make([]source.Raw, len(records))
	for i, r := range records {
		raws[i] = source.Raw{Position: source.Position{Height: r.Height, Index: r.Index}, Data: r.Data, Key: r.Key, Deleted: r.Deleted, Pending: r.Pending}
		if r.TimeMs != 0 {
			raws[i].Time = time.UnixMilli(r.TimeMs)
		}
		var err error
		switch {
		case r.TimeMs < 0 || r.TimeMs >= year10000:
			err = fmt.Errorf("%d is no time in Unix milliseconds", r.TimeMs)
		case f.selector.State && (r.Key == "" || strings.ContainsRune(r.Key, 0)):
			err = errors.New("state needs a key, without NUL")
		case !f.selector.State && (r.Key != "" || r.Deleted):
			err = errors.New("an event has no key, and is never deleted")
		case r.Deleted && r.Pending:
			err = errors.New("it is both deleted and pending")
		case f.opened.DecodeKey == "" && !r.Deleted && !r.Pending:
			_, err = f.parse(r.Data)
		}
		if err != nil {
			return nil, breach("%s: %w", describe(raws[i]), err)
		}
	}
	return raws, nil
}

func describe(r source.Raw) string {
	if r.Key != "" {
		return fmt.Sprintf("the record of the key %.80q", r.Key)
	}
	return fmt.Sprintf("the record at height %d, index %d", r.Height, r.Index)
}
