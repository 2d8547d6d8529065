package thru

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/thru/abi"
	"github.com/indexerd/indexerd/internal/value"
)

type eventsSelector struct {
	Kind    string `yaml:"kind" enum:"event transaction" doc:"What a record is: an event (the default), or a transaction sent to the program"`
	Program string `yaml:"program,required" doc:"Address of the program that emits the events, or is sent the transactions"`
	ABI     string `yaml:"abi" doc:"The program's *.abi.yaml file. Without it, payloads stay bytes"`
	Name    string `yaml:"name" doc:"The event or instruction: a variant of the ABI's events type or instruction root. Without it, data is the whole type"`
	Type    string `yaml:"type" doc:"The ABI type of a payload or an instruction, in place of the ABI's root"`
	Filter  string `yaml:"filter" doc:"A CEL condition that the node applies, such as first1Byte(event.payload) == uint(2)"`
	Failed  bool   `yaml:"failed" doc:"With kind: transaction, adds the transactions that failed, and the column status"`
}

type stateSelector struct {
	Program string         `yaml:"program,required" doc:"Address of the program that owns the accounts"`
	ABI     string         `yaml:"abi" doc:"The program's *.abi.yaml file. Without it, account data stays bytes"`
	Name    string         `yaml:"name" doc:"The kind of account: a variant of the ABI's account type. Without it, data is the whole type"`
	Type    string         `yaml:"type" doc:"The ABI type of an account's data, in place of the ABI's account root"`
	Sizes   config.Section `yaml:"sizes" doc:"Only accounts whose data has one of these sizes, in bytes; or any, if the type describes every account of the program"`
	Address config.Section `yaml:"address" doc:"Only this account, a list of them, or {stream, column} for those that an event stream names"`
}

// A layout turns a payload or an account's data into the `data` and `root` of a record.
type layout struct {
	decoder *abi.Decoder // nil without an ABI
	// custom says that the user chose a type other than the ABI's root.
	custom bool
}

// The keys of an ABI's root-types.
const (
	eventsRoot      = "events"
	accountRoot     = "account-root"
	instructionRoot = "instruction-root"
)

// openLayout reads the keys abi, type and name, which both selectors have.
func (c *chain) openLayout(ctx context.Context, selector source.Selector, rootKey string) (layout, error) {
	path, typeName, name := selector.Section.Get("abi"), selector.Section.Get("type"), selector.Section.Get("name")
	if !path.Present() {
		if typeName.Present() || name.Present() {
			return layout{}, path.Errorf("is needed for a name or a type; `indexerd init thru` can read a published ABI from the chain")
		}
		return layout{}, nil
	}
	text, err := path.ReadFile()
	if err != nil {
		return layout{}, err
	}
	var nodeErr error
	file, err := abi.Parse(path.Path(), text, abi.Loader{Read: path.ReadPath, Published: func(i abi.Import) ([]byte, error) {
		text, err := selector.Recall(ctx, "abi "+i.Address, func(ctx context.Context) ([]byte, error) { return c.published(ctx, i) })
		if err != nil && !errors.Is(err, errUnpublished) {
			nodeErr = err
		}
		return text, err
	}})
	if err != nil {
		return layout{}, path.Errorf("%w", err)
	}
	declared := map[string]string{eventsRoot: file.EventsRoot, accountRoot: file.AccountRoot, instructionRoot: file.InstructionRoot}[rootKey]
	root := cmp.Or(typeName.Text(), declared)
	if root == "" {
		return layout{}, typeName.Errorf("is needed, since the ABI has no %s among its root-types; %s", rootKey, config.Suggest("", file.Types()))
	}
	decoder, err := file.Compile(root, name.Text())
	_, noVariant := errors.AsType[*abi.NoVariantError](err)
	switch {
	case err == nil:
		return layout{decoder: decoder, custom: root != declared}, nil
	case nodeErr != nil:
		return layout{}, fmt.Errorf("reading an import of %s from the chain: %w", path.Text(), nodeErr)
	case noVariant:
		return layout{}, name.Errorf("%w", err)
	case typeName.Present():
		return layout{}, typeName.Errorf("%w", err)
	}
	return layout{}, path.Errorf("%w", err)
}

// describe gives a feed's records the fields data and root, before its own.
func (l layout) describe(fetchKey string, fields ...value.Field) source.Info {
	data, root, digest := value.Type{Kind: value.Bytes}, value.Type{Kind: value.Bytes}, "bytes"
	if l.decoder != nil {
		data, root, digest = l.decoder.Data, l.decoder.Root, l.decoder.Digest
	}
	fields = append([]value.Field{value.Always("data", data), value.Always("root", root)}, fields...)
	return source.Info{FetchKey: fetchKey, IDs: value.NeverHex, DecodeKey: digest, Shape: value.StructOf(fields...)}
}

func (l layout) decode(b []byte) (data, root value.Value, err error) {
	if l.decoder == nil {
		data = value.OfBytes(b)
		return data, data, nil
	}
	root, data, err = l.decoder.Decode(b)
	if errors.Is(err, abi.ErrOtherVariant) {
		err = source.ErrSkip
	}
	return data, root, err
}

func address(at config.Section, text string) ([]byte, error) {
	key, err := abi.ParseAddress(text)
	if err != nil {
		return nil, at.Errorf("%w", err)
	}
	return key, nil
}
