package graphql

import (
	"context"
	"fmt"
	"strings"
	"time"
)

// Examples returns a query for each stream, rollup and view that the API serves. A stream's asks for its newest rows.
func (s *Server) Examples(ctx context.Context) (map[string]string, error) {
	e := s.engine
	current, err := e.schemaSince(ctx, time.Now().Add(-catalogAge))
	if err != nil {
		return nil, err
	}
	examples := map[string]string{}
	add := func(name, table, order string) {
		t := current.tables[graphqlName(table)]
		if t == nil {
			return
		}
		var fields []string
		for _, c := range t.columns {
			fields = append(fields, c.name)
		}
		examples[name] = fmt.Sprintf("{\n  %s(%slimit: %d) {\n    %s\n  }\n}", t.name, order, min(10, current.limits.MaxRows), strings.Join(fields, "\n    "))
	}
	cfg := e.config.Load()
	for _, view := range cfg.Views {
		add(view.Name, view.Name, "")
	}
	for _, rollup := range cfg.Rollups {
		add(rollup.Name, rollup.Name, "")
	}
	for _, table := range cfg.ProjectionTables() {
		add(table.Name, table.Name, "")
	}
	for _, stream := range cfg.Streams {
		order := "order_by: [{_height: desc}, {_index: desc}], "
		if stream.State.Present() {
			order = "order_by: {_height: desc}, "
		}
		if stream.GraphQL {
			add(stream.Name, stream.Table, order)
		}
	}
	return examples, nil
}
