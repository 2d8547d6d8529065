package httpjson

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/value"
)

type selector struct {
	Records  path                `yaml:"records" doc:"Where a block has its records, with [*] for each element of a list. Without it, the block is the record"`
	Optional bool                `yaml:"optional" doc:"A block without records may lack that key altogether"`
	With     map[string]path     `yaml:"with" doc:"Further fields of a record, by their paths in the block. A [*] is the element that holds the record"`
	Decode   map[string][]string `yaml:"decode" doc:"Decoders by path in the record: hex, base64, text, json, hex_number, sha256 or upper_hex, or a list of them in order"`
	Match    map[string][]string `yaml:"match" doc:"By path in the record, the value or values that select it"`
	Tx       path                `yaml:"tx" doc:"Where the record has its transaction's id"`
}

type stateSelector struct {
	selector
	Key path `yaml:"key,required" doc:"Where the record has its key. The latest record of each key is kept"`
}

func (c *chain) Open(_ context.Context, asked source.Selector) (source.Feed, error) {
	at := asked.Section
	var s stateSelector
	into := any(&s.selector)
	if asked.State {
		into = &s
	}
	if err := at.Decode(into); err != nil {
		return nil, err
	}
	if asked.Start != "" {
		return nil, at.Errorf("the stream's start %q is not a height or `latest`", asked.Start)
	}
	f := &feed{chain: c, records: s.Records, optional: s.Optional, tx: s.Tx, key: s.Key}
	if err := c.reader.checkOrigin(at.Get("records"), s.Records); err != nil {
		return nil, err
	}
	if err := f.readWith(at.Get("with"), s.With); err != nil {
		return nil, err
	}
	f.describe(at, asked.State)
	for key, p := range map[string]path{"tx": f.tx, "key": f.key} {
		if err := f.checkSingle(at.Get(key), p); err != nil {
			return nil, err
		}
	}
	if err := f.readMatch(at.Get("match"), s.Match); err != nil {
		return nil, err
	}
	return f, f.readDecode(at.Get("decode"), s.Decode)
}

func (f *feed) readWith(at config.Section, paths map[string]path) error {
	for _, name := range slices.Sorted(maps.Keys(paths)) {
		p := paths[name]
		shared := p.wild()
		holds := len(shared) <= len(f.records) && slices.Equal(shared, f.records[:len(shared)])
		switch {
		case name == "data":
			return at.Get(name).Errorf("`data` is the record itself; choose another name")
		case !holds && !f.pairsWith(shared):
			return at.Get(name).Errorf("a [*] here stands for the element that holds the record, so `records` must begin with %s, or with a list whose `count` is that list", shared)
		}
		if err := f.chain.reader.checkOrigin(at.Get(name), p); err != nil {
			return err
		}
		f.with = append(f.with, extra{name: name, path: p, paired: !holds})
	}
	return nil
}

// pairsWith reports whether some elements, such as txs[*], are stated to be as many as those of the outermost list of the records.
func (f *feed) pairsWith(elements path) bool {
	own, other := f.records.fixed(), elements[:len(elements)-1]
	return len(own) < len(f.records) && slices.ContainsFunc(f.chain.reader.lists, func(l list) bool {
		return l.count != nil && slices.Equal(l.path, own) && slices.Equal(l.count, other)
	})
}

func (f *feed) describe(at config.Section, state bool) {
	info := source.Info{Linked: f.chain.reader.linked(), Page: f.chain.page, Shape: value.StructOf(value.Member("data", value.JSON))}
	info.Order.Counts = "what `records: " + f.records.String() + "` finds"
	keys := []string{"records " + f.records.String()}
	for _, e := range f.with {
		keys = append(keys, fmt.Sprintf("%s %s", e.name, e.path))
		info.Shape.Fields = append(info.Shape.Fields, value.Member(e.name, value.None))
		info.Columns = append(info.Columns, source.Column{Name: e.name, Path: value.Path{value.Step(e.name)}})
	}
	info.FetchKey = strings.Join(keys, ", ") + ", of blocks " + f.chain.recipe
	info.DecodeKey = at.Get("decode").Digest() + at.Get("match").Digest() + f.tx.String()
	if state {
		// Which record is a key's latest depends on how records are decoded and matched.
		info.FetchKey += fmt.Sprintf(", by %s as decoded by %s", f.key, info.DecodeKey)
		info.Key = &source.Key{Name: "key", Kind: value.ID, Value: value.OfText}
	}
	f.info = info
}

// checkRoot makes sure that a path in the record begins with one of its fields.
func (f *feed) checkRoot(at config.Section, p path) error {
	names := f.info.Shape.Names()
	if len(p) > 0 && !slices.Contains(names, string(p[0])) {
		return at.Errorf("a path in the record begins with %s, as in data.%s", strings.Join(names, " or "), p)
	}
	return nil
}

func (f *feed) checkSingle(at config.Section, p path) error {
	if slices.Contains(p, wildcard) {
		return at.Errorf("must lead to one value, so it has no [*]")
	}
	return f.checkRoot(at, p)
}

func (f *feed) readMatch(at config.Section, wanted map[string][]string) error {
	for _, text := range slices.Sorted(maps.Keys(wanted)) {
		m := match{values: wanted[text]}
		if err := m.path.UnmarshalText([]byte(text)); err != nil {
			return at.Get(text).Errorf("%w", err)
		}
		if err := f.checkSingle(at.Get(text), m.path); err != nil {
			return err
		}
		f.matches = append(f.matches, m)
	}
	return nil
}

func (f *feed) readDecode(at config.Section, chains map[string][]string) error {
	for _, text := range slices.Sorted(maps.Keys(chains)) {
		var d decoding
		if err := d.path.UnmarshalText([]byte(text)); err != nil {
			return at.Get(text).Errorf("%w", err)
		}
		if err := f.checkRoot(at.Get(text), d.path); err != nil {
			return err
		}
		for _, name := range chains[text] {
			if decoders[name] == nil {
				return at.Get(text).Errorf("there is no decoder %q; %s", name, config.Suggest(name, slices.Sorted(maps.Keys(decoders))))
			}
			d.steps = append(d.steps, decoders[name])
		}
		f.decodings = append(f.decodings, d)
	}
	// A longer path may lead into what a shorter one decodes.
	slices.SortStableFunc(f.decodings, func(a, b decoding) int { return len(a.path) - len(b.path) })
	return nil
}
