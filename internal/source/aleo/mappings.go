package aleo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/aleo/syntax"
	"github.com/indexerd/indexerd/internal/value"
)

type mappingSelector struct {
	Program  string            `yaml:"program,required" doc:"The program's id, such as credits.aleo."`
	Name     string            `yaml:"name,required" doc:"The mapping."`
	ABI      string            `yaml:"abi" doc:"A file with the program in Aleo instructions. Without it, the text is read from the node."`
	Triggers []triggerSelector `yaml:"triggers" doc:"Calls that show a key, beside those found in the program text."`
	Keys     []string          `yaml:"keys" doc:"Keys to read although no call shows them, in Aleo's notation: 0u8, true, other.aleo."`
}

// A mappingFeed takes keys from calls and values from the node's head, since blocks hold only hashes of both.
type mappingFeed struct {
	walker
	info     source.Info
	name     syntax.MappingName
	id       string // the mapping_id
	declared *syntax.Program
	imports  map[string]*syntax.Program
	mapping  *syntax.Mapping
	triggers []trigger    // the configured ones
	listed   []syntax.Key // the configured constants
	planned  atomic.Pointer[plan]
	unlisted atomic.Pointer[string] // why a listing failed
}

func (c *chain) openMapping(ctx context.Context, selector source.Selector) (source.Feed, error) {
	var s mappingSelector
	if err := selector.Section.Decode(&s); err != nil {
		return nil, err
	}
	lib, info, err := c.begin(ctx, selector)
	if err != nil {
		return nil, err
	}
	f := &mappingFeed{walker: walker{chain: c, program: s.Program}, info: info, name: syntax.MappingName{Program: s.Program, Mapping: s.Name}, imports: lib.loaded}
	f.id = f.name.ID()
	f.declared, f.mapping, err = lib.mapping(ctx, s.Program)
	if err != nil {
		return nil, err
	}
	if err := lib.loadHashedImports(ctx, f.declared, s.Name); err != nil {
		return nil, err
	}
	var extras []string
	for i, t := range s.Triggers {
		found, err := lib.trigger(ctx, selector.Section.Get("triggers").Index(i), t, f.mapping.Key)
		if err != nil {
			return nil, err
		}
		f.triggers = append(f.triggers, found)
		extras = append(extras, fmt.Sprintf(", %s of %s/%s", found.key, found.program, found.function))
	}
	for i, text := range s.Keys {
		key, err := f.spell(text)
		if err != nil {
			return nil, selector.Section.Get("keys").Index(i).Errorf("%w; the mapping's key is %s", err, f.mapping.Key)
		}
		f.listed, extras = append(f.listed, syntax.Key{Constant: keyValue(key)}), append(extras, ", "+key)
	}
	slices.Sort(extras)
	f.info.FetchKey = fmt.Sprintf("mapping %s/%s by %s%s", s.Program, s.Name, f.mapping.Key, strings.Join(slices.Compact(extras), ""))
	f.info.DecodeKey = f.mapping.Value.String()
	f.info.Shape = value.StructOf(value.Field{Name: "key", Type: f.mapping.Key.Shape()}, value.Always("data", f.mapping.Value.Shape()))
	f.info.Key = &source.Key{Name: "key", Kind: f.mapping.Key.Shape().Kind, Value: keyValue}
	if f.info.Key.Kind == value.Struct || f.info.Key.Kind == value.List {
		f.info.Key.Kind = value.JSON
	}
	return f, nil
}

// Info has more warnings once an edition turns out to need them.
func (f *mappingFeed) Info() source.Info {
	info := f.info
	info.Warnings = slices.Concat(f.plan().warnings, f.state().list.warnings())
	why := f.unlisted.Load()
	if why != nil {
		info.Warnings = append(info.Warnings, *why)
	}
	return info
}

// spell gives a key the one spelling under which it is stored.
func (f *mappingFeed) spell(key string) (string, error) {
	v, err := syntax.ParseValue(key)
	if err != nil {
		return "", err
	}
	return f.mapping.Key.Format(v)
}

// lostPrefix begins the key of a record that stands for a write whose key could not be read.
// Its data is the reason. It never decodes, so that the loss shows in quarantine.
const lostPrefix = "?"

// keyValue is null for a lost key, which has no row.
func keyValue(key string) value.Value {
	v, _ := syntax.ParseValue(key)
	return v
}

func (f *mappingFeed) HashKey(key string) string {
	id, _ := f.name.KeyID(key) // only a lost key fails
	return id
}

