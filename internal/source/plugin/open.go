package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/indexerd/indexerd/api/gen/pluginv1"
	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/value"
)

// maxLookups ends a plugin's asking for more and more.
const maxLookups = 1000

// Open asks the plugin each time, and stores only its lookups, so that a new decoder rebuilds the table.
func (p *plugin) Open(ctx context.Context, selector source.Selector) (source.Feed, error) {
	at := selector.Section
	if selector.Start != "" {
		return nil, at.Errorf("a plugin's stream starts at a height or at latest, not at %q", selector.Start)
	}
	// A plugin can crash or hang as a node can, which must not keep other streams from starting. So an offline check ends here.
	if _, err := selector.Recall(ctx, "plugin", func(context.Context) ([]byte, error) { return []byte("reached"), nil }); err != nil {
		return nil, err
	}
	f := &feed{plugin: p, selector: &pluginv1.Selector{State: selector.State, Json: string(valueOf(at).AppendJSON(nil)), Lookups: map[string][]byte{}}}
	err := f.open(ctx, selector.Recall)
	switch {
	case hasCode(err, codes.InvalidArgument):
		return nil, at.Errorf("%w", err)
	case err != nil:
		return nil, err
	}
	if err := f.describe(); err != nil {
		return nil, breach("%w", err)
	}
	switch {
	case selector.State && f.opened.Snapshots:
		return mirror{f}, nil
	case p.cfg.Follow.Tip && !f.info.Linked:
		return nil, p.cfg.At.Get("follow").Errorf("the plugin's feed is not linked by hashes, so a reorg would go unnoticed; follow finalized")
	}
	return fetcher{f}, nil
}

func (f *feed) open(ctx context.Context, recall source.Recall) (err error) {
	for {
		f.opened, err = call(ctx, f.plugin, client.Open, &pluginv1.OpenRequest{Selector: f.selector})
		if err != nil || len(f.opened.Needs) == 0 {
			return err
		}
		for _, name := range f.opened.Needs {
			_, known := f.selector.Lookups[name]
			if known || len(f.selector.Lookups) == maxLookups {
				return breach("it needs %.100q, which it already has or which is past the limit of %d lookups", name, maxLookups)
			}
			data, err := recall(ctx, "lookup "+name, func(ctx context.Context) ([]byte, error) {
				answer, err := call(ctx, f.plugin, client.Lookup, &pluginv1.LookupRequest{Selector: f.selector, Name: name})
				return answer.GetData(), err
			})
			if err != nil {
				return err
			}
			f.selector.Lookups[name] = data
		}
	}
}

func (f *feed) describe() error {
	opened := f.opened
	data, err := parseShape(opened.Shape)
	switch {
	case err != nil:
		return fmt.Errorf("its shape: %w", err)
	case opened.Start < 0:
		return fmt.Errorf("its start is %d", opened.Start)
	case f.selector.State && !opened.Changes && !opened.Snapshots:
		return errors.New("a state feed must set changes, snapshots or both")
	}
	f.data = data
	f.info = source.Info{
		FetchKey:  "events " + cmp.Or(opened.FetchKey, f.selector.Json),
		DecodeKey: fmt.Sprintf("%q %q %s", opened.DecodeKey, strings.Join(strings.Fields(opened.Shape), ""), f.selector.Json),
		Shape:     value.StructOf(value.Field{Name: "data", Type: data}),
		Start:     opened.Start,
		Linked:    opened.Linked,
		Page:      int64(f.plugin.cfg.PageSize),
		Warnings:  opened.Warnings,
	}
	if f.selector.State {
		f.info.FetchKey = "state " + cmp.Or(opened.FetchKey, f.selector.Json)
		f.info.Key = &source.Key{Name: cmp.Or(opened.KeyColumn, "key"), Kind: value.ID, Value: value.OfText}
	}
	return nil
}

// valueOf sorts keys, so that reordering them in the config changes nothing.
func valueOf(s config.Section) value.Value {
	var items []value.Value
	switch {
	case !s.Present():
		return value.Value{}
	case s.IsMapping():
		var names []string
		for _, e := range slices.SortedFunc(slices.Values(s.Entries()), func(a, b config.Entry) int { return strings.Compare(a.Name, b.Name) }) {
			names, items = append(names, e.Name), append(items, valueOf(e.At))
		}
		return value.OfStruct(names, items)
	case s.Index(0) == s: // only a scalar is its own first item
		return value.OfText(s.Text())
	}
	for _, item := range s.Items() {
		items = append(items, valueOf(item))
	}
	return value.OfList(items)
}

func parseShape(text string) (value.Type, error) {
	v, err := value.ParseJSON([]byte(cmp.Or(text, `"json"`)))
	if err != nil {
		return value.Type{}, err
	}
	return typeOf(v)
}

func typeOf(v value.Value) (value.Type, error) {
	switch v.Kind() {
	case value.Struct:
		fields := make([]value.Field, len(v.Items()))
		for i, name := range v.Names() {
			t, err := typeOf(v.Items()[i])
			if err != nil {
				return t, fmt.Errorf("%.80q: %w", name, err)
			}
			fields[i] = value.Field{Name: name, Type: t}
		}
		return value.StructOf(fields...), nil
	case value.List:
		if len(v.Items()) != 1 {
			return value.Type{}, errors.New(`a list must name one type, as in ["text"]`)
		}
		elem, err := typeOf(v.Items()[0])
		return value.ListOf(elem), err
	}
	kind, _ := value.KindNamed(v.String())
	if kind < value.Text || kind > value.JSON {
		return value.Type{}, fmt.Errorf("%.80q is no type; %s", v.String(), config.Suggest(v.String(), append([]string{"id"}, value.ColumnTypes...)))
	}
	return value.Type{Kind: kind}, nil
}
