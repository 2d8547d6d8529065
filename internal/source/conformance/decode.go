package conformance

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"

	"github.com/indexerd/indexerd/internal/source"
)

// outcomes decodes copies of records, and spells each result so that it can be compared.
func (t *trial) outcomes(ctx context.Context, feed source.Feed, records []source.Raw) ([]string, error) {
	copies := slices.Clone(records)
	for i := range copies {
		copies[i].Data = bytes.Clone(copies[i].Data)
	}
	decoded, err := source.DecodeAll(ctx, feed, copies)
	if err != nil {
		return nil, err
	}
	if len(decoded) != len(records) {
		return nil, fmt.Errorf("%d records gave %d results", len(records), len(decoded))
	}
	outcomes := make([]string, len(decoded))
	for i, d := range decoded {
		switch {
		case !bytes.Equal(copies[i].Data, records[i].Data):
			return nil, fmt.Errorf("decoding changed the data of %s", describe(records[i]))
		case errors.Is(d.Err, source.ErrSkip):
			outcomes[i] = "a skip"
		case d.Err != nil:
			outcomes[i] = "an error"
		default:
			outcomes[i] = fmt.Sprintf("%s in transaction %q", d.Value.AppendJSON(nil), d.Tx)
		}
	}
	return outcomes, nil
}

// decodesAlike compares the first feed's results with another's, which gets the records backwards and several times at once.
func (t *trial) decodesAlike(ctx context.Context, other source.Feed) error {
	want, err := t.outcomes(ctx, t.feed, t.records)
	if err != nil {
		return err
	}
	backwards := slices.Clone(t.records)
	slices.Reverse(backwards)
	slices.Reverse(want)
	var group source.Group
	for range 3 {
		group.Go(func() error {
			got, err := t.outcomes(ctx, other, backwards)
			for i := range got {
				if got[i] != want[i] {
					return fmt.Errorf("%s gave %.200s, and then %.200s", describe(backwards[i]), want[i], got[i])
				}
			}
			return err
		})
	}
	return group.Wait()
}

func (t *trial) checkDecode(ctx context.Context) error {
	if err := t.decodesAlike(ctx, t.feed); err != nil {
		return err
	}
	decoded, err := source.DecodeAll(ctx, t.feed, t.records)
	if err != nil {
		return err
	}
	none := errors.New("the sample holds no record that the stream selects: set its start and end around some")
	for i, d := range decoded {
		switch {
		case d.Err == nil:
			if _, err := t.info.Shape.Convert(d.Value); err != nil {
				return fmt.Errorf("%s does not have the feed's shape: %w", describe(t.records[i]), err)
			}
			none = nil
		case none != nil && !errors.Is(d.Err, source.ErrSkip):
			none = fmt.Errorf("no record of the sample decodes; %s: %w", describe(t.records[i]), d.Err)
		}
	}
	return none
}

// checkOffline does what a rebuild does while the node is down.
func (t *trial) checkOffline(ctx context.Context) error {
	before := t.requests.Load()
	feed, err := t.reopen(ctx, func(_ context.Context, name string, _ func(context.Context) ([]byte, error)) ([]byte, error) {
		data, known := t.recalled.Load(name)
		if known {
			return data.([]byte), nil
		}
		return nil, fmt.Errorf("%q was not asked for when the feed first opened: %w", name, source.ErrOffline)
	})
	if err != nil {
		return err
	}
	info := feed.Info()
	switch {
	case info.FetchKey != t.info.FetchKey:
		return fmt.Errorf("the fetch key was %q and is now %q, so every restart would fetch again", t.info.FetchKey, info.FetchKey)
	case info.DecodeKey != t.info.DecodeKey:
		return fmt.Errorf("the decode key was %q and is now %q, so every restart would rebuild", t.info.DecodeKey, info.DecodeKey)
	case !reflect.DeepEqual(info.Shape, t.info.Shape):
		return errors.New("the shape changed with a restart")
	}
	if err := t.decodesAlike(ctx, feed); err != nil {
		return fmt.Errorf("after a restart, %w", err)
	}
	// The requests of a feed in another process go to that process, not to the node.
	_, remote := feed.(source.BatchDecoder)
	if !remote && t.requests.Load() > before {
		return errors.New("opening or decoding asked the node, other than through Recall")
	}
	return nil
}

// checkGarbage decodes damaged records. Any result will do for each, as long as there is one.
func (t *trial) checkGarbage(ctx context.Context) error {
	if len(t.records) == 0 {
		return errSkipped
	}
	random := rand.New(rand.NewPCG(3, 0))
	damaged := make([]source.Raw, 500)
	for i := range damaged {
		damaged[i] = t.records[random.IntN(len(t.records))]
		data := append(bytes.Clone(damaged[i].Data), 0)
		at := random.IntN(len(data))
		switch i % 4 {
		case 0:
			data = data[:min(at, i/4)]
		case 1:
			data = data[:at]
		case 2:
			data[at] ^= 1 << random.IntN(8)
			data = data[:len(data)-1]
		default:
			copy(data[at:], bytes.Repeat([]byte{0xff}, 9))
		}
		damaged[i].Data = data
	}
	if _, err := t.outcomes(ctx, t.feed, damaged); err != nil {
		return fmt.Errorf("a damaged record must fail alone: %w", err)
	}
	return nil
}
