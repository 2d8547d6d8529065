package model_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/value"
)

// driverFor serves chains under their names.
func driverFor(chains ...*chain) source.Driver {
	return source.Driver{Type: "model", PollInterval: 20 * time.Millisecond, New: func(cfg config.Source, _ *source.Transport) (source.Source, error) {
		return chains[slices.IndexFunc(chains, func(c *chain) bool { return c.name == cfg.Name })], nil
	}}
}

var errFault = errors.New("the node failed")

// roll returns a number below n, and whether the node misbehaves this time.
func (c *chain) roll(n int64) (number int64, fault bool) {
	c.with(func() { number, fault = c.dice.Int64N(n), c.dice.Float64() < c.faults })
	return number, fault
}

func (c *chain) misbehaves() bool {
	_, fault := c.roll(1)
	return fault
}

// answer returns what the node that takes a request sees. It may be slow, down, behind, or on a fork that has lost.
func (c *chain) answer(ctx context.Context) (view, error) {
	if delay, slow := c.roll(30); slow {
		if err := source.Sleep(ctx, time.Duration(delay)*time.Millisecond); err != nil {
			return view{}, err
		}
	}
	v := c.view()
	kind, fault := c.roll(6)
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.down || fault && kind == 0:
		return v, errFault
	case fault && kind < 3 && v.head() > kind:
		v.blocks = v.blocks[:v.head()+1-kind]
		v.final = min(v.final, v.head())
	case fault && kind == 3 && c.final >= 0 && int64(len(c.orphaned)) > c.final && c.orphaned[c.final].hash == c.blocks[c.final].hash:
		v.blocks = c.orphaned
	}
	return v, ctx.Err()
}

func (c *chain) Close() error { return nil }

func (c *chain) Identity(ctx context.Context) (string, error) {
	_, err := c.answer(ctx)
	return c.name, err
}

func (c *chain) Head(ctx context.Context) (source.Head, error) {
	v, err := c.answer(ctx)
	if err != nil {
		return source.Head{}, err
	}
	return source.Head{Latest: v.head(), Final: v.final, Hash: v.seal(v.head()).Hash}, nil
}

type selector struct {
	Kind string `yaml:"kind"`
	// Least is a filter of the node's, and so part of the fetch key.
	Least int64 `yaml:"least"`
	// Scale stands for a change of ABI.
	Scale   int64  `yaml:"scale"`
	Factory string `yaml:"factory"`
	// By is "preview" for events, and "mirror" or "trigger" for state. Otherwise a feed is read by height alone.
	By string `yaml:"by"`
}

func (c *chain) Open(_ context.Context, chosen source.Selector) (source.Feed, error) {
	f := &feed{chain: c, selector: selector{Least: -100, Scale: 1}}
	if err := chosen.Section.Decode(&f.selector); err != nil {
		return nil, err
	}
	f.info = source.Info{FetchKey: fmt.Sprint(f.Kind, " ", f.Least, f.By), DecodeKey: fmt.Sprint(f.Scale), Shape: shape, Linked: f.By == ""}
	if chosen.State {
		f.info.Key = &source.Key{Name: "key", Kind: value.ID, Value: value.OfText}
	}
	if f.Factory != "" {
		f.info.Factory = source.Factory{{Stream: f.Factory, Column: "account"}}
	}
	switch f.By {
	case "mirror":
		return mirror{f}, nil
	case "preview":
		return previewer{fetcher{f}}, nil
	}
	return fetcher{f}, nil
}

type feed struct {
	*chain
	selector
	info source.Info
}

var shape = value.StructOf(value.Field{Name: "data", Type: value.StructOf(
	value.Member("account", value.ID), value.Member("other", value.ID), value.Member("amount", value.Bigint), value.Member("tag", value.Text),
	value.Field{Name: "fills", Type: value.ListOf(value.Type{Kind: value.Integer})},
)})

func (f *feed) Info() source.Info { return f.info }

func (f *feed) Decode(raw source.Raw) (source.Record, error) {
	var e event
	if err := json.Unmarshal(raw.Data, &e); err != nil || e.Junk {
		return source.Record{}, cmp.Or(err, errors.New("junk"))
	}
	var tag value.Value
	if e.Tag != nil {
		tag = value.OfText(*e.Tag)
	}
	fills := make([]value.Value, len(e.Fills))
	for i, fill := range e.Fills {
		fills[i] = value.OfSmall(fill)
	}
	data := value.OfStruct(shape.Fields[0].Type.Names(),
		[]value.Value{value.OfText(e.Account), value.OfText(e.Other), value.OfInt(e.Amount * f.Scale), tag, value.OfList(fills)})
	return source.Record{Tx: fmt.Sprint("tx", raw.Index), Value: value.OfStruct(shape.Names(), []value.Value{data})}, nil
}

