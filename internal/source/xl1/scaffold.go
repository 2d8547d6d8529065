package xl1

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
)

// Scaffold proposes a stream of the payloads that the hints describe, or else of transfers.
func (c *chain) Scaffold(_ context.Context, hints source.Hints) (source.Scaffold, error) {
	address, err := hints.OneAddress()
	if err != nil {
		return source.Scaffold{}, err
	}
	schema := hints.Program
	if hints.ABI != "" {
		path := hints.ABI
		if !filepath.IsAbs(path) {
			path = filepath.Join(hints.Dir, path)
		}
		r, err := loadRules(path, config.ReadText)
		if err != nil {
			return source.Scaffold{}, fmt.Errorf("--abi %s: %w", hints.ABI, err)
		}
		schema = cmp.Or(schema, r.fixedName())
		if schema == "" || schema == transferSchema {
			return source.Scaffold{}, errors.New("give the name of the payloads that the JSON Schema describes, as in --program com.example.move")
		}
	}
	schema = cmp.Or(schema, transferSchema)
	if !schemaName.MatchString(schema) {
		return source.Scaffold{}, fmt.Errorf("--program %q: %s", schema, schemaNameRule)
	}
	stream := source.Proposal{
		Name:     schema[strings.LastIndexByte(schema, '.')+1:],
		Comment:  "One row for each " + schema + " payload. Bodies come from the source's `datalake`.",
		Selector: [][2]string{{"schema", schema}},
	}
	if schema == transferSchema {
		stream.Name, stream.Comment = "transfers", "One row for each recipient of XL1, fees and rewards included."
	}
	if hints.ABI != "" {
		stream.Selector = append(stream.Selector, [2]string{"json_schema", hints.ABI})
	}
	if address != "" {
		sender, ok := fixedHex(address, addressDigits)
		if !ok {
			return source.Scaffold{}, fmt.Errorf("--address %q is not a sender's address of %d hex digits", address, addressDigits)
		}
		stream.Selector = append(stream.Selector, [2]string{"from", sender})
	}
	return source.Scaffold{Streams: []source.Proposal{stream}}, nil
}

// fixedName returns the schema name that the rules demand, if they do.
func (r *rules) fixedName() string {
	property := r.schema.Properties["schema"]
	if property != nil && property.Const != nil {
		name, _ := (*property.Const).(string)
		return name
	}
	return ""
}
