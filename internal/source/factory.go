package source

import (
	"cmp"
	"slices"
	"sort"
	"strings"
	"sync"

	"github.com/indexerd/indexerd/internal/config"
)

// A Factory is the columns of other streams that name a feed's addresses. They are sorted, so their order in the config changes no key.
type Factory []FactoryColumn

// A FactoryColumn is one column of one stream.
type FactoryColumn struct {
	Stream, Column string
}

func (c FactoryColumn) String() string { return c.Stream + "." + c.Column }

// String is part of fetch keys, and so must stay as it is.
func (f Factory) String() string {
	texts := make([]string, len(f))
	for i, column := range f {
		texts[i] = column.String()
	}
	return strings.Join(texts, " and ")
}

// NamesFactory reports whether a selector's addresses are given by other streams, and not listed.
func NamesFactory(section config.Section) bool {
	return slices.ContainsFunc(section.Items(), config.Section.IsMapping)
}

// DecodeFactory reads {stream, column}, or a list of them. Each may have a list of columns.
func DecodeFactory(section config.Section) (Factory, error) {
	var factory Factory
	for _, item := range section.Items() {
		if !item.IsMapping() {
			return nil, item.Errorf("a list has either addresses or {stream, column}, not both; make two streams")
		}
		var parent struct {
			Stream  string   `yaml:"stream,required"`
			Columns []string `yaml:"column,required"`
		}
		if err := item.Decode(&parent); err != nil {
			return nil, err
		}
		if len(parent.Columns) == 0 {
			return nil, item.Get("column").Errorf("is empty; name the column that holds the addresses")
		}
		for _, column := range parent.Columns {
			factory = append(factory, FactoryColumn{Stream: parent.Stream, Column: column})
		}
	}
	slices.SortFunc(factory, func(a, b FactoryColumn) int {
		return cmp.Or(strings.Compare(a.Stream, b.Stream), strings.Compare(a.Column, b.Column))
	})
	return slices.Compact(factory), nil
}

// Children is the growing set of addresses that a factory has named, spelled as in its column.
type Children struct {
	mu     sync.RWMutex
	listed []string
	since  map[string]int64
}

// Add records that an address was named at a height, and reports whether it is new. Heights never fall.
func (c *Children) Add(address string, height int64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, known := c.since[address]
	if known {
		return false
	}
	if c.since == nil {
		c.since = map[string]int64{}
	}
	c.since[address], c.listed = height, append(c.listed, address)
	return true
}

// Has reports whether an address had been named by the end of a height.
func (c *Children) Has(address string, height int64) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	since, known := c.since[address]
	return known && since <= height
}

// Through returns the addresses named by the end of a height. The slice is shared.
func (c *Children) Through(height int64) []string {
	c.mu.RLock()
	defer c.mu.RUnlock()
	n := sort.Search(len(c.listed), func(i int) bool { return c.since[c.listed[i]] > height })
	return c.listed[:n:n]
}
