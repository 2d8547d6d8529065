package xl1

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/value"
)

type selector struct {
	Schema     string   `yaml:"schema,required" doc:"The payloads' schema name, such as com.example.move or network.xyo.transfer"`
	JSONSchema string   `yaml:"json_schema" doc:"A JSON Schema file, which validates the bodies and types the columns"`
	From       []string `yaml:"from" doc:"Only payloads from these senders"`
}

var schemaName = regexp.MustCompile(`^[a-z0-9]+(\.[a-z0-9]+)*$`)

const schemaNameRule = "a schema name is made of lower-case letters and digits, with dots between, such as com.example.move"

func (c *chain) Open(ctx context.Context, asked source.Selector) (source.Feed, error) {
	section := asked.Section
	if asked.State {
		return nil, section.Errorf("XL1 has no state to read: use `events`, and a rollup for balances or latest values")
	}
	var s selector
	if err := section.Decode(&s); err != nil {
		return nil, err
	}
	if !schemaName.MatchString(s.Schema) {
		return nil, section.Get("schema").Errorf(schemaNameRule)
	}
	f := &feed{chain: c, schema: s.Schema}
	var err error
	f.senders, err = readSenders(section.Get("from"), s.From)
	if err != nil {
		return nil, err
	}
	file := section.Get("json_schema")
	if s.JSONSchema != "" {
		if s.Schema == transferSchema {
			return nil, file.Errorf("transfers have the fixed fields from, to and amount: remove json_schema")
		}
		f.rules, err = loadRules(file.Path(), file.ReadPath)
		_, placed := errors.AsType[*config.Error](err)
		if placed {
			return nil, err
		}
		if err != nil {
			return nil, file.Errorf("%w", err)
		}
	}
	f.describe()
	if asked.Start != "" {
		f.info.Start, err = c.startAfter(ctx, asked)
		if err != nil {
			return nil, err
		}
	}
	return f, nil
}

// readSenders returns the addresses in order, each once.
func readSenders(at config.Section, listed []string) ([]string, error) {
	if at.Present() && len(listed) == 0 {
		return nil, at.Errorf("name at least one sender, or remove `from` for all")
	}
	senders := make([]string, len(listed))
	for i, text := range listed {
		var ok bool
		senders[i], ok = fixedHex(text, addressDigits)
		if !ok {
			return nil, at.Errorf("%q is not an address of %d hex digits", text, addressDigits)
		}
	}
	slices.Sort(senders)
	return slices.Compact(senders), nil
}

// startAfter returns the height that follows the block which the stream's start names.
func (c *chain) startAfter(ctx context.Context, asked source.Selector) (int64, error) {
	hash, ok := fixedHex(asked.Start, hashDigits)
	if !ok {
		return 0, asked.Section.Errorf("the stream's start %q is not a height, `latest`, or a block hash of %d hex digits", asked.Start, hashDigits)
	}
	start, err := asked.Recall(ctx, "after "+hash, func(ctx context.Context) ([]byte, error) {
		height, err := c.heightOf(ctx, hash)
		return strconv.AppendInt(nil, height+1, 10), err
	})
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(string(start), 10, 64)
}

func (f *feed) describe() {
	info := source.Info{FetchKey: f.schema, IDs: value.BareLowerHex, Linked: true, Page: f.chain.page}
	if len(f.senders) > 0 {
		info.FetchKey += " from " + strings.Join(f.senders, ",")
	}
	data := value.Type{Kind: value.JSON}
	if f.rules != nil {
		data, info.DecodeKey = f.rules.shape, f.rules.digest
	}
	if f.schema == transferSchema {
		data = transferType
	} else {
		info.Columns = []source.Column{{Name: "from", Path: value.Path{"from"}}}
		if f.chain.lake.guessed && !strings.HasPrefix(f.schema, "network.xyo.") {
			info.Warnings = []string{"the source has no `datalake`, so bodies are sought at /dataLake on the node; if records stay pending, set it"}
		}
	}
	info.Shape = value.StructOf(
		value.Field{Name: "data", Type: data}, value.Member("hash", value.ID), value.Member("from", value.ID),
		value.Member("position", value.Integer), value.Field{Name: "transaction", Type: transactionType},
	)
	if f.schema == transferSchema {
		info.Shape.Fields = append(info.Shape.Fields, value.Member("context", value.JSON))
	}
	f.info, f.names = info, info.Shape.Names()
}