func (f *feed) Check(ctx context.Context, seal source.Seal) (source.Verdict, error) {
	v, err := f.answer(ctx)
	switch {
	case err != nil || seal.Height > v.head():
		return source.Unknown, err
	case v.seal(seal.Height) == seal:
		return source.Stands, nil
	}
	return source.Forked, nil
}

// records returns what the feed has in some heights.
func (f *feed) records(v view, from, to int64, children *source.Children) (records []source.Raw) {
	v.each(from, to, func(r source.Raw, e event) {
		if e.Kind != f.Kind || e.Amount < f.Least || children != nil && !children.Has(e.Account, r.Height) {
			return
		}
		if f.info.Key != nil {
			r.Key, r.Deleted = e.Account, e.Deleted
		}
		records = append(records, r)
	})
	return records
}

// state returns the last final change of each key.
func (f *feed) state(v view) map[string]source.Raw {
	last := map[string]source.Raw{}
	for _, r := range f.records(v, 0, v.final, nil) {
		last[r.Key] = r
	}
	return last
}

// fitting returns how much of a range makes one batch.
func (v view) fitting(from, to int64) int64 {
	const eventBytes = 80
	for bytes := 0; from < to; from++ {
		if bytes += eventBytes * len(v.blocks[from].events); bytes > source.MaxBatchBytes {
			break
		}
	}
	return from
}

func (v view) holdsBack(r source.Raw) bool {
	return r.Height > v.released && v.blocks[r.Height].events[r.Index/3].Late
}

type fetcher struct{ *feed }

func (f fetcher) Fetch(ctx context.Context, request source.Request) (source.Batch, error) {
	var hook func(source.Request)
	f.with(func() {
		if lowest, known := f.asked[f.info.FetchKey]; !known || request.From < lowest {
			f.asked[f.info.FetchKey] = request.From
		}
		hook = f.onFetch
	})
	if hook != nil {
		hook(request)
	}
	v, err := f.answer(ctx)
	if err != nil {
		return source.Batch{}, err
	}
	to := min(request.To, v.head())
	if prefix, short := f.roll(request.To - request.From + 1); short {
		to = min(to, request.From+prefix)
	}
	if to < request.From || !f.info.Linked && to > v.final {
		return source.Batch{}, errors.New("the node does not have that yet")
	}
	to = v.fitting(request.From, to)
	batch := source.Batch{From: request.From, Seal: v.seal(to), Records: f.records(v, request.From, to, request.Children)}
	if f.info.Linked && request.From > 0 {
		batch.Parent = v.blocks[request.From-1].hash
	}
	for i, r := range batch.Records {
		// A pending record's data is what finds its content, here the content itself.
		batch.Records[i].Pending, batch.Records[i].Deleted = v.holdsBack(r) || f.By == "trigger", r.Deleted && f.By != "trigger"
	}
	return batch, nil
}

func (f fetcher) Complete(ctx context.Context, pending []source.Raw) (arrived []source.Raw, err error) {
	if _, err := f.answer(ctx); err != nil {
		return nil, err
	}
	v := f.view()
	for _, r := range pending {
		if r.Pending = false; r.Key != "" {
			now := f.state(v)[r.Key]
			r.Data, r.Deleted = now.Data, now.Deleted
		} else if r.Height > v.released {
			continue
		}
		if arrived = append(arrived, r); f.misbehaves() {
			return arrived, errFault
		}
	}
	return arrived, nil
}

// A previewer pushes the blocks above the final one. It loses some records, and some blocks are later replaced.
type previewer struct{ fetcher }

func (p previewer) Preview(ctx context.Context, emit func(source.Batch) error) error {
	for sent := map[string]bool{}; ; {
		v := p.view()
		for height := v.final + 1; height <= v.head(); height++ {
			if seal := v.seal(height); !sent[seal.Hash] || p.misbehaves() {
				sent[seal.Hash] = true
				records := slices.DeleteFunc(p.records(v, height, height, nil), func(r source.Raw) bool { return v.holdsBack(r) || p.misbehaves() })
				if err := emit(source.Batch{From: height, Seal: seal, Records: records}); err != nil {
					return err
				}
			}
		}
		if err := source.Sleep(ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
}

type mirror struct{ *feed }

func (m mirror) Mirror(ctx context.Context, replica source.Replica) error {
	for shown := int64(-1); ; {
		v, err := m.answer(ctx)
		if err == nil && v.final > shown {
			records := slices.Collect(maps.Values(m.state(v)))
			if err = replica.Put(ctx, records[:len(records)/2]); err == nil {
				shown, err = v.final, replica.Advance(ctx, records[len(records)/2:], v.seal(v.final))
			}
		}
		if err := cmp.Or(err, source.Sleep(ctx, 20*time.Millisecond)); err != nil {
			return err
		}
	}
}