func (f *mappingFeed) Fetch(ctx context.Context, request source.Request) (source.Batch, error) {
	// Even a stream with no calls ahead should warn of all editions.
	if err := f.state().history.reach(ctx, 0); err != nil {
		return source.Batch{}, err
	}
	batch, err := f.walk(ctx, request, func(batch *source.Batch, b *block) error {
		records, err := f.dueIn(ctx, b)
		batch.Records, batch.Writes = append(batch.Records, records...), append(batch.Writes, f.writesIn(b)...)
		return err
	})
	if err != nil || !request.First {
		return batch, err
	}
	start := source.Position{Height: request.From}
	seeds, err := f.list(ctx, start)
	// The deployments that write constant keys may lie before the start, or in blocks that the call list passes over.
	constants := f.due(start, slices.Concat(f.listed, f.plan().deployed), value.Value{}, f.program)
	batch.Records = slices.Concat(seeds, constants, batch.Records)
	return batch, err
}

// removed stands in a write's data, and so in a pending record's, in place of a value_id.
const removed = "removed"

// writesIn returns a block's own evidence of what changed. A rejected transaction has its fee's write only.
func (f *mappingFeed) writesIn(b *block) (writes []source.Write) {
	for i, c := range b.Transactions {
		afterCalls := source.Position{Height: b.height(), Index: int64((i+1)*indexStride - 1)}
		for _, operation := range c.Finalize {
			if operation.MappingID != f.id || operation.KeyID == "" {
				continue
			}
			w := source.Write{Position: afterCalls, KeyHash: operation.KeyID, Data: []byte(operation.ValueID)}
			if operation.Type == "remove_key_value" {
				w.Removed, w.Data = true, []byte(removed)
			}
			writes = append(writes, w)
		}
	}
	return writes
}

// dueIn returns a pending record for each key that a block's calls and deployments may have written.
func (f *mappingFeed) dueIn(ctx context.Context, b *block) (records []source.Raw, _ error) {
	if f.rewarded() && b.height()%rewardPeriod == 0 {
		records = f.due(source.Position{Height: b.height()}, f.listed, value.Value{}, "")
	}
	for _, i := range f.state().history.observe(b) {
		at := source.Position{Height: b.height(), Index: int64(i * indexStride)}
		records = append(records, f.due(at, f.plan().deployed, value.Value{}, b.Transactions[i].Transaction.ID)...)
	}
	for _, program := range f.plan().programs {
		for c := range b.calls(program) {
			due, err := f.dueAfter(ctx, source.Position{Height: b.height(), Index: c.index}, c)
			if err != nil {
				return nil, err
			}
			records = append(records, due...)
		}
	}
	slices.SortStableFunc(records, func(a, b source.Raw) int { return a.Compare(b.Position) })
	return records, nil
}

func (f *mappingFeed) dueAfter(ctx context.Context, at source.Position, c call) ([]source.Raw, error) {
	if c.status != accepted {
		return nil, nil
	}
	own := c.Program == f.program
	if own {
		if err := f.state().history.reach(ctx, at.Height); err != nil {
			return nil, err
		}
	}
	keys, known := f.plan().keys[[2]string{c.Program, c.Function}]
	if own && !known {
		return []source.Raw{lost(at, c.ID, fmt.Errorf("the text of %s has no function %s", c.Program, c.Function))}, nil
	}
	if len(keys) == 0 {
		return nil, nil
	}
	stored, err := c.stored()
	return f.due(at, keys, stored.record(), c.ID), err
}

// due returns a pending record for each distinct key. The id names the call or the deployment.
func (f *mappingFeed) due(at source.Position, keys []syntax.Key, call value.Value, id string) (records []source.Raw) {
	seen := map[string]bool{}
	for _, key := range keys {
		record := source.Raw{Position: at, Pending: true}
		v, err := key.From(call)
		if err == nil {
			record.Key, err = f.mapping.Key.Format(v)
		}
		if err != nil {
			record = lost(at, id, fmt.Errorf("%s: %w", key, err))
		}
		if !seen[record.Key] {
			seen[record.Key], records = true, append(records, record)
		}
	}
	return records
}

func lost(at source.Position, id string, cause error) source.Raw {
	return source.Raw{Position: at, Key: lostPrefix + id, Data: fmt.Appendf(nil, "%s may have written a key that is not known: %v", id, cause)}
}

var entryNames = []string{"key", "data"}

func (f *mappingFeed) Decode(raw source.Raw) (source.Record, error) {
	if strings.HasPrefix(raw.Key, lostPrefix) {
		return source.Record{}, errors.New(string(raw.Data))
	}
	data, err := syntax.ParseValue(string(raw.Data))
	if err == nil {
		_, err = f.mapping.Value.Format(data) // fails for a value of another type
	}
	if err != nil {
		return source.Record{}, err
	}
	return source.Record{Value: value.OfStruct(entryNames, []value.Value{keyValue(raw.Key), data})}, nil
}
