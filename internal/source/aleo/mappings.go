package aleo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/aleo/syntax"
	"github.com/indexerd/indexerd/internal/value"
)

type mappingSelector struct {
	Program  string            `yaml:"program,required" doc:"The program's id, such as credits.aleo."`
	Name     string            `yaml:"name,required" doc:"The mapping."`
	ABI      string            `yaml:"abi" doc:"A file with the program in Aleo instructions. Without it, the text is read from the node."`
	Triggers []triggerSelector `yaml:"triggers" doc:"Calls that show a key, beside those found in the program text."`
	Keys     []string          `yaml:"keys" doc:"Keys to read although no call shows them, in Aleo's notation: 0u8, true."`
}

// A mappingFeed takes keys from calls and values from the node's head, since blocks hold only hashes of both.
type mappingFeed struct {
	walker
	info     source.Info
	declared *syntax.Program
	mapping  *syntax.Mapping
	triggers []trigger    // the configured ones
	listed   []syntax.Key // the configured constants
	planned  atomic.Pointer[plan]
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
	f := &mappingFeed{walker: walker{c, s.Program}, info: info}
	if f.declared, f.mapping, err = lib.mapping(ctx, s.Program); err != nil {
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
		constant, err := syntax.ParseValue(text)
		if err == nil {
			text, err = f.mapping.Key.Format(constant)
		}
		if err != nil {
			return nil, selector.Section.Get("keys").Index(i).Errorf("%w; the mapping's key is %s", err, f.mapping.Key)
		}
		f.listed, extras = append(f.listed, syntax.Key{Constant: constant}), append(extras, ", "+text)
	}
	slices.Sort(extras)
	f.info.FetchKey = fmt.Sprintf("mapping %s/%s by %s%s", s.Program, s.Name, f.mapping.Key, strings.Join(slices.Compact(extras), ""))
	f.info.DecodeKey = f.mapping.Value.String()
	f.info.Shape = value.StructOf(value.Field{Name: "key", Type: f.mapping.Key.Shape()}, value.Field{Name: "data", Type: f.mapping.Value.Shape()})
	f.info.Key = &source.Key{Name: "key", Kind: f.mapping.Key.Shape().Kind, Value: keyValue}
	if f.info.Key.Kind == value.Struct || f.info.Key.Kind == value.List {
		f.info.Key.Kind = value.JSON
	}
	return f, nil
}

// Info has more warnings once an edition turns out to need them.
func (f *mappingFeed) Info() source.Info {
	info := f.info
	info.Warnings = f.plan().warnings
	return info
}

// lostPrefix begins the key of a record that stands for a write whose key could not be read.
// Its data is the reason. It never decodes, so that the loss shows in quarantine.
const lostPrefix = "?"

// keyValue is null for a lost key, which has no row.
func keyValue(key string) value.Value {
	v, _ := syntax.ParseValue(key)
	return v
}

func (f *mappingFeed) Fetch(ctx context.Context, request source.Request) (source.Batch, error) {
	// Even a stream with no calls ahead should warn of all editions.
	if err := f.history().reach(ctx, 0); err != nil {
		return source.Batch{}, err
	}
	return f.walk(ctx, request, func(b *block) ([]source.Raw, error) {
		var records []source.Raw
		if request.First && b.height() == request.From || f.rewarded() && b.height()%rewardPeriod == 0 {
			records = f.due(b.raw(0), f.listed, value.Value{}, "")
		}
		for i := range b.Transactions {
			if tx := &b.Transactions[i].Transaction; f.history().deploys(tx) {
				records = append(records, f.due(b.raw(int64(i*indexStride)), f.plan().deployed, value.Value{}, tx.ID)...)
			}
		}
		for _, program := range f.plan().programs {
			for c := range b.calls(program) {
				due, err := f.dueAfter(ctx, b, c)
				if err != nil {
					return nil, err
				}
				records = append(records, due...)
			}
		}
		slices.SortStableFunc(records, func(a, b source.Raw) int { return a.Compare(b.Position) })
		return records, nil
	})
}

func (f *mappingFeed) dueAfter(ctx context.Context, b *block, c call) ([]source.Raw, error) {
	if c.status != accepted {
		return nil, nil
	}
	own := c.Program == f.program
	if own {
		if err := f.history().reach(ctx, b.height()); err != nil {
			return nil, err
		}
	}
	keys, known := f.plan().keys[[2]string{c.Program, c.Function}]
	if own && !known {
		return []source.Raw{lost(b.raw(c.index), c.ID, fmt.Errorf("the text of %s has no function %s", c.Program, c.Function))}, nil
	}
	if len(keys) == 0 {
		return nil, nil
	}
	stored, err := c.stored()
	return f.due(b.raw(c.index), keys, stored.record(), c.ID), err
}

// due returns a pending record for each distinct key. The id names the call or the deployment.
func (f *mappingFeed) due(at source.Raw, keys []syntax.Key, call value.Value, id string) (records []source.Raw) {
	seen := map[string]bool{}
	for _, key := range keys {
		record := at
		v, err := key.From(call)
		if err == nil {
			record.Key, err = f.mapping.Key.Format(v)
		}
		if record.Pending = true; err != nil {
			record = lost(at, id, fmt.Errorf("%s: %w", key, err))
		}
		if !seen[record.Key] {
			seen[record.Key], records = true, append(records, record)
		}
	}
	return records
}

func lost(at source.Raw, id string, cause error) source.Raw {
	at.Key, at.Data = lostPrefix+id, fmt.Appendf(nil, "%s may have written a key that is not known: %v", id, cause)
	return at
}

// Complete goes on past a few keys that fail, but not through an outage.
func (f *mappingFeed) Complete(ctx context.Context, pending []source.Raw) ([]source.Raw, error) {
	var (
		mu       sync.Mutex // guards arrived
		arrived  []source.Raw
		failures atomic.Int64
		group    errgroup.Group
	)
	group.SetLimit(f.chain.concurrency)
	for _, raw := range pending {
		if failures.Load() > int64(f.chain.concurrency) {
			break
		}
		group.Go(func() error {
			text, err := ask(ctx, f.chain, func(n node) (*string, error) {
				return n.mappingValue(ctx, f.program, f.mapping.Name, raw.Key, raw.Height)
			})
			if err != nil {
				if !source.Classify(err).Refused {
					failures.Add(1)
				}
				return fmt.Errorf("key %.100s: %w", raw.Key, err)
			}
			if raw.Pending, raw.Deleted = false, text == nil; text != nil {
				raw.Data = []byte(*text)
			}
			mu.Lock()
			defer mu.Unlock()
			arrived = append(arrived, raw)
			return nil
		})
	}
	err := group.Wait()
	return arrived, err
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
