package conformance

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/value"
)

// findChildren reads the factory's streams through the end of the sample. Without a database it cannot apply `where`.
func (t *trial) findChildren(ctx context.Context) (*source.Children, error) {
	var all []naming
	for _, column := range t.info.Factory {
		named, err := t.readColumn(ctx, column)
		if err != nil {
			return nil, err
		}
		all = append(all, named...)
	}
	slices.SortStableFunc(all, func(a, b naming) int { return cmp.Compare(a.height, b.height) })
	children := &source.Children{}
	for _, named := range all {
		children.Add(named.address, named.height)
	}
	return children, nil
}

type naming struct {
	address string
	height  int64
}

func (t *trial) readColumn(ctx context.Context, column source.FactoryColumn) ([]naming, error) {
	name, err := t.file.StreamOn(t.stream.Source, column.Stream)
	if err != nil {
		return nil, err
	}
	at := slices.IndexFunc(t.file.Streams, func(s config.Stream) bool { return s.Name == name })
	if at < 0 {
		return nil, fmt.Errorf("the config has no stream %s", name)
	}
	parent := t.file.Streams[at]
	feed, err := t.source.Open(ctx, t.selector(parent, t.recall))
	if err != nil {
		return nil, err
	}
	path, err := columnPath(parent, feed.Info().Shape, column.Column)
	if err != nil {
		return nil, err
	}
	from, _ := t.bounds(parent, feed.Info())
	batches, err := read(ctx, feed, source.Request{From: from, To: t.to, Final: true, Children: &source.Children{}})
	if err != nil {
		return nil, err
	}
	var named []naming
	for _, batch := range batches {
		decoded, err := source.DecodeAll(ctx, feed, batch.Records)
		if err != nil {
			return nil, err
		}
		for i, d := range decoded {
			address, err := d.Value.At(path)
			if err == nil && d.Err == nil && !address.IsNull() {
				named = append(named, naming{address.String(), batch.Records[i].Height})
			}
		}
	}
	return named, nil
}

func columnPath(stream config.Stream, shape value.Type, name string) (value.Path, error) {
	for _, column := range slices.Concat(stream.Columns, stream.ExtraColumns) {
		if column.Name == name && column.Path != "" {
			return value.ParsePath(column.Path)
		}
	}
	data, _ := shape.At(value.Path{"data"}) // without it there are no names
	for _, field := range data.Names() {
		if strings.EqualFold(strings.ReplaceAll(field, "_", ""), strings.ReplaceAll(name, "_", "")) {
			return value.Path{"data", value.Step(field)}, nil
		}
	}
	return nil, fmt.Errorf("no path leads to its column %s", name)
}
